"""A camera's lens and pose, in OpenCV's conventions."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Camera:
    """A world point X is at `rotation @ X + translation` in the camera: x right, y down."""

    size: tuple[int, int]  # width, height
    matrix: np.ndarray  # (3, 3), pixels
    distortion: np.ndarray  # (5,): k1, k2, p1, p2, k3
    rotation: np.ndarray  # (3, 3)
    translation: np.ndarray  # (3,), metres
