"""The skeleton of avatars, BVH and glTF, and the joint rotations that put it in a pose.

Its axes are glTF's: metres, right-handed, y up. With no rotations it stands in a T, facing +z,
with its left hand towards +x. Its bones have the names that HumanIK and Mixamo give them.
"""

from typing import NamedTuple

import numpy as np

from streamer.quaternions import about, arc, cross, dot, product, rotated, unit, unrotated
from streamer.skeleton import JOINTS

Vector = tuple[float, float, float]
LEFT, RIGHT, UP, DOWN = (1.0, 0.0, 0.0), (-1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, -1.0, 0.0)
AHEAD, TOEWARD = (0.0, 0.0, 1.0), (0.0, -0.28, 0.96)
# How firmly a limb keeps to its natural twist, as the sine of a bend at the elbow or the knee.
# A limb that is nearly straight shows no twist, and noise would spin it.
STIFFNESS = 0.25
FOOT_SAY = 0.5  # in where a knee points, on the same scale


class Bone(NamedTuple):
    name: str
    parent: str | None
    direction: Vector  # at rest, from its parent's origin to its own
    length: float  # metres between them, for a person who is not measured
    span: tuple[str, str] | None = None  # the landmarks that measure that
    share: float = 1.0  # of the distance between them
    tip: Vector | None = None  # where a bone without children ends


def _limbs(side: str, out: Vector) -> tuple[list[Bone], list[Bone]]:
    """One side's arm and leg."""
    name = side.title()
    shoulder, elbow, wrist, hip, knee, ankle, toe = (
        f"{side}_{joint}" for joint in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle", "toe")
    )
    fingers, toes = (0.1 * out[0], 0.0, 0.0), (0.0, 0.0, 0.03)
    arm = [
        Bone(f"{name}Shoulder", "Spine1", UP, 0.275, ("hips", "shoulders"), 0.5),
        Bone(f"{name}Arm", f"{name}Shoulder", out, 0.18, ("shoulders", shoulder)),
        Bone(f"{name}ForeArm", f"{name}Arm", out, 0.29, (shoulder, elbow)),
        Bone(f"{name}Hand", f"{name}ForeArm", out, 0.25, (elbow, wrist), tip=fingers),
    ]
    leg = [
        Bone(f"{name}UpLeg", "Hips", out, 0.09, ("hips", hip)),
        Bone(f"{name}Leg", f"{name}UpLeg", DOWN, 0.41, (hip, knee)),
        Bone(f"{name}Foot", f"{name}Leg", DOWN, 0.43, (knee, ankle)),
        Bone(f"{name}ToeBase", f"{name}Foot", TOEWARD, 0.17, (ankle, toe), tip=toes),
    ]
    return arm, leg


(_LEFT_ARM, _LEFT_LEG), (_RIGHT_ARM, _RIGHT_LEG) = _limbs("left", LEFT), _limbs("right", RIGHT)
BONES = (  # depth first
    Bone("Hips", None, UP, 0.0),
    Bone("Spine", "Hips", UP, 0.11, ("hips", "shoulders"), 0.2),
    Bone("Spine1", "Spine", UP, 0.165, ("hips", "shoulders"), 0.3),
    Bone("Neck", "Spine1", UP, 0.275, ("hips", "shoulders"), 0.5),
    Bone("Head", "Neck", UP, 0.19, ("shoulders", "ears"), tip=(0.0, 0.13, 0.0)),
    *_LEFT_ARM,
    *_RIGHT_ARM,
    *_LEFT_LEG,
    *_RIGHT_LEG,
)
NAMES = tuple(bone.name for bone in BONES)
PARENTS = tuple(NAMES.index(bone.parent) if bone.parent else -1 for bone in BONES)
DIRECTIONS = np.array([bone.direction for bone in BONES])
USUAL_LENGTHS = np.array([bone.length for bone in BONES])
NO_ROTATION = (0.0, 0.0, 0.0, 1.0)


class Posture(NamedTuple):
    root: np.ndarray  # (..., 3): where the hips are
    rotations: np.ndarray  # (..., bones, 4): x, y, z, w, each relative to its parent


