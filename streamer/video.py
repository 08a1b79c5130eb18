"""Frames from a video, a picture or an image folder."""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer

from streamer.errors import PosecastError
from streamer.frame import Frame
from streamer.pictures import Framer

__all__ = ["Frame", "frame_count", "frames"]

PICTURES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
RESTART = 1.0  # seconds: timestamps that fall back further have started afresh

log = logging.getLogger(__name__)


def frames(source: str, fps: float | None = None) -> Iterator[Frame]:
    """The frames of `source`, with increasing times that start at 0.

    `fps` is the rate of an image folder. Everything else brings its own timestamps.
    """
    if (pictures := _pictures(source)) is not None:
        return _picture_frames(source, pictures, fps)
    return _video_frames(source)


def frame_count(source: str) -> int | None:
    """About how many frames `source` has, where that is known without decoding it."""
    if (pictures := _pictures(source)) is not None:
        return len(pictures)
    with _open(source) as container:
        stream = _video_stream(container, source)
        seconds = (container.duration or 0) / av.time_base
        return stream.frames or round(seconds * (stream.guessed_rate or 0)) or None


def _pictures(source: str) -> list[Path] | None:
    """The picture files that `source` names, in natural order; None for a video."""
    path = Path(source)
    if not path.is_dir():
        return [path] if path.suffix.lower() in PICTURES else None
    try:
        found = [p for p in path.iterdir() if p.suffix.lower() in PICTURES and p.name[0] != "."]
    except OSError as error:
        raise _unreadable(source, error.strerror) from None
    if not found:
        raise PosecastError(f"{source} holds no pictures ({', '.join(sorted(PICTURES))})")
    return sorted(found, key=_natural)


def _natural(path: Path) -> tuple[list[str | int], str]:
    """A sorting key that puts frame2 before frame10."""
    parts = re.split(r"([0-9]+)", path.stem.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], path.name


def _picture_frames(source: str, pictures: list[Path], fps: float | None) -> Iterator[Frame]:
    if fps is None and len(pictures) > 1:
        raise PosecastError(f"{source} is a folder of pictures: give its frame rate with --fps")
    if fps is not None and not 0 < fps < math.inf:
        raise PosecastError(f"the frame rate must be above 0, not {fps}")
    for number, path in enumerate(pictures):
        try:
            data = np.fromfile(path, np.uint8)
        except OSError as error:
            raise _unreadable(str(path), error.strerror) from None
        pixels = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None  # honours EXIF
        if pixels is None:
            raise _unreadable(str(path), "it is not a picture, or it is damaged")
        yield Frame.from_rgb(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), number / (fps or 1))


def _video_frames(source: str) -> Iterator[Frame]:
    with _open(source) as container:
        stream = _video_stream(container, source)
        stream.thread_count = 1  # frame threads cost CPU time and a frame of delay each
        clock, framer, frame = _Clock(1 / float(stream.guessed_rate or 25)), Framer(stream), None
        for frame in map(framer, _decode(container, stream, source)):
            yield replace(frame, time=clock.tick(frame.stamp.timestamp if frame.stamp else None))
        if frame is None:
            raise _unreadable(source, "none of its frames can be decoded")


def _open(source: str) -> InputContainer:
    try:
        # Without the prefix, FFmpeg takes what stands before a colon for a protocol.
        return av.open(f"file:{source}", metadata_errors="ignore")
    except (av.InvalidDataError, av.EOFError):
        raise _unreadable(source, "it is not a video, or it is damaged") from None
    except av.FFmpegError as error:
        raise _unreadable(source, error.strerror) from None


def _video_stream(container: InputContainer, source: str) -> av.VideoStream:
    if container.format.name == "tty":  # FFmpeg would film the text scrolling by
        raise _unreadable(source, "it is text, not a video")
    cover = av.stream.Disposition.attached_pic
    for stream in container.streams.video:
        if stream.codec_context is not None and not stream.disposition & cover:
            return stream
    raise _unreadable(source, "it holds no video that can be decoded")


def _decode(
    container: InputContainer, stream: av.VideoStream, source: str
) -> Iterator[av.VideoFrame]:
    """Every picture that can be had, also from a file that is damaged or cut short."""
    damaged = False
    try:
        for packet in container.demux(stream):
            damaged |= packet.is_corrupt
            try:
                yield from packet.decode()
            except av.FFmpegError:
                damaged = True
    except av.FFmpegError:
        damaged = True
        yield from stream.decode(None)
    if damaged:
        log.warning("%s is damaged or cut short: some frames are left out", source)


class _Clock:
    """Turns timestamps that may be missing, repeat or start afresh into increasing times."""

    def __init__(self, step: float) -> None:
        self._step = step
        self._origin: float | None = None
        self._last = -step

    def tick(self, stamp: float | None) -> float:
        expected = self._last + self._step
        if stamp is None:
            self._last = expected
            return expected
        if self._origin is None or stamp - self._origin < self._last - RESTART:
            self._origin = stamp - expected
        now = stamp - self._origin
        self._last = now if now > self._last else self._last + self._step / 2
        return self._last


def _unreadable(source: str, reason: str | None) -> PosecastError:
    return PosecastError(f"cannot read {source}: {reason}")
