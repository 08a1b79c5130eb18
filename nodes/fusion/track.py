"""One person in 3D: what is remembered of them, and how an instant's rays move it on."""

import numpy as np

from calibration.anatomy import AGILITY, BONES, EXCHANGES, LENGTH
from calibration.bones import hold, learn
from calibration.compiled import kernel
from calibration.grouping import SUPPORT
from calibration.triangulation import (
    FAR,
    exchange,
    meeting,
    misfit,
    miss,
    row,
    solve3,
    triangulate,
    with_ray,
)
from nodes.fusion.sides import vote
from streamer.skeleton import JOINTS, pairs

_JOINTS = len(JOINTS)
TRACK = np.dtype(
    [
        ("id", "i8"),
        ("pose", "f8", (_JOINTS, 4)),  # metres, and a weight that is 0 for a joint never placed
        ("evidence", "f8", (_JOINTS, 9)),  # this instant's rays, as `triangulate` sums them up
        ("score", "f8", (_JOINTS,)),  # 0 to 1; 0 where no camera sees the joint now
        ("unseen", "f8", (_JOINTS,)),  # seconds since a camera saw the joint
        ("drift", "f8", (3,)),  # the trunk's velocity
        ("swing", "f8", (_JOINTS, 3)),  # each joint's velocity, less the trunk's
        ("lengths", "f8", (len(LENGTH),)),
        ("measured", "f8", (len(LENGTH),)),  # how often each length was
        ("noise", "f8"),  # metres, on each axis, in a ray of weight 1
        ("error", "f8"),  # metres that the views miss the pose by now, as `group` reckons it
        ("views", "i8"),  # that show the person now
        ("shown", "u8"),  # which those are, a bit for each camera
        ("hits", "i8"),  # instants with two views or more
        ("unplaced", "f8"),  # seconds since the last of them
        ("hidden", "f8"),  # seconds since any view showed the person
        ("votes", "f8", (2,)),  # now, for the sides of the arms and the legs as they are
        ("belief", "f8", (2,)),  # those votes, added up
        ("doubted", "i8", (2,)),  # instants since the belief last stood at its highest
        ("shirt", "f8", (3,)),  # sRGB
        ("glimpses", "f8"),  # of the shirt, so far
    ],
    align=True,
)
TRUNK = pairs("shoulder", "hip").ravel()
FIRST_NOISE, LEAST_NOISE = 0.025, 0.003  # metres
ERROR_PER_NOISE = 1.5  # a mean miss has two axes, and rays weigh less than 1
NOISE_MEMORY = 50  # instants
SURPRISE = 0.8  # metres per second by which an elbow's motion departs from its prediction
SWING_FADES, DRIFT_SETTLES, SWING_SETTLES = 0.15, 0.12, 0.03  # seconds
FORESEEN = 0.3  # seconds beyond which a joint is no less predictable, since its bones hold it
FITTED = 0.6  # of a ray's noise, which is left in a joint fitted to several
FORGOTTEN = 1.0  # seconds unseen after which a joint's last place says nothing
FOLLOWING = 0.7  # of the trunk's surprise, which the limbs are expected to share
SWAY = 0.06  # metres that bones may move a joint which no ray holds
ONE_VIEW, MORE_VIEWS = 0.3, 2.0  # how fast a joint's score grows with the weight of each
COASTING = (1.0, 1.0, 0.1)  # seconds in which an unseen person's velocity fades, along x, y and z
NEVER = 1e9  # seconds
STRAY = 0.16  # metres from the pose at which a view shows someone else


def born(identity: int, pose: np.ndarray) -> np.ndarray:
    """A new track, as an array of one."""
    track = np.zeros(1, TRACK)
    track["id"], track["lengths"], track["noise"] = identity, LENGTH, FIRST_NOISE
    move_to(track[0], pose)
    return track


def move_to(track: np.void, pose: np.ndarray) -> None:
    """Put a track where `group` found a body."""
    known = pose[:, 3] > SUPPORT
    track["pose"][:, :3] = np.where(known[:, None], pose[:, :3], pose[known, :3].mean(0))
    track["pose"][:, 3] = known
    track["swing"], track["unseen"] = 0, np.where(known, 0, NEVER)


