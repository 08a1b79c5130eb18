"""Frames in, keypoints out: find people, and follow each from frame to frame."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import cv2
import numpy as np

from nodes.camera.background import Background
from nodes.camera.boxes import misfit, radius, steadied, upright, widened
from nodes.camera.estimator import SETTLED, TRIES, Estimates
from nodes.camera.estimators import Settings
from nodes.camera.leads import Leads
from nodes.camera.search import Search
from nodes.camera.shirts import Shirts
from nodes.camera.track import SURE, SURE_OF_A_LEAD, Track
from streamer.frame import Frame
from streamer.keypoints import DECIMALS
from streamer.limits import MAX_COORDINATE, MAX_PEOPLE
from streamer.messages import Keypoints
from streamer.skeleton import JOINTS

PROMISING = 0.2  # the confidence at which a candidate is worth another run
BACKING = 0.3  # the most confidence that a figure on the grass adds: small people's peaks are low
A_GAME = 3  # with this many people on the grass, those beyond it are spectators


class Detector:
    """The keypoints of everyone in one camera. The same frames always give the same result."""

    def __init__(self, camera: str, settings: Settings | None = None, threads: int = 1) -> None:
        settings = settings or Settings()
        cv2.setNumThreads(1)  # crops are too small to share out, and idle workers spin
        self.camera = camera
        choice = settings.choice(threads)
        self._estimator, self._finder = choice.estimator(), choice.finder()
        self._background, self._shirts = Background(), Shirts()
        self._scene: tuple[int, np.ndarray | None] = -1, None
        self._search, self._leads = Search((1, 1)), Leads()
        self._seen: list[Track] = []
        self._hidden: list[Track] = []
        self._unexplored: Frame | None = None

    def push(self, frame: Frame) -> Keypoints:
        """The people in `frame`, which is later than the last one."""
        self._advance(frame)
        self.explore()
        return self._keypoints(frame)

    def follow(self, frame: Frame) -> Keypoints:
        """As `push`, but sooner: where anybody is followed, newcomers are left to `explore`."""
        self._advance(frame)
        if not self._seen:
            self.explore(brief=True)
        return self._keypoints(frame)

    def explore(self, brief: bool = False) -> None:
        """Look for newcomers in the last frame, unless that has been done.

        If `brief`, the finder stops after the first tile by which anybody is followed.
        """
        frame, self._unexplored = self._unexplored, None
        if frame is None:
            return
        taken = np.reshape([track.box for track in self._seen], (-1, 2, 2))
        if leads := self._leads.boxes(frame, self._points()[..., :2], taken):
            self._try(frame, leads, SURE_OF_A_LEAD)
        self._search.begin(frame, self._points()[..., :2])
        while (tile := self._search.next_tile()) is not None:
            self._look(frame, tile)
            if self._seen and brief:
                break

    def hint(self, boxes: np.ndarray) -> None:
        """Look in the next frame where people are expected: (people, 4), left, top, width, height.

        Boxes around people who are followed already, or that are not in the picture, cost nothing.
        """
        bounds, size = np.reshape(boxes, (-1, 4)).astype(float), np.array(self._search.size)
        bounds = bounds[(np.abs(bounds) < MAX_COORDINATE).all(1)]
        corner, extent = bounds[:, :2], bounds[:, 2:]
        self._leads.hint(bounds[((extent >= 1) & (corner < size) & (corner + extent > 0)).all(1)])

    def _advance(self, frame: Frame) -> None:
        self._compensate(frame)
        self._leads.survey(frame, self._points()[..., :2])
        self._follow(frame)
        for track in self._hidden:
            if not track.awaited(frame.time):
                self._search.lost(track.box[0])
        self._hidden = [track for track in self._hidden if track.awaited(frame.time)]
        self._unexplored = frame

    def _keypoints(self, frame: Frame) -> Keypoints:
        self._seen = [track for track in self._seen if not self._spectator(track)][:MAX_PEOPLE]
        points, second = _sent(self._points()), _sent(_stacked([t.runners_up for t in self._seen]))
        runners_up = second if second.any() else None
        extras = runners_up, *self._scene, frame.stamp, self._shirts(frame, points)
        return Keypoints(self.camera, frame.time, frame.size, points, None, *extras)

    def _restart(self, size: tuple[int, int]) -> None:
        self._search, self._leads = Search(size), Leads()
        self._seen, self._hidden = [], []

    def _compensate(self, frame: Frame) -> None:
        """End all tracks at a cut, and otherwise move them with the background."""
        last_shot, before = self._scene
        shot, after = self._scene = self._background.push(frame, self._points())
        if last_shot < 0 or self._background.cut:
            self._restart(frame.size)
        elif (
            shot == last_shot
            and before is not None
            and after is not None
            and (before != after).any()
        ):
            motion = np.linalg.solve(after, before)
            self._seen = [track.carried(motion) for track in self._seen]
            self._hidden = [track.carried(motion) for track in self._hidden]
            self._leads.move(motion)

    def _points(self) -> np.ndarray:
        return _stacked([track.points for track in self._seen])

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
            new = tracks[i].then(self._track(found, i, frame.time, boxes[i]))
            if new.credible() and not self._has(new):
                self._seen.append(new)
            else:
                self._hidden.append(tracks[i])

    def _track(self, found: Estimates, row: int, time: float, used: np.ndarray) -> Track:
        """A pose from the box `used`, with what the pitch says of it."""
        track, pitch = Track.of(found, row, time), self._leads.pitch
        if pitch is None or not pitch.small(track.points[:, :2]):
            return track
        backing = min(track.confidence, BACKING) * pitch.support(track.points[:, :2])
        return replace(track, box=steadied(used, track.box), confidence=track.confidence + backing)

    def _has(self, track: Track) -> bool:
        return bool(track.same(self._seen).any())

    def _spectator(self, track: Track) -> bool:
        pitch = self._leads.pitch
        if pitch is None or not pitch.beyond(track.points[:, :2]):
            return False
        return sum(not pitch.beyond(other.points[:, :2]) for other in self._seen) >= A_GAME

    def _look(self, frame: Frame, tile: np.ndarray) -> None:
        """Start following the new people in `tile`."""
        for box, head in zip(*self._finder(frame, tile), strict=True):
            if not any(track.owns(head) for track in self._seen):
                self._pursue(frame, widened(box))
        # The finder often misses a player who fills the picture, as a long lens shows one.
        width, height = frame.size
        if not self._seen and 2 * radius(tile) >= max(width, height):
            self._pursue(frame, upright(np.array([(width - height) / 2, 0, height, height])))

    def _pursue(self, frame: Frame, box: np.ndarray) -> None:
        """Try a box out of the search's budget."""
        before = len(self._seen)
        self._search.spend(self._try(frame, [box], SURE))
        if len(self._seen) > before:
            self._search.found()

    def _try(self, frame: Frame, boxes: Sequence[np.ndarray], sure: float) -> int:
        """Start following the new people in `boxes`, if there are any. Gives the runs made."""
        runs = 0
        for left in reversed(range(TRIES)):
            known = np.vstack([np.zeros((len(boxes), len(JOINTS), 3)), self._points()])
            found, unsettled = self._estimator(frame, np.array(boxes), known), []
            for row, box in enumerate(boxes):
                new = self._track(found, row, frame.time, box)
                if self._has(new) or new.confidence < PROMISING or self._spectator(new):
                    continue
                if new.confidence >= sure and (misfit(box, new.box) < SETTLED or not left):
                    self._seen.append(new)
                    self._hidden = list(compress(self._hidden, ~new.same(self._hidden)))
                else:
                    unsettled.append(new.expected(frame.time)[0])
            runs, boxes = runs + len(boxes), unsettled
            if not boxes:
                break
        return runs


def _stacked(poses: list[np.ndarray]) -> np.ndarray:
    return np.array(poses, np.float32).reshape(-1, len(JOINTS), 3)


def _sent(points: np.ndarray) -> np.ndarray:
    """Short in a file, and all zeros where a joint is missing, as a file gives it back."""
    points = points.round(DECIMALS)
    return np.where(points[..., 2:] > 0, points, 0)
