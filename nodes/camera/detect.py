"""Frames in, keypoints out: find people, and follow each from frame to frame."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from nodes.camera.boxes import radius
from nodes.camera.estimator import TELLING, BlazePose, Estimator
from nodes.camera.finder import Finder
from nodes.camera.search import Search
from nodes.downloads import models
from streamer.frame import Frame
from streamer.messages import Keypoints
from streamer.skeleton import JOINTS, MIRROR, indices

# The estimator's confidence: to start following, to go on, and to look again at a candidate.
SURE, PLAUSIBLE, PROMISING = 0.6, 0.3, 0.2
PATIENCE = 1.0  # seconds that a track may go without being sure; by then it may have wandered
HIDDEN_FOR = 0.3  # seconds that a lost person's box is still tried
TRIES = 3  # runs of the estimator in which a candidate's box must settle

# Distances are in box radii, each about three quarters of a standing person's height.
SETTLED = 0.1  # a box that fits its pose this well gives the best joints
SAME_JOINT = 0.1  # two poses with half of their joints this close are one person
SAME_HEAD = 0.1
HEAD = indices("nose", "left_ear", "right_ear")
LONGEST_LEAD = 0.5  # the furthest that a box is moved ahead of its last pose


@dataclass(slots=True)
class Track:
    """One person in one camera, as last seen."""

    points: np.ndarray  # (joints, 3)
    box: np.ndarray  # (2, 2)
    confidence: float
    seen: float  # when, in seconds
    sure: float  # when the confidence was last SURE
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # pixels a second

    def expected(self, time: float) -> np.ndarray:
        """The box in which to look at `time`."""
        lead = LONGEST_LEAD * radius(self.box)
        shift = (self.velocity * (time - self.seen)).clip(-lead, lead)
        return np.array([self.box[0] + shift, self.box[1]])

    def then(self, time: float, points: np.ndarray, box: np.ndarray, confidence: float) -> "Track":
        """This track with a new pose."""
        velocity = (box[0] - self.box[0]) / max(time - self.seen, 1e-3)
        sure = time if confidence >= SURE else self.sure
        return Track(points, box, confidence, time, sure, (self.velocity + velocity) / 2)

    def same(self, other: "Track") -> bool:
        """Whether both are poses of one person, whichever way round left and right are."""
        mine, theirs = self.points[TELLING, :2], other.points[:, :2]
        apart = np.linalg.norm(mine - theirs[[TELLING, MIRROR[TELLING]]], axis=-1).min(0)
        return bool(np.median(apart) < SAME_JOINT * min(radius(self.box), radius(other.box)))

    def owns(self, head: np.ndarray) -> bool:
        """Whether a head that the finder saw is this person's."""
        apart = np.linalg.norm(self.points[HEAD, :2].mean(0) - head)
        return bool(apart < SAME_HEAD * radius(self.box))


class Detector:
    """The keypoints of everyone in one camera. The same frames always give the same result."""

    def __init__(self, camera: str, model: Path | None = None, threads: int = 1) -> None:
        files = models(model)
        cv2.setNumThreads(1)  # crops are too small to share out, and idle workers spin
        self.camera = camera
        self._estimator: Estimator = BlazePose(files.landmarks, threads)
        self._finder = Finder(files.finder, threads)
        self._search: Search | None = None
        self._tracks: list[Track] = []

    def push(self, frame: Frame) -> Keypoints:
        """The people in `frame`, which is later than the last one."""
        if self._search is None or self._search.size != frame.size:
            self._search, self._tracks = Search(frame.size), []
        seen, hidden = self._follow(frame)
        for track in hidden:
            if not _awaited(track, frame.time):
                self._search.lost(track.box[0])
        self._search.begin(frame, _points(seen)[..., :2])
        while (tile := self._search.next_tile()) is not None:
            seen = self._look(frame, tile, seen, self._search)
        self._tracks = seen + [track for track in hidden if _awaited(track, frame.time)]
        return Keypoints(self.camera, frame.time, frame.size, _points(seen).astype(np.float32))

    def _follow(self, frame: Frame) -> tuple[list[Track], list[Track]]:
        """The tracks that go on in this frame, and those that don't."""
        boxes = np.reshape([track.expected(frame.time) for track in self._tracks], (-1, 2, 2))
        found = self._estimator(frame, boxes)
        moved = [
            (old, old.then(frame.time, found.points[i], found.boxes[i], found.confidence[i]))
            for i, old in enumerate(self._tracks)
        ]
        seen: list[Track] = []
        hidden: list[Track] = []
        # Where two tracks fall on one person, the one that had to jump further gives way.
        for old, new in sorted(moved, key=lambda pair: _misfit(pair[0].box, pair[1].box)):
            credible = new.confidence >= PLAUSIBLE and frame.time - new.sure <= PATIENCE
            if credible and not any(new.same(other) for other in seen):
                seen.append(new)
            else:
                hidden.append(old)
        return seen, hidden

    def _look(
        self, frame: Frame, tile: np.ndarray, seen: list[Track], search: Search
    ) -> list[Track]:
        """`seen`, with the new people in `tile`."""
        for box, head in zip(*self._finder(frame, tile), strict=True):
            if any(track.owns(head) for track in seen):
                continue
            for _ in range(TRIES):
                search.spend(1)
                found = self._estimator(frame, box[None])
                new = Track(found.points[0], found.boxes[0], found.confidence[0], *[frame.time] * 2)
                known = any(new.same(track) for track in seen)
                settled, box = _misfit(box, new.box) < SETTLED, new.box
                if known or settled or new.confidence < PROMISING:
                    break
            if not known and new.confidence >= SURE:
                seen = [*seen, new]
                search.found()
        return seen


def _awaited(track: Track, time: float) -> bool:
    return time - track.seen < HIDDEN_FOR


def _misfit(used: np.ndarray, fitting: np.ndarray) -> float:
    return float(np.linalg.norm(fitting - used) / radius(used))


def _points(tracks: list[Track]) -> np.ndarray:
    return np.reshape([track.points for track in tracks], (-1, len(JOINTS), 3))
