"""The joints that every message uses. Left and right are the person's own."""

import numpy as np

JOINTS = (
    "nose",
    "left_eye",
    "right_eye",
    "left_ear",
    "right_ear",
    "left_shoulder",
    "right_shoulder",
    "left_elbow",
    "right_elbow",
    "left_wrist",
    "right_wrist",
    "left_hip",
    "right_hip",
    "left_knee",
    "right_knee",
    "left_ankle",
    "right_ankle",
    "head_top",
    "neck",
    "left_heel",
    "right_heel",
    "left_toe",
    "right_toe",
)


def indices(*names: str) -> np.ndarray:
    """Where the named joints stand in `JOINTS`."""
    return np.array([JOINTS.index(name) for name in names])


def pairs(*names: str) -> np.ndarray:
    """The indices of paired joints, such as "knee": (names, 2), left then right."""
    return np.array([indices(f"left_{name}", f"right_{name}") for name in names])


FACE = pairs("eye", "ear")
ARMS = pairs("shoulder", "elbow", "wrist")
LEGS = pairs("hip", "knee", "ankle", "heel", "toe")

# Each joint's counterpart on the other side; a joint on the midline is its own.
MIRROR = np.arange(len(JOINTS))
MIRROR[np.vstack([FACE, ARMS, LEGS])] = np.vstack([FACE, ARMS, LEGS])[:, ::-1]
