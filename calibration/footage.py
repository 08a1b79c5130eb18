"""One camera's keypoints over a stretch of time, with its people followed from frame to frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from calibration.anatomy import EXCHANGES, LENGTH, LIMB_KIND, LIMBS
from calibration.compiled import kernel
from calibration.triangulation import TELLING, exchange

LEAP = 0.3  # metres that a person's joints may be from where they were a frame ago...
SPRINT = 6.0  # ...plus this many per second
MEMORY = 0.25  # seconds for which a person who is not detected is still expected
SPAN = 0.085  # seconds on either side of a frame over which velocities are measured
FAINT = 0.2  # the score below which a joint says nothing about size or motion


class Clip(NamedTuple):
    """Frames of one camera, packed: cheap to make and to hand to another process."""

    size: tuple[int, int]
    times: np.ndarray  # (frames,)
    counts: np.ndarray  # (frames,) of people
    points: np.ndarray  # (detections, joints, 3) float32
    shots: np.ndarray  # (frames,)
    backgrounds: np.ndarray | None  # (frames, 3, 3), as in `Keypoints`

    def part(self, kept: np.ndarray) -> "Clip":
        """The frames that a mask keeps."""
        points = self.points[kept.repeat(self.counts)]
        backgrounds = None if self.backgrounds is None else self.backgrounds[kept]
        return Clip(
            self.size, self.times[kept], self.counts[kept], points, self.shots[kept], backgrounds
        )


@dataclass(frozen=True)
class Footage:
    size: tuple[int, int]
    times: np.ndarray  # (frames,) seconds on the camera's own clock
    starts: np.ndarray  # (frames + 1,) where each frame's detections begin in the arrays below
    points: np.ndarray  # (detections, joints, 3) float32: x, y, score
    when: np.ndarray  # (detections,) the time of each one's frame
    velocity: np.ndarray  # (detections, joints, 2) pixels per second
    scale: np.ndarray  # (detections,) pixels per metre, judged by the person's size
    track: np.ndarray  # (detections,) the same number while one person is followed

    @classmethod
    def from_clip(cls, clip: Clip) -> Self:
        starts, when = np.append(0, np.cumsum(clip.counts)), clip.times.repeat(clip.counts)
        scale = apparent_scales(clip.points)
        before, track = _follow(clip.points, scale, when, starts)
        velocity = _velocities(clip.points, when, before)
        return cls(clip.size, clip.times, starts, clip.points, when, velocity, scale, track)

    @cached_property
    def period(self) -> float:
        """The usual time between frames."""
        return float(np.median(np.diff(self.times))) if len(self.times) > 1 else 0.04

    def nearest(self, times: np.ndarray) -> np.ndarray:
        """The frame nearest to each of `times`, or -1 where there is none within a period."""
        frames = np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)
        return np.where(np.abs(self.times[frames] - times) <= self.period, frames, -1)

    def people(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Everyone in `frames`, as positions in that list and as detections. Frame -1 is empty."""
        counts = np.where(frames >= 0, np.diff(self.starts)[frames], 0)
        position = np.arange(len(frames)).repeat(counts)
        return position, (self.starts[frames] - np.cumsum(counts) + counts)[position] + np.arange(
            len(position)
        )

    def between(self, start: float, end: float) -> Self | None:
        """The part between two of the camera's own times, if it has any frames."""
        first, last = np.searchsorted(self.times, [start, end])
        rows = slice(self.starts[first], self.starts[last])
        parts = self.points, self.when, self.velocity, self.scale, self.track
        starts = self.starts[first : last + 1] - rows.start
        return (
            type(self)(self.size, self.times[first:last], starts, *(part[rows] for part in parts))
            if last > first
            else None
        )


