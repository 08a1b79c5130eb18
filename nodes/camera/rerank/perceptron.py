"""A small perceptron with two hidden layers, and its training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from nodes.progress import progress

RATE = 3e-3  # Adam's step at the start; it falls evenly to nothing
DECAY = 0.05  # the share of a step by which the weights shrink

# Some inputs, and what turns the outputs for them into the loss's slope.
Question = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]


@dataclass(frozen=True, slots=True)
class Perceptron:
    layers: Sequence[np.ndarray]  # each (inputs + 1, outputs) float32; the last row is the bias

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """(rows, outputs) from (rows, inputs)."""
        return self._activations(inputs)[-1]

    def _activations(self, inputs: np.ndarray) -> list[np.ndarray]:
        values = [inputs]
        for layer in self.layers:
            linear = values[-1] @ layer[:-1] + layer[-1]
            values.append(linear if layer is self.layers[-1] else np.maximum(linear, 0, out=linear))
        return values

    def gradients(
        self, inputs: np.ndarray, slope_at: Callable[[np.ndarray], np.ndarray]
    ) -> list[np.ndarray]:
        """The loss's gradient for each layer."""
        *values, outputs = self._activations(inputs)
        slope, found = slope_at(outputs).astype(inputs.dtype), []
        for layer, value in zip(self.layers[::-1], values[::-1], strict=True):
            found.append(np.vstack([value.T @ slope, slope.sum(0)]))
            if value is not inputs:
                slope = (slope @ layer[:-1].T) * (value > 0)
        return found[::-1]


def fit(
    widths: Sequence[int],
    lesson: Callable[[np.ndarray], Question],
    batches: np.ndarray,
    random: np.random.Generator,
) -> Perceptron:
    """Train by AdamW on (steps, batch) example numbers. `widths` run from inputs to outputs."""
    layers = [
        random.normal(0, inputs**-0.5, (inputs + 1, outputs)).astype(np.float32)
        for inputs, outputs in pairwise(widths)
    ]
    net = Perceptron(layers)
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    with progress("Learning", "steps", len(batches)) as bar:
        for step, batch in enumerate(batches):
            rate = RATE * min(
                (step + 1) / 100, 1 - step / len(batches)
            )  # starting slowly, as Adam needs
            gradients = net.gradients(*lesson(batch))
            for layer, mean, square, gradient in zip(
                layers, means, squares, gradients, strict=True
            ):
                mean += 0.1 * (gradient - mean)
                square += 0.01 * (gradient**2 - square)
                layer -= rate * (mean / (np.sqrt(square) + 1e-8) + DECAY * layer)
            bar.update()
    return net
