"""Boosted part detectors over places, orientations and foreshortening (Setia et al., 4.2).

A part is a stick that starts at the joint nearer the trunk. The paper turns and stretches the
picture under a fixed template. Here the template is turned and shortened, and HOG's bins shifted
with it, so that all 72 shapes share one HOG.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nodes.camera.papers.boosting import Forest
from nodes.camera.papers.closeup import CHANNELS, ORIENTATIONS, UNIT, to_cells

TURNS = 2 * ORIENTATIONS  # orientations, 15 degrees apart, from the x axis towards y
DOWN, UP = TURNS // 4, 3 * TURNS // 4
FORESHORTENINGS = (0.6, 0.8, 1.0)
ALONG, ACROSS = np.linspace(-0.25, 1.25, 10), np.linspace(-1, 1, 7)  # the template's points
FEATURES = CHANNELS * len(ALONG) * len(ACROSS)
STRIDE = 2  # cells between places


@dataclass(frozen=True)
class Part:
    """Where one detector looks. Lengths are in window widths."""

    name: str
    length: float
    half_width: float  # of the template
    left_top: tuple[float, float]  # of the region in which the stick may start
    grid: tuple[int, int]  # its rows and columns of places
    turns: range
    foreshortenings: tuple[float, ...]
    kept: int  # the most candidates that go on to inference

    @cached_property
    def shapes(self) -> np.ndarray:
        """(shapes, 2): the way from a stick's start to its end, by foreshortening, then turn."""
        angles = np.array(self.turns) * 2 * np.pi / TURNS
        ways = np.column_stack([np.cos(angles), np.sin(angles)])
        return np.concatenate([self.length * each * ways for each in self.foreshortenings])

    @cached_property
    def sticks(self) -> np.ndarray:
        """(windows, 2, 2): every window's stick, by shape, then row, then column."""
        corner = self._corner / UNIT - to_cells(np.zeros(2)) / UNIT
        starts = corner + np.indices(self.grid).reshape(2, -1).T[:, ::-1] * STRIDE / UNIT
        ends = starts + self.shapes[:, None]
        return np.stack(np.broadcast_arrays(starts, ends), axis=2).reshape(-1, 2, 2)

    @property
    def places(self) -> int:
        return self.grid[0] * self.grid[1]

    def strips(self, channels: np.ndarray) -> np.ndarray:
        """The channels, laid out so that one feature's values at all places follow each other."""
        reach, (rows, columns) = self._reach, self.grid
        x, y = self._corner
        padded = np.pad(channels, ((0, 0), (reach, 2 * reach), (reach, reach)))
        tall = padded[:, y : y + STRIDE * (rows + reach + 1)]
        phases = tall.reshape(CHANNELS, -1, STRIDE, tall.shape[2]).swapaxes(1, 2)
        shifted = [phases[..., x + i :: STRIDE][..., :columns] for i in range(2 * reach + 1)]
        return np.stack(shifted, axis=1).ravel()

    def scores(self, forest: Forest, strips: np.ndarray) -> np.ndarray:
        """(shapes, rows, columns)."""
        return forest.scores(strips, self._starts, self.places).reshape(-1, *self.grid)

    def features(self, strips: np.ndarray, windows: np.ndarray) -> np.ndarray:
        """(windows, FEATURES)."""
        shape, place = np.divmod(windows, self.places)
        return strips[self._starts[shape] + place[:, None]]

    @cached_property
    def _corner(self) -> np.ndarray:
        return np.rint(to_cells(np.array(self.left_top))).astype(int)

    @cached_property
    def _points(self) -> np.ndarray:
        """(shapes, points, 2): the template's points, in cells from the stick's start."""
        ways = self.shapes[:, None, None]
        sideways = ways[..., ::-1] * (-1, 1) / np.linalg.norm(ways, axis=-1, keepdims=True)
        points = ALONG[:, None, None] * ways + ACROSS[:, None] * self.half_width * sideways
        return np.rint(UNIT * points).astype(int).reshape(len(ways), -1, 2)

    @cached_property
    def _reach(self) -> int:
        return int(np.abs(self._points).max())

    @cached_property
    def _starts(self) -> np.ndarray:
        """(shapes, FEATURES): where each feature's values start in the strips."""
        turns = np.tile(self.turns, len(self.foreshortenings))[:, None, None]
        channel = np.arange(CHANNELS)[:, None]
        channel = np.where(channel < ORIENTATIONS, (channel + turns) % ORIENTATIONS, channel)
        x, y = np.moveaxis(self._points[:, None] + self._reach, -1, 0)
        strip = (channel * (2 * self._reach + 1) + x) * STRIDE + y % STRIDE
        row = strip * (self.grid[0] + self._reach + 1) + y // STRIDE
        return (row * self.grid[1]).reshape(len(turns), FEATURES).astype(np.int32)


# Lengths are those of Buffy's training labels. Upper arms start in the paper's shoulder region
# (eq. 4), with a margin of an eighth of the window; heads and torsos start within the window.
_ALL = range(TURNS)
TORSO = Part("torso", 0.8, 0.5, (-0.27, 0.25), (9, 10), range(DOWN - 1, DOWN + 2), (1.0,), 20)
HEAD = Part("head", 0.38, 0.27, (-0.27, 0.15), (9, 10), range(UP - 2, UP + 3), (1.0,), 20)
UPPER_ARM = Part("upper_arm", 0.6, 0.2, (-0.62, 0.25), (11, 10), _ALL, FORESHORTENINGS, 150)
FOREARM = Part("forearm", 0.52, 0.18, (-0.95, 0.25), (21, 20), _ALL, FORESHORTENINGS, 600)
DETECTED = (TORSO, HEAD, UPPER_ARM, FOREARM)
