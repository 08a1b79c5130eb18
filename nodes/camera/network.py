"""A network file, compiled by OpenVINO for this processor."""

import contextlib
import hashlib
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nodes.downloads import cache_folder, store
from streamer.errors import PosecastError
from streamer.text import blaming

# Importing OpenVINO sends a usage event to a third party, unless it cannot import this module.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

Shape = tuple[int, ...]
FRONTEND_ERRORS = (
    ov.frontend.GeneralFailure,
    ov.frontend.OpConversionFailure,
    ov.frontend.OpValidationFailure,
)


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


class Network:
    """Takes a uint8 picture and gives the chosen outputs. The rest is not computed."""

    def __init__(self, path: Path, recipe: Recipe, threads: int) -> None:
        with blaming(path):
            self._request = _compiled(path, recipe, threads).create_infer_request()
        self._input = self._request.get_input_tensor().data[0]
        self._outputs = [tensor.data[0] for tensor in self._request.output_tensors]
        self.shape: Shape = self._input.shape[:2]  # height and width
        self.side = max(self.shape)
        self.output_shapes: list[Shape] = [output.shape for output in self._outputs]

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """The outputs without their batch axis. The next call overwrites them."""
        self._input[:] = pixels
        self._request.infer(share_outputs=True)
        return self._outputs


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Probabilities from logits of any size."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def _compiled(path: Path, recipe: Recipe, threads: int) -> ov.CompiledModel:
    core = ov.Core()
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if has_bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # or every camera node would pick the same core
    }
    machine = ov.get_version(), core.get_property("CPU", "FULL_DEVICE_NAME")
    key = repr((machine, settings, recipe)).encode()
    cached = cache_folder() / "compiled" / hashlib.sha256(key + path.read_bytes()).hexdigest()
    # OpenVINO's own cache writes in place, and camera nodes all start at once.
    with contextlib.suppress(OSError, RuntimeError):
        return core.import_model(cached.read_bytes(), "CPU", settings)
    try:
        compiled = core.compile_model(_trimmed(core, path, recipe), "CPU", settings)
    except (RuntimeError, KeyError, ValueError, *FRONTEND_ERRORS):
        raise recipe.refusal(path) from None
    with contextlib.suppress(OSError):
        store(cached, compiled.export_model().getvalue())
    return compiled


def _trimmed(core: ov.Core, path: Path, recipe: Recipe) -> ov.Model:
    model = core.read_model(path)
    wanted = dict(zip("NCHW", (1, 3, *recipe.size), strict=True))
    axes = zip(recipe.layout, model.input().partial_shape, strict=True)
    if model.is_dynamic():
        model.reshape([axis if axis.is_static else wanted[name] for name, axis in axes])
    if model.is_dynamic() or model.input().shape[recipe.layout.index("C")] != 3:
        raise ValueError("no model of colour pictures with outputs of a fixed size")
    if recipe.outputs:
        results = {tuple(result.shape)[1:]: result for result in model.get_results()}
        model = ov.Model([results[shape] for shape in recipe.outputs], model.get_parameters())
    steps = ov.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout(recipe.layout))
    pixels = steps.input().preprocess().convert_element_type(ov.Type.f32)
    pixels.mean(list(recipe.mean)).scale(list(recipe.scale))
    return steps.build()
