"""Random access by time to JSON Lines of any length: recordings and keypoints files."""

import codecs
from bisect import bisect_right
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from streamer.errors import PosecastError
from streamer.layouts import nan_as_null
from streamer.limits import MAX_BYTES, Seconds
from streamer.text import PARSE_ERRORS, blaming

MOST_MARKS = 2048  # so that opening reads a few megabytes, however long the file is
LEAST_STRIDE = 2**14  # bytes between marks
SPLICE = 0.04  # seconds left between the end of one take and the start of the next


class Line(NamedTuple):
    offset: int  # bytes
    topic: str | None  # None in a keypoints file
    time: float | None  # only of the lines that are instants: poses or keypoints
    text: bytes


class _Head(msgspec.Struct):
    topic: str | None = None
    time: Seconds | None = None


class _Mark(NamedTuple):
    position: float
    offset: int
    time: float


_head = msgspec.json.Decoder(_Head, strict=False).decode


class Lines:
    """A line's position is its time, except that where time falls back the positions go on."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with blaming(path):
            self._size = path.stat().st_size
        self._marks: list[_Mark] = []
        for offset in range(0, self._size, max(LEAST_STRIDE, self._size // MOST_MARKS)):
            if not self._marks or offset > self._marks[-1].offset:
                line = next((line for line in self._read(offset) if line.time is not None), None)
                if line is None:
                    break
                self._mark(line)
        if not self._marks:
            raise PosecastError(f"{path}: holds no instants")
        self._mark_all(self._size)
        self.start, self.end = self._marks[0].position, self._marks[-1].position

    def since(self, position: float) -> Generator[tuple[float, Line], None, None]:
        """Lines with their positions, from one at or before `position` or else from the first."""
        index = bisect_right(self._marks, position, key=lambda mark: mark.position) - 1
        mark = self._marks[max(index, 0)]
        for line in self._read(mark.offset if index > 0 else 0):
            mark = mark if line.time is None else _following(mark, line)
            yield mark.position, line

    def damaged(self, line: Line, error: Exception) -> PosecastError:
        return PosecastError(f"{self.path}, the line at byte {line.offset}: {error}")

    def _mark(self, line: Line) -> None:
        assert line.time is not None
        if not self._marks:
            self._marks.append(_Mark(line.time, line.offset, line.time))
        elif line.time > self._marks[-1].time:
            self._marks.append(_following(self._marks[-1], line))
        else:
            self._mark_all(line.offset)

    def _mark_all(self, stop: int) -> None:
        """Read every line up to `stop`, and mark the last instant."""
        mark = self._marks[-1]
        with closing(self._read(mark.offset)) as lines:
            for line in lines:
                if line.offset > stop:
                    break
                mark = mark if line.time is None else _following(mark, line)
        self._marks.append(mark)

    def _read(self, offset: int) -> Generator[Line, None, None]:
        """The lines that start at or after `offset`, up to the last whole one at opening."""
        # Latin-1 has a character for each byte, so that offsets hold with any kind of line end.
        with blaming(self.path), self.path.open(encoding="latin-1", newline="") as file:
            if offset:
                offset = file.seek(offset - 1) + len(file.readline(MAX_BYTES + 1))
            while offset < self._size and (text := file.readline(MAX_BYTES + 1)):
                line = Line(offset, None, None, _json(text))
                offset += len(text)
                try:
                    if line.text:
                        head = _head(line.text)
                        time = head.time if head.topic in (None, "poses") else None
                        yield line._replace(topic=head.topic, time=time)
                except PARSE_ERRORS as error:
                    if text[-1] in "\r\n" or offset < self._size:
                        raise self.damaged(line, error) from None


def _json(text: str) -> bytes:
    text = text if '"topic"' in text[:32] else nan_as_null(text)
    return text.encode("latin-1").removeprefix(codecs.BOM_UTF8).strip()


def _following(mark: _Mark, line: Line) -> _Mark:
    assert line.time is not None
    if line.time < mark.time:
        return _Mark(mark.position + SPLICE, line.offset, line.time)
    return _Mark(line.time + (mark.position - mark.time), line.offset, line.time)
