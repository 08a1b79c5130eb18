"""Moving cameras in a recording: followed ahead of the people, so that their paths are smooth."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from calibration.camera import Camera
from calibration.tripods import Step, smoothed
from nodes.fusion.steering import Steering
from nodes.fusion.world import Mounts, Sights, World

BATCH, AHEAD = 150, 40  # instants that are smoothed together, and how many of them are held back


class Aimed(NamedTuple):
    time: float
    sights: Sights
    cameras: Mapping[str, Camera]


def aimed(instants: Iterable[tuple[float, Sights]], mounts: Mounts) -> Iterator[Aimed]:
    """Each instant with its cameras. While none of them moves, this costs and delays nothing."""
    scout = World()
    steering: Steering | None = None
    waiting: list[Aimed] = []
    steps: list[Step] = []

    def release(kept: int) -> Iterator[Aimed]:
        for instant, path in zip(waiting[: len(waiting) - kept], smoothed(steps), strict=False):
            cameras = dict(zip(steering.names if steering else [], path, strict=True))
            yield instant._replace(cameras={name: cameras[name] for name in instant.cameras})
        del waiting[: len(waiting) - kept], steps[: len(steps) - kept]

    for time, sights in instants:
        mounts.notice(sights)
        if mounts.steering is not steering and waiting:
            yield from release(0)
        steering = mounts.steering
        if steering is None:
            yield Aimed(time, sights, mounts.cameras)
            continue
        mounts.step(scout, time, sights)
        waiting.append(Aimed(time, sights, mounts.cameras))
        steps.append(steering.tripods.step())
        if len(waiting) == BATCH:
            yield from release(AHEAD)
    if waiting:
        yield from release(0)
