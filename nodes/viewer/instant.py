"""One moment of a run, stood upright on the ground for showing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibration.camera import Camera, Similarity
from nodes.viewer.figures import CHEST, PELVIS, Figures, known_mean, with_means
from streamer.messages import Cameras, Poses, Status
from streamer.skeleton import indices

HIP_HEIGHT = 1.0  # metres at which "body" poses hover: they have no ground of their own
TRUNK, ANKLE_HEIGHT = 0.52, 0.08  # metres, of an adult
SAMPLES = 100  # people, from whom to tell which way is up
UPRIGHT = np.cos(np.radians(25))  # on the whole, people lean less than this from a vertical axis
ON_THE_GROUND = 0.4  # metres between z = 0 and most people's lower ankle, if that is the ground

_ANKLES = indices("left_ankle", "right_ankle")
_AS_IT_IS = Similarity(1.0, np.eye(3), np.zeros(3))


@dataclass(frozen=True)
class Instant:
    poses: Poses
    cameras: Mapping[str, Camera]
    status: Status | None = None
    position: float = 0.0  # seconds on a recording's timeline

    @classmethod
    def of(
        cls, poses: Poses, rig: Cameras | None, status: Status | None, position: float = 0.0
    ) -> "Instant":
        """With the cameras of `rig`, the last that was told, if it is in the poses' frame."""
        holds = rig and rig.epoch == poses.epoch and poses.frame == "world"
        cameras = {
            name: Camera(c.size, c.matrix, c.distortion, c.rotation, c.translation)
            for name, c in (rig.cameras.items() if rig and holds else ())
        }
        return cls(poses, cameras, status, position)

    @cached_property
    def figures(self) -> Figures:
        return Figures.of(self.poses)

    def centre_of(self, person: int | None) -> np.ndarray | None:
        rows = np.flatnonzero(self.figures.ids == person)
        return self.figures.centres[rows[0]] if len(rows) else None

    def moved(self, change: Similarity) -> "Instant":
        cameras = {name: camera.moved(change) for name, camera in self.cameras.items()}
        return replace(self, poses=replace(self.poses, xyz=change(self.poses.xyz)), cameras=cameras)


class Level:
    """Finds the ground of a calibration file's frame, which may have any axes, origin and unit."""

    def __init__(self) -> None:
        self._seen = np.zeros((0, 4, 3))  # each a person's chest, pelvis and ankles
        self._change = _AS_IT_IS

    def __call__(self, instant: Instant) -> Instant:
        if instant.poses.frame == "body":
            return instant.moved(_AS_IT_IS._replace(shift=np.array([0, 0, HIP_HEIGHT])))
        if instant.status and instant.status.trust in ("rough", "good"):
            return instant  # posecast found this ground itself
        if len(self._seen) < SAMPLES:
            people = with_means(instant.poses.xyz)[:, [CHEST, PELVIS, *_ANKLES]]
            self._seen = np.concatenate([self._seen, people[np.isfinite(people).all((1, 2))]])
            self._change = _levelling(self._seen) if len(self._seen) else _AS_IT_IS
        return instant if self._change is _AS_IT_IS else instant.moved(self._change)


def _levelling(people: np.ndarray) -> Similarity:
    chest, pelvis, ankles = people[:, 0], people[:, 1], people[:, 2:]
    trunk = float(np.median(np.linalg.norm(chest - pelvis, axis=1)))
    up = np.median(chest - known_mean(ankles), 0)
    if not (trunk and up.any()):
        return _AS_IT_IS
    scale = 1.0 if TRUNK / 3 < trunk < TRUNK * 2 else TRUNK / trunk
    up /= np.linalg.norm(up)
    up = np.round(up) if np.abs(up).max() > UPRIGHT else up
    floor = scale * np.median((ankles @ up).min(1)) - ANKLE_HEIGHT
    if scale == 1 and up[2] == 1 and abs(floor) < ON_THE_GROUND:
        return _AS_IT_IS
    across = np.cross(up, np.eye(3)[np.abs(up).argmin()])
    across /= np.linalg.norm(across)
    return Similarity(scale, np.array([np.cross(across, up), across, up]), np.array([0, 0, -floor]))
