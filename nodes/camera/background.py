"""How the background moves in one camera's picture, and where one shot gives way to another."""

import cv2
import numpy as np

from nodes.camera.cuts import Transitions
from nodes.camera.keyframe import Keyframe, View
from nodes.camera.swivel import carried, fit
from streamer.frame import Frame

# Distances are in the reduced pixels of `View`.
STIR = 0.5  # a camera at rest may shake this much and still count as fixed
PINNED = 0.15  # a corner that moves less is fixed to the screen, unless the camera is at rest
SETTLE = 0.5  # seconds within PINNED after which a camera is at rest again
FEWEST = 8  # corners that make a measurement
PLENTY, ROLL = 24, 0.005  # corners needed to believe in more roll, in radians, than a tripod makes
DOZE = 0.2  # seconds between close looks at a fixed camera that has shown nothing to hold on to
VETO = 0.25  # the share of central corners that, by staying put, show that the camera did too
SPREAD = 0.15  # of the picture: what must move as one to be the background, and not a person
LEVELS = 3  # halvings of the picture in a wide search, which then reaches about 60 pixels
WORN = 0.6  # a keyframe serves until it has this share of its first support
FAR = 0.2  # of the long side: or until a corner of the picture has moved this far
NEAR, TOGETHER = 0.2, 2.0  # of the long side, and pixels: neighbours, and moving alike
SURVIVORS = 0.05  # at a cut, a smaller share of the last frame's corners is found again


