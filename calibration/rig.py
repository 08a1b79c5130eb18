"""Cameras that share a world and a timeline."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from calibration.camera import Camera, Similarity

Time = TypeVar("Time", float, np.ndarray)


@dataclass(frozen=True)
class Clock:
    """How a camera's own time relates to the shared time."""

    offset: float = 0.0  # seconds
    drift: float = 0.0  # seconds gained per second

    def shared(self, own: Time) -> Time:
        return own * (1 + self.drift) + self.offset

    def own(self, shared: Time) -> Time:
        return (shared - self.offset) / (1 + self.drift)


@dataclass(frozen=True)
class Rig:
    cameras: Mapping[str, Camera]
    clocks: Mapping[str, Clock]

    @property
    def names(self) -> list[str]:
        return list(self.cameras)

    @property
    def centres(self) -> np.ndarray:
        return np.array([camera.centre for camera in self.cameras.values()])

    def with_camera(self, name: str, camera: Camera, clock: Clock) -> Self:
        return type(self)({**self.cameras, name: camera}, {**self.clocks, name: clock})

    def only(self, names: Iterable[str]) -> Self:
        cameras = {name: self.cameras[name] for name in names}
        return type(self)(cameras, {name: self.clocks[name] for name in cameras})

    def moved(self, change: Similarity) -> Self:
        return type(self)({n: c.moved(change) for n, c in self.cameras.items()}, self.clocks)
