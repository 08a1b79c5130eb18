"""Joints from rays.

A ray is a unit direction in the world and a weight. Distances to rays are in metres, which suits
detectors: their error grows with the person in the picture, not with the picture.
A pose is (joints, 4): a position and a weight, which is 0 where the joint is unknown.
"""

import numpy as np

from calibration.anatomy import EXCHANGES
from calibration.compiled import kernel
from streamer.skeleton import ARMS, FACE, LEGS

# The pairs that tell people, and their sides, apart: (arms or legs, pairs, left or right).
TELLING = np.array([[*ARMS, FACE[1]], LEGS[:4]])
FAR = 0.35  # metres: a joint that misses by more is simply wrong
ELSEWHERE = 1.5  # metres: a joint that misses by more belongs to someone else
OWN_SIDES = 0.012  # metres per joint that an exchange must gain to overrule the detector
WIDTHS = (10.0, 5.0, 4.0)  # of the robust weight in each round, in standard deviations
YIELDING = 6.0  # squared standard deviations of surprise at which a prior has half its say

Sums = tuple[float, float, float, float, float, float, float, float, float]  # as `solve3` takes
NO_RAYS: Sums = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@kernel
def miss_squared(x: float, y: float, z: float, ray: np.ndarray, j: int) -> float:
    """The squared distance from ray `j` to a point given relative to the ray's camera."""
    along = max(x * ray[j, 0] + y * ray[j, 1] + z * ray[j, 2], 0.0)
    return max(x * x + y * y + z * z - along * along, 0.0)


@kernel
def miss(pose: np.ndarray, i: int, ray: np.ndarray, j: int, centre: np.ndarray) -> float:
    """The distance from a pose's joint `i` to a detection's ray `j`."""
    x, y, z = pose[i, 0] - centre[0], pose[i, 1] - centre[1], pose[i, 2] - centre[2]
    return np.sqrt(miss_squared(x, y, z, ray, j))


@kernel
def misfit(pose: np.ndarray, ray: np.ndarray, centre: np.ndarray, far: float) -> tuple[float, int]:
    """A detection's mean distance from a pose, and the row of `EXCHANGES` that makes it least."""
    total, weight, state = 0.0, 0.0, 0
    for part in range(2):
        straight, crossed, share = 0.0, 0.0, 0.0
        for pair in range(TELLING.shape[1]):
            for side in range(2):
                j, other = TELLING[part, pair, side], TELLING[part, pair, 1 - side]
                w = ray[j, 3]
                if w > 0 and pose[j, 3] > 0:
                    near = miss(pose, j, ray, j, centre)
                    if near > ELSEWHERE + far and weight + share == 0:
                        return far, 0
                    across = miss(pose, other, ray, j, centre) if pose[other, 3] > 0 else near
                    straight += w * min(near, far)
                    crossed += w * min(across, far)
                    share += w
        crossed += OWN_SIDES * share
        state |= (crossed < straight) << part
        total += min(straight, crossed)
        weight += share
    return (total + 0.1 * far) / (weight + 0.1), state  # a few faint joints prove little


@kernel
def exchange(ray: np.ndarray, state: int, out: np.ndarray) -> None:
    """Copy one detection into `out`, with its sides exchanged by a row of `EXCHANGES`."""
    for j in range(ray.shape[0]):
        for k in range(ray.shape[1]):
            out[j, k] = ray[EXCHANGES[state, j], k]


@kernel
def solve3(
    xx: float, xy: float, xz: float, yy: float, yz: float, zz: float, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """Solve a symmetric 3 by 3 system."""
    a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
    d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
    scale = 1 / (xx * a + xy * b + xz * c)
    return (
        (a * x + b * y + c * z) * scale,
        (b * x + d * y + e * z) * scale,
        (c * x + e * y + f * z) * scale,
    )


@kernel
def with_ray(sums: Sums, ray: np.ndarray, j: int, x: float, y: float, z: float, w: float) -> Sums:
    """Normal equations with ray `j` added, which starts at x, y, z and weighs `w`."""
    xx, xy, xz, yy, yz, zz, bx, by, bz = sums
    u, v, t = ray[j, 0], ray[j, 1], ray[j, 2]
    along = u * x + v * y + t * z
    xx, yy, zz = xx + w - w * u * u, yy + w - w * v * v, zz + w - w * t * t
    xy, xz, yz = xy - w * u * v, xz - w * u * t, yz - w * v * t
    bx, by, bz = bx + w * (x - along * u), by + w * (y - along * v), bz + w * (z - along * t)
    return xx, xy, xz, yy, yz, zz, bx, by, bz


@kernel
def row(e: np.ndarray, j: int) -> Sums:
    """One joint's normal equations, from (joints, 9) evidence."""
    return e[j, 0], e[j, 1], e[j, 2], e[j, 3], e[j, 4], e[j, 5], e[j, 6], e[j, 7], e[j, 8]


@kernel
def meeting(sums: Sums, x: float, y: float, z: float, w: float) -> tuple[float, float, float]:
    """Where rays meet, when drawn towards x, y, z with the weight `w`."""
    xx, xy, xz, yy, yz, zz, bx, by, bz = sums
    return solve3(xx + w, xy, xz, yy + w, yz, zz + w, bx + w * x, by + w * y, bz + w * z)


@kernel
def triangulate(
    seen: np.ndarray,
    centres: np.ndarray,
    prior: np.ndarray,
    noise: float,
    pose: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """Fill `pose` with the robust meeting point of each joint's rays, `seen` (cameras, joints, 4).

    `prior` is a pose whose weights are inverse variances; it gives way where the rays disagree
    with it. The result's weight is the support of all views but the strongest, so it is 0 for a
    joint that one view shows. `evidence` (joints, 9) gets the rays' normal equations, in the
    order that `solve3` takes them.
    """
    for j in range(seen.shape[1]):
        x, y, z, held = prior[j, 0], prior[j, 1], prior[j, 2], prior[j, 3]
        px, py, pz, sums, total, most = x, y, z, NO_RAYS, 0.0, 0.0
        for step in range(len(WIDTHS)):
            reach = 1 / (WIDTHS[step] * noise) ** 2 if step or held > 0 else 0.0
            sums, total, most = NO_RAYS, 0.0, 0.0
            for c in range(seen.shape[0]):
                w = seen[c, j, 3]
                if w > 0:
                    ox, oy, oz = centres[c, 0], centres[c, 1], centres[c, 2]
                    w /= (1 + reach * miss_squared(x - ox, y - oy, z - oz, seen[c], j)) ** 2
                    total, most = total + w, max(most, w)
                    sums = with_ray(sums, seen[c], j, ox, oy, oz, w / (noise * noise))
            if total == 0:
                break
            surprise = held * ((x - px) ** 2 + (y - py) ** 2 + (z - pz) ** 2)
            x, y, z = meeting(sums, px, py, pz, held / (1 + surprise / YIELDING) + 1e-4)
        pose[j, 0], pose[j, 1], pose[j, 2], pose[j, 3] = x, y, z, total - most
        for k, term in enumerate(sums):
            evidence[j, k] = term