@kernel
def apparent_scales(points: np.ndarray) -> np.ndarray:
    """Pixels per metre for each of (people, joints, 3), or 0 where too little of them shows."""
    scales = np.zeros(len(points))
    for n in range(len(points)):
        pixels, metres = 0.0, 0.0
        for limb in range(len(LIMBS)):
            a, b = points[n, LIMBS[limb, 0]], points[n, LIMBS[limb, 1]]
            if min(a[2], b[2]) >= FAINT:
                pixels += (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2
                metres += (0.9 * LENGTH[LIMB_KIND[limb]]) ** 2  # as usually foreshortened
        scales[n] = np.sqrt(pixels / metres) if metres > 0.1 else 0.0
    return scales


@kernel
def distance(a: np.ndarray, b: np.ndarray) -> tuple[float, int]:
    """Mean pixels between two detections, and the row of `EXCHANGES` that turns `b` to fit `a`."""
    total, weight, state = 0.0, 0.0, 0
    for part in range(2):
        straight = crossed = straight_weight = crossed_weight = 0.0
        for pair in range(TELLING.shape[1]):
            for side in range(2):
                i, j = TELLING[part, pair, side], TELLING[part, pair, 1 - side]
                w = a[i, 2] * b[i, 2]
                straight += w * np.sqrt((a[i, 0] - b[i, 0]) ** 2 + (a[i, 1] - b[i, 1]) ** 2)
                straight_weight += w
                w = a[i, 2] * b[j, 2]
                crossed += w * np.sqrt((a[i, 0] - b[j, 0]) ** 2 + (a[i, 1] - b[j, 1]) ** 2)
                crossed_weight += w
        if crossed * straight_weight < 0.8 * straight * crossed_weight:
            straight, straight_weight, state = crossed, crossed_weight, state | 1 << part
        total, weight = total + straight, weight + straight_weight
    return (total / weight if weight > 0.1 else 1e9), state


@kernel
def pair_up(cost: np.ndarray, limit: float) -> np.ndarray:
    """For each row its column, or -1: the cheapest pairs first, up to `limit`. Spoils `cost`."""
    columns = np.full(cost.shape[0], -1)
    for _ in range(min(cost.shape[0], cost.shape[1])):
        row, column = divmod(cost.argmin(), cost.shape[1])
        if cost[row, column] >= limit:
            break
        columns[row] = column
        cost[row, :] = limit
        cost[:, column] = limit
    return columns


@kernel
def _follow(
    points: np.ndarray, scale: np.ndarray, when: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's predecessor (or -1), and its track."""
    before, track = np.full(len(points), -1), np.arange(len(points))
    last, oldest = np.ones(len(points), np.bool_), 0
    for frame in range(len(starts) - 1):
        first, end = starts[frame], starts[frame + 1]
        if first == end:
            continue
        while oldest < first and when[first] - when[oldest] > MEMORY:
            oldest += 1
        waiting = oldest + np.flatnonzero(last[oldest:first])
        cost = np.empty((end - first, len(waiting)))
        for n in range(first, end):
            for m, old in enumerate(waiting):
                age = when[n] - when[old]
                metres = distance(points[n], points[old])[0] / (min(scale[n], scale[old]) + 1e-9)
                cost[n - first, m] = metres + age if metres < LEAP + SPRINT * age / 2 else 99.0
        for n, m in enumerate(pair_up(cost, 99.0)):
            if m >= 0:
                before[first + n], track[first + n] = waiting[m], track[waiting[m]]
                last[waiting[m]] = False
    return before, track


@kernel
def _velocities(points: np.ndarray, when: np.ndarray, before: np.ndarray) -> np.ndarray:
    """The slope of each joint's path, over the neighbours within `SPAN` and at least the next."""
    after = np.full(len(points), -1)
    for n in range(len(points)):
        if before[n] >= 0:
            after[before[n]] = n
    velocity, other = np.zeros((len(points), len(EXCHANGES[0]), 2)), points[:1].copy()
    for n in range(len(points)):
        sums = np.zeros((points.shape[1], 7))  # of w, wt, wtt, wx, wy, wtx and wty
        _add_to_line(sums, points[n], 0.0)
        for links in (before, after):
            m = links[n]
            while m >= 0 and (abs(when[m] - when[n]) <= SPAN or m == links[n]):
                exchange(points[m], distance(points[n], points[m])[1], other[0])
                _add_to_line(sums, other[0], when[m] - when[n])
                m = links[m]
        for j, (w, t, tt, x, y, tx, ty) in enumerate(sums):
            spread = w * tt - t * t
            if spread > 1e-5 * w * w:
                velocity[n, j, 0] = (w * tx - t * x) / spread
                velocity[n, j, 1] = (w * ty - t * y) / spread
    return velocity


@kernel
def _add_to_line(sums: np.ndarray, point: np.ndarray, t: float) -> None:
    for j in range(len(point)):
        if point[j, 2] >= FAINT:
            x, y = np.float64(point[j, 0]), np.float64(point[j, 1])
            for k, term in enumerate((1.0, t, t * t, x, y, t * x, t * y)):
                sums[j, k] += term