@kernel
def predict(track: np.void, dt: float) -> None:
    """Carry a track on by `dt` seconds. Its weights become the prediction's inverse variances."""
    pose, swing, fade = track["pose"], track["swing"], np.exp(-dt / SWING_FADES)
    for j in range(len(pose)):
        for k in range(3):
            swing[j, k] *= fade
            pose[j, k] += (track["drift"][k] + swing[j, k]) * dt
        if pose[j, 3] > 0:
            spread = SURPRISE * AGILITY[j] * min(dt + track["unseen"][j], FORESEEN)
            pose[j, 3] = 1 / (spread**2 + (FITTED * track["noise"]) ** 2)
        track["unseen"][j] += dt
    track["unplaced"] += dt
    track["hidden"] += dt


@kernel
def reconsider(
    track: np.void,
    rays: np.ndarray,
    runners_up: np.ndarray,
    centres: np.ndarray,
    members: np.ndarray,
    states: np.ndarray,
) -> None:
    """Put a joint's runner-up in `rays` wherever the other views and the past prefer it."""
    pose, seen = np.empty((_JOINTS, 4)), _exchanged(rays, members, states)
    triangulate(seen, centres, track["pose"], track["noise"], pose, track["evidence"])
    for c in np.flatnonzero(members >= 0):
        first, second = rays[members[c]], runners_up[members[c]]
        for j, i in enumerate(EXCHANGES[states[c]]):
            now = miss(pose, j, first, i, centres[c])
            if second[i, 3] > 0 and miss(pose, j, second, i, centres[c]) < now:
                for k in range(4):
                    first[i, k] = second[i, k]


@kernel
def _exchanged(rays: np.ndarray, members: np.ndarray, states: np.ndarray) -> np.ndarray:
    """One person's (cameras, joints, 4) rays, with the sides put right."""
    seen = np.zeros((len(members), _JOINTS, 4))
    for c in np.flatnonzero(members >= 0):
        exchange(rays[members[c]], states[c], seen[c])
    return seen