def at_rest(people: int) -> Posture:
    """The posture of people who have not been seen: nowhere, and in a T."""
    return Posture(np.full((people, 3), np.nan), np.tile(NO_ROTATION, (people, len(BONES), 1)))


def y_up(xyz: np.ndarray) -> np.ndarray:
    """(..., 3) points of a world with z up, turned a quarter about x."""
    return xyz[..., [0, 2, 1]] * np.array([1, 1, -1])


def measured(xyz: np.ndarray) -> np.ndarray:
    """The (..., bones) lengths that (..., joints, 3) poses show, and NaN for the others."""
    marks = _landmarks(xyz)
    spans = (marks[bone.span[0]] - marks[bone.span[1]] for bone in BONES if bone.span)
    lengths = np.stack([np.zeros(xyz.shape[:-2]), *(np.sqrt(dot(s, s)) for s in spans)], -1)
    return lengths * [bone.share for bone in BONES]


def completed(lengths: np.ndarray) -> np.ndarray:
    """(..., bones) lengths, with each NaN replaced in proportion to those that are known."""
    known = np.isfinite(lengths)
    usual = (known * USUAL_LENGTHS).sum(-1, keepdims=True)
    total = np.nansum(lengths, -1, keepdims=True)
    size = np.divide(total, usual, out=np.ones_like(usual), where=usual > 0)
    return np.where(known, lengths, size * USUAL_LENGTHS)


def solve(xyz: np.ndarray, lengths: np.ndarray, before: Posture) -> Posture:
    """The postures that match (times, people, joints, 3) poses, which have z up.

    `lengths` is (people, bones). Each bone is aimed from where its parents have put it, so a
    length that is off moves one joint and not all beyond it. What a pose does not show stays as
    it last was, starting from the (people,) postures `before`.
    """
    marks = _landmarks(xyz)
    trunk = lengths[:, NAMES.index("Spine") : NAMES.index("Head")].sum(1)
    root = _either(marks["hips"], marks["shoulders"] - _column(UP) * trunk, *marks.values())
    figure = _Figure(_held(root, before.root.T), lengths, before.rotations)
    _pose_trunk(figure, marks)
    for side in ("left", "right"):
        _pose_limbs(figure, marks, side)
    return Posture(np.moveaxis(figure.root, 0, -1), np.moveaxis(figure.local, (0, 1), (-2, -1)))


def positions(posture: Posture, lengths: np.ndarray) -> np.ndarray:
    """Forward kinematics: the (..., bones, 3) origins of the bones, from (..., bones) lengths."""
    local = np.moveaxis(posture.rotations, (-2, -1), (0, 1))
    offsets = np.moveaxis(lengths[..., None] * DIRECTIONS, (-2, -1), (0, 1))
    turns, origins = [local[0]], [np.moveaxis(posture.root, -1, 0)]
    for bone, parent in enumerate(PARENTS[1:], 1):
        origins.append(origins[parent] + rotated(turns[parent], offsets[bone]))
        turns.append(product(turns[parent], local[bone]))
    return np.moveaxis(np.array(origins), (0, 1), (-2, -1))


class _Figure:
    """The skeleton, as it is posed from the hips outwards. Vectors are (3, times, people)."""

    def __init__(self, root: np.ndarray, lengths: np.ndarray, before: np.ndarray) -> None:
        self.root, self._lengths, self._before = root, lengths, before
        self.local = np.zeros((len(BONES), 4, *root.shape[1:]))
        self.local[:, 3] = 1
        self._turns, self._origins = {-1: _column(NO_ROTATION)}, {-1: root}

    def origin(self, name: str) -> np.ndarray:
        """Where a bone starts, once its parent is posed."""
        bone = NAMES.index(name)
        if bone not in self._origins:
            offset = _column(BONES[bone].direction) * self._lengths[:, bone]
            parent = PARENTS[bone]
            self._origins[bone] = self._origins[parent] + rotated(self._turns[parent], offset)
        return self._origins[bone]

    def aim(
        self,
        name: str,
        along: Vector,
        target: np.ndarray,
        twist: tuple[Vector, np.ndarray] | None = None,
        stiffness: float = 0.0,
    ) -> None:
        """Point a bone's axis `along` at `target`.

        `twist` is another of its axes, square to that, and the direction to turn it towards.
        """
        bone = NAMES.index(name)
        parent, axis = self._turns[PARENTS[bone]], _column(along)
        pivot = _column(LEFT if along[2] else AHEAD)
        local = arc(axis, unrotated(parent, unit(target - self.origin(name))), pivot)
        if twist:
            side, toward = _column(twist[0]), unrotated(local, unrotated(parent, twist[1]))
            angle = np.arctan2(dot(cross(axis, side), toward), dot(side, toward) + stiffness)
            local = product(local, about(axis, np.nan_to_num(angle)))
        before = self._before[:, bone].T
        self.local[bone] = _continuous(_held(local, before), before)
        self._turns[bone] = product(parent, self.local[bone])


