"""Turned squares in the picture, which is how BlazePose is shown a person.

Boxes are (boxes, 2, 2) arrays in pixels: the centre, then the way from there to the middle of the
top edge. A person's box is centred between the hips, with the head towards the top.
"""

import numpy as np

from nodes.camera.swivel import carried

# BlazePose was trained on boxes 1.25 times the circle around the body. Where the picture has detail
# to spare, a tighter box gives joints that agree better between views.
MARGINS, MARGIN_RADII = (1.25, 1.125), (128, 256)  # radii of the circle, in pixels
WIDER = 1.2
STEADY = 1.03  # the most that a far player's box grows in a frame
# Enlarged too far, a small person is a blur to the network. Their box is this many times the
# distance from the hips to the furthest joint, fully below the first of these distances in pixels.
LOOSE, LOOSE_REACHES = 1.6, (45, 70)


def around(hips: np.ndarray, top: np.ndarray) -> np.ndarray:
    """The boxes of bodies whose circles are centred on `hips` and reach `top`, each (..., 2)."""
    up = top - hips
    margin = np.interp(np.linalg.norm(up, axis=-1, keepdims=True), MARGIN_RADII, MARGINS)
    return np.stack([hips, margin * up], axis=-2)


def loosened(boxes: np.ndarray, joints: np.ndarray) -> np.ndarray:
    """The same box for a large person (..., joints, 2), and a roomier one for a small one."""
    reach = np.linalg.norm(joints - boxes[..., :1, :], axis=-1).max(-1)
    loose = np.maximum(LOOSE * reach / np.maximum(radius(boxes), 1e-6), 1)
    roomier = boxes.copy()
    roomier[..., 1, :] *= (1 + (loose - 1) * np.interp(reach, LOOSE_REACHES, (1, 0)))[..., None]
    return roomier


def steadied(used: np.ndarray, fitting: np.ndarray) -> np.ndarray:
    """An upright box, sized between both. Left to itself, a far player's box tumbles and swells."""
    size = np.clip(radius(fitting), radius(used) / WIDER, radius(used) * STEADY)
    return np.array([fitting[0], (0, -size)])


def upright(bounds: np.ndarray) -> np.ndarray:
    """Boxes for people who stand in rectangles, (..., 4): left, top, width and height."""
    centre = bounds[..., :2] + bounds[..., 2:] / 2
    return around(centre, centre - bounds[..., 2:].max(-1, keepdims=True) * (0, 0.5))


def widened(box: np.ndarray) -> np.ndarray:
    """A box for when the fit is in doubt. The network never asks for a head that was cut off."""
    return box * [[1], [WIDER]]


def radius(boxes: np.ndarray) -> np.ndarray:
    """Half of each box's side, which is about two thirds of a standing person's height."""
    return np.hypot(boxes[..., 1, 0], boxes[..., 1, 1])


def misfit(used: np.ndarray, fitting: np.ndarray) -> np.ndarray:
    """How far each box that was used is from the one that fits, in radii."""
    return np.linalg.norm(fitting - used, axis=(-2, -1)) / radius(used)


def to_picture(boxes: np.ndarray, side: int) -> np.ndarray:
    """The maps (..., 2, 3) from the pixels of crops, `side` wide, to those of the picture."""
    down = boxes[..., 1, :] * (-2 / side)
    across = down[..., ::-1] * (1, -1)
    return np.stack([across, down, boxes[..., 0, :] - (side - 1) / 2 * (across + down)], axis=-1)


def inverted(maps: np.ndarray) -> np.ndarray:
    """The way back for maps (..., 2, 3) that only turn, scale and shift."""
    linear = maps[..., :2].mT / ((maps[..., :1, :2] ** 2).sum(-1, keepdims=True) + 1e-12)
    return np.concatenate([linear, -linear @ maps[..., 2:]], axis=-1)


def mapped(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Points (..., 2) through a (2, 3) map, or (..., maps, points, 2) through (maps, 2, 3)."""
    shift = matrix[:, 2] if matrix.ndim == 2 else matrix[:, None, :, 2]
    return points @ matrix[..., :2].mT + shift


def moved(box: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """A box that goes with the background, which has moved by the homography `motion`."""
    centre, top = carried(np.array([box[0], box[0] + box[1]]), motion)
    return np.array([centre, top - centre])