@kernel
def correct(
    track: np.void,
    dt: float,
    rays: np.ndarray,
    centres: np.ndarray,
    members: np.ndarray,
    states: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Fit a predicted track to its detections, one or -1 for each camera in `members`.

    Detections that turn out to show someone else are set to -1. `states` and `errors` get each
    view's exchange of sides and its distance from the pose.
    """
    predicted, pose = track["pose"].copy(), np.empty((_JOINTS, 4))
    seen = _exchanged(rays, members, states)
    shifted = _shifted(predicted, seen, centres)
    for _ in range(len(centres) + 2):
        triangulate(seen, centres, shifted, track["noise"], pose, track["evidence"])
        if _settled(pose, shifted, rays, centres, members, states, errors, seen):
            break
    _take(track, pose)
    vote(track, seen, states)
    _count(track, members, errors)
    if dt > 0:
        _accelerate(track, predicted, dt)


@kernel
def _count(track: np.void, members: np.ndarray, errors: np.ndarray) -> None:
    """Note which views show the person, and learn from their errors how noisy they are."""
    views = (members >= 0).sum()
    track["views"], track["shown"] = views, 0
    for c in np.flatnonzero(members >= 0):
        track["shown"] |= np.uint64(1) << np.uint64(c)
        track["hidden"] = 0.0
    if views >= 2:
        freedom = 2 * views - 2.5  # a fit with a prior absorbs a little under three degrees
        track["error"] = errors.sum() / views * np.sqrt(2 * views / freedom)
        track["hits"], track["unplaced"] = track["hits"] + 1, 0.0
        noise = max(track["error"] / ERROR_PER_NOISE, LEAST_NOISE)
        track["noise"] += (noise - track["noise"]) / min(track["hits"] + 3, NOISE_MEMORY)


@kernel
def _shifted(predicted: np.ndarray, seen: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The prediction, moved as a whole to where the trunk's rays are."""
    sums = (1.0, 0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0)  # so that one view leaves the depth alone
    for c in range(len(seen)):
        for j in TRUNK:
            if seen[c, j, 3] > 0 and predicted[j, 3] > 0:
                w = seen[c, j, 3] / (1 + (miss(predicted, j, seen[c], j, centres[c]) / FAR) ** 4)
                x, y = centres[c, 0] - predicted[j, 0], centres[c, 1] - predicted[j, 1]
                sums = with_ray(sums, seen[c], j, x, y, centres[c, 2] - predicted[j, 2], w)
    shifted = predicted.copy()
    for k, shift in enumerate(solve3(*sums)):
        shifted[:, k] += FOLLOWING * shift
    return shifted


@kernel
def _settled(
    pose: np.ndarray,
    prior: np.ndarray,
    rays: np.ndarray,
    centres: np.ndarray,
    members: np.ndarray,
    states: np.ndarray,
    errors: np.ndarray,
    seen: np.ndarray,
) -> bool:
    """Hold each view against a fitted pose. If one has to turn or to go, do so and return False."""
    known, settled = pose.copy(), True
    known[:, 3] += prior[:, 3]
    errors[:] = 0.0
    for c in np.flatnonzero(members >= 0):
        errors[c], state = misfit(known, rays[members[c]], centres[c], FAR)
        if state != states[c]:
            states[c], settled = state, False
            exchange(rays[members[c]], state, seen[c])
    if settled and (errors > STRAY).any():
        worst = errors.argmax()
        members[worst], errors[worst], seen[worst], settled = -1, 0.0, 0.0, False
    return settled


@kernel
def _take(track: np.void, pose: np.ndarray) -> None:
    """Adopt a fitted pose, score its joints, and hold it to the person's bones."""
    own, evidence, variance = track["pose"], track["evidence"], track["noise"] ** 2
    learn(pose, track["lengths"], track["measured"])
    for j in range(len(pose)):
        weight = (evidence[j, 0] + evidence[j, 3] + evidence[j, 5]) * variance / 2
        known = pose[j, 3] > SUPPORT or (own[j, 3] > 0 and track["unseen"][j] < FORGOTTEN)
        if weight > SUPPORT / 10 and not known:
            known = _hang(pose, own, j, evidence)
        visible = known and weight > SUPPORT / 10
        track["score"][j] = visible * (1 - np.exp(-ONE_VIEW * weight - MORE_VIEWS * pose[j, 3]))
        if visible:
            track["unseen"][j] = 0.0
        for k in range(3):
            own[j, k] = pose[j, k]
        own[j, 3] = own[j, 3] > 0 or known
    hold(own, evidence, track["lengths"], 1 / SWAY**2)


@kernel
def _hang(pose: np.ndarray, own: np.ndarray, j: int, e: np.ndarray) -> bool:
    """Put a joint that one view shows on its ray, beside a placed joint that it has a bone to."""
    for bone in range(len(BONES)):
        other = BONES[bone, 0] + BONES[bone, 1] - j
        if (BONES[bone, 0] == j or BONES[bone, 1] == j) and own[other, 3] > 0:
            w = (e[j, 0] + e[j, 3] + e[j, 5]) / 100
            near = meeting(row(e, j), own[other, 0], own[other, 1], own[other, 2], w)
            pose[j, 0], pose[j, 1], pose[j, 2] = near
            return True
    return False


@kernel
def _accelerate(track: np.void, predicted: np.ndarray, dt: float) -> None:
    """Change the velocities by what the prediction missed."""
    pose = track["pose"]
    for k in range(3):
        surprise, count = 0.0, 1e-9
        for j in TRUNK:
            if predicted[j, 3] > 0:
                surprise, count = surprise + pose[j, k] - predicted[j, k], count + 1
        surprise /= count
        track["drift"][k] += surprise / (
            dt + min(DRIFT_SETTLES, dt * max(track["hits"] - 1, 0) / 2)
        )
        if track["views"] == 0:
            track["drift"][k] *= np.exp(-dt / COASTING[k])
        for j in range(len(pose)):
            if predicted[j, 3] > 0 and track["score"][j] > 0:
                track["swing"][j, k] += (pose[j, k] - predicted[j, k] - surprise) / (
                    dt + SWING_SETTLES
                )
