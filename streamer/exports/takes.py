"""A recording, read once and spooled to disk, to be gone through by time or by person."""

import logging
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np

from streamer.errors import PosecastError
from streamer.messages import Poses
from streamer.recording import read_recording
from streamer.skeleton import JOINTS, pairs

BLOCK = 4096  # rows in memory at once: 3 MB
LONE_STEP = 1 / 25  # seconds, where a single instant shows no rate
FARTHEST = 1e7  # metres: leaves room for map coordinates
ROW = np.dtype(
    [
        ("order", "i4"),  # within its block, in the recording
        ("take", "i4"),
        ("instant", "i8"),  # within its part
        ("time", "f8"),
        ("xyz", "f8", (len(JOINTS), 3)),
        ("score", "f4", (len(JOINTS),)),
    ],
    align=True,
)
HIPS, SHOULDERS = pairs("hip", "shoulder")

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Part:
    """A stretch of a recording within which time, ids and the frame hold."""

    epoch: int
    frame: str
    times: array = field(default_factory=lambda: array("d"))  # of every instant, increasing
    peopled: int = 0  # instants with somebody in them
    trunks: np.ndarray = field(default_factory=lambda: np.zeros(3))  # hips to shoulders, summed

    @cached_property
    def step(self) -> float:
        """The usual seconds between instants, however many are lost."""
        steps = np.diff(self.times) if len(self.times) > 1 else np.array([LONE_STEP])
        usual = np.quantile(steps, 0.5, method="lower")
        return float(steps[np.abs(steps - usual) <= usual / 4].mean())

    @property
    def upright(self) -> bool:
        """Whether z is up, which a user's own calibration need not have."""
        return bool(self.trunks[2] >= np.hypot(*self.trunks[:2]))


class _Run(NamedTuple):
    first: int  # instants
    last: int
    start: int  # rows
    rows: int


@dataclass(eq=False)
class Take:
    """One person in one part."""

    part: Part
    id: int
    runs: list[_Run] = field(default_factory=list)
    colours: np.ndarray = field(default_factory=lambda: np.zeros(4))  # sRGB summed, and how many

    @property
    def rows(self) -> int:
        return sum(run.rows for run in self.runs)

    @property
    def shirt(self) -> np.ndarray | None:
        return self.colours[:3] / self.colours[3] if self.colours[3] else None


