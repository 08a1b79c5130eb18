"""Runs any network file with OpenVINO, in bfloat16 where the processor has it."""

import sys
from pathlib import Path

import numpy as np

from nodes.camera.network import Recipe, Shape, cached
from nodes.camera.threads import batched
from nodes.downloads import digest

# Importing OpenVINO sends a usage event to a third party, unless it cannot import this module.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

FRONTEND_ERRORS = (
    ov.frontend.GeneralFailure,
    ov.frontend.OpConversionFailure,
    ov.frontend.OpValidationFailure,
)


class Vino:
    """A `Network`."""

    def __init__(self, path: Path, recipe: Recipe, threads: int) -> None:
        model = _loaded(path, recipe, threads)
        self._requests = [_Request(model) for _ in range(threads)]
        self.shape: Shape = tuple(model.input().shape)[1:3]
        self.output_shapes: list[Shape] = [tuple(output.shape)[1:] for output in model.outputs]

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        return batched(self._requests, pixels, self.output_shapes)


class _Request:
    def __init__(self, model: ov.CompiledModel) -> None:
        self._request = model.create_infer_request()
        self._input = self._request.get_input_tensor().data[0]
        self._outputs = [tensor.data[0] for tensor in self._request.output_tensors]

    def __call__(self, picture: np.ndarray) -> list[np.ndarray]:
        self._input[:] = picture
        self._request.infer(share_outputs=True)
        return self._outputs


def _loaded(path: Path, recipe: Recipe, threads: int) -> ov.CompiledModel:
    core = ov.Core()
    has_bfloat16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if has_bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": threads,  # a picture for each: the networks are too small to share one
        "ENABLE_CPU_PINNING": False,  # or every camera node would pick the same core
    }

    def compiled() -> bytes:
        try:
            model = core.compile_model(_trimmed(core, path, recipe), "CPU", settings)
        except (RuntimeError, KeyError, ValueError, *FRONTEND_ERRORS):
            raise recipe.refusal(path) from None
        return model.export_model().getvalue()

    machine = ov.get_version(), core.get_property("CPU", "FULL_DEVICE_NAME")
    # OpenVINO's own cache writes in place, and camera nodes all start at once.
    return core.import_model(
        cached((machine, settings, recipe, digest(path)), compiled), "CPU", settings
    )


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
