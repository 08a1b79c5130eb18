"""Keeping up with cameras that move: by their backgrounds, if sent, and by the people."""

from collections.abc import Mapping

import numpy as np

from calibration.anatomy import ANKLE_HEIGHT, EXCHANGES, LENGTH, LIMB_KIND, LIMBS
from calibration.camera import Camera
from calibration.compiled import kernel
from calibration.reaiming import reaimed
from calibration.steadying import Anchor
from calibration.triangulation import miss, solve3
from calibration.tripods import Sightings, Tripods
from nodes.fusion.tracker import CONFIRMED, Sight, Tracker
from streamer.messages import Keypoints
from streamer.skeleton import ARMS, LEGS, pairs

HALVES, ANKLES = np.array([ARMS.ravel(), LEGS[:3].ravel()]), pairs("ankle")[0]
STRIDE = 0.02  # metres that a moving player's lower ankle is above a standing one's, on average
ADRIFT, FADES = (
    0.25,
    0.4,
)  # share of its people matched, over so many seconds, at which a view is lost
LOOK, PROBATION = (
    0.1,
    4,
)  # seconds between looks for a lost view's aim; successes in a row to rejoin
POPULATION = 0.15  # the say of the standard size in what a person's should be, beside their own
SWING = 1.0  # picture widths a second that it may turn between two of those
ROUGH = 0.3  # metres that a person may miss by, when only one view says where they stand


class Steering:
    """The cameras of a rig as they are now. `moving` ones are followed; the others hold still."""

    def __init__(self, cameras: Mapping[str, Camera], size: float | None) -> None:
        """`size` is the people's, relative to the standard; None in a world that was given."""
        self.names, self.tripods = list(cameras), Tripods(list(cameras.values()))
        self.moving: set[int] = set()
        self.lost: dict[int, int] = {}  # and how often each has been found in a row
        self._away: set[int] = set()  # moving cameras that have no frame at this instant
        self._anchors: dict[int, Anchor] = {}  # each one's last frame
        self._matched, self._size = np.ones(len(cameras)), size
        self._time, self._looked, self._dt = np.nan, -np.inf, 0.0
        self._looseness = 0.0
        self._heard: dict[int, float] = {}  # when each last had a frame

    @property
    def cameras(self) -> dict[str, Camera]:
        """Those whose aim is known."""
        cameras = enumerate(zip(self.names, self.tripods.cameras, strict=True))
        unknown = self.lost.keys() | self._away
        return {name: camera for c, (name, camera) in cameras if c not in unknown}

    @property
    def anchors(self) -> dict[str, Anchor]:
        return {self.names[c]: anchor for c, anchor in self._anchors.items()}

    def release(self, name: str, anchor: Anchor, looseness: float) -> None:
        """Follow a camera that was as the rig has it in the frame `anchor`.

        Its centre may be off by about `looseness` metres.
        """
        c = self.names.index(name)
        self.moving.add(c)
        self._anchors[c], self._looseness = anchor, looseness
        self.tripods.loosen(c, looseness)
        self.tripods.unsettle(c)

    def with_fixed(self, rig: Mapping[str, Camera]) -> "Steering":
        """This steering with the fixed cameras of `rig`; a new one if the rig has other cameras."""
        followed = {self.names[c]: self.tripods.cameras[c] for c in self.moving}
        cameras = {**rig, **followed}
        if list(cameras) == self.names:
            self.tripods.cameras = list(cameras.values())
            return self
        grown = Steering(cameras, self._size)
        for c in self.moving:
            grown.release(self.names[c], self._anchors[c], self._looseness)
        grown.lost = {grown.names.index(self.names[c]): 0 for c in self.lost}
        return grown

    def reverse(self) -> None:
        """Go on backwards: later calls give the negatives of earlier times."""
        self.tripods.reverse()
        self._time, self._looked, self._heard = -self._time, -np.inf, {}

    def predict(self, time: float, sights: Mapping[str, Keypoints], tracker: Tracker) -> None:
        """Aim the cameras for an instant, before its people are looked at."""
        self._dt, self._time = float(np.nan_to_num(time - self._time)), time
        measured, self._away = {}, {c for c in self.moving if self.names[c] not in sights}
        unheard = {c for c in self._away if time - self._heard.setdefault(c, time) > FADES}
        for c in self.moving:
            if sight := sights.get(self.names[c]):
                last, self._anchors[c] = (
                    self._anchors[c],
                    Anchor(sight.time, sight.shot, sight.background),
                )
                self._heard[c] = time
                if sight.size != self.tripods.cameras[c].size:
                    self.tripods.restart(c, self.tripods.cameras[c].resized(sight.size))
                if sight.shot != last.shot:
                    self.lost[c] = 0
                elif sight.background is not None and last.background is not None:
                    measured[c] = np.linalg.solve(last.background, sight.background)
        for c in (self.lost.keys() | unheard) - measured.keys():
            self.tripods.restart(c)  # so that it does not spin on
        self.tripods.predict(min(self._dt, 1.0), self.moving, measured)
        if self.lost and time - self._looked >= LOOK - 1e-6:
            self._looked = time
            for c in [c for c in self.lost if self.names[c] in sights]:
                self._look(c, sights, tracker)

    def _look(self, c: int, sights: Mapping[str, Keypoints], tracker: Tracker) -> None:
        """Try to find a lost camera's aim among the people whom the others place."""
        tracks, old = tracker.tracks, self.tripods.cameras[c]
        poses = tracks["pose"][(tracks["hits"] >= CONFIRMED) & (tracks["views"] >= 2)]
        poses[..., :3] += (
            tracks["drift"][(tracks["hits"] >= CONFIRMED) & (tracks["views"] >= 2), None] * self._dt
        )
        points = sights[self.names[c]].points
        if len(poses):
            new = reaimed(old, points, poses)
        elif others := [
            (camera, sights[n].points) for n, camera in self.cameras.items() if n in sights
        ]:
            new = reaimed(old, points, _standing(*others[0]), ROUGH)
        else:  # nothing to go by: its last aim is the best there is
            new = old
        turn = (
            np.linalg.norm(new.rotation[2] - old.rotation[2]) * old.focal / max(old.size)
            if new
            else np.inf
        )
        self.lost[c] = (self.lost[c] if turn < SWING * LOOK else 0) + (new is not None)
        if new:
            self.tripods.restart(c, new)
        if self.lost[c] >= PROBATION:
            del self.lost[c]
            self._matched[c] = 1.0

    def correct(self, tracker: Tracker, sight: Sight) -> None:
        """Correct the cameras by the people whom `tracker` has just fitted, and those by them."""
        tracks, members, (rays, _, camera, centres) = tracker.tracks, tracker.members, sight
        xyz, misses, weights, lift = _sightings(tracks, rays, members, tracker.states, centres)
        swelling = _swelling(tracks) - POPULATION * np.log(self._size or 1.0)
        if self._size is None:
            lift, swelling = lift + np.nan, swelling[:0]
        moves = self.tripods.update(Sightings(xyz, misses, weights, lift, swelling))
        tracks["pose"][..., :3] += moves.reshape(-1, 2, 3).mean(1)[:, None]
        people = np.bincount(camera, minlength=len(centres))
        matched = np.sum((members >= 0) & (tracks["views"] >= 2)[:, None], 0)
        for c in self.moving - self.lost.keys():
            if possible := min(people[c], np.delete(people, c).max()):
                self._matched[c] += (matched[c] / possible - self._matched[c]) * min(
                    self._dt / FADES, 1
                )
        adrift = [c for c in self.moving - self.lost.keys() if self._matched[c] < ADRIFT]
        if adrift and len(self.cameras) > 1:
            self.lost[min(adrift, key=self._matched.__getitem__)] = 0


