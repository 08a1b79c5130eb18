"""What each camera of a recording showed: its pictures and its 2D poses, at any instant."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from calibration.rig import Clock
from nodes.viewer.cursor import Cursor, Timed
from nodes.viewer.instant import Instant
from nodes.viewer.reel import Reel
from streamer import video
from streamer.errors import PosecastError
from streamer.frame import Frame
from streamer.keypoints import keypoints_stem
from streamer.layouts import Person, to_points
from streamer.lines import Lines
from streamer.messages import Keypoints, Stamp
from streamer.sources import Request, Source, resolve, unfold
from streamer.text import PARSE_ERRORS

NEAR = 0.25  # seconds from an instant, beyond which a frame does not show it
SAME_SHAPE = 0.03  # by which the ratios of width to height may differ, since codecs pad
USUAL_STEP = 0.04  # seconds that a detector is told have passed, where the viewer has jumped


class View(NamedTuple):
    """One camera's view of an instant."""

    name: str
    size: tuple[int, int]  # of the full picture, in whose pixels the points are
    frame: Frame | None = None  # at any size
    points: np.ndarray | None = None  # (people, joints, 3), as in `Keypoints`


class _KeypointsLine(msgspec.Struct):
    layout: str
    people: list[Person]


class Footage:
    def __init__(self, name: str, sources: Sequence[Source], detect: bool) -> None:
        """`sources` are the camera's pictures, its keypoints, or both."""
        self.name, self.paths = name, [Path(source.location) for source in sources]
        self.clock: Clock | None = None  # from its own time to that of the poses
        self.first_time, self.last_time = 0.0, math.inf  # of its frames, as far as is known
        self._frames: Cursor[Frame] | None = None
        self._points: Cursor[np.ndarray] | None = None
        self._first_stamp: Stamp | None = None
        self.size: tuple[int, int]
        for source in sorted(sources, key=lambda source: source.has_pixels):
            self._open_pictures(source) if source.has_pixels else self._open_keypoints(source)
        self._detect = _Detecting(name) if detect and self._frames and not self._points else None

    def at(self, instant: Instant) -> View:
        time = self._own_time(instant)
        if time is None:
            return View(self.name, self.size)
        frame = points = None
        if self._frames and (picture := self._frames.nearest(time, NEAR)):
            time, frame = picture
            points = self._detect(frame) if self._detect else None
        if self._points and (found := self._points.nearest(time, NEAR)):
            points = found[1]
        return View(self.name, self.size, frame, points)

    def close(self) -> None:
        for cursor in (self._frames, self._points):
            if cursor:
                cursor.close()

    def _own_time(self, instant: Instant) -> float | None:
        if self.clock:
            return self.clock.own(instant.poses.time)
        # A run that was cut short has not said its clocks, but each instant names its frames.
        stamp = (instant.poses.stamps or {}).get(self.name)
        if stamp and self._first_stamp:
            return stamp.timestamp - self._first_stamp.timestamp
        return None

    def _open_pictures(self, source: Source) -> None:
        seekable = cache(partial(video.seekable, source.location))  # it may read the whole file

        def read(start: float) -> Timed[Frame]:
            seek = start > 0 and seekable()
            frames = video.frames(source.location, source.fps, start - NEAR, seek=seek)
            yield from ((frame.time, frame) for frame in frames)

        with closing(read(0)) as frames:
            _, first = next(frames)
        self._frames, self._first_stamp = Cursor(read), first.stamp
        self.size = self.size if self._points else first.size  # the points' pixels come first
        self.first_time, self.last_time = 0.0, math.inf

    def _open_keypoints(self, source: Source) -> None:
        def read_all(_: float) -> Timed[np.ndarray]:
            yield from ((frame.time, frame.points) for frame in source.keypoints())

        first: Keypoints = next(source.keypoints())
        self.size, self.first_time, self._first_stamp = first.size, first.time, first.stamp
        self._points = Cursor(read_all)
        if source.kind == "keypoints":
            lines = Lines(Path(source.location))
            self._points, self.last_time = Cursor(partial(_keypoints_from, lines)), lines.end


