"""Keeping up with cameras that move: by their backgrounds, if sent, and by the people."""

from collections.abc import Mapping

import numpy as np

from calibration.anatomy import ANKLE_HEIGHT
from calibration.camera import Camera
from calibration.reaiming import reaimed
from calibration.steadying import Anchor
from calibration.tripods import Sightings, Tripods
from nodes.fusion.sightings import ANKLES, POPULATION, UNGROUNDED, sightings, swelling
from nodes.fusion.tracker import CONFIRMED, Sight, Tracker
from streamer.messages import Keypoints

ADRIFT, FADES = (
    0.25,
    0.4,
)  # share of its people matched, over so many seconds, at which a view is lost
LOOK, PROBATION = (
    0.1,
    4,
)  # seconds between looks for a lost view's aim; successes in a row to rejoin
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
        tracks, members, (rays, _, camera, centres, _) = tracker.tracks, tracker.members, sight
        xyz, misses, weights, lift = sightings(tracks, rays, members, tracker.states, centres)
        sizes = swelling(tracks) - POPULATION * np.log(self._size or 1.0)
        if self._size is None:
            lift, sizes = lift + UNGROUNDED, sizes[:0]
        moves = self.tripods.update(Sightings(xyz, misses, weights, lift, sizes))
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
