"""People in a rig's world: an instant's keypoints become rays, and those move the tracks on."""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np

from calibration.camera import Camera
from calibration.steadying import Anchor, has_moved
from nodes.fusion.shirts import stacked
from nodes.fusion.steering import Steering
from nodes.fusion.tracker import NO_RAYS, Sight, Tracker
from streamer.messages import Keypoints

Sights = Mapping[str, Keypoints]  # what each camera shows at one instant

SETTLING = 0.02  # metres by which a moving camera's centre may still be corrected in a run


class World:
    """Any number of people, seen by cameras whose poses are known."""

    def __init__(self) -> None:
        self.tracker = Tracker()
        self._cameras: Mapping[str, Camera] = {}
        self._centres, self._tally = np.zeros((0, 3)), np.zeros((0, 3))
        self._totals: dict[str, np.ndarray] = {}
        self._resized: dict[tuple[str, tuple[int, int]], Camera] = {}

    def use(self, cameras: Mapping[str, Camera]) -> None:
        if cameras is self._cameras:
            return
        if list(cameras) != list(self._cameras):
            self._totals, self._tally = self.totals(), np.zeros((len(cameras), 3))
        self._cameras, self._resized = cameras, {}
        self._centres = np.array([camera.centre for camera in cameras.values()]).reshape(-1, 3)

    @property
    def names(self) -> list[str]:
        return list(self._cameras)

    def totals(self) -> dict[str, np.ndarray]:
        """For each camera: people fused, the sum of their errors in radians, and repairs."""
        recent = zip(self._cameras, self._tally, strict=True)
        return self._totals | {name: self._totals.get(name, 0) + row for name, row in recent}

    def step(self, time: float, sights: Sights, steering: Steering | None = None) -> None:
        """Fuse one instant. A camera that is missing shows nobody."""
        views = [
            (c, self._camera(n, sights[n]), sights[n])
            for c, n in enumerate(self._cameras)
            if n in sights
        ]
        rays = np.concatenate([NO_RAYS, *(camera.rays(view.points) for _, camera, view in views)])
        owner = np.array([c for c, _, _ in views], int).repeat([len(v.points) for _, _, v in views])
        runners_up = NO_RAYS
        if any(view.runners_up is not None for _, _, view in views):
            runners_up = np.concatenate(
                [
                    camera.rays(0 * v.points if v.runners_up is None else v.runners_up)
                    for _, camera, v in views
                ]
            )
        sight = Sight(
            rays, runners_up, owner, self._centres, stacked([view for _, _, view in views])
        )
        between = partial(steering.correct, self.tracker, sight) if steering else None
        self.tracker.step(time, sight, self._tally, between)

    def steer(self, steering: Steering, time: float, sights: Sights) -> None:
        """Fuse one instant with cameras that move, and correct their aim by it."""
        steering.predict(time, sights, self.tracker)
        self.use(dict(zip(steering.names, steering.tripods.cameras, strict=True)))
        known = steering.cameras
        self.step(time, {name: sight for name, sight in sights.items() if name in known}, steering)

    def _camera(self, name: str, view: Keypoints) -> Camera:
        camera = self._cameras[name]
        if camera.size != view.size and (name, view.size) not in self._resized:
            self._resized[name, view.size] = camera.resized(view.size)
        return self._resized.get((name, view.size), camera)


class Mounts:
    """A rig's cameras from instant to instant. One whose background moves is followed."""

    def __init__(self) -> None:
        self.steering: Steering | None = None
        self._rig: Mapping[str, Camera] = {}
        self._fixed: dict[str, Camera] = {}
        self._rests: dict[str, Anchor] = {}  # where each fixed camera's background was first seen
        self._size: float | None = None

    @property
    def cameras(self) -> Mapping[str, Camera]:
        """Those that can be used now. It is the same object for as long as none changes."""
        if self.steering is None:
            return self._fixed
        moving = self.moving
        return {n: c for n, c in self.steering.cameras.items() if n in self._fixed or n in moving}

    @property
    def moving(self) -> list[str]:
        return (
            [self.steering.names[c] for c in sorted(self.steering.moving)] if self.steering else []
        )

    @property
    def anchors(self) -> dict[str, Anchor]:
        """The last frame of each camera that moves."""
        return self.steering.anchors if self.steering else {}

    def use(
        self,
        rig: Mapping[str, Camera],
        absent: Collection[str],
        anchors: Mapping[str, Anchor],
        size: float | None,
    ) -> None:
        """Take a better rig. Cameras that are already followed stay as they are."""
        self._rig, self._size = rig, size
        self._fixed = {name: camera for name, camera in rig.items() if name not in absent}
        if self.steering:
            self.steering = self.steering.with_fixed(rig)
        for name in anchors.keys() - set(self.moving):
            self._release(name, anchors[name])

    def notice(self, sights: Sights) -> None:
        """Start to follow any fixed camera whose background has moved."""
        for name, sight in sights.items():
            if sight.background is None or name not in self._fixed or name in self.moving:
                continue
            rest = self._rests.setdefault(name, Anchor(sight.time, sight.shot, sight.background))
            old, new = rest.background, sight.background
            changed = old is not None and rest.shot == sight.shot and not np.array_equal(old, new)
            if changed and has_moved(np.linalg.solve(np.asarray(old), new), sight.size):
                self._release(name, rest)

    def step(self, world: World, time: float, sights: Sights) -> None:
        """Aim the cameras for one instant, and fuse it in `world`."""
        self.notice(sights)
        if self.steering is None:
            world.use(self._fixed)
            world.step(time, sights)
        else:
            usable = {*self._fixed, *self.moving}
            world.steer(self.steering, time, {n: s for n, s in sights.items() if n in usable})

    def _release(self, name: str, anchor: Anchor) -> None:
        self.steering = self.steering or Steering(self._rig, self._size)
        self.steering.release(name, anchor, SETTLING)
