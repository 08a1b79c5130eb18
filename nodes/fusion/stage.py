"""Where an instant's keypoints become tracks: in a rig's world, or about one person's body."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from calibration.affine import AffineViews
from calibration.anatomy import middle
from calibration.camera import Camera
from calibration.footage import apparent_scales
from nodes.fusion.tracker import Tracker
from streamer.messages import Keypoints, Poses
from streamer.skeleton import JOINTS

Sights = Mapping[str, Keypoints]  # what each camera shows at one instant

DOMINANT = 1.3  # times the size of anyone else in a view, for someone to be its one person
_NO_RAYS = np.zeros((0, len(JOINTS), 4)), np.zeros(0, int), np.zeros((1, 3)), np.zeros((1, 3))


class World:
    """Any number of people, seen by placed cameras."""

    def __init__(self) -> None:
        self.tracker = Tracker()
        self._cameras: Mapping[str, Camera] = {}
        self._centres, self._tally = np.zeros((0, 3)), np.zeros((0, 3))
        self._totals: dict[str, np.ndarray] = {}
        self._resized: dict[tuple[str, tuple[int, int]], Camera] = {}

    def use(self, cameras: Mapping[str, Camera]) -> None:
        self._totals, self._cameras, self._resized = self.totals(), cameras, {}
        self._centres = np.array([camera.centre for camera in cameras.values()]).reshape(-1, 3)
        self._tally = np.zeros((len(cameras), 3))

    def totals(self) -> dict[str, np.ndarray]:
        """For each camera: people fused, the sum of their errors in radians, and repairs."""
        recent = zip(self._cameras, self._tally, strict=True)
        return self._totals | {name: self._totals.get(name, 0) + row for name, row in recent}

    def step(self, time: float, sights: Sights) -> None:
        """Fuse one instant. A camera that is missing shows nobody."""
        rays = [
            self._rays(name, sights[name]) if name in sights else _NO_RAYS[0]
            for name in self._cameras
        ]
        if not rays:
            return self.tracker.step(time, *_NO_RAYS)
        camera = np.arange(len(rays)).repeat([len(part) for part in rays])
        return self.tracker.step(time, np.concatenate(rays), camera, self._centres, self._tally)

    def _rays(self, name: str, sight: Keypoints) -> np.ndarray:
        size = sight.size
        if (name, size) not in self._resized:
            self._resized[name, size] = self._cameras[name].resized(size)
        return self._resized[name, size].rays(sight.points)


class Body:
    """The one person whom three or more uncalibrated views agree on."""

    def __init__(self) -> None:
        self.tracker, self.restarts = Tracker(), 0
        self._views, self._names = AffineViews(), list[str]()

    @property
    def agreed(self) -> bool:
        return self._views.rotations is not None

    @property
    def proven(self) -> bool:
        """Whether they agree on the person's motion too: strangers may stand alike."""
        return self.agreed and self._views.proven

    def step(self, time: float, sights: Sights) -> None:
        people = {
            name: one
            for name, sight in sights.items()
            if (one := main_person(sight.points)) is not None
        }
        was = self.agreed
        if not was and list(people) != self._names and len(people) >= 3:
            self._views, self._names = AffineViews(), list(people)
        nobody = np.zeros((len(JOINTS), 3), np.float32)
        stacked = np.array([people.get(name, nobody) for name in self._names])
        rays = self._views.rays(time, stacked) if self._names else None
        if rays is None:
            self.restarts += was
            self.tracker.tracks = self.tracker.tracks[:0]
            self.tracker.step(time, *_NO_RAYS)
        else:
            self.tracker.step(
                time, rays, np.arange(len(rays)), self._views.centres, np.zeros((len(rays), 3))
            )


def main_person(points: np.ndarray) -> np.ndarray | None:
    """The one person whom a view is of, if there is one."""
    scales = np.append(apparent_scales(points), 0.0)
    order = np.argsort(scales)
    return (
        points[order[-1]]
        if len(points) and scales[order[-1]] > DOMINANT * scales[order[-2]]
        else None
    )


def about_hips(poses: Poses) -> Poses:
    """The same poses in the body frame."""
    hips = middle(poses.xyz, "hip")
    whole = np.isfinite(hips).all(1)
    xyz = (poses.xyz - hips[:, None])[whole]
    return replace(poses, frame="body", ids=poses.ids[whole], xyz=xyz, score=poses.score[whole])