def _pose_trunk(figure: _Figure, marks: dict[str, np.ndarray]) -> None:
    hips, shoulders, ears, eyes = (
        unit(marks[f"left_{name}"] - marks[f"right_{name}"])
        for name in ("hip", "shoulder", "ear", "eye")
    )
    hips, shoulders = _either(hips, shoulders), _either(shoulders, hips)
    spine = _either(marks["shoulders"] - figure.root, _column(UP))
    figure.aim("Hips", UP, figure.root + spine - hips * dot(spine, hips), (LEFT, hips))
    figure.aim("Spine", UP, marks["shoulders"], (LEFT, hips + shoulders))
    figure.aim("Spine1", UP, marks["shoulders"], (LEFT, shoulders))
    figure.aim("Neck", UP, marks["ears"])
    # A level head has its ears about midway in height between the eyes and the tip of the nose.
    face = _either((marks["nose"] + marks["eyes"]) / 2, marks["nose"]) - marks["ears"]
    figure.aim("Head", AHEAD, figure.origin("Head") + face, (LEFT, _either(ears, eyes)))


def _pose_limbs(figure: _Figure, marks: dict[str, np.ndarray], side: str) -> None:
    name, out = side.title(), LEFT if side == "left" else RIGHT
    shoulder, elbow, wrist, knee, ankle, toe = (
        marks[f"{side}_{joint}"] for joint in ("shoulder", "elbow", "wrist", "knee", "ankle", "toe")
    )
    figure.aim(f"{name}Shoulder", out, shoulder)
    figure.aim(f"{name}Arm", out, elbow, (AHEAD, unit(wrist - elbow)), STIFFNESS)
    figure.aim(f"{name}ForeArm", out, wrist)
    kneecap = unit(knee - ankle) + FOOT_SAY * np.nan_to_num(unit(toe - ankle))
    figure.aim(f"{name}UpLeg", DOWN, knee, (AHEAD, kneecap), STIFFNESS)
    figure.aim(f"{name}Leg", DOWN, ankle)
    figure.aim(f"{name}Foot", TOEWARD, toe)


def _landmarks(xyz: np.ndarray) -> dict[str, np.ndarray]:
    """The joints, and the middles of pairs, each as (3, ...) with y up."""
    marks = dict(zip(JOINTS, np.moveaxis(y_up(xyz), (-2, -1), (0, 1)).copy(), strict=True))
    paired = "hip", "shoulder", "ear", "eye"
    return marks | {f"{n}s": (marks[f"left_{n}"] + marks[f"right_{n}"]) / 2 for n in paired}


def _column(values: tuple[float, ...]) -> np.ndarray:
    return np.array(values)[:, None, None]


def _either(best: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """The first that is known, for each person at each time."""
    for other in others:
        if not (unknown := np.isnan(best[0])).any():
            break
        best = np.where(unknown, other, best)
    return best


def _held(values: np.ndarray, before: np.ndarray) -> np.ndarray:
    """(components, times, people) values, each NaN replaced by the last that was known."""
    if not (unknown := np.isnan(values[0])).any():
        return values
    last = np.maximum.accumulate(~unknown * np.arange(1, len(unknown) + 1)[:, None])
    return np.take_along_axis(np.concatenate([before[:, None], values], 1), last[None], 1)


def _continuous(turns: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Of q and -q, the nearer to the last, so that blending them takes the short way."""
    earlier = np.concatenate([before[:, None], turns[:, :-1]], 1)
    return turns * np.cumprod(np.copysign(1, dot(turns, earlier)), 0)
