"""Boxes that may hold a person, by a YOLOX model in Megvii's own ONNX export."""

from pathlib import Path

import cv2
import numpy as np

from nodes.camera.boxes import mapped, to_picture, upright
from nodes.camera.network import Recipe, load_network
from streamer.frame import Frame

RECIPE = Recipe("YOLOX (undecoded grid)", scale=(1.0,), layout="NCHW", size=(416, 416))
STRIDES = (8, 16, 32)
LIKELY = 0.3  # the least score that is worth a run of the estimator
SAME_BOX = 0.45  # the overlap above which two boxes hold one person
MOST = 8  # people from one tile: a stand holds hundreds, and each costs a run of the estimator
HEAD = 0.07  # of a box's height, from its top


class Yolox:
    """Looks at one tile of a frame, for people who are upright in it. Class 0 is a person."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        self._network = load_network(path, RECIPE, threads)
        height, width = self._network.shape
        self._grid = np.array(
            [(x, y, s) for s in STRIDES for y in range(height // s) for x in range(width // s)]
        )
        match self._network.output_shapes:
            case [(cells, terms)] if cells == len(self._grid) and terms > 5:
                pass
            case _:
                raise RECIPE.refusal(path)

    def __call__(self, frame: Frame, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Boxes (people, 2, 2) and the middles of their heads (people, 2), likeliest first."""
        height, width = self._network.shape
        matrix = to_picture(tile, min(height, width))
        ((rows,),) = self._network(frame.crop(matrix, (width, height))[None, ..., ::-1])
        scores = rows[:, 4] * rows[:, 5]
        likely = np.flatnonzero(scores > LIKELY)
        rows, grid = rows[likely], self._grid[likely]
        sizes = np.exp(rows[:, 2:4].clip(-2, 6)) * grid[:, 2:]
        bounds = np.hstack([(rows[:, :2] + grid[:, :2]) * grid[:, 2:] - sizes / 2, sizes])
        kept = cv2.dnn.NMSBoxes(bounds.tolist(), scores[likely].tolist(), LIKELY, SAME_BOX)
        bounds = bounds[list(kept)[:MOST]]
        boxes, heads = upright(bounds), bounds[:, :2] + bounds[:, 2:] * (0.5, HEAD)
        boxes[:, 0], boxes[:, 1] = mapped(boxes[:, 0], matrix), boxes[:, 1] @ matrix[:, :2].T
        return boxes, mapped(heads, matrix)