def _standing(camera: Camera, points: np.ndarray) -> np.ndarray:
    """Flat poses for one view's people, where its rays put their feet on the ground."""
    rays = camera.rays(points)
    feet = rays[:, ANKLES, 2].min(1, initial=0.0)
    rays = rays[(feet < 0) & (rays[:, ANKLES, 3] > 0).all(1)]
    distances = (ANKLE_HEIGHT - camera.centre[2]) / rays[:, ANKLES, 2].min(1, initial=0.0)
    reach = distances * np.linalg.norm(rays[:, ANKLES[0], :2], axis=1)
    rays[..., :3] = (
        camera.centre
        + rays[..., :3] * (reach[:, None] / np.linalg.norm(rays[..., :2], axis=2))[..., None]
    )
    return rays


@kernel
def _swelling(tracks: np.ndarray) -> np.ndarray:
    """How much larger people's limbs are by their rays than they should be, as logs."""
    swelling, count = np.empty(len(tracks)), 0
    for track in tracks:
        seen = learned = standard = 1e-9
        for limb in range(len(LIMBS)):
            a, b, kind = LIMBS[limb, 0], LIMBS[limb, 1], LIMB_KIND[limb]
            if min(track["score"][a], track["score"][b]) > 0.6:
                (x, y, z), (u, v, w) = (
                    _by_rays(track["evidence"], a),
                    _by_rays(track["evidence"], b),
                )
                length, own = (
                    np.sqrt((x - u) ** 2 + (y - v) ** 2 + (z - w) ** 2),
                    track["lengths"][kind],
                )
                if abs(length - own) < 0.15:
                    seen, learned, standard = seen + length, learned + own, standard + LENGTH[kind]
        if standard > 2.0 and track["hits"] >= CONFIRMED:
            swelling[count] = np.log(seen / learned) + POPULATION * np.log(learned / standard)
            count += 1
    return swelling[:count]


@kernel
def _by_rays(e: np.ndarray, j: int) -> tuple[float, float, float]:
    return solve3(e[j, 0], e[j, 1], e[j, 2], e[j, 3], e[j, 4], e[j, 5], e[j, 6], e[j, 7], e[j, 8])


@kernel
def _sightings(
    tracks: np.ndarray,
    rays: np.ndarray,
    members: np.ndarray,
    states: np.ndarray,
    centres: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Sightings`, for the upper and the lower half of each track."""
    xyz, lift = np.zeros((2 * len(tracks), 3)), np.full(2 * len(tracks), 9.0)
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
