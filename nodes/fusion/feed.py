"""One camera's recent frames, read at any time between them."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from calibration.compiled import kernel
from calibration.footage import LEAP, SPRINT, Clip, apparent_scales, distance, pair_up
from calibration.rig import Clock
from calibration.steadying import mapped
from calibration.triangulation import exchange
from streamer.messages import Keypoints, Stamp

EXACT = 0.002  # seconds: a frame this close to an instant is taken as it is
GAP = 0.25  # seconds between frames beyond which nothing is interpolated


def clip(frames: Sequence[Keypoints]) -> Clip:
    """Pack one or more frames for calibration."""
    times, points = np.array([frame.time for frame in frames]), [frame.points for frame in frames]
    backgrounds = [frame.background for frame in frames]
    measured = any(background is not None for background in backgrounds)
    return Clip(
        frames[-1].size,
        times,
        np.array([*map(len, points)]),
        np.concatenate(points, dtype="f4"),
        np.array([frame.shot for frame in frames]),
        np.array([np.eye(3) if b is None else b for b in backgrounds]) if measured else None,
    )


def unpacked(name: str, packed: Clip) -> "Feed":
    """A feed of a clip's frames."""
    feed = Feed()
    for n, points in enumerate(np.split(packed.points, np.cumsum(packed.counts)[:-1])):
        feed.add(Keypoints(name, float(packed.times[n]), packed.size, points))
    return feed


class Feed:
    def __init__(self, most: int | None = None) -> None:
        self.frames: deque[Keypoints] = deque(maxlen=most)

    def add(self, frame: Keypoints, needed: float = -np.inf) -> None:
        """Take the next frame. Nothing before the time `needed` will be asked for."""
        if frame.time <= needed:
            self.frames.clear()
        self.frames.append(frame)

    def reaches(self, time: float) -> bool:
        """Whether no later frame could change what `at` gives."""
        return bool(self.frames) and self.frames[-1].time >= time - EXACT

    def at(self, time: float) -> Keypoints | None:
        """The newest frame used, with the people as they are at `time`. Times must not go back."""
        frames = self.frames
        while len(frames) > 1 and frames[1].time <= time + EXACT:
            frames.popleft()
        if frames and abs(frames[0].time - time) <= EXACT:
            return frames[0]
        if len(frames) < 2:
            return None
        before, after = frames[0], frames[1]
        gap = after.time - before.time
        if (
            time < before.time
            or gap > GAP
            or (before.size, before.shot) != (after.size, after.shot)
        ):
            return None
        share, near = (
            (time - before.time) / gap,
            min(before, after, key=lambda f: abs(f.time - time)),
        )
        first, second, background = before.points, after.points, near.background
        if (
            before.background is not None
            and after.background is not None
            and (before.background != after.background).any()
        ):
            background = (1 - share) * before.background + share * after.background
            first, second = (_as_in(background, frame) for frame in (before, after))
        points, runners_up = _between(first, second, share, gap), near.runners_up
        if runners_up is not None:
            runners_up = runners_up + (points - near.points) * np.array([1, 1, 0], np.float32)
        return replace(
            near,
            time=time,
            points=points,
            captured=after.captured,
            runners_up=runners_up,
            background=background,
        )


def sights_at(
    feeds: Mapping[str, Feed], clocks: Mapping[str, Clock], time: float
) -> dict[str, Keypoints]:
    """What each camera that has a frame near a shared time shows then."""
    return {n: sight for n, feed in feeds.items() if (sight := feed.at(clocks[n].own(time)))}


def stamps(sights: Mapping[str, Keypoints]) -> dict[str, Stamp] | None:
    """What the sources call their frames nearest to an instant, if any do."""
    return {name: sight.stamp for name, sight in sights.items() if sight.stamp} or None


def _as_in(background: np.ndarray, frame: Keypoints) -> np.ndarray:
    """A frame's people, where its camera would show them if it pointed as at `background`."""
    assert frame.background is not None
    points = frame.points.copy()
    points[..., :2] = mapped(np.linalg.solve(background, frame.background), points[..., :2])
    return points


@kernel
def _between(before: np.ndarray, after: np.ndarray, share: float, gap: float) -> np.ndarray:
    """The people `share` of the way from one frame to the next, with the nearer frame's sides.

    Someone whom only one of the frames shows is kept as they are there, but counts for less.
    """
    near, far = (before, after) if share <= 0.5 else (after, before)
    share, scales = min(share, 1 - share), apparent_scales(near)
    cost = np.empty((len(near), len(far)))
    for n in range(len(near)):
        for m in range(len(far)):
            cost[n, m] = distance(near[n], far[m])[0] / (scales[n] + 1e-9)
    points, other = near.copy(), np.empty(near.shape[1:], near.dtype)
    alone = 1 / (1 + share * gap * 25)
    for n, m in enumerate(pair_up(cost, LEAP + SPRINT * gap / 2)):
        other[:] = 0
        if m >= 0:
            exchange(far[m], distance(near[n], far[m])[1], other)
        for j in range(len(other)):
            jump = np.hypot(other[j, 0] - near[n, j, 0], other[j, 1] - near[n, j, 1])
            if (
                min(near[n, j, 2], other[j, 2]) > 0
                and jump < (LEAP / 2 + 2 * SPRINT * gap) * scales[n]
            ):
                for k in range(3):
                    points[n, j, k] += share * (other[j, k] - near[n, j, k])
            else:
                points[n, j, 2] *= alone
    return points
