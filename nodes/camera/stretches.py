"""A file's 2D work in stretches of time, each of which can be done anywhere, in any order.

Where a file is cut depends on that file alone, so one core, many and a cluster give one result.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from nodes.camera.estimators import Settings
from nodes.worker import background_worker
from streamer import video
from streamer.errors import PosecastError
from streamer.link import Batch, pack, unpack
from streamer.messages import Keypoints
from streamer.sources import Source

STRETCH = 60.0  # seconds; starting one costs about as much as two or three of them
RUN_UP = 1.0  # seconds before a stretch in which its detector finds the people

Results = Generator[Iterable[Keypoints], None, None]  # of each stretch in turn


@dataclass(frozen=True)
class Stretch:
    source: Source  # whose `start` includes the run-up
    settings: Settings
    seek: bool

    def keypoints(self, threads: int = 1) -> Iterator[Keypoints]:
        from nodes.camera.detect import Detector

        source = self.source
        frames = video.frames(source.location, source.fps, source.start, source.end, self.seek)
        return map(Detector(source.name, self.settings, threads).push, frames)

    def packed(self) -> list[bytes]:
        """The same, to be sent to another process."""
        return [pack(Batch.of(0, [frame])) for frame in self.keypoints()]

    def unpacked(self, payloads: list[bytes]) -> Iterator[Keypoints]:
        for batch in map(unpack, payloads):
            assert isinstance(batch, Batch)
            yield from batch.keypoints(self.source.name)


def plan(source: Source, settings: Settings, done: Keypoints | None = None) -> list[Stretch]:
    """The stretches of a source with pixels, after the frame `done` if there is one."""
    seconds = video.duration(source.location, source.fps) or 0.0
    cuts = [STRETCH * n for n in range(1, round(seconds / STRETCH))]
    start = done.time if done else source.start
    seek = bool(cuts or start > 0) and video.seekable(source.location)
    cuts = [cut for cut in cuts if seek and start < cut < source.end]
    return [
        Stretch(replace(source, start=max(begin - RUN_UP, source.start), end=end), settings, seek)
        for begin, end in pairwise([start, *cuts, source.end])
    ]


def on_cores(stretches: Sequence[Stretch], cores: int) -> Results:
    count = min(cores, len(stretches))
    with background_worker("nodes.camera.detect", count=count) as pool:
        try:
            yield from in_turn(stretches, lambda part: pool.submit(part.packed), 2 * count)
        except BrokenExecutor:
            raise PosecastError(f"a worker of {stretches[0].source.name} was killed") from None


def in_turn(
    stretches: Sequence[Stretch], submit: Callable[[Stretch], Future[list[bytes]]], ahead: int
) -> Results:
    """Results in order, with only so many stretches under way or waiting at a time."""
    futures = map(submit, stretches)
    pending = deque(islice(futures, ahead))
    for stretch in stretches:
        payloads = pending.popleft().result()
        pending.extend(islice(futures, 1))
        yield stretch.unpacked(payloads)


def joined(results: Iterable[Iterable[Keypoints]], last: Keypoints | None) -> Iterator[Keypoints]:
    """One sequence after the frame `last`, whose shots and background motion carry across joins."""
    for frames in results:
        seam, twin = last, None  # the last frame so far, and the same from this stretch's run-up
        for frame in frames:
            if seam and frame.time <= seam.time:
                twin = frame
            else:
                yield (last := _continued(frame, seam, twin) if seam else frame)


def _continued(frame: Keypoints, seam: Keypoints, twin: Keypoints | None) -> Keypoints:
    if (
        twin is None
        or twin.time != seam.time
        or (twin.background is None) != (seam.background is None)
    ):
        return replace(frame, shot=frame.shot + seam.shot + 1)
    background = frame.background
    if frame.shot == twin.shot and not (
        background is None or seam.background is None or twin.background is None
    ):
        background = seam.background @ np.linalg.solve(twin.background, background)
    return replace(frame, shot=frame.shot - twin.shot + seam.shot, background=background)
