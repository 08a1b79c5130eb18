"""A recording, to be shown from any time on. Only the instants that are shown get parsed."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from nodes.viewer.cursor import Cursor, Timed
from nodes.viewer.instant import Instant, Level
from streamer.errors import PosecastError
from streamer.keypoints import is_recording
from streamer.lines import Line, Lines
from streamer.messages import Status
from streamer.recording import read_recording
from streamer.sources import VIDEOS
from streamer.text import PARSE_ERRORS
from streamer.wire import from_map

RUN_UP = 2.0  # seconds in which the cameras and a live status are sure to have been told
GAP = 2.0  # seconds without an instant, which are left out rather than waited through
USUAL_RATE = 25.0  # frames a second, for a recording of one instant
LOOKS = 12  # instants, spread over the recording, that tell of its cameras and its ground
TOPICS = ("poses", "cameras", "status")

_Told = dict[str | None, Line]  # the last line of each topic


class Reel:
    def __init__(self, path: Path) -> None:
        if path.is_dir() or path.suffix.lower() in VIDEOS or not is_recording(path):
            raise PosecastError(f"{path}: not a recording; `posecast run --out` writes one")
        next(read_recording(path), None)  # for its words on a file that is wrong from the start
        self.path, self._lines, self._level = path, Lines(path), Level()
        self.start, self.end = self._lines.start, self._lines.end
        self._cursor = Cursor(self._instants)
        self._shown: tuple[object, Instant] | None = None
        *_, (_, last) = self._instants(self.end)
        self.status: Status | None = self._parsed(last.get("status"))  # the last one
        with closing(self._instants(self.start)) as first:
            steps = [b[0] - a[0] for a, b in pairwise(islice(first, 101)) if b[0] > a[0]]
        self.rate = _rate(np.array(steps))
        looks = [self.at(position) for position in np.linspace(self.start, self.end, LOOKS)]
        self.sizes = {name: lens.size for look in looks for name, lens in look.cameras.items()}
        named = [name for look in looks for name in (*(look.poses.stamps or ()), *look.cameras)]
        self.names = list(dict.fromkeys([*(self.status.cameras if self.status else ()), *named]))

    def at(self, position: float) -> Instant:
        """The nearest instant, which is the same object until another is nearer."""
        found = self._cursor.nearest(position)
        if found is None:
            raise PosecastError(f"{self.path}: has changed since it was opened")
        if self._shown is None or self._shown[0] is not found:
            poses, rig, status = (self._parsed(found[1].get(t)) for t in TOPICS)
            instant = Instant.of(poses, rig, status or self.status, found[0])
            self._shown = found, self._level(instant)
        return self._shown[1]

    def past_gap(self, position: float) -> float:
        """`position`, or the next instant's if it lies well within a gap."""
        self._cursor.nearest(position)
        before, after = self._cursor.before, self._cursor.after
        wait = 1.5 / self.rate
        if before and after and after[0] - before[0] > max(GAP, 2 * wait):
            return after[0] if position > before[0] + wait else position
        return position

    def span(self, start: float, end: float) -> tuple[float, float]:
        """The part of that time which the recording covers."""
        if not (start < end and start <= self.end and end >= self.start):
            raise PosecastError(
                f"--start and --end leave nothing of {self.path}, "
                f"which runs from {self.start:g} to {self.end:g} s"
            )
        return max(start, self.start), min(end, self.end)

    def played(self, start: float, end: float, rate: float) -> Iterator[Instant]:
        """The instants at a steady rate."""
        while start < end + 0.5 / rate:
            yield self.at(start)
            start = self.past_gap(start + 1 / rate)

    def close(self) -> None:
        self._cursor.close()

    def _instants(self, start: float) -> Timed[_Told]:
        """Each poses line with the lines that hold for it, which may come just after it."""
        told: _Told = {}
        at = start
        for position, line in self._lines.since(start - RUN_UP):
            if line.topic == "poses" and "poses" in told:
                yield at, dict(told)
            told[line.topic], at = line, position
        if "poses" in told:
            yield at, told

    def _parsed(self, line: Line | None) -> Any:
        if line is None:
            return None
        try:
            return from_map(msgspec.json.decode(line.text))
        except PARSE_ERRORS as error:
            raise self._lines.damaged(line, error) from None


def _rate(steps: np.ndarray) -> float:
    """Instants a second, from the steps between them: times are rounded, and some are missing."""
    if not len(steps):
        return USUAL_RATE
    return float(1 / steps[steps < 1.5 * np.median(steps)].mean())
