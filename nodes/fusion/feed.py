"""One camera's recent frames, read at any time between them."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from calibration.compiled import kernel
from calibration.footage import LEAP, SPRINT, Clip, apparent_scales, distance, pair_up
from calibration.triangulation import exchange
from streamer.messages import Keypoints

EXACT = 0.002  # seconds: a frame this close to an instant is taken as it is
GAP = 0.25  # seconds between frames beyond which nothing is interpolated


def clip(frames: Sequence[Keypoints]) -> Clip:
    """Pack one or more frames for calibration."""
    times, points = np.array([frame.time for frame in frames]), [frame.points for frame in frames]
    return Clip(
        frames[-1].size, times, np.array([*map(len, points)]), np.concatenate(points, dtype="f4")
    )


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
        if time < before.time or gap > GAP or before.size != after.size:
            return None
        points = _between(before.points, after.points, (time - before.time) / gap, gap)
        return Keypoints(after.camera, time, after.size, points, after.captured)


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
