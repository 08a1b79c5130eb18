"""An export's files: their names, and putting them in place only once all are whole."""

import logging
import os
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Self

from streamer.exports.takes import Spool, Take
from streamer.text import blaming, natural

log = logging.getLogger(__name__)


def personal(path: Path, spool: Spool, take: Take, start: int = 0) -> Path:
    """The file for one person, whose first frame is the recording's frame `start`."""
    if len(spool.takes) == 1 and not start:
        return path
    return path.with_stem(f"{path.stem}-{spool.name(take)}{f'-from{start}' if start else ''}")


class Drafts:
    """A hidden folder beside `out`. Write `path` and its `personal` files, and then `commit`."""

    def __init__(self, out: Path, recording: Path, each: bool) -> None:
        """`each` is whether the format has a file for each person."""
        self._out, self._recording = out, recording
        person = r"(-(part\d+-)?person-?\d+(-from\d+)?)?" if each else ""
        self._family = re.compile(re.escape(out.stem) + person + re.escape(out.suffix))

    def __enter__(self) -> Self:
        self._out.parent.mkdir(parents=True, exist_ok=True)
        self._earlier()  # to refuse before any work is done
        self._folder = TemporaryDirectory(prefix=".posecast-export-", dir=self._out.parent)
        self.path = Path(self._folder.name, self._out.name)
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def commit(self) -> list[Path]:
        names = sorted(os.listdir(self.path.parent), key=natural)
        written, earlier = [self._out.with_name(name) for name in names], self._earlier()
        for path in written:
            draft, target = self.path.with_name(path.name), path.resolve()
            if target.exists():
                shutil.copymode(target, draft)
            shutil.move(draft, target)
        if stale := sorted(set(earlier) - set(written)):
            aside = mkdtemp(prefix=f"{self._out.stem}-earlier-", dir=self._out.parent)
            for path in stale:
                shutil.move(path, aside)
            log.warning("moved what an earlier export left, such as %s, to %s", stale[0], aside)
        return written

    def _earlier(self) -> list[Path]:
        """The files that would pass for this export's, each of them fit to be replaced."""
        names = filter(self._family.fullmatch, os.listdir(self._out.parent))
        paths = {*map(self._out.with_name, names), self._out}  # which may differ in letter case
        return [_replaceable(path, self._recording) for path in paths if path.exists()]


def _replaceable(path: Path, recording: Path) -> Path:
    with blaming(path):
        if not path.is_file():
            raise ValueError("is not a plain file; choose another name to write")
        if path.samefile(recording):
            raise ValueError("is the recording itself; choose another file to write")
        if not os.access(path, os.W_OK):
            raise ValueError("is read-only; choose another file to write")
    return path
