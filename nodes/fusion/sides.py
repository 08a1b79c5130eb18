"""Whether a track has its left and right the right way round, for the arms and the legs apart.

Continuity keeps a track's sides as they are, right or wrong. The views' own names for them, and
the way that a body is built, vote on whether to turn them.
"""

import numpy as np

from calibration.anatomy import EXCHANGES
from calibration.compiled import kernel
from streamer.skeleton import ARMS, JOINTS, LEGS, pairs

SHOULDERS, HIPS, KNEES, ANKLES = pairs("shoulder", "hip", "knee", "ankle")
NOSE = JOINTS.index("nose")
TWISTED = 1.5  # votes against both halves, when shoulders and hips face apart
BUILD = 0.5  # the most votes from the nose or a knee, which point forward

Vector = tuple[float, float, float]


def exchange_sides(track: np.void, state: int) -> None:
    """Turn a track's sides by a row of `EXCHANGES`."""
    for name in ("pose", "evidence", "score", "unseen", "swing"):
        track[name] = track[name][EXCHANGES[state]]


def continuing(track: np.void, pose: np.ndarray, conviction: float) -> int:
    """The exchange that gives a pose the sides of a track, where that has `conviction` in them."""
    state = 0
    for part, joints in enumerate((ARMS, LEGS)):
        old, new = (
            np.diff(p[joints[:3], :3], axis=1) * p[joints[:3], 3:].all(1, keepdims=True)
            for p in (track["pose"], pose)
        )
        state |= int(track["belief"][part] >= conviction and np.sum(old * new) < 0) << part
    return state


@kernel
def vote(track: np.void, seen: np.ndarray, states: np.ndarray) -> None:
    """Set a track's votes from its pose, and its (cameras, joints, 4) rays and their exchanges."""
    votes, pose, score = track["votes"], track["pose"], track["score"]
    for part, (left, right) in enumerate((SHOULDERS, HIPS)):
        votes[part] = 0.0
        for c in range(len(seen)):
            weight = (seen[c, left, 3] + seen[c, right, 3]) / 2
            votes[part] += -weight if states[c] >> part & 1 else weight
    upper, lower = _along(pose, SHOULDERS[1], SHOULDERS[0]), _along(pose, HIPS[1], HIPS[0])
    sure = min(score[SHOULDERS[0]], score[SHOULDERS[1]], score[HIPS[0]], score[HIPS[1]])
    facing = upper[0] * lower[0] + upper[1] * lower[1] + upper[2] * lower[2]
    votes += TWISTED * sure * min(facing, 0.0)
    for side in range(2):
        trunk, neck = _along(pose, HIPS[side], SHOULDERS[side]), _along(pose, SHOULDERS[side], NOSE)
        thigh, shin = _along(pose, HIPS[side], KNEES[side]), _along(pose, KNEES[side], ANKLES[side])
        votes[0] += BUILD * sure * score[NOSE] * _bend(trunk, neck, upper)
        votes[1] += BUILD * sure * score[ANKLES[side]] * _bend(thigh, shin, lower)


@kernel
def _along(pose: np.ndarray, a: int, b: int) -> Vector:
    x, y, z = pose[b, 0] - pose[a, 0], pose[b, 1] - pose[a, 1], pose[b, 2] - pose[a, 2]
    unit = 1 / np.sqrt(x * x + y * y + z * z + 1e-12)
    return x * unit, y * unit, z * unit


@kernel
def _bend(a: Vector, b: Vector, axis: Vector) -> float:
    """The sine of the turn from `a` to `b` about `axis`."""
    x, y, z = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
    return x * axis[0] + y * axis[1] + z * axis[2]
