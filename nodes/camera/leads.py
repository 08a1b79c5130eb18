"""Places that are worth a run of the estimator without the finder: hints, and figures on grass."""

import math
from dataclasses import dataclass

import numpy as np

from nodes.camera.boxes import moved, radius, upright, widened
from nodes.camera.pitch import Pitch
from streamer.frame import Frame

OPENING = 40  # leads on a shot's first frame: both teams and the officials, with some false ones
RATE, PER_FRAME = 50.0, 4  # later ones: in a second of footage, and the most in one frame
MOST_HINTS = 32  # that wait; the newest are kept
GLANCE, NO_PITCH_GLANCE = 0.1, 0.5  # seconds between looks at the pitch, and for one
SAME_PLACE = 0.35  # box radii
FIRST_REST, LONGEST_REST = 0.15, 2.5  # seconds before a place is tried again; doubles each time


@dataclass(frozen=True, slots=True)
class _Tried:
    box: np.ndarray
    rest: float
    until: float


class Leads:
    """For one shot. Posts and logos, which never turn out to be people, are tried ever less."""

    def __init__(self) -> None:
        self.pitch: Pitch | None = None  # as last seen
        self._hints: list[np.ndarray] = []
        self._tried: list[_Tried] = []
        self._time = self._due = -math.inf
        self._fresh = False

    def hint(self, bounds: np.ndarray) -> None:
        self._hints = list(widened(upright(bounds[-MOST_HINTS:])))

    def move(self, motion: np.ndarray) -> None:
        """The background has moved by this homography."""
        self._tried = [_Tried(moved(t.box, motion), t.rest, t.until) for t in self._tried]

    def survey(self, frame: Frame, people: np.ndarray) -> None:
        """Look at the pitch if that is due, as it always is with small `people` on it."""
        if self.pitch and any(map(self.pitch.small, people)):
            self._due = frame.time
        self._fresh = frame.time >= self._due
        if self._fresh:
            self.pitch = Pitch.of(frame)
            self._due = frame.time + (GLANCE if self.pitch else NO_PITCH_GLANCE)

    def boxes(self, frame: Frame, people: np.ndarray, taken: np.ndarray) -> list[np.ndarray]:
        """Those to try in `frame`, given its `people` (people, joints, 2) and their boxes."""
        first, elapsed = self._time == -math.inf, frame.time - self._time
        waiting = [box for box in self._hints if not _near(box, taken).any()]
        self._hints = []
        if self.pitch and self._fresh:
            waiting += list(widened(upright(self.pitch.players(people))))
        if not waiting and not first:
            return []
        self._time = frame.time
        self._tried = [t for t in self._tried if frame.time < t.until + LONGEST_REST]
        allowed = OPENING if first else math.ceil(min(RATE * elapsed, PER_FRAME))
        chosen: list[np.ndarray] = []
        for box in waiting:
            if len(chosen) < allowed and self._claim(box, frame.time):
                chosen.append(box)
        return chosen

    def _claim(self, box: np.ndarray, time: float) -> bool:
        """Whether the place has rested long enough. If so, its next rest begins."""
        near = _near(box, np.reshape([t.box for t in self._tried], (-1, 2, 2)))
        here = [t for t, same in zip(self._tried, near, strict=True) if same]
        if any(time < t.until for t in here):
            return False
        rest = min(max((2 * t.rest for t in here), default=FIRST_REST), LONGEST_REST)
        self._tried = [t for t, same in zip(self._tried, near, strict=True) if not same]
        self._tried.append(_Tried(box, rest, time + rest))
        return True


def _near(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.linalg.norm(others[:, 0] - box[0], axis=1) < SAME_PLACE * radius(box)
