"""Where and when to look for people whom nobody follows yet, at a bounded cost."""

import math

import cv2
import numpy as np

from streamer.frame import Frame

# The finder sees people from about a quarter of a tile's height up, so each level halves that.
LEVELS = (1, 2, 4)
STRIDE = 0.75  # of a tile's width, so that a head with its shoulders is whole in some tile
SMALLEST_TILE = 96  # pixels: people in smaller tiles are too blurred for the networks
TURNS = np.array([(0, -1), (1, 0), (-1, 0), (0, 1)])  # each look at a tile is a new chance

# Effort is counted in network runs, the finder's and the estimator's alike.
OPENING = 24  # for the first frame: the two coarse levels, and the people in them
PER_FRAME = 3  # the most that is started in any later frame
RATE_EMPTY = 25.0  # runs per second of footage while there is nobody to follow
# The same for each person followed, which makes searching a fixed share of the work: while
# something else moves, and while nothing does.
RATE_STIRRED, RATE_CALM = 6.0, 0.5
FOUND_BONUS, LOST_BONUS = 4, 4  # where there was one person, there may be more

GLANCE = 0.2  # seconds between checks for movement
THUMBNAIL = 64  # cells along the picture's longer side
CHANGED = 16  # grey levels: above noise and compression, below most clothes against most walls
STIR_CELLS = 3  # changed cells that make a tile worth a look
STIR_URGENCY = 20.0  # movement makes a tile as urgent as this many times the wait without it


class Search:
    """Hands out tiles: first all of them, coarse to fine, then mostly where something moves."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self._centres, self._radii = _tiles(size)
        self._weights = (self._radii / self._radii[0]) ** 2  # each level gets about equal effort
        self._looks = np.zeros(len(self._radii), int)
        self._urgency = np.zeros(len(self._radii))
        self._credit = 0.0
        self._allowed = 0
        self._rate = RATE_CALM
        self._time = self._glanced = -math.inf
        self._thumbnail: np.ndarray | None = None
        self._free: np.ndarray = np.ones((), np.uint8)  # its cells with nobody in them

    def begin(self, frame: Frame, people: np.ndarray) -> None:
        """Start on a new frame, in which `people` (people, joints, 2) are known."""
        first = self._thumbnail is None
        if frame.time - self._glanced >= GLANCE:
            self._glance(frame, people)
        rate = self._rate * len(people) if len(people) else RATE_EMPTY
        if self._credit < PER_FRAME:  # effort that was not needed is not saved up
            self._credit = min(self._credit + rate * (frame.time - self._time), PER_FRAME)
        self._allowed = OPENING if first else PER_FRAME
        self._time = frame.time

    def next_tile(self) -> np.ndarray | None:
        """The box to give the finder next, or None when this frame's effort is spent."""
        if self._allowed < 1 or (self._looks.all() and self._credit < 1):
            return None
        self.spend(1)
        tile = self._urgency.argmax() if self._looks.all() else self._looks.argmin()
        up = TURNS[self._looks[tile] % len(TURNS)] * self._radii[tile]
        self._looks[tile] += 1
        self._urgency[tile] = 0
        return np.array([self._centres[tile], up])

    def spend(self, runs: int) -> None:
        """Count network runs against the budget. The first look at each tile is free."""
        self._allowed -= runs
        self._credit -= runs * self._looks.all()

    def found(self) -> None:
        """Somebody new was found."""
        self._credit += FOUND_BONUS

    def lost(self, place: np.ndarray) -> None:
        """Somebody was last seen at `place`: look there soon."""
        self._urgency += STIR_URGENCY * self._weights * self._covering(place[None])[:, 0]
        self._credit = min(self._credit + LOST_BONUS, 2 * LOST_BONUS)

    def _glance(self, frame: Frame, people: np.ndarray) -> None:
        cell = max(self.size) / THUMBNAIL
        shape = math.ceil(self.size[0] / cell), math.ceil(self.size[1] / cell)
        fine = frame.grey(np.eye(2, 3) * cell / 2, (2 * shape[0], 2 * shape[1]))
        thumbnail = cv2.resize(fine, shape, interpolation=cv2.INTER_AREA)
        free = np.ones(thumbnail.shape, np.uint8)
        for joints in people / cell:
            margin = 1 + 0.1 * np.ptp(joints, axis=0).max()  # for clothes, hands and shadows
            corners = np.rint([joints.min(0) - margin, joints.max(0) + margin]).astype(int)
            cv2.rectangle(free, corners[0].tolist(), corners[1].tolist(), (0,), cv2.FILLED)
        if self._thumbnail is not None:
            changed = (cv2.absdiff(thumbnail, self._thumbnail) > CHANGED) & free & self._free
            stirred = self._covering(np.argwhere(changed)[:, ::-1] * cell).sum(1) >= STIR_CELLS
            self._urgency += GLANCE * self._weights * (1 + STIR_URGENCY * stirred)
            self._rate = RATE_STIRRED if stirred.any() else RATE_CALM
        self._thumbnail, self._free, self._glanced = thumbnail, free, frame.time

    def _covering(self, places: np.ndarray) -> np.ndarray:
        """(tiles, places): whether each tile holds each place."""
        x, y = (np.abs(places[:, i] - self._centres[:, i, None]) for i in range(2))
        return np.maximum(x, y) <= self._radii[:, None]


def _tiles(size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The centres (tiles, 2) and half widths (tiles,) of overlapping squares, coarse to fine."""
    widths = [max(size) / n for n in LEVELS if n == 1 or max(size) / n >= SMALLEST_TILE]
    tiles = np.array(
        [(x, y, w / 2) for w in widths for y in _spread(size[1], w) for x in _spread(size[0], w)]
    )
    return tiles[:, :2], tiles[:, 2]


def _spread(length: int, width: float) -> np.ndarray:
    if width >= length:
        return np.array([length / 2])
    steps = math.ceil((length - width) / (STRIDE * width))
    return np.linspace(width / 2, length - width / 2, steps + 1)
