"""What any pose network says of one crop. Places are in the cells of its heatmaps."""

from dataclasses import dataclass

import numpy as np

CELLS = 64  # along each side of the crop; a standing person is about 48 tall
# On labelled pictures, under 1 in 10 joints with the first peak is near its label, and nearly
# all with the second. BlazePose's own visibility output tells far less.
WRONG_PEAK, RIGHT_PEAK = 0.2, 0.85


@dataclass(frozen=True, slots=True)
class Reading:
    """The arrays may be the network's own, and last only until it runs again."""

    points: (
        np.ndarray
    )  # (joints, 3): column, row, and the peak's height, which is 0 if it lacks one
    logits: np.ndarray  # (CELLS, CELLS, maps): the heatmaps, by row and column
    maps: np.ndarray  # (joints,): each joint's heatmap
    pixels: np.ndarray  # the square RGB crop, of any size
    circle: np.ndarray  # (2, 2): the hips, and the top of the circle about them that holds the body
    presence: float  # 0 to 1: the network's own word on whether anybody is there


def scores(peaks: np.ndarray) -> np.ndarray:
    """Joints' scores, from 0 to 1."""
    return ((peaks - WRONG_PEAK) / (RIGHT_PEAK - WRONG_PEAK)).clip(0.01, 1) * (peaks > 0)
