"""The messages between a camera node and fusion: one msgpack map in one ZeroMQ frame."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Self

import msgspec
import numpy as np

from streamer.layouts import Matrix, from_background, to_background
from streamer.limits import MAX_COORDINATE, MAX_PEOPLE, Count, Jpeg, Name, Note, Seconds, Side
from streamer.messages import Keypoints, Preview, Stamp
from streamer.skeleton import JOINTS

VERSION = 1
MAX_BATCH = 24  # frames in one message: MAX_PEOPLE in each still fit in MAX_BYTES
POINT = np.dtype("<f4")

_Pixels = Annotated[float, msgspec.Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Box = tuple[_Pixels, _Pixels, _Pixels, _Pixels]  # left, top, width and height


class _Tagged(msgspec.Struct, tag_field="topic", tag=str.lower):
    pass


class Hello(_Tagged):
    """A camera introduces itself. A live one repeats this, to keep reading fusion's clock."""

    version: int
    camera: Name
    live: bool
    new: bool  # it has had no answer yet, and takes the name from any node that has it
    frames: Count | None  # about how many it will send
    sent: Seconds  # Unix time on its own clock
    feed: bool = False  # a stream or webcam, which cannot wait for a start
    start: Seconds | None = None  # the run's, as it was last told, for a restarted fusion node
    trouble: Note = ""  # why its source gives no picture


class Welcome(_Tagged):
    """Fusion's answer to each `Hello`."""

    sent: Seconds  # the hello's
    now: Seconds  # Unix time on fusion's clock
    start: Seconds | None  # the run's time 0, on that clock; None until all files are ready
    watched: bool = False  # whether somebody wants previews


class Hints(_Tagged):
    """Live only: where fusion expects people whom a camera has lost."""

    boxes: Annotated[list[Box], msgspec.Meta(max_length=MAX_PEOPLE)]


class Refusal(_Tagged):
    reason: str


class End(_Tagged):
    """A camera's source has ended. Fusion answers with the same message."""

    frames: Count  # all that the source gave, sent or dropped


class FrameHeader(msgspec.Struct, array_like=True):
    time: Seconds
    size: tuple[Side, Side]
    people: Annotated[int, msgspec.Meta(ge=0, le=MAX_PEOPLE)]
    captured: Seconds | None
    runners_up: bytes | None = None  # laid out like the frame's points
    shot: Count = 0
    background: Matrix | None = None
    stamp: Stamp | None = None
    shirts: bytes | None = None  # red, green and blue for each person

    @classmethod
    def of(cls, frame: Keypoints) -> Self:
        second = frame.runners_up
        return cls(
            float(frame.time),
            (int(frame.size[0]), int(frame.size[1])),
            len(frame.points),
            frame.captured,
            second.astype(POINT).tobytes() if second is not None and second.any() else None,
            int(frame.shot),
            from_background(frame.background),
            frame.stamp,
            None if frame.shirts is None else frame.shirts.astype(np.uint8).tobytes(),
        )

    def __post_init__(self) -> None:
        to_background(self.background)
        if self.runners_up is not None:
            _check(self.runners_up, self.people)
        if self.shirts is not None and len(self.shirts) != 3 * self.people:
            raise ValueError("the shirts are not as many as the people")


class Batch(_Tagged):
    """Frames of one camera that follow each other."""

    first: Count  # how many frames the source gave before these, so that a loss shows
    frames: Annotated[list[FrameHeader], msgspec.Meta(min_length=1, max_length=MAX_BATCH)]
    points: bytes  # everyone in turn: (people, joints, 3) of POINT

    @classmethod
    def of(cls, first: int, frames: Sequence[Keypoints]) -> Self:
        points = np.concatenate([frame.points for frame in frames], dtype=POINT)
        return cls(first, [FrameHeader.of(frame) for frame in frames], points.tobytes())

    def keypoints(self, camera: str) -> Iterator[Keypoints]:
        points, start = _array(self.points), 0
        for frame in self.frames:
            own = points[start : start + frame.people].copy()  # writable, and frees the batch
            start += frame.people
            second = _array(frame.runners_up).copy() if frame.runners_up else None
            shirts = np.frombuffer(frame.shirts, np.uint8).reshape(-1, 3) if frame.shirts else None
            rest = frame.shot, to_background(frame.background), frame.stamp, shirts
            yield Keypoints(camera, frame.time, frame.size, own, frame.captured, second, *rest)

    def __post_init__(self) -> None:
        _check(self.points, sum(frame.people for frame in self.frames))


class Picture(_Tagged):
    """Live only: a preview, while fusion says that the camera is watched."""

    time: Seconds
    size: tuple[Side, Side]
    jpeg: Jpeg
    points: bytes

    @classmethod
    def of(cls, frame: Keypoints, jpeg: bytes) -> Self:
        header = FrameHeader.of(frame)
        return cls(header.time, header.size, jpeg, frame.points.astype(POINT).tobytes())

    def preview(self, camera: str) -> Preview:
        return Preview(camera, self.time, self.size, self.jpeg, _array(self.points))

    def __post_init__(self) -> None:
        _check(self.points, min(len(_array(self.points)), MAX_PEOPLE))


def _check(data: bytes, people: int) -> None:
    points = _array(data)
    if len(points) != people:
        raise ValueError("the points are not as many as the people")
    scores = points[..., 2]
    if not np.abs(points).max(initial=0) <= MAX_COORDINATE:
        raise ValueError("a joint is not a number, or is too far out")
    if scores.min(initial=0) < 0 or scores.max(initial=0) > 1:
        raise ValueError("a score is not between 0 and 1")


def _array(data: bytes) -> np.ndarray:
    return np.frombuffer(data, POINT).reshape(-1, len(JOINTS), 3)


LinkMessage = Hello | Welcome | Hints | Refusal | End | Batch | Picture
_decoder = msgspec.msgpack.Decoder(LinkMessage)


def pack(message: LinkMessage) -> bytes:
    return msgspec.msgpack.encode(message)


def unpack(payload: bytes) -> LinkMessage:
    """Raises one of `text.PARSE_ERRORS` unless the payload is a valid message."""
    return _decoder.decode(payload)
