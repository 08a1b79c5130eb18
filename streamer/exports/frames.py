"""A fixed frame rate, for the formats that have one, from instants that may be uneven or lost."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from streamer.exports.takes import BLOCK, Part, Spool, Take
from streamer.skeleton import JOINTS

SNAP = 0.1  # of a frame: timestamps that are rounded to a container's ticks stay within this
BRIDGE = 0.25  # seconds without an instant across which a straight line will do
LINE_UP = 60.0  # seconds between the frames at which a file without a clock may start
# The most frames that may be made up for each instant, and besides.
SPARSEST, SPARE = 100, 1_000_000


@dataclass(frozen=True)
class Grid:
    """Frame 0 is a part's first instant."""

    start: float  # seconds
    rate: float
    places: np.ndarray  # (instants,) in frames; whole numbers if the instants are even

    @classmethod
    def of(cls, part: Part) -> "Grid":
        times, step = np.array(part.times) - part.times[0], part.step
        if len(times) == 1:
            return cls(part.times[0], 1 / step, times)
        if times[-1] > step * (SPARSEST * len(times) + SPARE):
            raise ValueError("the recording's instants are too uneven for a fixed frame rate")
        numbers = np.concatenate([[0], np.cumsum(np.round(np.diff(times) / step).clip(1))])
        rate = numbers[-1] / times[-1]
        if np.abs(times * rate - numbers).max() <= SNAP:
            return cls(part.times[0], rate, numbers)
        return cls(part.times[0], 1 / step, times / step)

    def span(self, take: Take) -> range:
        """The frames from a person's first to their last."""
        first, last = self.places[[take.runs[0].first, take.runs[-1].last]]
        return range(round(first), round(last) + 1)

    def lined_up(self, take: Take) -> range:
        """`span`, from the last whole minute: files line up, and none is padded for an hour."""
        span, minute = self.span(take), max(1, round(LINE_UP * self.rate))
        return range(span.start // minute * minute, span.stop)


def on_grids(spool: Spool) -> Iterator[tuple[Take, Grid]]:
    grids = {part: Grid.of(part) for part in spool.parts}
    return ((take, grids[take.part]) for take in spool.takes)


def sampled(
    spool: Spool, take: Take, grid: Grid, frames: range
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """In blocks: frame numbers, (frames, joints, 3) poses, and which joints were seen just then."""
    places, size = grid.places, BLOCK // 2
    for start in frames[::size]:
        numbers = np.arange(start, min(start + size, frames.stop))
        before = np.searchsorted(places, numbers, "right") - 1
        after = np.searchsorted(places, numbers).clip(max=len(places) - 1)
        xyz, seen = _instants(spool, take, before[0], after[-1])
        since, until = numbers - places[before], places[after] - numbers
        before, after = before - before[0], after - before[0]
        nearest = np.where(since <= until, before, after)
        poses, exact = xyz[nearest], before == after
        poses[np.minimum(since, np.abs(until)) > 0.5] = np.nan
        inner = np.flatnonzero(~exact & (since + until <= max(BRIDGE * grid.rate, 1.5)))
        share = (since[inner] / (since + until)[inner])[:, None, None]
        line = (1 - share) * xyz[before[inner]] + share * xyz[after[inner]]
        poses[inner] = np.where(np.isnan(line), poses[inner], line)
        yield numbers, poses, seen[nearest] & exact[:, None]


def _instants(spool: Spool, take: Take, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
    """A person's joints at every instant, NaN where they are away, and which were seen."""
    rows = spool.between(take, first, last)
    xyz = np.full((last - first + 1, len(JOINTS), 3), np.nan)
    seen = np.zeros(xyz.shape[:2], bool)
    xyz[rows["instant"] - first], seen[rows["instant"] - first] = rows["xyz"], rows["score"] > 0
    return xyz, seen
