"""A network file, compiled by OpenVINO for this processor."""

import contextlib
import hashlib
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from nodes.downloads import cache_folder, store
from streamer.errors import PosecastError

# Importing OpenVINO sends a usage event to a third party, unless it cannot import this module.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

Shape = tuple[int, ...]


class Network:
    """Takes a square RGB uint8 picture and gives the chosen outputs. The rest is not computed."""

    def __init__(self, path: Path, outputs: Sequence[Shape], black: float, threads: int) -> None:
        """`outputs` are picked by their shapes. The network wants pixels from `black` to 1."""
        self._request = _compiled(path, outputs, black, threads).create_infer_request()
        self._input = self._request.get_input_tensor().data[0]
        self._outputs = [tensor.data[0] for tensor in self._request.output_tensors]
        self.side: int = len(self._input)

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """The outputs without their batch axis. The next call overwrites them."""
        self._input[:] = pixels
        self._request.infer(share_outputs=True)
        return self._outputs


def sigmoid(logits: np.ndarray) -> np.ndarray:
    """Probabilities from logits of any size."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def _compiled(path: Path, outputs: Sequence[Shape], black: float, threads: int) -> ov.CompiledModel:
    core = ov.Core()
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if has_bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # or every camera node would pick the same core
    }
    machine = ov.get_version(), core.get_property("CPU", "FULL_DEVICE_NAME")
    recipe = repr((machine, settings, outputs, black)).encode()
    cached = cache_folder() / "compiled" / hashlib.sha256(recipe + path.read_bytes()).hexdigest()
    # OpenVINO's own cache writes in place, and camera nodes all start at once.
    with contextlib.suppress(OSError, RuntimeError):
        return core.import_model(cached.read_bytes(), "CPU", settings)
    compiled = core.compile_model(_trimmed(core, path, outputs, black), "CPU", settings)
    with contextlib.suppress(OSError):
        store(cached, compiled.export_model().getvalue())
    return compiled


def _trimmed(core: ov.Core, path: Path, outputs: Sequence[Shape], black: float) -> ov.Model:
    try:
        model = core.read_model(path)
        results = {tuple(result.shape)[1:]: result for result in model.get_results()}
        model = ov.Model([results[shape] for shape in outputs], model.get_parameters())
    except (RuntimeError, KeyError, ov.frontend.GeneralFailure):
        raise PosecastError(
            f"{path} is not a BlazePose model with outputs of shapes {list(outputs)}"
        ) from None
    steps = ov.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(ov.Type.u8)
    scale = 255 / (1 - black)
    steps.input().preprocess().convert_element_type(ov.Type.f32).mean(-black * scale).scale(scale)
    return steps.build()
