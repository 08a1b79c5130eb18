"""Chooses among the candidates for arms and for legs, and keeps the close runners-up."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from nodes.camera.network import sigmoid
from nodes.camera.reading import WRONG_PEAK, Reading
from nodes.camera.rerank.features import CONTEXT_TERMS, FLIP, GROUPS, context, features, length
from nodes.camera.rerank.limbs import FROM_LAST, LIMBS, candidates, heatmaps
from nodes.camera.rerank.perceptron import Perceptron
from nodes.camera.weights import read_weights
from streamer.skeleton import LEGS

SHIPPED = Path(__file__).with_name("network.npz")
_RANKER = (sum(GROUPS.values()) + CONTEXT_TERMS, 64, 32, 2)
WIDTHS = {"mender": (CONTEXT_TERMS, 96, 96, 12), "arms": _RANKER, "legs": _RANKER}

DOUBT = 0.6  # pairs of limbs with a lower peak hold over 9 in 10 of the wrong sticks
MENDED_PEAKS = (0.5, 0.8)  # the mender has a free hand below the first, and none above the second
# Scores are the expected number of right sticks, out of a pair's four. Distances are in cells.
SHARPNESS = 8.0  # turns them into log odds
BLEND = 6.0  # candidates about this close to the best one are averaged with it
# Away from football the ranker is less often right, so the network gets the benefit of the doubt:
HEAD_START, NUDGE = (
    0.1,
    0.6,
)  # added to its own pose's score; the share of a small move that is made
STEP, LEAP = 3.0, 8.0  # a joint that moves less in a frame costs nothing, and one further no more
CONTINUITY = 0.15  # what such a leap costs, if the joint was certain in the last frame
STEADY = 0.4  # a further head start in video, where a needless change is a jump in the track
APART = 3.0  # a runner-up is at least this far from the chosen joints of both sides
CLOSE = 0.65  # and scores at most this much less
FEET = LEGS[3:].T  # (sides, joints)


@dataclass(frozen=True, slots=True)
class Ranked:
    """One person's candidates, in cells."""

    points: np.ndarray  # (joints, 3): the network's pose
    limbs: np.ndarray  # (pairs, candidates, sides, joints, 3)
    scores: np.ndarray  # (pairs, candidates)

    def chosen(self) -> np.ndarray:
        """(pairs, sides, joints, 3): the best candidate, drawn towards good ones near it."""
        best = self.limbs[(0, 1), self.scores.argmax(1), None]
        near = np.exp(-((length(self.limbs - best) / BLEND) ** 2) / 2)
        weight = (np.exp(SHARPNESS * self._behind())[..., None, None] * near)[..., None]
        move = (weight * self.limbs).sum(1) / weight.sum(1) - self.limbs[:, 0]
        share = np.interp(length(move), (BLEND - 2, BLEND), (NUDGE, 1))
        return self.limbs[:, 0] + share[..., None] * move

    def verdict(self) -> tuple[np.ndarray, np.ndarray]:
        """The pose and its runners-up, each (joints, 3). A peak of 0 says that there is none."""
        chosen, runners_up = self.chosen(), np.zeros_like(self.points)
        apart = np.minimum(*(length(self.limbs - c[:, None]) for c in (chosen, chosen[:, ::-1])))
        behind = np.where(apart > APART, self._behind()[..., None, None], -np.inf)
        second = np.take_along_axis(self.limbs, behind.argmax(1)[:, None, ..., None], 1)[:, 0]
        second[..., 2] = np.maximum(second[..., 2], WRONG_PEAK) * (behind.max(1) > -CLOSE)
        runners_up[LIMBS] = second
        return self._whole(chosen[None])[0], runners_up

    def poses(self) -> tuple[np.ndarray, np.ndarray]:
        """Whole poses and their scores: the network's, the chosen one, then every combination."""
        usable = [np.flatnonzero(np.isfinite(row)) for row in self.scores]
        arms, legs = (grid.ravel() for grid in np.meshgrid(*usable))
        limbs = np.stack([self.limbs[0, arms], self.limbs[1, legs]], axis=1)
        scores = self.scores[0, arms] + self.scores[1, legs]
        limbs = np.insert(limbs, 1, self.chosen(), axis=0)
        return self._whole(limbs), np.insert(scores, 1, scores.max() + 1e-3)

    def _behind(self) -> np.ndarray:
        return self.scores - self.scores.max(1, keepdims=True)

    def _whole(self, limbs: np.ndarray) -> np.ndarray:
        """Poses from (poses, pairs, sides, joints, 3). Each ankle takes the nearer foot along."""
        poses = np.tile(self.points, (len(limbs), 1, 1))
        poses[:, LIMBS] = limbs
        moves = limbs[:, 1, :, 2] - self.points[LEGS[2]]
        crossed = limbs[:, 1, :, 2] - self.points[LEGS[2, ::-1]]
        other = (length(crossed) + 1 < length(moves))[..., None]
        feet = np.where(other[..., None], self.points[FEET[::-1]], self.points[FEET])
        feet[..., :2] += np.where(other, crossed, moves)[:, :, None, :2]
        poses[:, FEET] = feet
        return poses


