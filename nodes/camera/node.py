"""The camera node: one source in, keypoints out to fusion."""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nodes.camera.estimators import Settings
from nodes.camera.journal import Journal
from nodes.camera.pace import Pace
from nodes.camera.previews import PREVIEW_EVERY, thumbnail
from streamer.messages import Keypoints
from streamer.sources import Source
from streamer.uplink import FileUplink, LiveUplink

if TYPE_CHECKING:
    from nodes.camera.detect import Detector

IDLE = 0.1  # seconds without a frame after which the node looks after its link
READY_KEYPOINTS = 16  # frames that may queue where they need no detector, and leave in no time
MOST_THREADS = 24  # one for each person on a pitch
CARD_WORKERS = 4  # for one file: each holds a context and graphs of its own on the card
OVERDUE = 0.2  # seconds: a file that joins a run under way passes over frames that are so late

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CameraJob:
    source: Source
    realtime: bool = False
    settings: Settings = field(default_factory=Settings)
    cores: int = 1
    keys: Path | None = None
    cluster: str | None = None  # a Dask scheduler, to take a file's stretches

    @property
    def live(self) -> bool:
        return self.realtime or self.source.kind == "live"

    @property
    def detects(self) -> bool:
        return self.source.has_pixels and not self.cluster

    @property
    def threads(self) -> int:
        return min(self.cores, MOST_THREADS)

    @property
    def workers(self) -> int:
        return min(self.cores, CARD_WORKERS) if self.settings.on_gpu() else self.cores

    def journal(self) -> Journal:
        source = self.source
        files = [Path(source.location), *self.settings.files()]
        return Journal(files, (source.fps, source.start, source.end, self.settings))

    def forget(self) -> None:
        """Call this once the file's keypoints have served."""
        if self.source.has_pixels and not self.live:
            self.journal().discard()


def keypoints(job: CameraJob) -> Iterator[Keypoints]:
    """Every frame's keypoints: what `detect` writes, and what a run on files sends."""
    source = job.source
    if source.kind == "live":
        return map(_detector(job).push, _feed(source).frames(patient=False))
    return _resumed(job) if source.has_pixels else _frames(source)


def run_camera(job: CameraJob, fusion: str) -> None:
    """Send the source to the fusion node at that endpoint, until it ends."""
    source = job.source
    if job.live:
        with closing(LiveUplink(fusion, source.name, keys=job.keys)) as feed:
            _run_live(job, feed)
    else:
        with closing(FileUplink(fusion, source.name, source.frame_count(), job.keys)) as link:
            link.send_all(keypoints(job))


def _feed(source: Source) -> Any:
    from streamer.feeds import Feed  # decoders take a while to import, and keypoints need none

    return Feed(source.name, source.location, source.fps, source.size)


def _frames(source: Source) -> Iterator[Any]:
    """A file's frames, with the first one read, so that a bad file fails before anyone waits."""
    frames = source.frames()
    return itertools.chain(list(itertools.islice(frames, 1)), frames)


def _detector(job: CameraJob) -> "Detector":
    from nodes.camera.detect import Detector

    return Detector(job.source.name, job.settings, job.threads)


def _resumed(job: CameraJob) -> Iterator[Keypoints]:
    """What an interrupted run found in the file, and then the rest."""
    from nodes.camera import stretches

    journal, done, last = job.journal(), 0, None
    for last in journal.read(job.source.name):
        done += 1
        yield last
    if done:
        log.warning("%s: taking %d frames from an earlier, unfinished run", job.source.name, done)
    parts = stretches.plan(job.source, job.settings, last)
    if job.cluster:
        from nodes.camera.cluster import on_cluster

        results = on_cluster(parts, job.cluster)
    elif min(job.workers, len(parts)) > 1:
        results = stretches.on_cores(parts, job.workers)
    else:
        results = (part.keypoints(job.threads) for part in parts)
    with closing(results):
        yield from journal.written(stretches.joined(results, last), done)


def _run_live(job: CameraJob, link: LiveUplink) -> None:
    source = job.source
    feed = _feed(source) if source.kind == "live" else None
    link.feed = feed is not None
    # A feed connects while the networks load. A file waits for the run's start.
    frames = _Newest(feed.frames(), 1) if feed else _frames(source)
    detector = _detector(job) if source.has_pixels else None
    if detector and not isinstance(frames, _Newest):
        frames = _rehearsed(frames, detector)
    start = link.join()
    if not isinstance(frames, _Newest):
        frames = _Newest(_played(frames, start), 1 if detector else READY_KEYPOINTS)
    opened, pace, warm, shown = None if feed else 0.0, Pace(), False, 0.0
    while not frames.exhausted():
        if taken := frames.take(IDLE):
            number, frame, arrived = taken
            # With times from the run's start, feeds differ only by their delays, whenever opened.
            opened = arrived - start - frame.time if opened is None else opened
            found = frame
            if detector:
                if boxes := link.hints():
                    detector.hint(np.array(boxes))
                found = detector.follow(frame)
                if warm:  # the first frame also loads and searches
                    pace.note(number, found)
                warm = True
            found = replace(found, time=opened + found.time)
            link.send(number, found, arrived)
            if link.watched and not 0 <= arrived - shown < PREVIEW_EVERY:
                shown = arrived
                link.show(found, thumbnail(frame) if detector else b"")
            if detector:
                detector.explore(brief=True)
        link.trouble = feed.trouble if feed else ""
        link.keep_in_touch()
    link.end(frames.count)


def _rehearsed(frames: Iterator[Any], detector: "Detector") -> Iterator[Any]:
    """The same frames, once somebody is found in the first, while the other nodes are starting."""
    first = list(itertools.islice(frames, 1))
    for frame in first:
        detector.follow(replace(frame, time=frame.time - IDLE))
    return itertools.chain(first, frames)


def _played(frames: Iterator[Any], start: float) -> Iterator[Any]:
    """A file's frames, each when it is due, the first at Unix time `start`."""
    origin, joined = None, False
    for frame in frames:
        origin = time.monotonic() + start - time.time() - frame.time if origin is None else origin
        wait = origin + frame.time - time.monotonic()
        if joined := joined or wait > -OVERDUE:
            time.sleep(max(0.0, wait))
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
