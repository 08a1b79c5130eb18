"""Reading users' text files, so that every fault names the file and the place."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from streamer.errors import PosecastError
from streamer.limits import MAX_BYTES

# What the JSON, TOML and msgpack parsers raise on bad input.
PARSE_ERRORS = (ValueError, RecursionError, OverflowError, msgspec.DecodeError)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Turn a failure to open, parse or write `path` into the line that the user sees."""
    try:
        yield
    except OSError as error:
        raise PosecastError(f"{path}: {error.strerror}") from None
    except UnicodeError:
        raise PosecastError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except PARSE_ERRORS as error:
        raise PosecastError(f"{path}: {error}") from None


def read_text(path: Path) -> str:
    """The whole of a small file. Call it within `blaming`."""
    with path.open(encoding="utf-8-sig") as file:
        return _within_limit(file.read(MAX_BYTES + 1), "the file")


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number."""
    with blaming(path), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_BYTES + 1), ""), 1):
            if not _within_limit(line, f"line {number}").isspace():
                yield number, line


def natural(name: str) -> list[str | int]:
    """A sort key that puts cam2 before cam10, in any letter case."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _within_limit(text: str, what: str) -> str:
    if len(text) > MAX_BYTES:
        raise ValueError(f"{what} is over the limit of {MAX_BYTES >> 20} MiB")
    return text
