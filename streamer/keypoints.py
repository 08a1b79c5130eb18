"""Keypoints files: one JSON object for each frame of one camera."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from streamer.errors import PosecastError
from streamer.layouts import (
    OURS,
    Matrix,
    Person,
    from_background,
    nan_as_null,
    to_background,
    to_points,
    to_runners_up,
    to_shirts,
)
from streamer.limits import Count, Seconds, Side
from streamer.messages import Keypoints, Stamp
from streamer.text import PARSE_ERRORS, blaming, read_lines

VERSION = 1
DECIMALS = 3  # far finer than any detector, and half the text of a full float
AT_ONCE = 16  # lines: for a single one, NumPy's cost for each call outweighs the work


class _Line(msgspec.Struct, kw_only=True):
    version: float = VERSION
    time: Seconds
    size: tuple[Side, Side]
    layout: str
    people: list[Person]
    shot: Count | UnsetType = UNSET
    background: Matrix | UnsetType | None = UNSET
    stamp: Stamp | UnsetType | None = UNSET


# Not strict, so that a size of 1920.0 or a quoted number is read as meant.
_decode = msgspec.json.Decoder(_Line, strict=False).decode


def read_keypoints(path: Path | str, camera: str) -> Iterator[Keypoints]:
    """The frames of a keypoints file, in our joint order."""
    runs = groupby(_parsed(Path(path)), lambda pair: (pair[0] // AT_ONCE, pair[1].layout))
    for _, run in runs:
        yield from _converted(Path(path), dict(run), camera)


def write_keypoints(path: Path | str, frames: Iterable[Keypoints]) -> None:
    """Write frames so that `read_keypoints` gives back the very same numbers."""
    with blaming(Path(path)), open(path, "wb") as file:
        for frame in frames:
            file.write(keypoints_line(frame))


def keypoints_stem(camera: str) -> str:
    """A camera's name as that of a file, which stays in its folder."""
    return "".join(c if c.isalnum() or c in " -_()" else f"%{ord(c):02X}" for c in camera)


def keypoints_line(frame: Keypoints) -> bytes:
    return msgspec.json.encode(_line(frame)) + b"\n"


def is_recording(path: Path) -> bool:
    """Whether a .jsonl file holds published messages rather than keypoints."""
    return '"topic"' in next(read_lines(path), (0, ""))[1]


def _line(frame: Keypoints) -> _Line:
    people = [Person(row.ravel().tolist()) for row in _shortest(frame.points)]
    if frame.runners_up is not None:
        for person, row in zip(people, _shortest(frame.runners_up), strict=True):
            person.runners_up_2d = row.ravel().tolist() if row.any() else []
    if frame.shirts is not None:
        for person, shirt in zip(people, frame.shirts.tolist(), strict=True):
            person.shirt = tuple(shirt) if any(shirt) else None
    return _Line(
        time=float(frame.time),
        size=(int(frame.size[0]), int(frame.size[1])),
        layout=OURS,
        people=people,
        shot=int(frame.shot) or UNSET,
        background=from_background(frame.background) or UNSET,
        stamp=frame.stamp or UNSET,
    )


def _parsed(path: Path) -> Iterator[tuple[int, _Line]]:
    last = -math.inf
    for number, text in read_lines(path):
        try:
            line = _decode(nan_as_null(text))
            if line.layout == OURS and line.version > VERSION:
                raise ValueError(f"version {line.version:g} needs a newer posecast")
            if line.time <= last:
                raise ValueError(f"time must increase, but {line.time} follows {last}")
        except PARSE_ERRORS as error:
            fault = "a recording of poses, not keypoints" if is_recording(path) else error
            raise PosecastError(f"{path}, line {number}: {fault}") from None
        last = line.time
        yield number, line
    if last == -math.inf:
        raise PosecastError(f"{path}: the file is empty")


def _converted(path: Path, lines: dict[int, _Line], camera: str) -> list[Keypoints]:
    """Lines of one layout, given by their numbers."""
    number = min(lines)
    try:
        arrays = to_points([line.people for line in lines.values()], lines[number].layout)
        return [_frame(*pair, camera) for pair in zip(lines.values(), arrays, strict=True)]
    except ValueError as error:
        if len(lines) == 1:
            raise PosecastError(f"{path}, line {number}: {error}") from None
    # One of them is at fault, and singly it gets named.
    return [frame for n, line in lines.items() for frame in _converted(path, {n: line}, camera)]


def _frame(line: _Line, points: np.ndarray, camera: str) -> Keypoints:
    return Keypoints(
        camera,
        line.time,
        line.size,
        points,
        runners_up=to_runners_up(line.people, line.layout),
        shot=line.shot or 0,
        background=to_background(line.background or None),
        stamp=line.stamp or None,
        shirts=to_shirts(line.people, line.layout),
    )


def _shortest(points: np.ndarray) -> np.ndarray:
    """Short decimals wherever they are the same float32."""
    short = points.astype(np.float64).round(DECIMALS)
    return np.where(short.astype(np.float32) == points, short, points)
