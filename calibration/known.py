"""What is known of the cameras before the people are looked at."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from calibration.anatomy import STATURE
from calibration.camera import Camera, Similarity
from calibration.ground_points import GroundPoint
from calibration.reprojection import CENTRE, DRIFT, LENS, OFFSET, POSE, RADIAL, UNKNOWNS
from calibration.rig import Clock, Rig

UNITS = (1.0, 0.001, 0.01)  # metres
EXTENTS = (0.5, 400.0)  # metres across a rig, from a desk to a stadium


@dataclass(frozen=True)
class Known:
    first: str  # the camera whose clock is the shared one
    cameras: Mapping[str, Camera] = field(default_factory=dict)  # these are never changed
    offsets: Mapping[str, float] = field(default_factory=dict)  # nor are these
    rough_offsets: Mapping[str, float] = field(default_factory=dict)  # where a search is centred
    reach: float = 5.0  # seconds that it goes to either side
    height: float | None = None  # the people's mean stature, metres
    moving: Collection[str] = ()  # cameras whose footage was steadied, and so shows no true lens
    ground: Sequence[GroundPoint] = ()

    @property
    def size(self) -> float | None:
        """The people's size, relative to the standard; None where given cameras set the frame."""
        return None if self.cameras else (self.height or STATURE) / STATURE

    def offset(self, name: str) -> float:
        """The offset that a camera has until something contradicts it."""
        return self.offsets.get(name, self.rough_offsets.get(name, 0.0))

    def timed(self, name: str) -> bool:
        return name == self.first or name in self.offsets

    def rig(self, names: Sequence[str]) -> Rig | None:
        """The rig of these cameras, if nothing about it is left to find."""
        if len(names) < 2 or not all(name in self.cameras and self.timed(name) for name in names):
            return None
        return Rig({n: self.cameras[n] for n in names}, {n: Clock(self.offset(n)) for n in names})

    def readings(self, sizes: Mapping[str, tuple[int, int]]) -> Iterator[Self]:
        """The given cameras at the pictures' sizes, in metres, for each unit that they may be in.

        Calibration files do not state their unit, and Anipose's are often in millimetres.
        """
        cameras = {
            n: camera.resized(sizes.get(n, camera.size)) for n, camera in self.cameras.items()
        }
        extent = np.ptp([c.centre for c in cameras.values()], axis=0).max() if cameras else 0.0
        for unit in [u for u in UNITS if EXTENTS[0] < extent * u < EXTENTS[1]] or [1.0]:
            change = Similarity(unit, np.eye(3), np.zeros(3))
            yield replace(self, cameras={n: camera.moved(change) for n, camera in cameras.items()})

    def unknowns(self, rig: Rig) -> np.ndarray:
        """(cameras, unknowns): what is left to fit. One camera at least holds the time still."""
        free = np.ones((len(rig.names), UNKNOWNS), bool)
        for c, name in enumerate(rig.names):
            free[c, POSE] = free[c, LENS] = name not in self.cameras
            free[c, CENTRE] &= name not in self.moving
            free[c, RADIAL] &= name not in self.moving
            free[c, [OFFSET, DRIFT]] = not self.timed(name)
        if free[:, OFFSET].all():
            free[0, [OFFSET, DRIFT]] = False
        if free[:, POSE].all():
            free[0, POSE] = False
        return free
