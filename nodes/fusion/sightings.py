"""What the tracked people say about the cameras that see them."""

import numpy as np

from calibration.anatomy import ANKLE_HEIGHT, EXCHANGES, LENGTH, LIMB_KIND, LIMBS
from calibration.compiled import kernel
from calibration.triangulation import miss, row, solve3
from nodes.fusion.tracker import CONFIRMED
from streamer.skeleton import ARMS, LEGS, pairs

HALVES, ANKLES = np.array([ARMS.ravel(), LEGS[:3].ravel()]), pairs("ankle")[0]
STRIDE = 0.02  # metres that a moving player's lower ankle is above a standing one's, on average
POPULATION = 0.15  # the say of the standard size in what a person's should be, beside their own
UNGROUNDED = 1e6  # metres: a lift so great that it counts for nothing
SURE = 0.6  # the score of a joint that two views show well
SLIPPED = 0.15  # metres: a limb this far off its length has a wrong end
ENOUGH = 2.0  # metres of limbs that tell a person's size


@kernel
def swelling(tracks: np.ndarray) -> np.ndarray:
    """How much larger people's limbs are by their rays than they should be, as logs."""
    logs, count = np.empty(len(tracks)), 0
    for track in tracks:
        seen = learned = standard = 1e-9
        for limb in range(len(LIMBS)):
            a, b, kind = LIMBS[limb, 0], LIMBS[limb, 1], LIMB_KIND[limb]
            if min(track["score"][a], track["score"][b]) > SURE:
                x, y, z = solve3(*row(track["evidence"], a))
                u, v, w = solve3(*row(track["evidence"], b))
                length = np.sqrt((x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2)
                own = track["lengths"][kind]
                if abs(length - own) < SLIPPED:
                    seen, learned, standard = seen + length, learned + own, standard + LENGTH[kind]
        if standard > ENOUGH and track["hits"] >= CONFIRMED:
            logs[count] = np.log(seen / learned) + POPULATION * np.log(learned / standard)
            count += 1
    return logs[:count]


@kernel
def sightings(
    tracks: np.ndarray,
    rays: np.ndarray,
    members: np.ndarray,
    states: np.ndarray,
    centres: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Sightings`, for the upper and the lower half of each track."""
    xyz, lift = np.zeros((2 * len(tracks), 3)), np.full(2 * len(tracks), UNGROUNDED)
    misses, weights = np.zeros((len(xyz), len(centres), 3)), np.zeros((len(xyz), len(centres)))
    for half in range(len(xyz)):
        n, joints = half // 2, HALVES[half % 2]
        pose, width = tracks[n]["pose"], 3 * tracks[n]["noise"] + 0.03
        for j in joints:
            for k in range(3):
                xyz[half, k] += pose[j, k] / len(joints)
        if tracks[n]["views"] < 2:
            continue
        if half % 2 and min(pose[ANKLES[0], 3], pose[ANKLES[1], 3]) > 0:
            lift[half] = min(pose[ANKLES[0], 2], pose[ANKLES[1], 2]) - ANKLE_HEIGHT - STRIDE
        for c in np.flatnonzero(members[n] >= 0):
            ray, total = rays[members[n, c]], 1e-9
            for j in joints:
                i = EXCHANGES[states[n, c], j]
                w = (
                    ray[i, 3]
                    * (pose[j, 3] > 0)
                    / (1 + (miss(pose, j, ray, i, centres[c]) / width) ** 2) ** 2
                )
                along = 0.0
                for k in range(3):
                    along += (pose[j, k] - centres[c, k]) * ray[i, k]
                for k in range(3):
                    misses[half, c, k] += w * (pose[j, k] - centres[c, k] - along * ray[i, k])
                total += w
            for k in range(3):
                misses[half, c, k] /= total
            weights[half, c] = total / 3 * (0.3 if tracks[n]["hits"] < CONFIRMED else 1.0)
    return xyz, misses, weights, lift
