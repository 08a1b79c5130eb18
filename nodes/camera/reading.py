"""What any pose network says of its crops. Places are in the cells of its heatmaps."""

from dataclasses import dataclass

import numpy as np

from nodes.camera.arrays import Array

CELLS = 64  # along each side of the crop; a standing person is about 48 tall
# On labelled pictures, under 1 in 10 joints with the first peak is near its label, and nearly
# all with the second. BlazePose's own visibility output tells far less.
WRONG_PEAK, RIGHT_PEAK = 0.2, 0.85


@dataclass(frozen=True, slots=True)
class Reading:
    """Of one crop, or of a batch along the first axis."""

    points: np.ndarray  # (..., joints, 3): column, row, and the peak's height, or 0 for none
    logits: Array  # (..., CELLS, CELLS, maps): the heatmaps by row and column, left on the card
    maps: np.ndarray  # (joints,): each joint's heatmap
    circle: np.ndarray  # (..., 2, 2): the hips, and the top of the body's circle about them
    presence: np.ndarray  # (...), 0 to 1: the network's own word on whether anybody is there

    def __getitem__(self, rows: int | np.ndarray) -> "Reading":
        points, logits = self.points[rows], self.logits[rows]
        return Reading(points, logits, self.maps, self.circle[rows], self.presence[rows])


def scores(peaks: np.ndarray) -> np.ndarray:
    """Joints' scores, from 0 to 1."""
    return ((peaks - WRONG_PEAK) / (RIGHT_PEAK - WRONG_PEAK)).clip(0.01, 1) * (peaks > 0)
