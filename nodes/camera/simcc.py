"""Pose networks that classify x and y apart (SimCC), such as RTMPose, as ONNX files."""

from pathlib import Path

import numpy as np

from nodes.camera.network import Recipe, load_network
from nodes.camera.reading import CELLS, Reading
from streamer.layouts import LAYOUTS
from streamer.skeleton import JOINTS, indices, pairs

RECIPE = Recipe(
    "SimCC (17, 26 or 133 joints)",
    mean=(123.675, 116.28, 103.53),  # ImageNet's, for red, green and blue
    scale=(58.395, 57.12, 57.375),
    layout="NCHW",
    size=(256, 192),
)
_FEET = [f"{side}_{name}" for side in ("left", "right") for name in ("toe", "small_toe", "heel")]
NAMES = {17: LAYOUTS["coco17"], 26: LAYOUTS["halpe26"], 133: (*LAYOUTS["coco17"], *_FEET)}
FEET, ANKLES = pairs("heel", "toe"), pairs("ankle")
# Where a model lacks them, the head top and neck are these shares of the midpoints of eyes, ears
# and shoulders, rounded from a fit to the training pictures of KTH Football and Leeds Sports.
MIDLINE, MIDDLES = indices("head_top", "neck"), pairs("eye", "ear", "shoulder")
MIDLINE_SHARES = np.array([[-1.15, 2.8, -0.65], [0.2, 0.25, 0.55]])
REACH = 1.1  # the circle around the body, over the distance from the hips to the furthest joint


class SimCC:
    def __init__(self, path: Path, threads: int = 1) -> None:
        self._network = load_network(path, RECIPE, threads)
        self.side, (height, width) = max(self._network.shape), self._network.shape
        match self._network.output_shapes:
            case [(joints, across), (same, down)] if joints == same and joints in NAMES:
                if width > height or across * height != down * width:
                    raise RECIPE.refusal(path)
            case _:
                raise RECIPE.refusal(path)
        names = NAMES[joints]
        self._has = np.array([joint in names for joint in JOINTS])
        self._rows = [names.index(joint) if joint in names else 0 for joint in JOINTS]
        self._columns = slice((height - width) // 2, (height + width) // 2)

    def read(self, pixels: np.ndarray) -> Reading:
        x, y = (bins[:, self._rows] for bins in self._network(pixels[:, :, self._columns]))
        points, logits, circles = map(np.array, zip(*map(self._decoded, x, y), strict=True))
        return Reading(points, logits, np.arange(len(JOINTS)), circles, np.ones(len(pixels)))

    def _decoded(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        left = (y.shape[1] - x.shape[1]) // 2
        both = np.zeros((2, *y.shape), np.float32)
        both[0, :, left : left + x.shape[1]], both[1] = x, y
        both = np.nan_to_num(both).clip(1e-3, 1 - 1e-3)
        cells = both.argmax(2).T * (CELLS / y.shape[1])
        points = self._completed(np.column_stack([cells, both.max(2).min(0)]))
        return points, _logits(both), _circle(points)

    def _completed(self, points: np.ndarray) -> np.ndarray:
        if not self._has[MIDLINE].all():
            middles = points[MIDDLES].mean(1)
            points[MIDLINE, :2] = MIDLINE_SHARES @ middles[:, :2]
            points[MIDLINE, 2] = middles[:, 2].min()
        if not self._has[FEET].all():
            points[FEET] = points[ANKLES] * (1, 1, 0)
        return points


def _logits(both: np.ndarray) -> np.ndarray:
    """Heatmaps from the bins of x and y (2, joints, bins): the weaker axis counts."""
    at_cells = both[..., np.arange(CELLS) * both.shape[2] // CELLS]
    x, y = np.log(at_cells / (1 - at_cells)).swapaxes(1, 2)
    return np.minimum(x, y[:, None])


def _circle(points: np.ndarray) -> np.ndarray:
    hips, shoulders = points[pairs("hip", "shoulder"), :2].mean(1)
    up = shoulders - hips - (0, 1e-3)
    reach = max(REACH * np.linalg.norm(points[:, :2] - hips, axis=1).max(), CELLS / 8)
    return np.array([hips, hips + up * reach / np.linalg.norm(up)])
