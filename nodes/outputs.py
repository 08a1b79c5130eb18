"""Output files that replace no input, and no earlier result unless the run succeeds."""

import itertools
import logging
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

from streamer.text import blaming

Kind = Literal["poses", "keypoints", "report", "rig"]
SUFFIXES = {"poses": ".jsonl", "keypoints": ".jsonl", "report": ".json", "rig": ".toml"}
FOREIGN_KEYS = {"poses": b'"layout"', "keypoints": b'"topic"'}  # what marks the other JSON Lines
SOMEBODY = re.compile(rb'"xyz"|"pose_keypoints_2d"')

log = logging.getLogger(__name__)


class Outputs:
    """Where a file exists already, the run writes a draft beside it, which `commit` moves over it.

    Leaving without `commit` removes what holds nobody, and keeps the rest where it was written.
    """

    def __init__(self, inputs: Iterable[Path]) -> None:
        self._inputs = list(inputs)
        self._drafts: dict[Path, Path] = {}  # by the file that each is to become
        self._folders: list[Path] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for folder in self._folders:
            with suppress(OSError):
                folder.rmdir()  # if it has stayed empty
        for target, draft in self._drafts.items():
            if not _worth_keeping(draft):
                draft.unlink(missing_ok=True)
            elif draft != target:
                log.warning("%s is as it was; this run's unfinished result is %s", target, draft)

    def reserve(self, path: Path, kind: Kind) -> Path:
        """The file to write in place of `path`, made now so that a bad path fails at once."""
        with blaming(path):
            if path.is_dir():
                raise ValueError("is a folder; name a file")
            if path.exists() and not path.is_file():
                return path  # /dev/null or a pipe: nothing to lose
            target = Path(os.path.realpath(path))
            if target.exists():
                self._check_existing(target, kind)
            if SUFFIXES[kind] == ".jsonl" and path.suffix.lower() != ".jsonl":
                raise ValueError("--out writes JSON Lines; end its name in .jsonl")
            target.parent.mkdir(parents=True, exist_ok=True)
            self._drafts[target] = _first_free(target)
        return self._drafts[target]

    def reserve_folder(self, path: Path) -> Path:
        """`path` if it is new or empty, or else a new folder beside it."""
        with blaming(path):
            free = next(p for p in _numbered(path.absolute()) if not p.exists() or _is_empty(p))
            free.mkdir(parents=True, exist_ok=True)
        self._folders.append(free)
        return free

    def commit(self, keep_earlier: bool = False) -> None:
        """With `keep_earlier`, a recording that is replaced stays, under another name."""
        for target, draft in self._drafts.items():
            if draft != target and draft.stat().st_size:
                with blaming(target):
                    if target.exists():
                        shutil.copymode(target, draft)
                    if (
                        keep_earlier
                        and target.suffix.lower() == ".jsonl"
                        and _worth_keeping(target)
                    ):
                        aside = target.replace(_first_free(target, "earlier"))
                        log.warning("what %s held before is now %s", target, aside)
                    draft.replace(target)
        self._drafts = {t: d for t, d in self._drafts.items() if d.exists()}

    def _check_existing(self, target: Path, kind: Kind) -> None:
        if any(target.samefile(other) for other in self._drafts):
            raise ValueError("is named for two outputs")
        for given in filter(Path.exists, self._inputs):
            if target.samefile(given) or (target.parent.samefile(given) and _is_frame(target)):
                raise ValueError("is an input of this run; choose another file to write")
        if not os.access(target, os.W_OK):
            raise ValueError("is read-only; choose another file to write")
        # As in `run --out cam0.jsonl cam1.jsonl cam2.jsonl`, where the output's name is missing.
        with target.open("rb") as file:
            start = file.read(256)
        other_kind = kind in FOREIGN_KEYS and FOREIGN_KEYS[kind] in start
        if start and (target.suffix.lower() != SUFFIXES[kind] or other_kind):
            raise ValueError(f"exists, and is not a {kind} file; choose another file to write")


def _worth_keeping(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return any(path.suffix.lower() != ".jsonl" or SOMEBODY.search(line) for line in file)
    return False


def _is_frame(path: Path) -> bool:
    """Whether a file in an input folder would be read as one frame of OpenPose's."""
    return path.suffix.lower() == ".json" and any(map(str.isdigit, path.stem))


def _is_empty(path: Path) -> bool:
    return not any(path.iterdir())


def _numbered(path: Path) -> Iterator[Path]:
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))


def _first_free(target: Path, word: str = "partial") -> Path:
    """Create `target`, or else a file beside it, under a name that no other run has."""
    names = itertools.chain([target], _numbered(target.with_stem(f"{target.stem}.{word}")))
    while True:
        with suppress(FileExistsError):
            (path := next(names)).touch(exist_ok=False)
            return path
