"""The flexible mixture of parts (Kazemi and Sullivan, section 2.1) and its n best poses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nodes.camera.papers import tree
from nodes.camera.papers.hog import hog
from nodes.camera.papers.patch import Patch
from nodes.camera.papers.tree import TYPES
from streamer.frame import Frame
from streamer.skeleton import ARMS, JOINTS, LEGS, indices

CELL, TALL = 6, 40  # pixels in a cell, and cells along the longer side of a person's box
SIDE, ORIENTATIONS = 7, 6  # cells along a template, and HOG's bins
DEPTH = SIDE * SIDE * 2 * ORIENTATIONS

# The trunk is neck, head top, chest, belly and pelvis. A limb is three joints and two middles.
TRUNK = np.arange(5)
LIMBS = np.arange(5, 25).reshape(4, 5)  # left arm, right arm, left leg, right leg
LIMB_JOINTS = np.vstack([ARMS.T, LEGS[:3].T])
PARENTS = np.concatenate([[0, 0, 0, 2, 3], LIMBS.ravel() - 1])
PARENTS[LIMBS[:, 0]] = 0, 0, 4, 4
PARTS = np.arange(len(PARENTS))
JOINT_PARTS = np.concatenate([[0, 1], LIMBS[:, ::2].ravel()])
PART_JOINTS = np.concatenate([indices("neck", "head_top"), LIMB_JOINTS.ravel()])

CHOICES = 16  # alternatives for each limb at each scale
APART = 2  # cells: an alternative has a joint further than this from where better ones have it


def part_places(points: np.ndarray) -> np.ndarray:
    """Where the parts (..., parts, 2) of poses (..., joints, 2) are."""
    shares = np.zeros((len(PARTS), len(JOINTS)))
    shares[JOINT_PARTS, PART_JOINTS] = 1
    shares[LIMBS[:, 1::2]] = (shares[LIMBS[:, :-1:2]] + shares[LIMBS[:, 2::2]]) / 2
    pelvis = shares[LIMBS[2:, 0]].mean(0)
    shares[2:5] = np.linspace(shares[0], pelvis, 4)[1:]
    return shares[:, PART_JOINTS] @ points[..., PART_JOINTS, :]


@dataclass(frozen=True, slots=True)
class Level:
    """One scale of the pyramid."""

    patch: Patch
    windows: np.ndarray  # (rows, columns, DEPTH): the HOG cells around each cell

    @classmethod
    def of(cls, frame: Frame, centre: np.ndarray, size: np.ndarray, axes: np.ndarray) -> "Level":
        """For a box of `size`. `axes` (2, 2) turn it, and stretch the cells."""
        stretch = np.hypot(*axes[0])
        columns, rows = np.ceil(size / size.max() * TALL / stretch).astype(int) + SIDE - 1
        step = size.max() / (TALL * CELL)
        patch = Patch.of(frame, centre, axes * step, (int(columns) * CELL, int(rows) * CELL))
        cells = hog(patch, CELL, ORIENTATIONS)
        windows = sliding_window_view(cells, (SIDE, SIDE, cells.shape[2]))
        return cls(patch, windows.reshape(*windows.shape[:2], DEPTH))

    def to_frame(self, states: np.ndarray) -> np.ndarray:
        return self.patch.outside((states[..., 1::-1] + SIDE / 2) * CELL - 0.5)

    def to_cells(self, points: np.ndarray) -> np.ndarray:
        """Row and column, not rounded."""
        return (self.patch.inside(points)[..., ::-1] + 0.5) / CELL - SIDE / 2


@dataclass(frozen=True, slots=True)
class Poses:
    """Poses, best first. They share their trunks and limbs, which are the pieces."""

    pieces: np.ndarray  # (pieces, 5, 2): the places of five parts, in the frame
    terms: np.ndarray  # (pieces, 5, 3): each part's appearance, deformation and type scores
    made_of: np.ndarray  # (poses, 5): the numbers of its trunk and its four limbs
    scores: np.ndarray  # (poses,): eq. 1

    def each(self, values: np.ndarray) -> np.ndarray:
        """(poses, parts, ...) from (pieces, 5, ...)."""
        return values[self.made_of].reshape(len(self.made_of), len(PARTS), *values.shape[2:])


@dataclass(frozen=True, slots=True)
class Mixture:
    templates: np.ndarray  # (parts, types, DEPTH), float32
    anchors: np.ndarray  # (parts, types, 2): a part's usual offset from its parent, in cells
    bends: np.ndarray  # (parts, types, 2, 2): for each axis, the weights of d and d squared
    pairs: np.ndarray  # (parts, parent's types, types), float32; the root has none
    biases: np.ndarray  # (parts, types), float32

    def looks(self, level: Level) -> np.ndarray:
        """The appearance score (parts, types, rows, columns) of eq. 2, with each type's bias."""
        flat = self.templates.reshape(-1, DEPTH) @ level.windows.reshape(-1, DEPTH).T
        flat += self.biases.reshape(-1, 1)
        return flat.reshape(-1, TYPES, *level.windows.shape[:2])

    def springs(self) -> np.ndarray:
        """Eq. 3 as tables, for `tree`."""
        d = np.arange(-tree.REACH, tree.REACH + 1) - self.anchors[..., None]
        tables = d * (self.bends[..., :1] + d * self.bends[..., 1:])
        tables[0] = 0
        return tables.astype(np.float32)

    def best(self, looks: np.ndarray, springs: np.ndarray) -> tuple[np.ndarray, float]:
        """The states of the best pose, and its score."""
        below = tree.gathered(looks, PARENTS, springs, self.pairs)
        return tree.best_pose(below, PARENTS, springs, self.pairs), float(below[0].max())

    def n_best(self, levels: Sequence[Level], count: int) -> Poses:
        """The best ways to give each level's best trunk four of its limbs' alternatives."""
        springs = self.springs()
        places, terms = zip(*(self._pieces(level, springs) for level in levels), strict=True)
        sums = np.array(terms).sum((2, 3))
        a, b, c, d = np.moveaxis(sums[:, 1:].reshape(len(levels), 4, CHOICES), 1, 0)
        arms = (sums[:, :1, None] + a[:, :, None] + b[:, None]).reshape(len(levels), -1, 1)
        totals = (arms + (c[:, :, None] + d[:, None]).reshape(len(levels), 1, -1)).ravel()
        kept = np.argpartition(-totals, count)[:count]
        kept = kept[np.argsort(-totals[kept], kind="stable")]
        level, *limbs = np.unravel_index(kept, (len(levels),) + (CHOICES,) * 4)
        within = [0 * level] + [1 + i * CHOICES + limb for i, limb in enumerate(limbs)]
        made_of = (within + level * sums.shape[1]).T
        return Poses(np.concatenate(places), np.concatenate(terms), made_of, totals[kept])

    def _pieces(self, level: Level, springs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places and terms of the best trunk, and then of each limb's alternatives."""
        looks = self.looks(level)
        below = tree.gathered(looks, PARENTS, springs, self.pairs)
        best = tree.best_pose(below, PARENTS, springs, self.pairs)
        poses = np.tile(best, (1 + 4 * CHOICES, 1, 1))
        for limb, rows in zip(LIMBS, np.split(poses[1:], 4), strict=True):
            chain, anchor = slice(limb[0], limb[-1] + 1), best[PARENTS[limb[0]]]
            rows[:, limb] = tree.alternatives(
                looks[chain],
                below[chain],
                springs[chain],
                self.pairs[chain],
                anchor,
                CHOICES,
                APART,
            )
        own = np.arange(len(poses))[:, None], np.vstack([TRUNK, LIMBS.repeat(CHOICES, axis=0)])
        return level.to_frame(poses[own]), self.terms(looks, springs, poses)[own]

    def terms(self, looks: np.ndarray, springs: np.ndarray, states: np.ndarray) -> np.ndarray:
        """(..., parts, 3): the three scores of eq. 1, for each part of poses (..., parts, 3)."""
        y, x, kind = np.moveaxis(states, -1, 0)
        offsets = (states - states[..., PARENTS, :] + tree.REACH).clip(0, 2 * tree.REACH)
        bend = sum(springs[PARTS, kind, axis, offsets[..., axis]] for axis in range(2))
        bias = self.biases[PARTS, kind]
        pair = self.pairs[PARTS, kind[..., PARENTS], kind] * (PARTS > 0)
        return np.stack([looks[PARTS, kind, y, x] - bias, bend, bias + pair], axis=-1)
