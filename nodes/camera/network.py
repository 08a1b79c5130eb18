"""A network file, and the fastest way that this processor has to run it."""

import contextlib
import hashlib
import importlib.util
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2

from nodes.camera.arrays import Array
from nodes.downloads import cache_folder, store
from streamer.errors import PosecastError
from streamer.text import blaming

Shape = tuple[int, ...]
AVX2, FMA, AVX512 = 11, 12, 13  # OpenCV's numbers for these features


@dataclass(frozen=True)
class Recipe:
    """How one kind of model is fed and read."""

    kind: str  # in words, for the user
    outputs: tuple[Shape, ...] = ()  # picked by their shapes; none stands for all
    mean: tuple[float, ...] = (0.0,)  # the network wants (pixel - mean) / scale
    scale: tuple[float, ...] = (255.0,)
    layout: str = "NHWC"
    size: tuple[int, int] = (256, 256)  # height and width, where the file leaves them open

    def refusal(self, path: Path) -> PosecastError:
        return PosecastError(f"{path} is not a {self.kind} model, or is damaged")


class Network(Protocol):
    """Gives a recipe's outputs. The rest is not computed."""

    shape: Shape  # the height and width of the pictures that it takes
    output_shapes: list[Shape]

    def __call__(self, pixels: Array, /) -> list[Array]:
        """Float32 outputs (pictures, ...) for uint8 pictures (pictures, height, width, 3)."""


def load_network(path: Path, recipe: Recipe, threads: int) -> Network:
    has_openvino = importlib.util.find_spec("openvino") is not None
    with blaming(path):
        if recipe.outputs and _suits_our_kernels(has_openvino):
            from nodes.camera.engines.avx2 import Avx2

            with contextlib.suppress(ValueError):  # OpenVINO knows more kinds of layer
                return Avx2(path, recipe, threads)
        if not has_openvino:
            raise PosecastError(f"{path} needs OpenVINO on this processor: pip install openvino")
        from nodes.camera.engines.vino import Vino

        return Vino(path, recipe, threads)


def cached(key: object, make: Callable[[], bytes]) -> bytes:
    """What `make` gave last time for this key. It is machine code, so a checksum guards it."""
    path = cache_folder() / "compiled" / hashlib.sha256(repr(key).encode()).hexdigest()
    with contextlib.suppress(OSError), path.open("rb", buffering=0) as file:
        checksum, data = file.read(4), file.read()
        if data and checksum == zlib.crc32(data).to_bytes(4):
            return data
    data = make()
    with contextlib.suppress(OSError):
        store(path, zlib.crc32(data).to_bytes(4) + data)
    return data


def _suits_our_kernels(has_openvino: bool) -> bool:
    """With AVX-512, OpenVINO has vectors twice as wide as ours, and often bfloat16."""
    wish = os.environ.get("POSECAST_ENGINE", "").lower()
    if wish not in ("", "avx2", "openvino"):
        raise PosecastError(f"POSECAST_ENGINE must be avx2 or openvino, not {wish}")
    has_avx2, has_fma, has_avx512 = map(cv2.checkHardwareSupport, (AVX2, FMA, AVX512))
    wanted = wish == "avx2" if wish else not (has_avx512 and has_openvino)
    return wanted and has_avx2 and has_fma
