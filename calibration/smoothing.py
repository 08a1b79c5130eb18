"""A person's most likely path through their rays, given the past and the future.

Each joint minimizes its distance to the rays plus its acceleration. Both are reweighted by their
own size, so that a stray detection is ignored and a kick keeps its snap.
"""

import numpy as np

from calibration.anatomy import AGILITY
from calibration.bones import hold, limit
from calibration.compiled import kernel

ACCELERATION = 1.75  # m/s² per root hertz, for a joint of agility 1
ANCHOR = 1 / 0.15**2  # inverse variance: where no ray says, a joint stays by its first estimate
ROUNDS = 3
CALM = 4.0  # times as stiff, where a joint turns out not to accelerate
SNAP = 6.0  # how soon a joint that does is let off
_BAND = 7  # a second difference links three instants of three coordinates


@kernel
def smooth(
    times: np.ndarray,
    poses: np.ndarray,
    evidence: np.ndarray,
    lengths: np.ndarray,
    told: np.ndarray,
) -> None:
    """Refine `poses` (instants, joints, 4) in place, from `evidence` (instants, joints, 9).

    The joints that will be `told` (instants, joints) keep to their bones even where not yet placed.
    """
    band, path = np.empty((3 * len(times), _BAND)), np.empty(3 * len(times))
    stencils = _stencils(times)
    for j in range(poses.shape[1]):
        if poses[-1, j, 3] == 0:
            continue
        stiffness = np.full(len(stencils), 1 / (ACCELERATION * AGILITY[j]) ** 2)
        for _ in range(ROUNDS):
            _assemble(poses[:, j], evidence[:, j], stencils, stiffness, band, path)
            _solve_banded(band, path)
            _reweigh(path, stencils, 1 / (ACCELERATION * AGILITY[j]) ** 2, stiffness)
        for t in range(len(times)):
            poses[t, j, 3] = max(poses[t, j, 3], told[t, j])
            for k in range(3):
                poses[t, j, k] = path[3 * t + k]
    for t in range(len(times)):
        hold(poses[t], evidence[t], lengths, 4 * ANCHOR)
        limit(poses[t], lengths)


@kernel
def _stencils(times: np.ndarray) -> np.ndarray:
    """Weights on three instants whose squared sum is the integral of squared acceleration."""
    stencils = np.empty((max(len(times) - 2, 0), 3))
    for t in range(len(stencils)):
        before, after = max(times[t + 1] - times[t], 1e-3), max(times[t + 2] - times[t + 1], 1e-3)
        scale = np.sqrt(2 / (before + after))
        stencils[t, 0], stencils[t, 2] = scale / before, scale / after
        stencils[t, 1] = -stencils[t, 0] - stencils[t, 2]
    return stencils


@kernel
def _assemble(
    first: np.ndarray,
    evidence: np.ndarray,
    stencils: np.ndarray,
    stiffness: np.ndarray,
    band: np.ndarray,
    pull: np.ndarray,
) -> None:
    """One joint's normal equations. `band[i, d]` is the matrix at row i + d, column i."""
    band[:] = 0.0
    for t in range(len(first)):
        i, anchor = 3 * t, ANCHOR if first[t, 3] > 0 else 1e-3
        band[i, 0], band[i, 1], band[i, 2] = evidence[t, 0], evidence[t, 1], evidence[t, 2]
        band[i + 1, 0], band[i + 1, 1], band[i + 2, 0] = (
            evidence[t, 3],
            evidence[t, 4],
            evidence[t, 5],
        )
        for k in range(3):
            band[i + k, 0] += anchor
            pull[i + k] = evidence[t, 6 + k] + anchor * first[t, k]
    for t in range(len(stencils)):
        for a in range(3):
            for b in range(a, 3):
                link = stiffness[t] * stencils[t, a] * stencils[t, b]
                for k in range(3):
                    band[3 * (t + a) + k, 3 * (b - a)] += link


@kernel
def _solve_banded(band: np.ndarray, x: np.ndarray) -> None:
    """Solve in place by LDLᵀ. On systems this narrow, LAPACK's call costs more than the work."""
    for i in range(len(x)):
        reach, inverse = min(_BAND, len(x) - i), 1 / band[i, 0]
        for d in range(1, reach):
            factor = band[i, d] * inverse
            x[i + d] -= factor * x[i]
            for e in range(d, reach):
                band[i + d, e - d] -= factor * band[i, e]
    for i in range(len(x) - 1, -1, -1):
        for d in range(1, min(_BAND, len(x) - i)):
            x[i] -= band[i, d] * x[i + d]
        x[i] /= band[i, 0]


@kernel
def _reweigh(path: np.ndarray, stencils: np.ndarray, usual: float, stiffness: np.ndarray) -> None:
    """Let a joint off where it accelerates hard even when held back."""
    for t in range(len(stencils)):
        square = 0.0
        for i in range(3 * t, 3 * t + 3):
            square += (
                stencils[t, 0] * path[i]
                + stencils[t, 1] * path[i + 3]
                + stencils[t, 2] * path[i + 6]
            ) ** 2
        stiffness[t] = usual * CALM / (1 + SNAP * usual * square)
