"""One person's bone lengths: learning them, and holding a pose to them."""

import numpy as np

from calibration.anatomy import BONES, GIVE, KIND
from calibration.compiled import kernel
from calibration.triangulation import solve3

MEMORY = 400.0  # measurements of a bone, after which older ones fade
SWEEPS, LIMIT_SWEEPS = 3, 12
LIMIT = 1.25  # times its give, by which a bone may be off at most


@kernel
def learn(pose: np.ndarray, lengths: np.ndarray, counts: np.ndarray) -> None:
    """Move `lengths` (kinds,) towards those of a pose, as far as it is supported and believable."""
    for bone in range(len(BONES)):
        a, b, kind = BONES[bone, 0], BONES[bone, 1], KIND[bone]
        weight = min(pose[a, 3], pose[b, 3], 1.0)
        x, y, z = pose[a, 0] - pose[b, 0], pose[a, 1] - pose[b, 1], pose[a, 2] - pose[b, 2]
        counts[kind] = min(counts[kind] + weight, MEMORY)
        limit = 0.15 * lengths[kind]
        error = min(max(np.sqrt(x * x + y * y + z * z) - lengths[kind], -limit), limit)
        lengths[kind] += error * weight / (counts[kind] + 1)


@kernel
def hold(pose: np.ndarray, evidence: np.ndarray, lengths: np.ndarray, anchor: float) -> None:
    """Move a pose's joints to their bones' lengths, each in the directions it is least sure of.

    A joint's certainty is its rays' `evidence` (joints, 9) plus `anchor`, an inverse variance.
    This is Gauss-Seidel on the bones' tensions, which copes with stiff bones in a few sweeps.
    """
    tension = np.zeros(len(BONES))
    for _ in range(SWEEPS):
        for bone in range(len(BONES)):
            a, b, kind = BONES[bone, 0], BONES[bone, 1], KIND[bone]
            if pose[a, 3] == 0 or pose[b, 3] == 0:
                continue
            x, y, z = pose[a, 0] - pose[b, 0], pose[a, 1] - pose[b, 1], pose[a, 2] - pose[b, 2]
            length = np.sqrt(x * x + y * y + z * z) + 1e-9
            x, y, z = x / length, y / length, z / length
            ax, ay, az = _yield(evidence, a, anchor, x, y, z)
            bx, by, bz = _yield(evidence, b, anchor, x, y, z)
            give = GIVE[kind] ** 2
            pull = length - lengths[kind] - give * tension[bone]
            pull /= x * (ax + bx) + y * (ay + by) + z * (az + bz) + give
            tension[bone] += pull
            for k, (first, second) in enumerate(((ax, bx), (ay, by), (az, bz))):
                pose[a, k] -= pull * first
                pose[b, k] += pull * second


@kernel
def _yield(
    e: np.ndarray, j: int, anchor: float, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """How far joint `j` moves under a unit force."""
    return solve3(
        e[j, 0] + anchor, e[j, 1], e[j, 2], e[j, 3] + anchor, e[j, 4], e[j, 5] + anchor, x, y, z
    )


@kernel
def limit(pose: np.ndarray, lengths: np.ndarray) -> None:
    """Move both ends of each bone that is still further from its length than it can give."""
    for _ in range(LIMIT_SWEEPS):
        moved = False
        for bone in range(len(BONES)):
            a, b, kind = BONES[bone, 0], BONES[bone, 1], KIND[bone]
            x, y, z = pose[a, 0] - pose[b, 0], pose[a, 1] - pose[b, 1], pose[a, 2] - pose[b, 2]
            length = np.sqrt(x * x + y * y + z * z) + 1e-9
            excess = abs(length - lengths[kind]) - LIMIT * GIVE[kind]
            if excess > 1e-3 and pose[a, 3] > 0 and pose[b, 3] > 0:
                share, moved = np.sign(length - lengths[kind]) * excess / length / 2, True
                for k, along in enumerate((x, y, z)):
                    pose[a, k] -= share * along
                    pose[b, k] += share * along
        if not moved:
            return
