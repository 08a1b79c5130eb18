"""Where to look at the scene from."""

import math
from typing import NamedTuple

import numpy as np

from calibration.camera import Camera
from nodes.viewer.instant import Instant
from streamer.skeleton import indices

FIELD = np.radians(36)  # the angle that the picture's height spans
ELEVATION = np.radians(20)
# From the first camera's direction, so as to show what it cannot.
ASIDE = np.radians([25, -25, 50, -50])
MARGIN = 0.85  # the share of the picture that the people may fill
CLOSEST, FOLLOWING = 5.0, 8.0  # metres: from anyone, and from a player who is followed
APART = 1.0  # metres across the picture at which people no longer hide each other
MOST_CELLS = 40  # squares of the ground within the viewing distance
EYE_LINE = 0.9  # metres above the ground that are looked at


class Viewpoint(NamedTuple):
    target: np.ndarray  # (3,)
    distance: float
    bearing: float  # of the line of sight, anticlockwise from x

    @property
    def rotation(self) -> np.ndarray:
        """As a `Camera` has it."""
        cos, sin = np.cos(self.bearing), np.sin(self.bearing)
        right = np.array([sin, -cos, 0])
        ahead = np.array([cos * np.cos(ELEVATION), sin * np.cos(ELEVATION), -np.sin(ELEVATION)])
        return np.array([right, np.cross(ahead, right), ahead])

    @property
    def eye(self) -> np.ndarray:
        return self.target - self.distance * self.rotation[2]

    @property
    def cell(self) -> int:
        """The side of the ground's squares: 1 m, or 5 m or 25 m from further away."""
        return 5 ** max(0, math.ceil(math.log(self.distance / MOST_CELLS, 5)))

    def camera(self, size: tuple[int, int]) -> Camera:
        lens = Camera.from_focal(size, size[1] / 2 / np.tan(FIELD / 2))
        return Camera(size, lens.matrix, lens.distortion, self.rotation, -self.rotation @ self.eye)


def bearing(instant: Instant) -> float:
    """Near the first camera's, or else facing the first person, and with the people apart."""
    ahead = np.array([0.0, 1.0, 0.0])
    if instant.cameras:
        first = instant.status and next(iter(instant.status.cameras), None)
        ahead = instant.cameras.get(first or "", next(iter(instant.cameras.values()))).rotation[2]
    elif len(instant.figures.ids):
        left, right = instant.figures.points[0, indices("left_hip", "right_hip")]
        ahead = np.nan_to_num(np.cross((0, 0, 1), left - right))
    choices = np.arctan2(ahead[1], ahead[0]) + ASIDE
    across = instant.figures.centres[:, :2] @ [np.sin(choices), -np.cos(choices)]
    apart = np.minimum(np.diff(np.sort(across, 0), axis=0), APART).sum(0)
    return float(choices[apart.round(3).argmax()])


def showing(points: np.ndarray, bearing: float, aspect: float) -> Viewpoint:
    """The nearest viewpoint from which a picture of that shape holds the known points (..., 3)."""
    points = points[np.isfinite(points).all(-1)]
    points = points if len(points) else np.zeros((1, 3))
    level = Viewpoint(np.zeros(3), 0, bearing).rotation[0]
    axes = np.array([level, np.cross((0, 0, 1), level)])
    along = points @ axes.T
    target = (along.min(0) + along.max(0)) / 2 @ axes + (0, 0, EYE_LINE)
    return holding(points, Viewpoint(target, 0, bearing), aspect)


def holding(points: np.ndarray, viewpoint: Viewpoint, aspect: float) -> Viewpoint:
    """The viewpoint at the least distance from its target that shows the known points."""
    local = (points.reshape(-1, 3) - viewpoint.target) @ viewpoint.rotation.T
    needed = np.abs(local[:, :2]) / (MARGIN * np.tan(FIELD / 2) * np.array([aspect, 1]))
    return viewpoint._replace(distance=np.nanmax(needed.max(1) - local[:, 2], initial=CLOSEST))


def following(centre: np.ndarray, bearing: float) -> Viewpoint:
    return Viewpoint(np.array([*centre[:2], EYE_LINE]), FOLLOWING, bearing)
