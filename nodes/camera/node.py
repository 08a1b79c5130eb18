"""The camera node: one source in, keypoints out to fusion."""

import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from streamer.keypoints import DECIMALS
from streamer.limits import MAX_PEOPLE
from streamer.messages import Keypoints
from streamer.sources import Source
from streamer.uplink import FileUplink, LiveUplink

IDLE = 0.1  # seconds without a frame after which the node looks after its link
READY_KEYPOINTS = 16  # frames that may queue where they need no detector, and leave in no time


@dataclass(frozen=True)
class CameraJob:
    source: Source
    realtime: bool = False
    model: Path | None = None
    threads: int = 1


def keypoints(job: CameraJob) -> Iterator[Keypoints]:
    """Every frame's keypoints: what `detect` writes, and what a run on files sends."""
    frames, detect = _open(job)
    return map(detect, frames)


def run_camera(job: CameraJob, fusion: str) -> None:
    """Send the source to the fusion node at that endpoint, until it ends."""
    source = job.source
    if job.realtime or source.kind == "live":
        with closing(LiveUplink(fusion, source.name)) as feed:
            _run_live(job, feed)
    else:
        with closing(FileUplink(fusion, source.name, source.frame_count())) as link:
            link.send_all(keypoints(job))


def _open(job: CameraJob) -> tuple[Iterator[Any], Callable[[Any], Keypoints]]:
    """The source's frames, each with a `time`, and what turns one into keypoints."""
    source = job.source
    if not source.has_pixels:
        return _started(source.keypoints()), lambda frame: frame
    from streamer import video  # these take a while to import, and keypoints need neither

    frames = video.frames(source.location, source.fps)
    frames = frames if source.kind == "live" else _started(frames)
    from nodes.camera.detect import Detector

    detector = Detector(source.name, job.model, job.threads)

    def detect(frame: video.Frame) -> Keypoints:
        found = detector.push(frame)
        return replace(found, points=found.points[:MAX_PEOPLE].round(DECIMALS))

    return frames, detect


def _started(frames: Iterator[Any]) -> Iterator[Any]:
    """The same frames with the first one read, so that a bad file fails before anyone waits."""
    return itertools.chain(list(itertools.islice(frames, 1)), frames)


def _run_live(job: CameraJob, link: LiveUplink) -> None:
    frames, detect = _open(job)
    is_file = job.source.kind != "live"
    delay = link.join(together=is_file)
    if is_file:
        frames = _paced(frames, time.monotonic() + delay)
    newest = _Newest(frames, 1 if job.source.has_pixels else READY_KEYPOINTS)
    while not newest.exhausted():
        if taken := newest.take(IDLE):
            number, frame, arrived = taken
            link.send(number, detect(frame), arrived)
        link.keep_in_touch()
    link.end(newest.count)


def _paced(frames: Iterator[Any], start: float) -> Iterator[Any]:
    """Each frame when it is due, the first at `start` on the monotonic clock."""
    origin = None
    for frame in frames:
        origin = start - frame.time if origin is None else origin
        time.sleep(max(0.0, origin + frame.time - time.monotonic()))
        yield frame


class _Newest:
    """Reads frames in a thread and keeps the latest few, so that a slow node never falls behind."""

    def __init__(self, frames: Iterator[Any], keep: int) -> None:
        self.count = 0
        self._queue: deque[tuple[int, Any, float]] = deque(maxlen=keep)
        self._changed = threading.Condition()
        self._reading: Future[None] = Future()
        threading.Thread(target=self._read, args=(frames,), daemon=True).start()

    def take(self, timeout: float) -> tuple[int, Any, float] | None:
        """A frame's number, the frame and the Unix time at which it came, if one comes in time."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue, timeout)
            return self._queue.popleft() if self._queue else None

    def exhausted(self) -> bool:
        """Whether every frame has been taken or dropped. Raises what stopped the reading."""
        if not self._reading.done() or self._queue:
            return False
        self._reading.result()
        return True

    def _read(self, frames: Iterator[Any]) -> None:
        try:
            for frame in frames:
                with self._changed:
                    self._queue.append((self.count, frame, time.time()))
                    self.count += 1
                    self._changed.notify()
            self._reading.set_result(None)
        except Exception as error:  # noqa: BLE001 (`exhausted` raises it in the node's thread)
            self._reading.set_exception(error)
