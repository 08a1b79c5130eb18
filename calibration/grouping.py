"""Which detections of one instant show the same person, and with which sides."""

from typing import NamedTuple

import numpy as np

from calibration.anatomy import EXCHANGES, LENGTH, LIMB_KIND, LIMBS, SPREAD
from calibration.compiled import kernel
from calibration.triangulation import FAR, OWN_SIDES, TELLING, exchange, misfit, miss, triangulate

SIZES = (0.55, 1.5)  # of a child and a giant, relative to the standard person
FEWEST_LIMBS = 4  # with fewer measured, a body cannot be told from a coincidence
ODD_BODY = 0.012  # metres of misfit that limb lengths one standard deviation off are worth
NONE = 1e9  # the cost of what cannot be
SUPPORT = 0.01  # the least weight from a second view that places a joint


class Groups(NamedTuple):
    members: np.ndarray  # (people, cameras) index of the detection, or -1
    states: np.ndarray  # (people, cameras) the row of `EXCHANGES` that puts its sides right
    errors: np.ndarray  # (people, cameras) metres from the pose, corrected for having fitted it
    poses: np.ndarray  # (people, joints, 4)


def group(rays: np.ndarray, camera: np.ndarray, centres: np.ndarray, gate: float) -> Groups:
    """Gather `rays` (detections, joints, 4), each of one `camera`, into people.

    Every two detections whose rays meet propose a body, which collects its nearest detection in
    each other view. The best supported bodies take their detections first. No view of a person
    is further than `gate` metres from the pose.
    """
    members, gains = _propose(rays, camera, centres, gate)
    members = _take_best(members, np.argsort(-gains), len(rays))
    groups = Groups(
        members,
        np.zeros_like(members),
        np.zeros(members.shape),
        np.zeros((len(members), rays.shape[1], 4)),
    )
    kept = [fit(rays, centres, gate, *person) > 0 for person in zip(*groups, strict=True)]
    return Groups(*(field[np.array(kept, bool)] for field in groups))


@kernel
def oddness(pose: np.ndarray) -> float:
    """How unlike a person's a pose's limbs are, in standard deviations; 99 if it is no body."""
    count, weights, mean, square = 0, 0.0, 0.0, 0.0
    for limb in range(len(LIMBS)):
        a, b, kind = LIMBS[limb, 0], LIMBS[limb, 1], LIMB_KIND[limb]
        if pose[a, 3] > SUPPORT and pose[b, 3] > SUPPORT:
            x, y, z = pose[a, 0] - pose[b, 0], pose[a, 1] - pose[b, 1], pose[a, 2] - pose[b, 2]
            ratio = min(np.sqrt(x * x + y * y + z * z) / LENGTH[kind], 2.0)
            w = 1 / (SPREAD[kind] ** 2 + (0.04 / LENGTH[kind]) ** 2)  # triangulation adds noise
            count, weights = count + 1, weights + w
            mean, square = mean + w * ratio, square + w * ratio * ratio
    if count < FEWEST_LIMBS or not SIZES[0] < mean / weights < SIZES[1]:
        return 99.0
    size = mean / weights
    return np.sqrt(max(square - mean * size, 0.0) / size**2 / count + (np.log(size) / 0.2) ** 2)


@kernel
def _gap(a: np.ndarray, b: np.ndarray, baseline: np.ndarray) -> float:
    """How far apart two detections' rays pass, on average, whichever way their sides go."""
    total, weight = 0.0, 0.0
    for part in range(2):
        for pair in range(TELLING.shape[1]):
            for i in TELLING[part, pair]:
                least, w = NONE, 0.0
                for j in TELLING[part, pair]:
                    if a[i, 3] * b[j, 3] > 0:
                        x = a[i, 1] * b[j, 2] - a[i, 2] * b[j, 1]
                        y = a[i, 2] * b[j, 0] - a[i, 0] * b[j, 2]
                        z = a[i, 0] * b[j, 1] - a[i, 1] * b[j, 0]
                        gap = abs(x * baseline[0] + y * baseline[1] + z * baseline[2])
                        gap /= np.sqrt(x * x + y * y + z * z) + 1e-9
                        if gap < least:
                            least, w = gap, a[i, 3] * b[j, 3]
                total, weight = total + w * min(least, 2 * FAR), weight + w
    return total / weight if weight > 0 else FAR


@kernel
def _cost(
    seen: np.ndarray, centres: np.ndarray, gate: float, errors: np.ndarray, pose: np.ndarray
) -> float:
    """Triangulate, fill `errors`, and return the total that a choice of sides should lower."""
    joints = seen.shape[1]
    triangulate(seen, centres, np.zeros((joints, 4)), gate / 3, pose, np.empty((joints, 9)))
    views = 0
    for c in range(len(seen)):
        total, weight = 0.0, 0.0
        for j in TELLING.ravel():
            if seen[c, j, 3] > 0 and pose[j, 3] > 0:
                total += seen[c, j, 3] * min(miss(pose, j, seen[c], j, centres[c]), FAR)
                weight += seen[c, j, 3]
        errors[c] = (total + 0.1 * FAR) / (weight + 0.1) if weight > 0 else 0.0
        views += weight > 0
    if views < 2:
        return NONE
    errors *= np.sqrt(2 * views / (2 * views - 3))  # a fit absorbs three degrees of freedom
    return errors.sum() + 2 * ODD_BODY * oddness(pose)


