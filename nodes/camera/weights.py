"""Trained weights: named arrays in a versioned .npz file, which holds no code."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from streamer.text import blaming

VERSION = 1
MOST_BYTES = 256 * 2**20  # unpacked; the shipped models take a fiftieth of it
Shapes = Mapping[str, tuple[int | None, ...]]  # None stands for any length


def packed(estimator: str, arrays: Mapping[str, np.ndarray]) -> bytes:
    """The file's content."""
    file = io.BytesIO()
    np.savez_compressed(file, allow_pickle=False, version=VERSION, estimator=estimator, **arrays)
    return file.getvalue()


def read_weights(path: Path, estimator: str, shapes: Shapes) -> dict[str, np.ndarray]:
    """The arrays named in `shapes`, from a file that was trained for `estimator`."""
    with blaming(path):
        arrays = _arrays(path)
        if str(arrays["version"]) != str(VERSION):
            raise ValueError(f"is of version {arrays['version']}; upgrade posecast to read it")
        if str(arrays["estimator"]) != estimator:
            raise ValueError(f"holds weights for --estimator {arrays['estimator']}")
        for name, shape in shapes.items():
            if name not in arrays or not _fits(arrays[name], shape):
                raise ValueError(f"is damaged: {name} is missing or malformed")
    return {name: arrays[name] for name in shapes}


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size <= MOST_BYTES:
            with np.load(path, allow_pickle=False) as file:
                return {name: np.asarray(file[name]) for name in {*file, "version", "estimator"}}
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, MemoryError):
        raise ValueError("is not a weights file from `posecast train`, or is damaged") from None
    raise ValueError(f"unpacks to over the limit of {MOST_BYTES >> 20} MiB")


def _fits(array: np.ndarray, shape: tuple[int | None, ...]) -> bool:
    return (
        array.ndim == len(shape)
        and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True))
        and array.dtype.kind in "fiu"
        and bool(np.isfinite(array).all())
    )
