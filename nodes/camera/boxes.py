"""Turned squares in the picture, which is how BlazePose is shown a person.

Boxes are (boxes, 2, 2) arrays in pixels: the centre, then the way from there to the middle of the
top edge. A person's box is centred between the hips, with the head towards the top.
"""

import numpy as np

NO_BOXES = np.empty((0, 2, 2))
MARGIN = 1.25  # BlazePose was trained on boxes this much wider than the circle around the body


def around(hips: np.ndarray, top: np.ndarray) -> np.ndarray:
    """The boxes of bodies whose circles are centred on `hips` and reach `top`, each (..., 2)."""
    return np.stack([hips, MARGIN * (top - hips)], axis=-2)


def upright(bounds: np.ndarray) -> np.ndarray:
    """Boxes for people who stand in rectangles, (..., 4): left, top, width and height."""
    centre = bounds[..., :2] + bounds[..., 2:] / 2
    return around(centre, centre - bounds[..., 2:].max(-1, keepdims=True) * (0, 0.5))


def radius(boxes: np.ndarray) -> np.ndarray:
    """Half of each box's side, which is about three quarters of a standing person's height."""
    return np.hypot(boxes[..., 1, 0], boxes[..., 1, 1])


def to_picture(box: np.ndarray, side: int) -> np.ndarray:
    """The (2, 3) map from the pixels of a crop, `side` wide, to those of the picture."""
    (x, y), (up_x, up_y) = box.tolist()
    cos, sin, middle = -2 * up_y / side, 2 * up_x / side, (side - 1) / 2
    return np.array([[cos, -sin, x - middle * (cos - sin)], [sin, cos, y - middle * (sin + cos)]])


def mapped(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Points (..., 2) through a (2, 3) map."""
    return points @ matrix[:, :2].T + matrix[:, 2]
