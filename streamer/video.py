"""Frames from a video, a picture, an image folder, a stream URL or a webcam."""

import logging
import math
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import av.filter
import cv2
import numpy as np
from av.container import InputContainer

from streamer.errors import PosecastError
from streamer.frame import Frame

__all__ = ["Frame", "frame_count", "frames", "is_live"]

PICTURES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
URL = re.compile(r"[a-z][a-z0-9+.-]+://", re.IGNORECASE)
WEBCAM = re.compile(r"(?:webcam:|/dev/video)?([0-9]{1,3})")
STREAM_TIMEOUT = 10.0  # seconds of silence after which a stream counts as gone
RESTART = 1.0  # seconds: timestamps that fall back further have started afresh

log = logging.getLogger(__name__)


def frames(source: str, fps: float | None = None) -> Iterator[Frame]:
    """The frames of `source`, with increasing times that start at 0.

    `fps` is the rate of an image folder. Everything else brings its own timestamps.
    """
    if (index := _webcam_index(source)) is not None:
        return _webcam_frames(index)
    if (pictures := _pictures(source)) is not None:
        return _picture_frames(source, pictures, fps)
    return _video_frames(source)


def frame_count(source: str) -> int | None:
    """About how many frames `source` has, where that is known without decoding it."""
    if is_live(source):
        return None
    if (pictures := _pictures(source)) is not None:
        return len(pictures)
    with _open(source) as container:
        stream = _video_stream(container, source)
        seconds = (container.duration or 0) / av.time_base
        return stream.frames or round(seconds * (stream.guessed_rate or 0)) or None


def is_live(source: str) -> bool:
    """Whether `source` is a stream URL or a webcam (`0`, `webcam:0` or `/dev/video0`)."""
    return bool(URL.match(source)) or _webcam_index(source) is not None


def _webcam_index(source: str) -> int | None:
    match = WEBCAM.fullmatch(source)
    if not match or Path(source).is_file() or Path(source).is_dir():
        return None
    return int(match[1])


def _webcam_frames(index: int) -> Iterator[Frame]:
    capture = cv2.VideoCapture(index)
    try:
        start = None
        while capture.grab():
            now = time.perf_counter()
            start = now if start is None else start
            ok, pixels = capture.retrieve()
            if ok:
                yield Frame.from_rgb(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), now - start)
        raise PosecastError(f"webcam {index} gives no picture: is it plugged in, and not in use?")
    finally:
        capture.release()


def _pictures(source: str) -> list[Path] | None:
    """The picture files that `source` names, in natural order; None for a video."""
    path = Path(source)
    if URL.match(source):
        return None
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
        clock, turn = _Clock(1 / float(stream.guessed_rate or 25)), None
        # AVI stores no presentation times, and those that FFmpeg makes up are out of order.
        by_decoding = container.format.name == "avi"
        progressive = _Deinterlacer()
        for picture in _decode(container, stream, source):
            turn = _turn(picture, stream) if turn is None else turn
            stamp = picture.dts if by_decoding else picture.pts
            seconds = None if stamp is None else float(stamp * (stream.time_base or 0))
            yield Frame.from_av(progressive(picture), clock.tick(seconds), turn)
        if turn is None:
            raise _unreadable(source, "none of its frames can be decoded")


def _open(source: str) -> InputContainer:
    try:
        if URL.match(source):
            options = {"rtsp_flags": "prefer_tcp"}  # lost UDP packets smear the picture
            return av.open(
                source, options=options, timeout=STREAM_TIMEOUT, metadata_errors="ignore"
            )
        # Without the prefix, FFmpeg takes what stands before a colon for a protocol.
        return av.open(f"file:{source}", metadata_errors="ignore")
    except (av.InvalidDataError, av.EOFError):
        raise _unreadable(source, "it is not a video, or it is damaged") from None
    except av.ExitError:
        raise _unreadable(source, f"no answer within {STREAM_TIMEOUT:g} s") from None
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
    except av.FFmpegError as error:
        if URL.match(source):
            raise _unreadable(source, f"the stream broke off ({error.strerror})") from None
        damaged = True
        yield from stream.decode(None)
    if damaged:
        log.warning("%s is damaged or cut short: some frames are left out", _shown(source))


def _turn(picture: av.VideoFrame, stream: av.VideoStream) -> np.ndarray:
    """The (2, 2) map from stored to shown directions: pixel aspect, rotation and mirroring."""
    stretch = np.diag([float(stream.sample_aspect_ratio or 1), 1.0])
    display = picture.side_data.get("DISPLAYMATRIX")
    if display is None:
        return stretch
    matrix = np.frombuffer(bytes(display), np.int32).reshape(3, 3)[:2, :2].T.astype(float)
    axes = np.eye(2) if abs(matrix[0, 0]) >= abs(matrix[0, 1]) else np.eye(2)[::-1]
    return np.copysign(axes, matrix) @ stretch


class _Deinterlacer:
    """Turns each picture that is marked as interlaced into a whole one of its first field."""

    def __init__(self) -> None:
        self._kind: tuple[int, int, str] | None = None

    def __call__(self, picture: av.VideoFrame) -> av.VideoFrame:
        if not picture.interlaced_frame:
            self._kind = None
            return picture
        if self._kind != (kind := (picture.width, picture.height, picture.format.name)):
            self._kind, self._graph = kind, av.filter.Graph()
            self._graph.threads = 1
            self._graph.link_nodes(
                self._graph.add_buffer(None, *kind, time_base=Fraction(1, 1000)),
                self._graph.add("bwdif", mode="send_frame", enable="mod(n,2)"),
                self._graph.add("buffersink"),
            ).configure()
        # The filter holds a picture back until the next one comes, which would delay a live feed
        # by a frame. So each goes in twice, and the spare copy passes through unfiltered.
        for _ in range(2):
            self._graph.vpush(picture)
            with suppress(av.BlockingIOError):
                whole = self._graph.vpull()
        return whole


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


def _shown(source: str) -> str:
    """`source` without the password or token that a URL may hold."""
    return re.sub(r"(?<=://).*@|\?.*", "", source) if URL.match(source) else source


def _unreadable(source: str, reason: str | None) -> PosecastError:
    return PosecastError(f"cannot read {_shown(source)}: {reason}")
