"""Google's BlazePose: the lite, full or heavy landmark network, without its segmentation mask."""

from pathlib import Path

import numpy as np

from nodes.camera.network import Recipe, load_network, sigmoid
from nodes.camera.reading import CELLS, Reading
from streamer.skeleton import indices

# BlazePose's landmark for each of our joints. The head top and neck are put together below.
LANDMARK = np.array(
    [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28, 7, 11, 29, 30, 31, 32]
)
LANDMARKS = 39  # the last six landmarks are no joints: 33 and 34 give the next box
EYES, EARS, MOUTH, SHOULDERS = [2, 5], [7, 8], [9, 10], [11, 12]

# Shares of the midpoints of eyes, ears, mouth and shoulders, rounded from a fit to the training
# pictures of KTH Football and Leeds Sports. Each row sums to 1, so all views give one 3D point.
MIDLINE = indices("head_top", "neck")
MIDLINE_SHARES = np.array([[1.35, 1.1, -1.35, -0.1], [-0.9, 0.8, 0.9, 0.2]])

WINDOW = np.arange(-3, 4)  # heatmap cells around a joint; wider takes in the other limb's peak
FAINT = 0.1  # a heatmap peak below this says nothing of where the joint is
# The share of its confidence that a pose keeps when the network's presence output is 0. That
# output also falls for real people whose face is hidden.
ABSENT = 0.4

RECIPE = Recipe("BlazePose", outputs=((LANDMARKS * 5,), (1,), (CELLS, CELLS, LANDMARKS)))


class BlazePose:
    def __init__(self, path: Path, threads: int = 1) -> None:
        self._network = load_network(path, RECIPE, threads)
        self.side = max(self._network.shape)

    def read(self, pixels: np.ndarray) -> Reading:
        (regressed,), (presence,), (logits,) = self._network(pixels[None])
        cells = regressed.reshape(LANDMARKS, 5)[:, :2] * (CELLS / self.side)
        cells, peaks = refined(cells, logits)
        marks = np.column_stack([cells, np.maximum(peaks, 1e-6)])
        present = min(ABSENT + float(presence[0]), 1.0)
        return Reading(_joints(marks), logits, LANDMARK, pixels, cells[33:35], present)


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
    points = marks[LANDMARK]
    middles = marks[[EYES, EARS, MOUTH, SHOULDERS], :].mean(1)
    points[MIDLINE, :2] = MIDLINE_SHARES @ middles[:, :2]
    points[MIDLINE, 2] = middles[:, 2].min()
    return points
