"""Streams and webcams: frames for as long as it takes, whatever happens to the connection."""

import logging
import math
import os
import sys
import time
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import av
import cv2
from av.container import InputContainer

from streamer import srt
from streamer.errors import PosecastError
from streamer.frame import Frame
from streamer.messages import Stamp
from streamer.pictures import Framer
from streamer.urls import expanded, webcam_index

OPENING = 5.0  # seconds in which a server must answer
SILENCE = 2.0  # seconds without a packet, after which a feed counts as gone
SEGMENT = 20.0  # the same over HTTP, where packets come in segments of several seconds
NO_PICTURE = 20.0  # seconds of packets that give no picture: longer than any keyframe interval
PROBING = 0.2  # seconds spent learning what a stream holds; FFmpeg's own 5 would delay each return
FIRST_RETRY, LAST_RETRY = 0.1, 1.0  # seconds between tries, doubling
REFUSED_RETRY = 15.0  # the same after a refused password, since cameras lock out who tries often
JUMP = 1.0  # seconds by which timestamps may outrun the frames' arrival before they have jumped
MOST_BACKLOG = 1.0  # seconds spent, after connecting, on passing over what has piled up
MOST_PIXELS = 8192 * 4352  # 8K; a stream that claims more is not decoded

log = logging.getLogger(__name__)
# The options are for all protocols, since a URL does not tell what its server will send.
warnings.filterwarnings("ignore", category=av.UnusedOptionWarning, module=__name__)


def check(source: str) -> None:
    """Raise PosecastError for what no retry would mend."""
    index = webcam_index(source)
    if index is None and expanded(source).startswith("srt:"):
        srt.check()
    if index is not None and sys.platform == "linux" and not os.path.exists(f"/dev/video{index}"):
        raise PosecastError(f"there is no webcam at /dev/video{index}")


class Feed:
    """Frames with increasing times from 0, which go on through every fault.

    They end only where the URL is of a finished recording, which plays at its own pace. `fps` and
    `size` are asked of a webcam. No message quotes the URL, since it may hold a password.
    """

    def __init__(
        self, name: str, source: str, fps: float | None = None, size: tuple[int, int] | None = None
    ) -> None:
        self.trouble = "connecting"  # why there is no picture now
        self._name, self._source, self._fps, self._size = name, source, fps, size
        self._clock = FeedClock()

    def frames(self, patient: bool = True) -> Iterator[Frame]:
        """Unless `patient`, a feed that fails before its first frame raises PosecastError."""
        pause = FIRST_RETRY
        while True:
            try:
                for frame in self._connected():
                    self._note("")
                    pause, patient = FIRST_RETRY, True
                    yield frame
                return
            except (av.FFmpegError, PosecastError) as error:
                trouble = _cause(error)
                if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
                    pause = REFUSED_RETRY
            if not patient:
                raise PosecastError(f"camera {self._name} has no picture: {trouble}")
            self._note(trouble)
            time.sleep(pause)
            pause = min(2 * pause, LAST_RETRY)

    def _note(self, trouble: str) -> None:
        if trouble and trouble != self.trouble:
            log.warning("camera %s has no picture: %s; trying again", self._name, trouble)
        elif not trouble and self.trouble not in ("", "connecting"):
            log.warning("camera %s has a picture again", self._name)
        self.trouble = trouble

    def _connected(self) -> Iterator[Frame]:
        index = webcam_index(self._source)
        if index is None:
            frames = _stream(expanded(self._source))
        else:
            frames = _webcam(index, self._fps, self._size)
        with closing(frames):  # type: ignore[type-var]
            for number, frame in enumerate(frames):
                own = frame.stamp.timestamp if frame.stamp else None
                yield replace(frame, time=self._clock.tick(own, time.monotonic(), number == 0))


class FeedClock:
    """Follows a feed's timestamps, and where they break, bridges the gap by the time of arrival."""

    def __init__(self) -> None:
        self._time, self._period = 0.0, 0.04
        self._own: float | None = None
        self._arrived = 0.0
        self._delays: deque[float] = deque(maxlen=100)  # arrival less time; the least is the truest

    def tick(self, own: float | None, arrived: float, reconnected: bool = False) -> float:
        step = math.nan if own is None or self._own is None else own - self._own
        ahead = step - (arrived - self._arrived)
        if step > 1e-4 and (abs(ahead) if reconnected else ahead) < JUMP:
            self._time += step
            self._period = step if step < 2 * self._period else 1.1 * self._period
        elif self._delays:
            passed = (arrived - min(self._delays) - self._time) / self._period
            whole = passed if own is None else math.floor(passed + 0.25)  # frames come late only
            self._time += self._period * max(whole, 0.1)
        self._own, self._arrived = own, arrived
        self._delays.append(arrived - self._time)
        return self._time


