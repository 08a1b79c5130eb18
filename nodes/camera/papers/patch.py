"""The piece of a frame that a model looks at, at the model's own scale."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from nodes.camera.boxes import mapped
from streamer.frame import Frame

FINEST = 4  # samples a pixel, each way, when a large person is shrunk


@dataclass(frozen=True, slots=True)
class Patch:
    pixels: np.ndarray  # (rows, columns, 3) uint8, RGB
    real: np.ndarray  # (rows, columns) bool: not beyond the frame's edge, nor touching it
    to_frame: np.ndarray  # (2, 3)

    @classmethod
    def of(
        cls, frame: Frame, centre: np.ndarray, axes: np.ndarray, size: tuple[int, int]
    ) -> "Patch":
        """`axes` (2, 2) takes a step in the patch to one in the frame. `size` is width, height."""
        to_frame = _placed(centre, axes, size)
        fine = min(math.ceil(np.hypot(*axes[0]) / 1.5), FINEST)
        large = size[0] * fine, size[1] * fine
        pixels = frame.crop(_placed(centre, axes / fine, large), large)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        inset = 2 * np.hypot(*axes[0])
        x = mapped(np.column_stack([np.arange(size[0]), np.zeros(size[0])]), to_frame)
        y = np.arange(size[1])[:, None] * axes[:, 1]
        real = np.ones(size[::-1], bool)
        for i, side in enumerate(frame.size):
            real &= np.abs(y[:, i, None] + (x[:, i] - (side - 1) / 2)) < side / 2 - inset
        return cls(pixels, real, to_frame)

    def inside(self, points: np.ndarray) -> np.ndarray:
        """Where points (..., 2) of the frame are in the patch."""
        return mapped(points, cv2.invertAffineTransform(self.to_frame))

    def outside(self, points: np.ndarray) -> np.ndarray:
        """Where points (..., 2) of the patch are in the frame."""
        return mapped(points, self.to_frame)


def turned(angle: float, mirrored: bool = False) -> np.ndarray:
    """(2, 2): the axes of a patch that is turned by `angle` radians."""
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin], [sin, cos]]) * (-1 if mirrored else 1, 1)


def _placed(centre: np.ndarray, axes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.column_stack([axes, centre - axes @ (np.array(size) - 1) / 2])
