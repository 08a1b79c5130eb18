"""Wipes and dissolves: changes of picture that are too gradual to show from frame to frame."""

from collections import deque

import cv2
import numpy as np

from nodes.camera.keyframe import THUMBNAIL, View

SPAN, EVERY = 0.4, 0.1  # seconds: the usual length of a transition, and the time between looks
CHANGED = 0.35  # the share of the picture that must have taken other colours
UNRELATED = 0.45  # the correlation below which the layout has gone too, unlike when lights change


class Transitions:
    """Compares a frame's colours and layout with those of a moment ago."""

    def __init__(self) -> None:
        self._past: deque[View] = deque()

    def note(self, view: View) -> None:
        """Call this for every frame."""
        if not self._past or view.frame.time > self._past[-1].frame.time + EVERY:
            self._past.append(view)
        while self._past[0].frame.time < view.frame.time - SPAN - EVERY:
            self._past.popleft()

    def replaced(self, view: View) -> bool:
        """Whether another picture has taken the place of the recent ones."""
        then, now = self._past[0].thumbnail, view.thumbnail
        return _recoloured(then, now) > CHANGED and _correlation(then, now) < UNRELATED


def _recoloured(then: np.ndarray, now: np.ndarray) -> float:
    """The share of samples whose colour has no counterpart anywhere in the other picture."""
    a, b = (cv2.calcHist([p], [0, 1, 2], None, [4] * 3, [0, 256] * 3) for p in (then, now))
    return float(np.abs(a - b).sum() / (2 * THUMBNAIL**2))


def _correlation(then: np.ndarray, now: np.ndarray) -> float:
    """Of the two layouts, at the best of the shifts that a fast pan could have made."""
    middle = then[THUMBNAIL // 8 : -THUMBNAIL // 8, THUMBNAIL // 4 : -THUMBNAIL // 4]
    return float(cv2.matchTemplate(now, middle, cv2.TM_CCOEFF_NORMED).max())
