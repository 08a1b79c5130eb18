"""Joints for the people in given boxes, by Google's BlazePose."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from nodes.camera.boxes import around, mapped, to_picture
from nodes.camera.neighbours import paint_out
from nodes.camera.network import Network, sigmoid
from streamer.frame import Frame
from streamer.skeleton import ARMS, JOINTS, LEGS, indices

# BlazePose's landmark for each of our joints. The head top and neck are put together below.
LANDMARK = np.array(
    [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28, 7, 11, 29, 30, 31, 32]
)
LANDMARKS, HEATMAP = 39, 64  # the last six landmarks are no joints: 33 and 34 give the next box
EYES, EARS, MOUTH, SHOULDERS = [2, 5], [7, 8], [9, 10], [11, 12]

# Shares of the midpoints of eyes, ears, mouth and shoulders, rounded from a fit to the training
# pictures of KTH Football and Leeds Sports. Each row sums to 1, so all views give one 3D point.
MIDLINE = indices("head_top", "neck")
MIDLINE_SHARES = np.array([[1.35, 1.1, -1.35, -0.1], [-0.9, 0.8, 0.9, 0.2]])

WINDOW = np.arange(-3, 4)  # heatmap cells around a joint; wider takes in the other limb's peak
FAINT = 0.1  # a heatmap peak below this says nothing of where the joint is
# On labelled pictures, under 1 in 10 joints with the first peak is near its label, and nearly
# all with the second. The network's own visibility output tells far less.
WRONG_PEAK, RIGHT_PEAK = 0.2, 0.85
OUTSIDE = 0.05  # the most that a joint beyond the picture's edge can score
TELLING = np.concatenate([indices("nose"), ARMS.ravel(), LEGS[:3].ravel()])
FEWEST_TELLING = 5  # a head, shoulders and elbows; missing ones count as 0
# The share of its confidence that a pose keeps when the network's presence output is 0. That
# output also falls for real people whose face is hidden.
ABSENT = 0.4
NOBODY = np.empty((0, len(JOINTS), 3))


@dataclass(frozen=True, slots=True)
class Estimates:
    """One pose per box, whether or not anybody is in it."""

    points: np.ndarray  # (boxes, joints, 3): x and y in pixels, score from 0 to 1
    confidence: np.ndarray  # (boxes,), 0 to 1: that this is a person
    boxes: np.ndarray  # (boxes, 2, 2): the box that fits each pose


class Estimator(Protocol):
    """Takes a frame and all of its boxes."""

    def __call__(self, frame: Frame, boxes: np.ndarray, known: np.ndarray = NOBODY) -> Estimates:
        """`known` (people, joints, 3) are the poses expected in this frame, where there are any.

        Row i belongs to box i, and is all zeros if nothing is known. Further rows are bystanders.
        """


class BlazePose:
    """The lite, full or heavy landmark network, without its segmentation mask."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        outputs = [(LANDMARKS * 5,), (1,), (HEATMAP, HEATMAP, LANDMARKS)]
        self._network = Network(path, outputs, black=0, threads=threads)

    def __call__(self, frame: Frame, boxes: np.ndarray, known: np.ndarray = NOBODY) -> Estimates:
        marks, present = np.empty((len(boxes), LANDMARKS, 3)), np.empty(len(boxes))
        for i, box in enumerate(boxes):
            matrix = to_picture(box, self._network.side)
            pixels = frame.crop(matrix, (self._network.side,) * 2)
            if len(known) > 1:
                paint_out(pixels, matrix, known, i)
            marks[i], present[i] = self._landmarks(pixels)
            marks[i, :, :2] = mapped(marks[i, :, :2], matrix)
        points = _joints(marks)
        inside = np.all((points[..., :2] >= 0) & (points[..., :2] < frame.size), axis=-1)
        points[..., 2] = np.where(inside, points[..., 2], np.minimum(points[..., 2], OUTSIDE))
        counted = np.maximum(inside[:, TELLING].sum(1), FEWEST_TELLING)
        confidence = present * (points[..., 2] * inside)[:, TELLING].sum(1) / counted
        return Estimates(points, confidence, around(marks[:, 33, :2], marks[:, 34, :2]))

    def _landmarks(self, pixels: np.ndarray) -> tuple[np.ndarray, float]:
        """(landmarks, 3): x and y in the crop, and score; and how likely anybody is there."""
        regressed, presence, heatmaps = self._network(pixels)
        cell = self._network.side / HEATMAP
        cells, peaks = refined(regressed.reshape(LANDMARKS, 5)[:, :2] / cell, heatmaps)
        # The network measures from the crop's corner, and we from the first pixel's centre.
        xy = cells * cell - 0.5
        score = ((peaks - WRONG_PEAK) / (RIGHT_PEAK - WRONG_PEAK)).clip(0.01, 1)
        return np.column_stack([xy, score]), min(ABSENT + presence[0], 1.0)


def refined(cells: np.ndarray, heatmaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move joints (joints, 2) onto the nearby peaks of their logits (rows, columns, joints).

    Gives the new places, in cells, and each peak's height from 0 to 1.
    """
    joints, moved = np.arange(len(cells))[:, None, None], cells
    for _ in range(2):  # a window that is off the peak pulls the mean towards its own middle
        grid = np.rint(moved).astype(int)[..., None] + WINDOW
        within = grid.clip(0, len(heatmaps) - 1)
        heat = sigmoid(heatmaps[within[:, 1, :, None], within[:, 0, None], joints])
        weight = heat * heat
        along = np.stack([weight.sum(1), weight.sum(2)], axis=1) * (grid == within) + 1e-12
        moved = (along * grid).sum(2) / along.sum(2)
    peaks = heat.max((1, 2))
    return np.where(peaks[:, None] > FAINT, moved, cells), peaks


def _joints(marks: np.ndarray) -> np.ndarray:
    points = marks[:, LANDMARK]
    middles = marks[:, [EYES, EARS, MOUTH, SHOULDERS]].mean(2)
    points[:, MIDLINE, :2] = MIDLINE_SHARES @ middles[..., :2]
    points[:, MIDLINE, 2] = middles[..., 2].min(1, keepdims=True)
    return points