def _keypoints_from(lines: Lines, start: float) -> Timed[np.ndarray]:
    for time, line in lines.since(start):
        try:
            frame = msgspec.json.decode(line.text, type=_KeypointsLine, strict=False)
            yield time, to_points([frame.people], frame.layout)[0]
        except PARSE_ERRORS as error:
            raise lines.damaged(line, error) from None


class _Detecting:
    """Finds people anew in the frames that are shown, in whatever order those come."""

    def __init__(self, name: str) -> None:
        from nodes.camera.detect import Detector

        self._detector = Detector(name)
        self._frame: Frame | None = None
        self._time = 0.0

    def __call__(self, frame: Frame) -> np.ndarray:
        if frame is not self._frame:
            step = frame.time - self._frame.time if self._frame else 0.0
            self._time += step if 0 < step < NEAR else USUAL_STEP
            self._frame = frame
            self._found = self._detector.push(replace(frame, time=self._time)).points
        return self._found


def gathered(
    reel: Reel, requests: Sequence[Request], keypoints: Request | None, detect: bool
) -> list[Footage]:
    """The footage of those of the recording's cameras that have any, in its order."""
    sources = _matched(reel, requests) + _matched(reel, [keypoints] if keypoints else [])
    footage = [
        Footage(name, own, detect or not reel.sizes)  # without cameras, no 3D can be drawn on it
        for name in reel.names
        if (own := [source for source in sources if source.name == name])
    ]
    for camera in footage:
        _check_shape(camera, reel)
        camera.clock = _clock(reel, camera.name, footage[0])
    return footage


def _check_shape(camera: Footage, reel: Reel) -> None:
    """A smaller copy will do, but skeletons would be drawn astray on one of another shape."""
    (width, height), placed = camera.size, reel.sizes.get(camera.name, camera.size)
    if not math.isclose(width / height, placed[0] / placed[1], rel_tol=SAME_SHAPE):
        raise PosecastError(
            f"{camera.paths[0]}: is {width}x{height}, but {camera.name} of {reel.path} was "
            f"{placed[0]}x{placed[1]}; give the sources that it was made from"
        )


def _matched(reel: Reel, requests: Sequence[Request]) -> list[Source]:
    """A folder may hold more than the recording's cameras; what is named singly may not."""
    unfolded = unfold(requests[0]) if len(requests) == 1 else list(requests)
    sources = resolve([_unescaped(request, reel.names) for request in unfolded])
    if live := [source for source in sources if source.kind == "live"]:
        raise PosecastError(f"{live[0].name} is a live feed, which cannot show a recording's past")
    known = [source for source in sources if source.name in reel.names]
    if len(known) < len(sources) and (unfolded == list(requests) or not known):
        stray = next(source for source in sources if source not in known)
        raise PosecastError(
            f"{stray.location}: {reel.path} has no camera named {stray.name}, only "
            f"{', '.join(reel.names) or 'none'}; say which it is with NAME=SOURCE"
        )
    return known


def _unescaped(request: Request, names: Sequence[str]) -> Request:
    """Named for the camera whose file `--save-keypoints` would have called so."""
    stem = Path(request.location).stem
    own = [name for name in names if name != stem == keypoints_stem(name)]
    return replace(request, name=own[0]) if own and not request.name else request


def _clock(reel: Reel, name: str, first: Footage) -> Clock | None:
    """From a camera's own time to that of the poses, which starts at the first camera's start."""
    if reel.status is None or name not in reel.status.cameras:
        return None
    camera, reference = reel.status.cameras[name], reel.status.cameras[reel.names[0]]
    origin = _origin(reel, first) if first.name == reel.names[0] else 0.0
    return Clock(camera.offset - reference.offset - origin, camera.drift_ppm / 1e6)


def _origin(reel: Reel, first: Footage) -> float:
    """The first camera's own time at the poses' 0. What `run --start` saved lacks the start."""
    trimmed = first.last_time - first.first_time < reel.end - reel.start / 2
    return first.first_time - reel.start * trimmed
