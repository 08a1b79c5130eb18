"""A file's 2D work so far, kept in the user's cache until the run that needs it has succeeded."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from pathlib import Path

from nodes.downloads import cache_folder
from streamer.link import Batch, pack, unpack
from streamer.messages import Keypoints
from streamer.text import PARSE_ERRORS

SAVE_EVERY = 0.5  # seconds of work that an interruption may cost
KEPT_FOR = 7 * 86400  # seconds after which a journal that nobody came back for is removed
_FAULTS = (OSError, sqlite3.Error, *PARSE_ERRORS)  # a journal that fails only costs time


class Journal:
    """Another file, other settings or other code make another journal."""

    def __init__(self, inputs: Iterable[Path], settings: object) -> None:
        files = [file for path in inputs for file in (sorted(path.glob("*")) or [path])]
        files += sorted(Path(__file__).parent.rglob("*.py"))
        facts = [(f.resolve(), f.stat().st_size, f.stat().st_mtime_ns) for f in files if f.exists()]
        name = hashlib.sha256(ascii((facts, settings)).encode()).hexdigest()[:32]
        self.path = cache_folder() / "unfinished" / f"{name}.sqlite"

    def read(self, camera: str) -> Iterator[Keypoints]:
        """The frames from the first on, as far as they go without a gap."""
        with suppress(*_FAULTS), closing(self._open()) as database:
            rows = database.execute("SELECT number, batch FROM frames ORDER BY number")
            for expected, (number, payload) in enumerate(rows):
                if number != expected or not isinstance(batch := unpack(payload), Batch):
                    return
                yield from batch.keypoints(camera)

    def written(self, frames: Iterable[Keypoints], first: int) -> Iterator[Keypoints]:
        """The same frames, the first of which is number `first`, kept as they pass."""
        rows, saved = [], time.monotonic()
        try:
            for number, frame in enumerate(frames, first):
                rows.append((number, pack(Batch.of(number, [frame]))))
                if time.monotonic() - saved > SAVE_EVERY:
                    self._save(rows)
                    rows, saved = [], time.monotonic()
                yield frame
        finally:
            self._save(rows)

    def discard(self) -> None:
        with suppress(OSError):
            self.path.unlink(missing_ok=True)
            for other in self.path.parent.iterdir():
                if time.time() - other.stat().st_mtime > KEPT_FOR:
                    other.unlink()

    def _save(self, rows: list[tuple[int, bytes]]) -> None:
        with suppress(*_FAULTS), closing(self._open()) as database, database:
            database.executemany("INSERT OR IGNORE INTO frames VALUES (?, ?)", rows)

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=SAVE_EVERY)
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS frames (number INTEGER PRIMARY KEY, batch)")
        return database
