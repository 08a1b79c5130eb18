"""Boxes that may hold a person, by BlazePose's detector, which goes by heads."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from nodes.camera.arrays import fetched, sigmoid
from nodes.camera.boxes import around, mapped, radius, to_picture
from nodes.camera.network import Recipe, load_network
from streamer.frame import Frame

if TYPE_CHECKING:
    from nodes.camera.gpu.card import Card

GRIDS = ((28, 2), (14, 2), (7, 6))  # the detector's anchors: cells a side, anchors a cell
LIKELY = 0.5  # the least score that is worth a run of the estimator
SAME_HEAD = 0.6  # head widths within which two anchors see one person
SMALLEST = 0.06  # of the tile's width: smaller bodies are ghosts, or a finer tile's business

ANCHORS = sum(cells**2 * each for cells, each in GRIDS)
RECIPE = Recipe("BlazePose detector", ((ANCHORS, 12), (ANCHORS, 1)), mean=(127.5,), scale=(127.5,))
BATCHES = (1,)  # on a card: what is found in one tile decides which is next


class Finder:
    """Looks at one tile of a frame. People may lie or stand at any angle in it."""

    def __init__(self, path: Path, threads: int = 1, card: "Card | None" = None) -> None:
        self._network = (
            card.network(path, RECIPE, BATCHES) if card else load_network(path, RECIPE, threads)
        )
        anchors = np.vstack([_anchors(cells).repeat(each, axis=0) for cells, each in GRIDS])
        self._anchors = anchors * max(self._network.shape) - 0.5

    def __call__(self, frame: Frame, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Boxes (people, 2, 2) and the middles of their heads (people, 2), likeliest first."""
        side = max(self._network.shape)
        matrix = to_picture(tile, side)
        pixels = frame.crop(matrix, (side, side))
        (offsets,), (logits,) = map(fetched, self._network(pixels[None]))
        scores = sigmoid(logits[:, 0])
        left = np.flatnonzero(scores > LIKELY)
        left = left[np.argsort(-scores[left], kind="stable")]
        people = []
        while len(left):
            # Each row holds the head's middle and size, the hips, and the top of the body's circle.
            places = offsets[left].reshape(-1, 6, 2)[:, [0, 2, 3]] + self._anchors[left, None]
            apart = np.linalg.norm(places[:, 0] - places[0, 0], axis=1)
            same = apart <= SAME_HEAD * abs(offsets[left[0], 2])
            people.append(np.average(places[same], axis=0, weights=scores[left[same]]))
            left = left[~same]
        heads, hips, tops = mapped(np.reshape(people, (-1, 3, 2)), matrix).swapaxes(0, 1)
        boxes = around(hips, tops)
        large = radius(boxes) >= SMALLEST * radius(tile)
        return boxes[large], heads[large]


def _anchors(cells: int) -> np.ndarray:
    middles = (np.arange(cells) + 0.5) / cells
    return np.stack(np.meshgrid(middles, middles), axis=-1).reshape(-1, 2)
