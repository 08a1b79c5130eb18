"""Recordings: published messages as JSON Lines."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from streamer.errors import PosecastError
from streamer.text import PARSE_ERRORS, blaming, read_lines
from streamer.wire import TOPICS, Message, from_map


def to_line(fields: Mapping[str, Any]) -> bytes:
    """One message's map as a line of a recording."""
    return msgspec.json.encode(fields) + b"\n"


class Recorder:
    """Writes each line straight to the system, so that a killed run leaves whole lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with blaming(path):
            self._file = path.open("wb", buffering=0)
        self._length = 0

    def send(self, fields: Mapping[str, Any]) -> None:
        line = to_line(fields)
        with blaming(self._path):
            if self._file.write(line) != len(line):
                self._file.truncate(self._length)
                raise ValueError("no room for more of the recording")
        self._length += len(line)

    def close(self) -> None:
        self._file.close()


def read_recording(path: Path | str) -> Iterator[Message]:
    """The messages of a recording, up to its last whole line."""
    for number, line in read_lines(Path(path)):
        try:
            message = from_map(msgspec.json.decode(line))
        except PARSE_ERRORS as error:
            cut_short = not line.endswith("\n") and not isinstance(error, msgspec.ValidationError)
            if cut_short and number > 1:
                return
            raise PosecastError(f"{path}, line {number}: {error}") from None
        if message is None:
            raise PosecastError(f"{path}, line {number}: expected a topic of {' or '.join(TOPICS)}")
        yield message