class Background:
    """Follows a tripod camera's pan, tilt and zoom. A fixed camera gives exactly the identity."""

    def __init__(self) -> None:
        self.cut = False  # whether the last frame pushed was the first after a cut
        self._shot = -1
        self._last: View | None = None

    def push(self, frame: Frame, points: np.ndarray) -> tuple[int, np.ndarray | None]:
        """`Keypoints.shot` and `.background`; the latter is None while the motion is unknown.

        `points` (people, joints, 3) are the last frame's people, whose pixels are ignored.
        """
        view, last = View(frame, points), self._last
        self._last = view
        self.cut = last is not None and (last.frame.size != frame.size or self._cuts(last, view))
        if last is None or self.cut:
            self._transitions, self._doze = Transitions(), frame.time
            self._begin(view)
            self._fixed = self._resting = True
        return self._shot, self._background

    def _begin(self, view: View) -> None:
        """Start a shot whose first frame is `view`."""
        self._shot += 1
        self._background: np.ndarray | None = np.eye(3)
        self._key_to_first = self._from_key = self._step = np.eye(3)
        self._steady = view.frame.time, np.eye(3)  # since when, and where, it has hardly moved
        self._rekey(view)

    def _rekey(self, view: View) -> None:
        self._key_to_first = self._key_to_first @ np.linalg.inv(self._from_key)
        self._key, self._from_key, self._support = Keyframe(view), np.eye(3), 0

    def _cuts(self, last: View, view: View) -> bool:
        """Bring the motion up to `view`, or say that it shows something else."""
        self._transitions.note(view)
        dozing = view.frame.time < self._doze
        if self._resting and (self._key.unmoved(view, STIR) or (not dozing and self._stays(view))):
            return False
        if self._transitions.replaced(view):
            return True
        if dozing or self._follow(view):
            return False
        if self._key.view is not last:  # the keyframe may just be too old
            self._rekey(last)
            if (self._resting and self._stays(view)) or self._follow(view):
                return False
        if _vanished(self._key, view):
            return True
        if not self._fixed:
            self._lose(view)
        elif view.frame.time > self._steady[0] + SETTLE:
            self._doze = view.frame.time + DOZE
        return False

    def _lose(self, view: View) -> None:
        """A stretch of unknown motion is one shot, however long."""
        self._shot -= self._background is None
        self._begin(view)
        self._background, self._resting = None, False

    def _follow(self, view: View) -> bool:
        """Measure `view` against the keyframe, if that can be done."""
        smooth = not self._resting and self._support >= 2 * PLENTY  # worth a cheap look nearby
        return (smooth and self._measure(view, 0, WORN * self._support)) or self._measure(view)

    def _measure(self, view: View, levels: int = LEVELS, fewest: float = FEWEST) -> bool:
        key, guess = self._key, self._step @ self._from_key
        xy, found = key.find(view, guess, levels)
        found &= key.free & view.free(carried(key.xy, guess))
        moved = np.linalg.norm(xy - key.xy, axis=1)
        usable = found & (key.central | (moved > PINNED))
        if usable.sum() < fewest:
            return False
        from_key, agree = fit(key.xy[usable], xy[usable], guess, view.size)
        support = xy[usable][agree]
        step = from_key @ np.linalg.inv(self._from_key)
        convincing = len(support) >= (PLENTY if abs(step[1, 0] - step[0, 1]) > 2 * ROLL else fewest)
        if not convincing or _spread(support, view) < (SPREAD if self._fixed else SPREAD / 2):
            return False
        if not self._resting or _travel(from_key, view) > STIR:
            self._move(view, from_key, len(support))
        return True

    def _stays(self, view: View) -> bool:
        """Whether a camera at rest still is, whatever else moves in its picture."""
        key = self._key
        xy, found = key.find(view, np.eye(3), levels=0)
        free, moved = key.free & view.free(key.xy), np.linalg.norm(xy - key.xy, axis=1)
        witnesses = (found & free & key.central & (moved < STIR)).sum()
        if witnesses < max(VETO * (free & key.central).sum(), FEWEST / 2):
            return False
        near = moved[found & free & (moved < 4 * STIR)]
        outdated = key.view.frame.time < view.frame.time - SETTLE or len(near) < WORN * len(xy)
        if outdated and np.median(near) < STIR / 2:  # or it would hide the start of a pan
            self._rekey(view)
        return True

    def _move(self, view: View, from_key: np.ndarray, support: int) -> None:
        self._shot += self._background is None
        self._step, self._from_key = from_key @ np.linalg.inv(self._from_key), from_key
        to_first = self._key_to_first @ np.linalg.inv(from_key)
        background = view.to_picture @ to_first @ np.linalg.inv(view.to_picture)
        self._background = background / np.cbrt(np.linalg.det(background))
        if _travel(np.linalg.solve(self._steady[1], to_first), view) > PINNED:
            self._steady = view.frame.time, to_first
        self._fixed, self._resting = False, view.frame.time > self._steady[0] + SETTLE
        self._support = max(self._support, support)
        far = _travel(from_key, view) > FAR * max(view.size)
        if self._resting:
            self._step = np.eye(3)
        if self._resting or far or support < WORN * self._support:
            self._rekey(view)


def _travel(homography: np.ndarray, view: View) -> float:
    """The farthest that a corner of the picture moves."""
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * view.size
    return float(np.linalg.norm(carried(corners, homography) - corners, axis=1).max())


def _apart(xy: np.ndarray) -> np.ndarray:
    return np.linalg.norm(xy[:, None] - xy, axis=2)


def _spread(xy: np.ndarray, view: View) -> float:
    return cv2.contourArea(cv2.convexHull(xy)) / (view.size[0] * view.size[1])


def _vanished(before: Keyframe, view: View) -> bool:
    """Whether next to nothing is left of the last frame, people included, but its graphics."""
    xy, found = before.find(view, np.eye(3), LEVELS)
    counted = before.central | (np.linalg.norm(xy - before.xy, axis=1) > PINNED)
    if counted.sum() < 2 * FEWEST:
        return False
    # Smooth patches also match by chance, but then they don't move as their neighbours do.
    start, flow = before.xy[found & counted], (xy - before.xy)[found & counted]
    together = (_apart(start) < NEAR * max(view.size)) & (_apart(flow) < TOGETHER)
    return (together.sum(1) > 2).sum() < SURVIVORS * counted.sum()
