"""A `.tflite` network's layers as PyTorch operations."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from nodes.camera.engines.graph import UNLIMITED, Layer, ordered
from nodes.camera.network import Recipe


class Layers:
    """Takes uint8 pictures (pictures, height, width, 3), and gives float32 outputs."""

    def __init__(
        self, outputs: Sequence[Layer], recipe: Recipe, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._outputs, self._dtype = outputs, dtype
        self.picture, *layers = ordered(outputs)
        self._mean, self._scale = (
            torch.tensor(x, device=device) for x in (recipe.mean, recipe.scale)
        )
        self._steps = {layer: _step(layer, device, dtype) for layer in layers}
        self._last_reader = {source: layer for layer in layers for source in layer.inputs}

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        # PyTorch counts channels first, but they stay last in memory, as cuDNN likes them.
        scaled = ((pixels - self._mean) / self._scale).to(self._dtype)
        made = {self.picture: scaled.permute(0, 3, 1, 2)}
        for layer, step in self._steps.items():
            made[layer] = step(*(made[source] for source in layer.inputs))
            if layer.limits != UNLIMITED:
                made[layer].clamp_(*layer.limits)
            for source in set(layer.inputs):
                if self._last_reader[source] is layer and source not in self._outputs:
                    del made[source]
        return [_channels_last(made[layer]).float().contiguous() for layer in self._outputs]


def _step(layer: Layer, device: torch.device, dtype: torch.dtype) -> Callable[..., Tensor]:
    if layer.weights is not None:
        return _convolution(layer, device, dtype)
    steps: dict[str, Callable[..., Tensor]] = {
        "add": torch.add,
        "sigmoid": torch.sigmoid,
        "max_pool": partial(functional.max_pool2d, kernel_size=layer.window, stride=layer.stride),
        "doubled": partial(functional.interpolate, scale_factor=2, mode="bilinear"),
        "deepened": partial(_deepened, layer),
        "depth_to_space": _depth_to_space,
        "joined": partial(_joined, layer),
    }
    return steps[layer.op]


def _convolution(layer: Layer, device: torch.device, dtype: torch.dtype) -> Callable[..., Tensor]:
    weights, bias = (
        torch.tensor(x, dtype=dtype, device=device) for x in (layer.weights, layer.bias)
    )
    depthwise = layer.op == "depthwise"
    weights = weights.permute(3, 0, 1, 2) if depthwise else weights.permute(0, 3, 1, 2)
    weights = weights.contiguous(memory_format=torch.channels_last)
    groups, both = len(weights) if depthwise else 1, min(layer.padding)
    uneven = [amount - both for amount in layer.padding] * 2

    def step(x: Tensor) -> Tensor:
        x = functional.pad(x, uneven) if any(uneven) else x
        return functional.conv2d(x, weights, bias, layer.stride, both, groups=groups)

    return step


def _deepened(layer: Layer, x: Tensor) -> Tensor:
    return functional.pad(x, (0, 0, 0, 0, 0, layer.shape[2] - x.shape[1]))


def _depth_to_space(x: Tensor) -> Tensor:
    """TensorFlow's order of channels, which is not that of `pixel_shuffle`."""
    count, _, height, width = x.shape
    quarters = _channels_last(x).reshape(count, height, width, 2, -1).transpose(2, 3)
    return quarters.reshape(count, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


def _joined(layer: Layer, *parts: Tensor) -> Tensor:
    flat = torch.cat([_channels_last(part).flatten(1) for part in parts], 1)
    return flat.unflatten(1, layer.shape)


def _channels_last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1) if x.ndim == 4 else x
