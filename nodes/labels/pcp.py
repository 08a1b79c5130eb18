"""The percentage of correct parts, by the rule of the Buffy toolkit, which both papers follow."""

import numpy as np

from nodes.labels.coco import Person
from streamer.skeleton import ARMS, JOINTS, LEGS, MIRROR, indices

# The sticks of each part. Pairs are left, then right.
PARTS = {
    "torso": [0],
    "head": [1],
    "upper arms": [2, 3],
    "forearms": [4, 5],
    "thighs": [6, 7],
    "shins": [8, 9],
}
LIMIT = 0.5  # stick lengths

_ENDS = np.vstack(
    [
        indices("head_top", "neck"),
        *(limb[i : i + 2].T for limb in (ARMS, LEGS) for i in range(2)),
    ]
)


def sticks(points: np.ndarray) -> np.ndarray:
    """(..., 10, 2, 2), from (..., joints, 2 or 3)."""
    xy = points[..., :2]
    torso = xy[..., [ARMS[0], LEGS[0]], :].mean(-2)
    return np.concatenate([torso[..., None, :, :], xy[..., _ENDS, :]], axis=-3)


def labelled_sticks(person: Person) -> np.ndarray:
    """(10, 2, 2), NaN where a stick has no label."""
    found = sticks(person.points)
    if person.sticks is not None:
        found[:] = np.nan
        found[: len(person.sticks)] = person.sticks
    return found


def errors(want: np.ndarray, got: np.ndarray) -> np.ndarray:
    """How far each of the sticks `got` (..., 2, 2) is off, in stick lengths; NaN if unlabelled.

    The errors at the two ends are averaged, along the stick and across it, and the larger counts.
    A stick has no direction.
    """
    axis = want[..., 1, :] - want[..., 0, :]
    to_ends = np.linalg.norm(want - got[..., :1, :], axis=-1)
    backwards = to_ends[..., 1] < to_ends[..., 0]
    off = np.where(backwards[..., None, None], got[..., ::-1, :], got) - want
    x, y = axis[..., :1], axis[..., 1:]
    along = np.abs(off[..., 0] * x + off[..., 1] * y).mean(-1)
    across = np.abs(off[..., 0] * y - off[..., 1] * x).mean(-1)
    return np.maximum(along, across) / np.maximum((axis**2).sum(-1), 1e-9) + np.where(
        (axis == 0).all(-1), np.inf, 0
    )


def stick_errors(person: Person, points: np.ndarray) -> np.ndarray:
    """(..., 10) for poses (..., joints, 3). A stick with an end that scores 0 is never right."""
    lacking = np.isnan(sticks(np.where(points[..., 2:] > 0, points, np.nan))).any((-2, -1))
    return errors(labelled_sticks(person), sticks(points)) + np.where(lacking, np.inf, 0)


def share(off: np.ndarray, limit: float = LIMIT) -> np.ndarray:
    """The share of the labelled sticks that are right, along the last axis of their errors."""
    return (off < limit).sum(-1) / np.maximum((~np.isnan(off)).sum(-1), 1)


def pcp(person: Person, points: np.ndarray) -> np.ndarray:
    """The PCP (...,) of poses (..., joints, 3)."""
    return share(stick_errors(person, points))


def pcp_any_side(person: Person, points: np.ndarray) -> np.ndarray:
    """The same, when the arms may be exchanged, and so may the legs."""
    own = np.arange(len(JOINTS))
    limbs = (ARMS[:0], ARMS, LEGS, np.vstack([ARMS, LEGS]))
    orders = [np.where(np.isin(own, exchanged), MIRROR, own) for exchanged in limbs]
    return pcp(person, points[..., orders, :]).max(-1)
