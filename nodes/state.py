"""What a live fusion node keeps on disk, for the node that may have to take its place."""

import hashlib
import logging
import os
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import platformdirs

from streamer.errors import PosecastError
from streamer.limits import Count, Name
from streamer.text import blaming

VERSION = 1
FORGOTTEN = 3600.0  # seconds after which a state that the user didn't name is of another occasion
MOST_BYTES = 64 * 2**20

log = logging.getLogger(__name__)


class State(msgspec.Struct, frozen=True):
    posecast_state: int = VERSION
    cameras: tuple[Name, ...] = ()
    epoch: Count = 0  # the first that no subscriber has seen
    tally: tuple[Count, Count, Count] = (0, 0, 0)  # instants, those with people, and people
    calibration: dict[str, Any] | None = None  # what `Fusion.snapshot` gave


def default_path(*identity: object) -> Path:
    """The same command, started again, finds the same file."""
    folder = platformdirs.user_state_path("posecast")
    with suppress(OSError):
        for old in folder.glob("fusion-*.json"):
            if time.time() - old.stat().st_mtime > FORGOTTEN:
                old.unlink()
    path = folder / f"fusion-{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}.json"
    try:
        StateFile(path).read()
    except PosecastError:  # nobody named this file, so it must not keep a match off the air
        with suppress(OSError):
            path.unlink()
    return path


class StateFile:
    """Replaced whole, and from another thread, so that neither a crash nor a slow disk harms."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._failed = False

    def read(self) -> State:
        """Raises PosecastError for a file of another kind, which must not be written over."""
        with blaming(self.path):
            if not os.path.exists(self.path) or (
                self.path.is_file() and not self.path.stat().st_size
            ):
                return State()
            if not self.path.is_file() or self.path.stat().st_size > MOST_BYTES:
                raise ValueError("is not a state file; choose another")
            fields = msgspec.json.decode(self.path.read_text("utf-8-sig"), type=dict)
            if "posecast_state" not in fields:
                raise ValueError("is not a state file; choose another")
            state = msgspec.convert(fields, State)
            if state.posecast_state > VERSION:
                raise ValueError(f"version {state.posecast_state} needs a newer posecast")
        return state

    def save(self, state: State) -> None:
        if self._writing is None or self._writing.done():
            self._writing = self._writer.submit(self._write, state)

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self, state: State) -> None:
        draft = self.path.with_name(f".{self.path.name}.new")
        try:
            with blaming(self.path):
                self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
                with draft.open("wb") as file:
                    file.write(msgspec.json.encode(state))
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self.path)
        except PosecastError as error:
            if not self._failed:
                log.warning("%s; a restart would have to calibrate afresh", error)
            self._failed = True