@kernel
def fit(
    rays: np.ndarray,
    centres: np.ndarray,
    gate: float,
    members: np.ndarray,
    states: np.ndarray,
    errors: np.ndarray,
    pose: np.ndarray,
) -> float:
    """Settle one person's sides and drop the views that disagree; return what the rest gain."""
    seen = np.zeros((len(centres), rays.shape[1], 4))
    for c in range(len(centres)):
        if members[c] >= 0:
            exchange(rays[members[c]], states[c], seen[c])
    best = _cost(seen, centres, gate, errors, pose)
    for c in np.argsort(-errors):  # the view that fits worst is the likeliest to be turned
        if members[c] >= 0:
            best += OWN_SIDES / 2 * _exchanges(states[c])
            for state in range(1, len(EXCHANGES)):
                exchange(rays[members[c]], state, seen[c])
                cost = _cost(seen, centres, gate, errors, pose) + OWN_SIDES / 2 * _exchanges(state)
                if cost < best:
                    best, states[c] = cost, state
            exchange(rays[members[c]], states[c], seen[c])
            best -= OWN_SIDES / 2 * _exchanges(states[c])
    while _cost(seen, centres, gate, errors, pose) < NONE:
        worst = errors.argmax()
        if errors[worst] < gate:
            return _gain(errors, pose, gate)
        members[worst], seen[worst] = -1, 0.0
    return 0.0


@kernel
def _exchanges(state: int) -> int:
    return (state & 1) + (state >> 1)


@kernel
def _gain(errors: np.ndarray, pose: np.ndarray, gate: float) -> float:
    """What a body explains: each view beyond the first counts, the more the better it fits."""
    views = (errors > 0).sum()
    return (views - 1) * (gate - errors.sum() / max(views, 1)) - ODD_BODY * oddness(pose)


@kernel
def _propose(
    rays: np.ndarray, camera: np.ndarray, centres: np.ndarray, gate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Candidate people, as (candidates, cameras) detections, and what each gains."""
    cameras = len(centres)
    found, gains = np.empty((8 * len(rays), cameras), np.int64), np.empty(8 * len(rays))
    shared = np.zeros((len(rays), len(rays)), np.bool_)  # pairs that a strong candidate holds
    count, pose = 0, np.empty((rays.shape[1], 4))
    for a in range(len(rays)):
        for b in range(a):
            if camera[a] == camera[b] or shared[a, b] or count == len(found):
                continue
            if _gap(rays[a], rays[b], centres[camera[a]] - centres[camera[b]]) > gate:
                continue
            members, states = np.full(cameras, -1), np.zeros(cameras, np.int64)
            members[camera[a]], members[camera[b]] = a, b
            errors = np.zeros(cameras)
            if fit(rays, centres, gate, members, states, errors, pose) <= 0:
                continue
            gains[count] = _collect(rays, camera, centres, gate, members, errors, pose)
            found[count] = members
            count += 1
            held = members[members >= 0]
            if len(held) > 3:
                for first in held:
                    for second in held:
                        shared[first, second] = True
    return found[:count], gains[:count]


@kernel
def _collect(
    rays: np.ndarray,
    camera: np.ndarray,
    centres: np.ndarray,
    gate: float,
    members: np.ndarray,
    errors: np.ndarray,
    pose: np.ndarray,
) -> float:
    """Add to a two-view body the nearest detection in each other view; return its gain."""
    gain, own = _gain(errors, pose, gate), members >= 0
    nearest = np.full(len(centres), 2 * gate)
    for d in range(len(rays)):
        c = camera[d]
        if not own[c]:
            error, _ = misfit(pose, rays[d], centres[c], max(FAR, 3 * gate))
            if error < nearest[c]:
                nearest[c], members[c] = error, d
    return gain + np.sum(gate - nearest / 2)


@kernel
def _take_best(candidates: np.ndarray, order: np.ndarray, detections: int) -> np.ndarray:
    """The candidates in `order`, less the detections that better ones took, while most remain."""
    taken = np.zeros(detections + 1, np.bool_)
    taken[-1] = True  # what -1 indexes
    kept = np.zeros(len(candidates), np.bool_)
    for n in order:
        free = ~taken[candidates[n]]
        if free.sum() >= 2 and 2 * free.sum() > (candidates[n] >= 0).sum():
            kept[n] = True
            for c in range(len(free)):
                candidates[n, c] = candidates[n, c] if free[c] else -1
                taken[candidates[n, c]] = True
    return candidates[kept]