class Spool:
    """Rows of one person at one instant, in blocks that are each sorted by take."""

    def __init__(self, file: IO[bytes]) -> None:
        self.takes: list[Take] = []
        self.parts: list[Part] = []  # that have somebody in them
        self._file, self._ends = file, [0]
        self._part: Part | None = None
        self._numbers: dict[int, int] = {}  # of this part's takes, by id
        self._waiting: list[tuple[int, Poses]] = []
        self._rows = 0  # that wait

    def add(self, poses: Poses) -> None:
        part = self._part
        same = part and (part.epoch, part.frame) == (poses.epoch, poses.frame)
        if not (part and same and poses.time > part.times[-1]):
            self.flush()
            part = self._part = Part(poses.epoch, poses.frame)
            self._numbers = {}
        if len(poses.ids):
            self._waiting.append((len(part.times), poses))
            self._rows += len(poses.ids)
            part.peopled += 1
        part.times.append(poses.time)
        if self._rows >= BLOCK:
            self.flush()

    def flush(self) -> None:
        if not (self._part and self._waiting):
            return
        rows, ids, shirts = _as_rows(self._waiting)
        self._waiting, self._rows = [], 0
        trunks = rows["xyz"][:, SHOULDERS] - rows["xyz"][:, HIPS]
        self._part.trunks += np.nansum(trunks, (0, 1))
        found, starts, counts = np.unique(ids, return_index=True, return_counts=True)
        for identity, start, count in zip(found.tolist(), starts, counts.tolist(), strict=True):
            own = slice(start, start + count)
            rows["take"][own] = number = self._number(self._part, identity)
            take, instants = self.takes[number], rows["instant"][own].tolist()
            if len(set(instants)) < count:
                raise ValueError(f"two people have the id {identity} at one instant")
            take.runs.append(_Run(instants[0], instants[-1], self._ends[-1] + int(start), count))
            take.colours += np.nansum(np.insert(shirts[own], 3, shirts[own, 0] * 0 + 1, 1), 0)
        self._file.write(rows.data)
        self._ends.append(self._ends[-1] + len(rows))

    def name(self, take: Take) -> str:
        part = f"part{self.parts.index(take.part) + 1}-" if len(self.parts) > 1 else ""
        return f"{part}person{take.id}"

    def in_order(self) -> Iterator[np.ndarray]:
        """Everyone's rows, as the recording has them."""
        for start, end in zip(self._ends, self._ends[1:], strict=False):
            if end > start:
                rows = self._read(start, end - start)
                yield rows[np.argsort(rows["order"])]

    def of(self, take: Take) -> Iterator[np.ndarray]:
        """One person's rows, up to about a block at a time."""
        batch, rows = [], 0
        for run in take.runs:
            batch.append(self._read(run.start, run.rows))
            rows += run.rows
            if rows >= BLOCK // 2 or run is take.runs[-1]:
                yield np.concatenate(batch)
                batch, rows = [], 0

    def between(self, take: Take, first: int, last: int) -> np.ndarray:
        """One person's rows from one instant to another."""
        start = bisect_left(take.runs, first, key=attrgetter("last"))
        runs = take.runs[start : bisect_right(take.runs, last, key=attrgetter("first"))]
        rows = np.concatenate([np.zeros(0, ROW), *(self._read(r.start, r.rows) for r in runs)])
        return rows[slice(*np.searchsorted(rows["instant"], [first, last + 1]))]

    def _number(self, part: Part, identity: int) -> int:
        if not self._numbers:
            self.parts.append(part)
        if identity not in self._numbers:
            self._numbers[identity] = len(self.takes)
            self.takes.append(Take(part, identity))
        return self._numbers[identity]

    def _read(self, start: int, count: int) -> np.ndarray:
        self._file.seek(start * ROW.itemsize)
        return np.frombuffer(self._file.read(count * ROW.itemsize), ROW)


@contextmanager
def spooled(recording: Path, folder: Path) -> Iterator[Spool]:
    """The spool lies in `folder`, since the system's own for such files may be held in memory."""
    with TemporaryFile(dir=folder) as file:
        spool = Spool(file)
        try:
            for message in read_recording(recording):
                if isinstance(message, Poses):
                    spool.add(message)
            spool.flush()
        except ValueError as error:
            raise PosecastError(f"{recording}: {error}") from None
        if not spool.takes:
            raise PosecastError(f"{recording}: holds no skeletons to export")
        if not all(part.upright for part in spool.parts):
            log.warning("z is not up in %s, so its people will not stand upright", recording)
        yield spool


def _as_rows(instants: list[tuple[int, Poses]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, ids and shirts of those who have any joint, sorted by id."""
    counts, every = [len(poses.ids) for _, poses in instants], [poses for _, poses in instants]
    rows = np.zeros(sum(counts), ROW)
    rows["order"] = np.arange(len(rows))
    rows["instant"] = np.repeat([number for number, _ in instants], counts)
    rows["time"] = np.repeat([poses.time for poses in every], counts)
    np.concatenate([poses.xyz for poses in every], out=rows["xyz"])
    np.concatenate([poses.score for poses in every], out=rows["score"])
    if (np.abs(rows["xyz"]) > FARTHEST).any():
        raise ValueError(f"a joint is over {FARTHEST / 1000:g} km from the origin")
    ids = np.concatenate([poses.ids for poses in every])
    shirts = [np.full((len(p.ids), 3), np.nan) if p.shirts is None else p.shirts for p in every]
    seen = np.flatnonzero(np.isfinite(rows["xyz"][..., 0]).any(1))
    order = seen[np.argsort(ids[seen], kind="stable")]
    return rows[order], ids[order], np.concatenate(shirts)[order]
