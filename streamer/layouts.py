"""Other detectors' joint orders, mapped to ours, and checks of what comes with the joints."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, compress, pairwise

import msgspec
import numpy as np

from streamer.limits import MAX_COORDINATE, MAX_PEOPLE, Colour
from streamer.skeleton import JOINTS

OURS = "posecast23"
MAX_TERM = 1e12  # of a background matrix; this keeps its determinant finite

Row = tuple[float, float, float]
Matrix = tuple[Row, Row, Row]


def _side(side: str, *names: str) -> tuple[str, ...]:
    return tuple(f"{side}_{name}" for name in names)


_ARM, _LEG = ("shoulder", "elbow", "wrist"), ("hip", "knee", "ankle")
_FOOT = ("toe", "small_toe", "heel")
_TOP = ("nose", "neck", *_side("right", *_ARM), *_side("left", *_ARM))
_LEGS = (*_side("right", *_LEG), *_side("left", *_LEG))
_FACE = ("right_eye", "left_eye", "right_ear", "left_ear")
_PAIRED_FEET = tuple(f"{side}_{name}" for name in _FOOT for side in ("left", "right"))

LAYOUTS = {
    "coco17": JOINTS[:17],
    "coco18": (*_TOP, *_LEGS, *_FACE),  # what OpenPose calls COCO
    "body25": (*_TOP, "mid_hip", *_LEGS, *_FACE, *_side("left", *_FOOT), *_side("right", *_FOOT)),
    "halpe26": (*JOINTS[:17], "head_top", "neck", "mid_hip", *_PAIRED_FEET),
    OURS: JOINTS,
}


class Person(msgspec.Struct, omit_defaults=True):
    """One person as OpenPose writes them: x, y and score for each joint in turn."""

    pose_keypoints_2d: list[float | None]
    runners_up_2d: list[float | None] = []  # laid out alike; posecast's own addition
    shirt: Colour | None = None  # and another


def nan_as_null(text: str) -> str:
    """Python's `json` module, and so Pose2Sim, writes a missing number as NaN, which JSON lacks."""
    return text.replace("NaN", "null")


def to_points(frames: Sequence[list[Person]], layout: str) -> list[np.ndarray]:
    """Each frame's (people, joints, 3) float32 in our order, zeros where missing.

    People with no joint are left out. Many frames at once cost little more than one.
    """
    rows = [[p.pose_keypoints_2d for p in people if p.pose_keypoints_2d] for people in frames]
    if (most := max(map(len, rows))) > MAX_PEOPLE:
        raise ValueError(f"{most} people in one frame; the limit is {MAX_PEOPLE}")
    points = _table([row for own in rows for row in own], layout)
    somebody = points[..., 2].any(axis=1)
    kept, kept_before = points[somebody], [0, *somebody.cumsum().tolist()]
    starts = [kept_before[row] for row in accumulate(map(len, rows), initial=0)]
    return [kept[start:stop].copy() for start, stop in pairwise(starts)]


def to_runners_up(people: list[Person], layout: str) -> np.ndarray | None:
    """The runners-up of the people whom `to_points` gives, or None if there are none."""
    if not any(person.runners_up_2d for person in people):
        return None
    shown = _shown(people, layout)
    return _table([p.runners_up_2d or [0.0] * len(p.pose_keypoints_2d) for p in shown], layout)


def to_shirts(people: list[Person], layout: str) -> np.ndarray | None:
    """The same for their shirts."""
    if not any(person.shirt for person in people):
        return None
    shirts = [person.shirt or (0, 0, 0) for person in _shown(people, layout)]
    return np.array(shirts, np.uint8).reshape(-1, 3)


def to_background(rows: Matrix | None) -> np.ndarray | None:
    """The (3, 3) array. Raises ValueError unless its determinant is 1, give or take rounding."""
    if rows is None:
        return None
    matrix = np.array(rows)
    if not np.abs(matrix).max() <= MAX_TERM or abs(np.linalg.det(matrix) - 1) > 0.01:
        raise ValueError("the background must be a matrix of determinant 1")
    return matrix


def from_background(matrix: np.ndarray | None) -> Matrix | None:
    return None if matrix is None else msgspec.convert(matrix.tolist(), Matrix)


def _shown(people: list[Person], layout: str) -> list[Person]:
    people = [person for person in people if person.pose_keypoints_2d]
    scores = _table([person.pose_keypoints_2d for person in people], layout)[..., 2]
    return list(compress(people, scores.max(axis=1) > 0))


def _table(rows: Sequence[Sequence[float | None]], layout: str) -> np.ndarray:
    length, columns, present = _mapping(layout)
    for row in rows:
        if len(row) != 3 * length:
            raise ValueError(f"a person has {len(row)} numbers, but {layout} needs {3 * length}")
    points = np.array(rows, np.float64).reshape(-1, length, 3).take(columns, axis=1)
    seen = present & (points[..., 2] > 0)
    if not np.abs(points).max(initial=0) <= MAX_COORDINATE:
        seen &= ~np.isnan(points).any(axis=2)
        if np.abs(points[seen]).max(initial=0) > MAX_COORDINATE:
            raise ValueError(f"a joint is beyond the limit of {MAX_COORDINATE:.0f} pixels")
    points[~seen] = 0
    np.minimum(points[..., 2], 1, out=points[..., 2])  # heatmap peaks can pass 1
    return points.astype(np.float32)


@lru_cache(maxsize=16)
def _mapping(layout: str) -> tuple[int, np.ndarray, np.ndarray]:
    """A layout's length, where it keeps each of our joints, and which of them it has."""
    names = LAYOUTS.get(re.sub(r"[-_ ]", "", layout).lower())
    if names is None:
        raise ValueError(f"unknown layout {layout[:40]!r}; expected one of {', '.join(LAYOUTS)}")
    columns = [names.index(joint) if joint in names else 0 for joint in JOINTS]
    return len(names), np.array(columns), np.array([joint in names for joint in JOINTS])
