"""Frames from a video, a picture or an image folder."""

import logging
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, dropwhile, takewhile
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import InputContainer

from streamer.errors import PosecastError
from streamer.frame import Frame
from streamer.pictures import Framer

__all__ = ["Frame", "duration", "frame_count", "frames", "seekable"]

PICTURES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
RESTART = 1.0  # seconds: timestamps that fall back further have started afresh
LEAD = 0.5  # seconds before its target that a seek aims at, since frames are stored out of order

log = logging.getLogger(__name__)


def frames(
    source: str,
    fps: float | None = None,
    start: float = 0.0,
    end: float = math.inf,
    seek: bool | None = None,
) -> Iterator[Frame]:
    """The frames of `source` from `start` to before `end`. Times increase from 0 at its first.

    `fps` is the rate of an image folder. Everything else brings its own timestamps. `seek` is
    the answer of `seekable`, where that is at hand.
    """
    if (pictures := _pictures(source)) is not None:
        return _picture_frames(source, pictures, fps, start, end)
    seek = start > LEAD and (seekable(source) if seek is None else seek)
    decoded = _video_frames(source, start if seek else 0.0)
    return takewhile(lambda f: f.time < end, dropwhile(lambda f: f.time < start, decoded))


def duration(source: str, fps: float | None = None) -> float | None:
    """About how many seconds `source` lasts, where that is known without decoding it."""
    if (pictures := _pictures(source)) is not None:
        return len(pictures) / (fps or 1)
    with _open(source) as container:
        return container.duration / av.time_base if container.duration else None


def seekable(source: str) -> bool:
    """Whether a frame's time follows from its own timestamp, without the frames before it."""
    if _pictures(source) is not None:
        return True
    with _open(source) as container:
        flags = av.format.Flags(container.format.flags)
        if av.format.Flags.ts_discont not in flags:
            return av.format.Flags.no_timestamps not in flags
        last = -math.inf  # as in MPEG-TS, where recordings may simply be joined end to end
        try:
            for packet in container.demux(_video_stream(container, source)):
                if packet.size and (packet.dts is None or last > (last := packet.dts)):
                    return False
        except av.FFmpegError:
            return False
        return True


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


def _picture_frames(
    source: str, pictures: list[Path], fps: float | None, start: float, end: float
) -> Iterator[Frame]:
    if fps is None and len(pictures) > 1:
        raise PosecastError(f"{source} is a folder of pictures: give its frame rate with --fps")
    if fps is not None and not 0 < fps < math.inf:
        raise PosecastError(f"the frame rate must be above 0, not {fps}")
    for number, path in enumerate(pictures):
        if not start <= number / (fps or 1) < end:
            continue
        try:
            data = np.fromfile(path, np.uint8)
        except OSError as error:
            raise _unreadable(str(path), error.strerror) from None
        pixels = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None  # honours EXIF
        if pixels is None:
            raise _unreadable(str(path), "it is not a picture, or it is damaged")
        yield Frame.from_rgb(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), number / (fps or 1))


def _video_frames(source: str, near: float) -> Iterator[Frame]:
    """The frames from the last key frame before `near` seconds on, or from an earlier one."""
    with _open(source) as container:
        stream = _video_stream(container, source)
        stream.codec_context.thread_count = 1  # threads cost CPU time and a frame of delay each
        clock, framer = _Clock(1 / float(stream.guessed_rate or 25)), Framer(stream)

        def timed(packets: Iterable[av.Packet]) -> Iterator[Frame]:
            for frame in map(framer, _decode(packets, stream, source)):
                yield replace(
                    frame, time=clock.tick(frame.stamp.timestamp if frame.stamp else None)
                )

        rest = timed(container.demux(stream))
        if (first := next(rest, None)) is None:
            raise _unreadable(source, "none of its frames can be decoded")
        if not (near and first.stamp):
            yield from chain([first], rest)
        elif packets := _sought(container, stream, first.stamp.timestamp, near):
            yield from timed(packets)
        else:
            yield from _video_frames(source, 0.0)


def _sought(
    container: InputContainer, stream: av.VideoStream, origin: float, near: float
) -> Iterator[av.Packet] | None:
    """The packets from a key frame before `near` on. Without an index, a seek lands anywhere."""
    tick, lead = float(stream.time_base or 0), LEAD
    while tick and lead < near:
        with suppress(av.FFmpegError):
            container.seek(round((origin + near - lead) / tick), stream=stream)
            packets = dropwhile(lambda packet: not packet.is_keyframe, container.demux(stream))
            key = next(packets, None)
            if key and key.pts is not None and key.pts * tick <= origin + near - LEAD / 2:
                return chain([key], packets)
        lead *= 4
    return None


def _open(source: str) -> InputContainer:
    try:
        # Without the prefix, FFmpeg takes what stands before a colon for a protocol.
        return av.open(f"file:{source}")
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
    packets: Iterable[av.Packet], stream: av.VideoStream, source: str
) -> Iterator[av.VideoFrame]:
    """Every picture that can be had, also from a file that is damaged or cut short."""
    damaged = False
    try:
        for packet in packets:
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
