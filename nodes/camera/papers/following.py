"""What both models need to follow people in video: a confidence, and the box for the next frame."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from nodes.camera.boxes import misfit, radius, widened
from nodes.camera.estimator import NOBODY, OUTSIDE, Estimates
from nodes.camera.estimators import Choice
from nodes.camera.finder import Finder
from nodes.camera.papers.patch import turned
from nodes.camera.track import SURE
from nodes.downloads import models
from streamer.frame import Frame
from streamer.skeleton import FACE, JOINTS, LEGS, indices

HEAD = indices("head_top", "neck")
# The confidence at each of a model's `marks`: the scores of a usual empty box, of the best empty
# boxes, and of a usual person. Following climbs the score, so clutter must stay far from SURE.
CONFIDENCES = (0.0, 0.2, 0.7)
DOUBTFUL = 0.04  # below this, not even the finder's word makes a pose a person
NEARBY, CONFIRMED = 0.3, 0.7  # when the finder sees somebody in the box, and with the same head
SAME_PERSON, SAME_HEAD = 0.8, 0.15  # box radii, between two boxes and between two heads
SMALLEST = 60  # pixels of box radius: enlarged further, any blob passes for a blurred person
UPRIGHT = math.radians(35)  # people who lean less are looked at as the picture stands


def weights_path(choice: Choice) -> Path:
    return choice.weights or Path(__file__).with_name(f"{choice.name}.npz")


def marks(empty: np.ndarray, people: np.ndarray) -> np.ndarray:
    """From a model's scores for boxes that it was not trained on."""
    usual, best = np.percentile(empty, (50, 99.5))
    return np.array([usual, best, max(np.median(people), best + (best - usual) / 4)])


class Follower(ABC):
    """An Estimator, made of a model that looks at one box at a time.

    The models know one kind of footage, so where one is unsure the finder gets a say.
    """

    def __init__(self, choice: Choice, marks: np.ndarray, most_confidence: float = 1.0) -> None:
        self._choice, self._marks, self._most = choice, marks, most_confidence

    @abstractmethod
    def _look(
        self, frame: Frame, box: np.ndarray, axes: np.ndarray
    ) -> tuple[np.ndarray, float, np.ndarray]:
        """The pose (joints, 3) in `box`, its score, and the box that fits it.

        `axes` (2, 2) turn the model's right and down to the frame's.
        """

    def __call__(self, frame: Frame, boxes: np.ndarray, known: np.ndarray = NOBODY) -> Estimates:
        found = Estimates(
            np.zeros((len(boxes), len(JOINTS), 3)), np.zeros(len(boxes)), boxes.astype(float)
        )
        for i in np.flatnonzero(radius(boxes) >= SMALLEST):
            found.points[i], found.confidence[i], found.boxes[i] = self._estimate(frame, boxes[i])
            is_new = i < len(known) and not known[i].any()
            if is_new and any(_within(found.points[i], other) for other in known):
                found.confidence[i] = 0
        return found

    def _estimate(self, frame: Frame, box: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        lean = math.atan2(box[1, 0], -box[1, 1])
        points, score, fitting = self._look(frame, box, turned(lean * (abs(lean) > UPRIGHT)))
        confidence = min(float(np.interp(score, self._marks, CONFIDENCES)), self._most)
        if confidence < SURE:
            fitting[1] = box[1]  # or the box would shrink onto whatever scores a little
        if DOUBTFUL <= confidence < CONFIRMED:
            boxes, heads = self._finder(frame, widened(box))
            if len(boxes) and (off := misfit(box, boxes)).min() < SAME_PERSON:
                apart = np.linalg.norm(heads[off.argmin()] - points[HEAD, :2].mean(0))
                fitting = boxes[off.argmin()]
                confidence = max(
                    confidence, CONFIRMED if apart < SAME_HEAD * radius(box) else NEARBY
                )
        return _completed(points, frame.size), confidence, fitting

    @cached_property
    def _finder(self) -> Finder:
        return Finder(models(self._choice.model).finder, self._choice.threads)


def _within(pose: np.ndarray, other: np.ndarray) -> bool:
    """Whether `pose` is mostly inside the rectangle around `other`, and so likely made of them."""
    own, theirs = (each[each[:, 2] > 0, :2] for each in (pose, other))
    if not len(theirs):
        return False
    margin = SAME_HEAD * np.ptp(theirs, axis=0).max() / 2
    inside = (own > theirs.min(0) - margin) & (own < theirs.max(0) + margin)
    return bool(inside.all(1).mean() > 0.5)


def _completed(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Joints that the model lacks keep a score of 0, and stand at the nearest one that it has."""
    points[[0, *FACE.ravel()], :2] = points[HEAD, :2].mean(0)
    for above, joints in pairwise(LEGS):
        if not points[joints, 2].any():
            points[joints, :2] = points[above, :2]
    outside = ((points[:, :2] < 0) | (points[:, :2] >= size)).any(1)
    points[outside, 2] = np.minimum(points[outside, 2], OUTSIDE)
    return points