def paced(frames: Iterator[Frame]) -> Iterator[Frame]:
    """Frames that come in bursts, each at its own time. After a stall, from there on."""
    origin = -math.inf
    for frame in frames:
        wait = origin + frame.time - time.monotonic()
        if not -PROBING < wait < JUMP:
            origin, wait = time.monotonic() - frame.time, 0
        time.sleep(max(0, wait))
        yield frame


def _caught_up(frames: Iterator[Frame]) -> Iterator[Frame]:
    """From the first frame that had to be waited for. Older ones would misdate the whole feed."""
    first = last = None
    for frame in frames:
        now = time.monotonic()
        first = first or now
        if last and (now - last[0] > 0.75 * (frame.time - last[1]) or now - first > MOST_BACKLOG):
            yield frame
            yield from frames
        last = now, frame.time


def _stream(url: str) -> Iterator[Frame]:
    with ExitStack() as stack:
        container = stack.enter_context(_open(url, stack))
        finite = url.startswith("http") and bool(container.duration)
        frames = _pictures(container)
        yield from paced(frames) if finite or container.format.name == "hls" else _caught_up(frames)
    if not finite:
        raise PosecastError("the stream ended, or was not to be had")


def _open(url: str, stack: ExitStack) -> InputContainer:
    options = {
        "analyzeduration": str(round(1e6 * PROBING)),
        "fpsprobesize": "0",
        "correct_ts_overflow": "0",  # the timestamps stay the source's own
        "rtsp_flags": "prefer_tcp",  # lost UDP packets smear the picture
        "allowed_media_types": "video",
        "overrun_nonfatal": "1",
        "live_start_index": "-2",  # HLS: one segment to play and one in hand
    }
    if url.startswith("srt:"):
        pipe = stack.enter_context(srt.transport_stream(url, PROBING, SILENCE))
        return av.open(pipe, "r", "mpegts", options)
    timeout = (SEGMENT, SEGMENT) if url.startswith("http") else (OPENING, SILENCE)
    return av.open(url, container_options=options, timeout=timeout)


def _pictures(container: InputContainer) -> Iterator[Frame]:
    """Each with its own timestamp for a time. Packets that cannot be decoded are passed over."""
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream) or stream.cctx is None:
        raise PosecastError("it holds no video that can be decoded")
    stream.cctx.thread_count = 1  # frame threads cost CPU time and a frame of delay each
    stream.cctx.options = {"max_pixels": str(MOST_PIXELS)}
    framer, seen = Framer(stream), time.monotonic()
    for packet in container.demux(stream):
        with suppress(av.FFmpegError):
            for picture in packet.decode():
                yield framer(picture)
                seen = time.monotonic()
        if time.monotonic() - seen > NO_PICTURE:
            raise PosecastError("nothing that it sends can be decoded")


def _webcam(index: int, fps: float | None, size: tuple[int, int] | None) -> Iterator[Frame]:
    capture = cv2.VideoCapture(index)
    wishes = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT, cv2.CAP_PROP_FPS
    try:
        for key, value in zip(wishes, (*(size or (None, None)), fps), strict=True):
            if value:
                capture.set(key, value)
        while (read := capture.read())[0]:
            own = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000  # the driver's, where it has one
            frame = Frame.from_rgb(cv2.cvtColor(read[1], cv2.COLOR_BGR2RGB))
            yield replace(frame, stamp=Stamp(own) if own > 0 else None)
        raise PosecastError(f"is webcam {index} plugged in, and not in use?")
    finally:
        capture.release()


def _cause(error: Exception) -> str:
    if isinstance(error, av.ExitError):
        return "no answer in time"
    if isinstance(error, av.EOFError):
        return "the stream ended, or was not to be had"
    return str(error.strerror if isinstance(error, av.FFmpegError) else error)
