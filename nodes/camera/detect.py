"""Frames in, keypoints out: find people, and follow each from frame to frame."""

from pathlib import Path

import cv2
import numpy as np

from nodes.camera.boxes import misfit, radius, upright, widened
from nodes.camera.estimator import BlazePose, Estimator
from nodes.camera.finder import Finder
from nodes.camera.search import Search
from nodes.camera.track import SURE, Track
from nodes.downloads import models
from streamer.frame import Frame
from streamer.messages import Keypoints
from streamer.skeleton import JOINTS

TRIES = 3  # runs of the estimator in which a candidate's box must settle
PROMISING = 0.2  # the confidence at which a candidate is worth another run
SETTLED = 0.1  # box radii: a box that fits its pose this well gives the best joints


class Detector:
    """The keypoints of everyone in one camera. The same frames always give the same result."""

    def __init__(self, camera: str, model: Path | None = None, threads: int = 1) -> None:
        files = models(model)
        cv2.setNumThreads(1)  # crops are too small to share out, and idle workers spin
        self.camera = camera
        self._estimator: Estimator = BlazePose(files.landmarks, threads)
        self._finder = Finder(files.finder, threads)
        self._search: Search | None = None
        self._seen: list[Track] = []
        self._hidden: list[Track] = []

    def push(self, frame: Frame) -> Keypoints:
        """The people in `frame`, which is later than the last one."""
        if self._search is None or self._search.size != frame.size:
            self._search, self._seen, self._hidden = Search(frame.size), [], []
        self._follow(frame)
        for track in self._hidden:
            if not track.awaited(frame.time):
                self._search.lost(track.box[0])
        self._hidden = [track for track in self._hidden if track.awaited(frame.time)]
        self._search.begin(frame, self._points()[..., :2])
        while (tile := self._search.next_tile()) is not None:
            self._look(frame, tile, self._search)
        return Keypoints(self.camera, frame.time, frame.size, self._points())

    def _points(self) -> np.ndarray:
        points = np.array([track.points for track in self._seen], np.float32)
        return points.reshape(-1, len(JOINTS), 3)

    def _follow(self, frame: Frame) -> None:
        tracks = self._seen + self._hidden
        if not tracks:
            return
        boxes, known = map(np.array, zip(*(t.expected(frame.time) for t in tracks), strict=True))
        known[len(self._seen) :] = 0  # where a hidden person is, is only a guess
        found = self._estimator(frame, boxes, known)
        # Where two tracks fall on one person, the one that had to jump further gives way.
        jumps = misfit(boxes, found.boxes)
        self._seen, self._hidden = [], []
        for i in np.argsort(jumps, kind="stable"):
            new = tracks[i].then(frame.time, found.points[i], found.boxes[i], found.confidence[i])
            if new.credible() and not self._has(new):
                self._seen.append(new)
            else:
                self._hidden.append(tracks[i])

    def _has(self, track: Track) -> bool:
        return any(track.same(other) for other in self._seen)

    def _look(self, frame: Frame, tile: np.ndarray, search: Search) -> None:
        """Start following the new people in `tile`."""
        for box, head in zip(*self._finder(frame, tile), strict=True):
            if not any(track.owns(head) for track in self._seen):
                self._try(frame, widened(box), search)
        # The finder often misses a player who fills the picture, as a long lens shows one.
        width, height = frame.size
        if not self._seen and 2 * radius(tile) >= max(width, height):
            self._try(frame, upright(np.array([(width - height) / 2, 0, height, height])), search)

    def _try(self, frame: Frame, box: np.ndarray, search: Search) -> None:
        """Start following the person in `box`, if there is a new one."""
        known = np.vstack([np.zeros((1, len(JOINTS), 3)), self._points()])
        for _ in range(TRIES):
            search.spend(1)
            found = self._estimator(frame, box[None], known)
            new = Track(
                found.points[0], found.boxes[0], found.confidence[0], frame.time, frame.time
            )
            if self._has(new) or new.confidence < PROMISING:
                return
            if new.confidence >= SURE and misfit(box, new.box) < SETTLED:
                break
            box, _ = new.expected(frame.time)
        if new.confidence >= SURE:
            self._seen.append(new)
            self._hidden = [track for track in self._hidden if not track.same(new)]
            search.found()
