"""Google's BlazePose: the lite, full or heavy landmark network, without its segmentation mask."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nodes.camera.arrays import Array, beside, fetched, library, sigmoid
from nodes.camera.network import Recipe, load_network
from nodes.camera.reading import CELLS, Reading
from streamer.skeleton import indices

if TYPE_CHECKING:
    from nodes.camera.gpu.card import Card

# BlazePose's landmark for each of our joints. The head top and neck are put together below.
LANDMARK = np.array(
    [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28, 7, 11, 29, 30, 31, 32]
)
LANDMARKS = 39  # the last six landmarks are no joints: 33 and 34 give the next box
MIDDLES = np.array([[2, 5], [7, 8], [9, 10], [11, 12]])  # eyes, ears, mouth and shoulders

# Shares of the midpoints of eyes, ears, mouth and shoulders, rounded from a fit to the training
# pictures of KTH Football and Leeds Sports. Each row sums to 1, so all views give one 3D point.
MIDLINE = indices("head_top", "neck")
MIDLINE_SHARES = np.array([[1.35, 1.1, -1.35, -0.1], [-0.9, 0.8, 0.9, 0.2]])

REACH = 3  # heatmap cells around a joint; more takes in the other limb's peak
FAINT = 0.1  # a heatmap peak below this says nothing of where the joint is
# The share of its confidence that a pose keeps when the network's presence output is 0. That
# output also falls for real people whose face is hidden.
ABSENT = 0.4

RECIPE = Recipe("BlazePose", outputs=((LANDMARKS * 5,), (1,), (CELLS, CELLS, LANDMARKS)))


class BlazePose:
    def __init__(self, path: Path, threads: int = 1, card: "Card | None" = None) -> None:
        self._network = card.network(path, RECIPE) if card else load_network(path, RECIPE, threads)
        self.side = max(self._network.shape)

    def read(self, pixels: Array) -> Reading:
        return decoded(self._network(pixels), self.side)


def decoded(outputs: list[Array], side: int) -> Reading:
    """The network's outputs for a batch. The heatmaps are read where they are."""
    regressed, presence, logits = outputs
    cells = regressed.reshape(-1, LANDMARKS, 5)[..., :2] * (CELLS / side)
    cells, peaks = map(fetched, refined(cells, logits))
    marks = np.dstack([cells, np.maximum(peaks, 1e-6)]).astype(float)
    present = np.minimum(ABSENT + fetched(presence)[:, 0], 1.0)
    return Reading(_joints(marks), logits, LANDMARK, marks[:, 33:35, :2], present)


def refined(cells: Array, heatmaps: Array) -> tuple[Array, Array]:
    """Move joints (..., joints, 2) onto nearby peaks of their logits (..., rows, columns, joints).

    Gives the new places, in cells, and each peak's height from 0 to 1.
    """
    xp, moved, (side, joints) = library(cells), cells, heatmaps.shape[-2:]
    window = xp.arange(-REACH, REACH + 1, device=cells.device)
    number = xp.arange(math.prod(cells.shape[:-1]), device=cells.device)
    first = (number + number // joints * (joints * (side**2 - 1))).reshape(*cells.shape[:-1], 1)
    for _ in range(2):  # a window that is off the peak pulls the mean towards its own middle
        grid = beside(cells, moved.round(), "int64")[..., None] + window
        within = grid.clip(0, side - 1)
        columns, rows = first + within[..., 0, :] * joints, within[..., 1, :] * (side * joints)
        heat = sigmoid(heatmaps.take(rows[..., None] + columns[..., None, :]))
        weight = heat * heat
        along = xp.stack([weight.sum(-2), weight.sum(-1)], -2) * (grid == within) + 1e-12
        moved = (along * grid).sum(-1) / along.sum(-1)
    peaks = xp.amax(heat, (-2, -1))
    return xp.where(peaks[..., None] > FAINT, moved, cells), peaks


def _joints(marks: np.ndarray) -> np.ndarray:
    points, middles = marks[:, LANDMARK], marks[:, MIDDLES].sum(2) / 2
    points[:, MIDLINE, :2] = MIDLINE_SHARES @ middles[..., :2]
    points[:, MIDLINE, 2] = middles[..., 2].min(1, keepdims=True)
    return points
