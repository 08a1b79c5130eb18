"""From a decoded picture to a frame: whole, upright and with its source's own stamp."""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import av
import av.filter
import numpy as np

from streamer.frame import Frame
from streamer.stamps import Stamper


class Framer:
    """Takes one stream's pictures in order. Each frame's time is its timestamp, or else 0."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._stream, self._stamper, self._progressive = stream, Stamper(stream), _Deinterlacer()
        # AVI stores no presentation times, and those that FFmpeg makes up are out of order.
        self._by_decoding = stream.container.format.name == "avi"
        self._turn: np.ndarray | None = None

    def __call__(self, picture: av.VideoFrame) -> Frame:
        if self._turn is None:
            self._turn = _turn(picture, self._stream)
        ticks = picture.dts if self._by_decoding else picture.pts
        seconds = None if ticks is None else float(ticks * (self._stream.time_base or 0))
        stamp = self._stamper(picture, seconds)
        frame = Frame.from_av(self._progressive(picture), seconds or 0.0, self._turn)
        return replace(frame, stamp=stamp)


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