@dataclass(frozen=True)
class Reranker:
    mender: Perceptron  # how far from the network's joints the true ones tend to be
    arms: Perceptron  # the log odds that each of a limb's two sticks is right
    legs: Perceptron

    @classmethod
    def read(cls, path: Path | None = None) -> "Reranker":
        shapes = {
            f"{name}{i}": (inputs + 1, outputs)
            for name, widths in WIDTHS.items()
            for i, (inputs, outputs) in enumerate(pairwise(widths))
        }
        layers = [
            a.astype(np.float32) for a in read_weights(path or SHIPPED, "network", shapes).values()
        ]
        return cls(Perceptron(layers[:3]), Perceptron(layers[3:6]), Perceptron(layers[6:]))

    def arrays(self) -> dict[str, np.ndarray]:
        """The content of a weights file."""
        return {
            f"{name}{i}": a for name in WIDTHS for i, a in enumerate(getattr(self, name).layers)
        }

    def __call__(self, reading: Reading, last: np.ndarray | None = None) -> Ranked | None:
        """None where nothing is in doubt. `last` is the last frame's pose: cells, and scores."""
        own = reading.points[LIMBS].astype(np.float32)
        before = own if last is None else last[LIMBS].astype(np.float32)
        leapt = length(own - before) > (STEP + LEAP) / 2
        if leapt.any((1, 2)).all():  # the whole person has turned or moved: the past is no guide
            before, leapt = own * np.array([1, 1, 0], np.float32), np.zeros_like(leapt)
        doubtful = ((own[..., 2] < DOUBT) | leapt).any((1, 2))
        if not doubtful.any():
            return None
        whole, logits = context(reading.points), heatmaps(reading)
        mended = mend(self.mender, own, whole)
        limbs = candidates(logits, own, mended, before)
        terms = np.concatenate(list(features(limbs, logits, mended).values()), axis=-1)
        scores = np.full(limbs.shape[:2], -np.inf, np.float32)
        scores[:, 0] = 0
        for pair in np.flatnonzero(doubtful):
            scores[pair] = expected((self.arms, self.legs)[pair], terms[pair], whole)
        scores[:, 0] += HEAD_START
        if last is None:
            scores[:, FROM_LAST] = -np.inf
        else:
            leaps = ((length(limbs - before[:, None]) - STEP) / (LEAP - STEP)).clip(0, 1)
            scores -= CONTINUITY * (leaps * before[:, None, ..., 2]).sum((2, 3))
            scores[:, 0] += STEADY
        return Ranked(reading.points, limbs, scores)


def freedom(own: np.ndarray) -> np.ndarray:
    """(..., 2): what the mender's x and y are multiplied by, for limbs (..., sides, joints, 3)."""
    low, high = MENDED_PEAKS
    return ((high - own[..., 2:]) / (high - low)).clip(0, 1) * FLIP


def mend(mender: Perceptron, own: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """The network's limbs, with doubtful joints moved to where the rest of the pose suggests."""
    mended = own.copy()
    mended[..., :2] += mender(whole).reshape(2, 2, 3, 2).swapaxes(0, 1) * freedom(own)
    return mended


def rows(terms: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """A ranker's inputs, from terms (..., candidates, sides, n) and context (..., sides, m)."""
    spread = np.broadcast_to(whole[..., None, :, :], (*terms.shape[:-1], whole.shape[-1]))
    table = np.concatenate([terms, spread], axis=-1, dtype=np.float32)
    return table.reshape(-1, table.shape[-1])


def expected(ranker: Perceptron, terms: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """How many of each candidate's four sticks should be right."""
    return sigmoid(ranker(rows(terms, whole))).reshape(-1, 4).sum(1)
