"""What is known of a human body before one has been seen."""

import numpy as np

from streamer.skeleton import ARMS, FACE, JOINTS, LEGS, MIRROR, indices, pairs

STATURE = 1.75  # metres: the person whom the lengths below describe
ANKLE_HEIGHT = 0.08  # metres above the ground, when standing

# Ends, length in metres, its spread between people and detectors (relative), and how much it
# gives as one person moves (metres). The limbs are learned by benchmarks/limbs.py; the head and
# feet are rough figures, which each person's own measurements soon replace.
_LIMBS = (
    ("left_shoulder", "left_elbow", 0.294, 0.08, 0.012),
    ("left_elbow", "left_wrist", 0.244, 0.15, 0.012),
    ("left_hip", "left_knee", 0.391, 0.08, 0.012),
    ("left_knee", "left_ankle", 0.446, 0.08, 0.012),
    ("left_shoulder", "left_hip", 0.552, 0.06, 0.020),
    ("left_shoulder", "right_hip", 0.605, 0.06, 0.025),
    ("left_shoulder", "right_shoulder", 0.359, 0.10, 0.015),
    ("left_hip", "right_hip", 0.173, 0.20, 0.010),
)
_HEAD_AND_FEET = (
    ("left_ear", "right_ear", 0.15, 0.2, 0.01),
    ("left_ear", "nose", 0.14, 0.2, 0.01),
    ("left_eye", "right_eye", 0.065, 0.2, 0.01),
    ("left_eye", "nose", 0.05, 0.2, 0.01),
    ("left_eye", "left_ear", 0.10, 0.2, 0.01),
    ("left_ear", "left_shoulder", 0.22, 0.2, 0.03),
    ("left_ear", "head_top", 0.15, 0.2, 0.015),
    ("left_shoulder", "neck", 0.19, 0.2, 0.02),
    ("left_ankle", "left_heel", 0.07, 0.3, 0.015),
    ("left_ankle", "left_toe", 0.17, 0.2, 0.015),
    ("left_heel", "left_toe", 0.21, 0.2, 0.015),
)


def _both_sides() -> tuple[np.ndarray, np.ndarray]:
    """Every bone's ends, and the row that describes it: mirror images share one."""
    ends: list[np.ndarray] = []
    rows: list[int] = []
    for row, (first, second, *_) in enumerate(_LIMBS + _HEAD_AND_FEET):
        bone = indices(first, second)
        sides = [bone] if set(bone) == set(MIRROR[bone]) else [bone, MIRROR[bone]]
        ends += sides
        rows += [row] * len(sides)
    return np.array(ends), np.array(rows)


BONES, KIND = _both_sides()  # (bones, 2) joints, and (bones,) index into the three tables below
LENGTH, SPREAD, GIVE = np.array([row[2:] for row in _LIMBS + _HEAD_AND_FEET]).T.copy()
LIMB_KINDS = len(_LIMBS)
LIMBS, LIMB_KIND = BONES[KIND < LIMB_KINDS], KIND[KIND < LIMB_KINDS]
LIMB_JOINTS = np.unique(LIMBS)  # shoulders to ankles: what every detector has, and places best

# How briskly each joint changes its motion, relative to an elbow or a knee.
AGILITY = np.full(len(JOINTS), 0.5)
AGILITY[pairs("elbow", "knee")] = 1.0
AGILITY[pairs("wrist", "ankle", "heel", "toe")] = 1.6

# How well detectors place each joint alike from all sides, relative to a wrist or an ankle. They
# guess at hips, which lie deep, and the head's many points all err together.
CRISPNESS = np.full(len(JOINTS), 0.5)
CRISPNESS[pairs("hip")] = 0.4
CRISPNESS[pairs("shoulder", "knee")] = 0.65
CRISPNESS[pairs("elbow", "wrist", "ankle", "heel", "toe")] = 1.0

# A detector can exchange left and right in the arms (bit 0) and the legs (bit 1) apart. The face
# turns with the shoulders. `points[EXCHANGES[state]]` makes or undoes an exchange.
EXCHANGES = np.tile(np.arange(len(JOINTS)), (4, 1))
for _bit, _joints in enumerate([np.vstack([FACE, ARMS]).ravel(), LEGS.ravel()]):
    EXCHANGES[np.array([[1 << _bit], [3]]), _joints] = MIRROR[_joints]


def limb_lengths(xyz: np.ndarray) -> np.ndarray:
    """The (..., limbs) lengths of (..., joints, 3) poses."""
    return np.linalg.norm(xyz[..., LIMBS[:, 0], :] - xyz[..., LIMBS[:, 1], :], axis=-1)


def relative_size(xyz: np.ndarray) -> np.ndarray:
    """How many times larger than the standard person (..., joints, 3) poses are."""
    lengths = limb_lengths(xyz)
    weight = np.isfinite(lengths) / (SPREAD[LIMB_KIND] ** 2 * LENGTH[LIMB_KIND])
    standard = np.sum(weight * LENGTH[LIMB_KIND], -1)
    return np.nansum(weight * lengths, -1) / np.where(standard > 0, standard, np.nan)


def implausibility(xyz: np.ndarray) -> np.ndarray:
    """How far the proportions of poses are from a person's: RMS, in standard deviations."""
    expected = relative_size(xyz)[..., None] * LENGTH[LIMB_KIND]
    errors = (limb_lengths(xyz) / expected - 1) / SPREAD[LIMB_KIND]
    return np.sqrt(np.nansum(errors**2, -1) / np.maximum(np.isfinite(errors).sum(-1), 1))


def middle(xyz: np.ndarray, joint: str) -> np.ndarray:
    """The midpoint of a left and a right joint, such as "hip"."""
    return xyz[..., pairs(joint)[0], :].mean(-2)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def _leftward(xyz: np.ndarray) -> np.ndarray:
    """The (..., 2, 3) directions from right to left across the shoulders and across the hips."""
    left, right = pairs("shoulder", "hip").T
    return _unit(xyz[..., left, :] - xyz[..., right, :])


def twist(xyz: np.ndarray) -> np.ndarray:
    """From 0 where shoulders and hips face one way to 2 where they face apart; 0 if unknown."""
    return np.nan_to_num(1 - _leftward(xyz).prod(-2).sum(-1))


def handedness(xyz: np.ndarray) -> np.ndarray:
    """Positive for a body, negative for its mirror image: knees, toes and the nose point forward.

    `xyz` is (..., joints, 3). Each knee, the feet and the face add up to 1, unless missing.
    """
    leftward = _unit(np.nansum(_leftward(xyz), -2))
    hip, knee, ankle = (xyz[..., sides, :] for sides in pairs("hip", "knee", "ankle"))
    up = _unit(middle(xyz, "shoulder") - middle(xyz, "hip"))
    turns = [
        *np.moveaxis(np.cross(_unit(knee - hip), _unit(ankle - knee)), -2, 0),
        np.cross(up, _unit(middle(xyz, "toe") - middle(xyz, "heel"))),
        np.cross(up, _unit(xyz[..., JOINTS.index("nose"), :] - middle(xyz, "ear"))),
    ]
    return np.nansum(np.stack(turns) * leftward, axis=(0, -1))
