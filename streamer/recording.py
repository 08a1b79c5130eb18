"""Recordings: published messages as JSON Lines."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from streamer.errors import PosecastError
from streamer.limits import MAX_BYTES
from streamer.text import PARSE_ERRORS, blaming, read_lines
from streamer.wire import TOPICS, Message, from_json


def to_line(fields: Mapping[str, Any]) -> bytes:
    """One message's map as a line of a recording."""
    return msgspec.json.encode(fields) + b"\n"


class Recorder:
    """Adds each line straight to a file, which holds whole lines however the run ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with blaming(path):
            self._length, self.last_line = _whole_lines(path)
            self._file = path.open("ab", buffering=0)
            self._trim()

    def send(self, fields: Mapping[str, Any]) -> None:
        self.write(to_line(fields))

    def write(self, line: bytes) -> None:
        """Raises PosecastError where there is no room. A later line may find some."""
        with blaming(self.path):
            if self._file.write(line) != len(line):
                self._trim()
                raise ValueError("no room for more of the recording")
        self._length += len(line)

    def close(self) -> None:
        self._file.close()

    def _trim(self) -> None:
        if self.path.is_file():
            self._file.truncate(self._length)


def _whole_lines(path: Path) -> tuple[int, bytes]:
    """The length of a file up to its last line end, and that line."""
    if not path.is_file():
        return 0, b""
    with path.open("rb") as file:
        start = file.seek(max(0, path.stat().st_size - 2 * MAX_BYTES))
        whole, line_end, _ = file.read().rpartition(b"\n")
    return start + len(whole) + len(line_end), whole.rpartition(b"\n")[2]


def read_recording(path: Path | str) -> Iterator[Message]:
    """The messages of a recording, up to its last whole line."""
    for number, line in read_lines(Path(path)):
        try:
            message = from_json(line)
        except PARSE_ERRORS as error:
            cut_short = not line.endswith("\n") and not isinstance(error, msgspec.ValidationError)
            if cut_short and number > 1:
                return
            raise PosecastError(f"{path}, line {number}: {error}") from None
        if message is None:
            raise PosecastError(f"{path}, line {number}: expected a topic of {' or '.join(TOPICS)}")
        yield message
