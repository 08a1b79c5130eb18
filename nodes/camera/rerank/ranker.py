"""Chooses among the candidates for arms and for legs, and keeps the close runners-up."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from nodes.camera.arrays import fetched, sigmoid
from nodes.camera.reading import WRONG_PEAK, Reading
from nodes.camera.rerank.features import CONTEXT_TERMS, FLIP, GROUPS, context, features, length
from nodes.camera.rerank.limbs import FROM_LAST, LIMBS, alone, candidates, heatmaps, modes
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
HEAD_START = 0.1  # added to its own pose's score
NUDGE = 0.6  # the share of a small move that is made
STEP, LEAP = 3.0, 8.0  # a joint that moves less in a frame costs nothing, and one further no more
CONTINUITY = 0.15  # what such a leap costs, if the joint was certain in the last frame
STEADY = 0.4  # a further head start in video, where a needless change is a jump in the track
APART = 3.0  # a runner-up is at least this far from the chosen joints of both sides
CLOSE = 0.65  # and scores at most this much less
FEET = LEGS[3:].T  # (sides, joints)
_WITHOUT_A_PAST = np.where(FROM_LAST, -np.inf, 0).astype(np.float32)


@dataclass(frozen=True, slots=True)
class Ranked:
    """One person's candidates, in cells. For a batch, every array has one more axis in front."""

    points: np.ndarray  # (joints, 3): the network's pose
    limbs: np.ndarray  # (pairs, candidates, sides, joints, 3)
    scores: np.ndarray  # (pairs, candidates)

    def chosen(self) -> np.ndarray:
        """(pairs, sides, joints, 3): the best candidate, drawn towards good ones near it."""
        best, own = self._picked(self.scores[..., None, None]), self.limbs[..., 0, :, :, :]
        near = np.exp(-((length(self.limbs - alone(best)) / BLEND) ** 2) / 2)
        weight = (np.exp(SHARPNESS * self._behind())[..., None, None] * near)[..., None]
        move = (weight * self.limbs).sum(-4) / weight.sum(-4) - own
        share = np.interp(length(move), (BLEND - 2, BLEND), (NUDGE, 1))
        return own + share[..., None] * move

    def verdict(self) -> tuple[np.ndarray, np.ndarray]:
        """The pose and its runners-up, each (joints, 3). A peak of 0 says that there is none."""
        chosen, runners_up = self.chosen(), np.zeros_like(self.points)
        both = alone(np.stack([chosen, chosen[..., ::-1, :, :]], dtype=np.float32))
        apart = length(self.limbs - both).min(0)
        behind = np.where(apart > APART, self._behind()[..., None, None], -np.inf)
        second = self._picked(behind)
        second[..., 2] = np.maximum(second[..., 2], WRONG_PEAK) * (behind.max(-3) > -CLOSE)
        runners_up[..., LIMBS, :] = second
        return self._whole(chosen), runners_up

    def poses(self) -> tuple[np.ndarray, np.ndarray]:
        """One person's poses and scores: the network's, the chosen one, then every combination."""
        usable = [np.flatnonzero(np.isfinite(row)) for row in self.scores]
        arms, legs = (grid.ravel() for grid in np.meshgrid(*usable))
        limbs = np.stack([self.limbs[0, arms], self.limbs[1, legs]], axis=1)
        scores = self.scores[0, arms] + self.scores[1, legs]
        limbs = np.insert(limbs, 1, self.chosen(), axis=0)
        return self._whole(limbs), np.insert(scores, 1, scores.max() + 1e-3)

    def _behind(self) -> np.ndarray:
        return self.scores - self.scores.max(-1, keepdims=True)

    def _picked(self, merits: np.ndarray) -> np.ndarray:
        """Each joint of the candidate that leads in `merits` (pairs, candidates, sides, joints)."""
        best = merits.argmax(-3, keepdims=True)[..., None]
        return np.take_along_axis(self.limbs, best, -4)[..., 0, :, :, :]

    def _whole(self, limbs: np.ndarray) -> np.ndarray:
        """Poses from (..., pairs, sides, joints, 3). Each ankle takes the nearer foot along."""
        poses = np.zeros((*limbs.shape[:-4], 1, 1)) + self.points
        ankles, feet = poses[..., LEGS[2], :], poses[..., FEET, :]
        moves, crossed = (limbs[..., 1, :, 2, :] - each for each in (ankles, ankles[..., ::-1, :]))
        other = (length(crossed) + 1 < length(moves))[..., None]
        feet = np.where(other[..., None], feet[..., ::-1, :, :], feet)
        feet[..., :2] += np.where(other, crossed, moves)[..., None, :2]
        poses[..., LIMBS, :], poses[..., FEET, :] = limbs, feet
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
        """None where nothing is in doubt.

        `last` is the last frame's pose: cells, and scores, which are all 0 where there is none.
        """
        last = 0 * reading.points if last is None else last
        doubtful, before = doubts(reading.points, last)
        if not doubtful.any():
            return None
        own, whole = reading.points[..., LIMBS, :].astype(np.float32), context(reading.points)
        maps, mended = heatmaps(reading), mend(self.mender, own, whole)
        peaks, logits = modes(maps, own), fetched(maps)
        limbs = candidates(logits, peaks, own, mended, before)
        terms = np.concatenate(list(features(limbs, logits, mended).values()), axis=-1)
        scores = self._scores(terms, whole, doubtful) + _continuity(limbs, before, last)
        return Ranked(reading.points, limbs, scores)

    def _scores(self, terms: np.ndarray, whole: np.ndarray, doubtful: np.ndarray) -> np.ndarray:
        """A pair that is not in doubt has only the network's own candidate."""
        scores = np.full(terms.shape[:-2], -np.inf, np.float32)
        scores[..., 0] = 0
        for pair, ranker in enumerate((self.arms, self.legs)):
            if (asked := doubtful[..., pair]).any():
                scores[asked, pair] = expected(ranker, terms[asked, pair], whole[asked])
        scores[..., 0] += HEAD_START
        return scores


def doubts(points: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which pairs (..., pairs) are worth ranking, and the last frame's limbs as a guide."""
    own, before = (pose[..., LIMBS, :].astype(np.float32) for pose in (points, last))
    leapt = length(own - before).max((-2, -1)) > (STEP + LEAP) / 2
    # Where the whole person has turned or moved, the past is no guide.
    guided = _has_past(last) & ~np.all(leapt, -1, keepdims=True)
    before = np.where(guided[..., None, None, None], before, own * np.array([1, 1, 0], np.float32))
    return (own[..., 2].min((-2, -1)) < DOUBT) | (leapt & guided), before


def _continuity(limbs: np.ndarray, before: np.ndarray, last: np.ndarray) -> np.ndarray:
    """What the last frame, or the lack of one, adds to the scores (..., pairs, candidates)."""
    leaps = ((length(limbs - alone(before)) - STEP) / (LEAP - STEP)).clip(0, 1)
    gains = -CONTINUITY * (leaps * alone(before)[..., 2]).sum((-2, -1))
    gains[..., 0] += STEADY
    return np.where(_has_past(last)[..., None], gains, _WITHOUT_A_PAST)


def _has_past(last: np.ndarray) -> np.ndarray:
    return last[..., 2].max(-1, keepdims=True) > 0


def freedom(own: np.ndarray) -> np.ndarray:
    """(..., 2): what the mender's x and y are multiplied by, for limbs (..., sides, joints, 3)."""
    low, high = MENDED_PEAKS
    return ((high - own[..., 2:]) / (high - low)).clip(0, 1) * FLIP


def mend(mender: Perceptron, own: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """The network's limbs, with doubtful joints moved to where the rest of the pose suggests."""
    mended, moves = own.copy(), mender(whole.reshape(-1, whole.shape[-1]))
    mended[..., :2] += moves.reshape(*own.shape[:-1], 2).swapaxes(-4, -3) * freedom(own)
    return mended


def rows(terms: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """A ranker's inputs, from terms (..., candidates, sides, n) and context (..., sides, m)."""
    spread = np.broadcast_to(whole[..., None, :, :], (*terms.shape[:-1], whole.shape[-1]))
    table = np.concatenate([terms, spread], axis=-1, dtype=np.float32)
    return table.reshape(-1, table.shape[-1])


def expected(ranker: Perceptron, terms: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """How many of each candidate's four sticks should be right."""
    return sigmoid(ranker(rows(terms, whole))).reshape(*terms.shape[:-2], 4).sum(-1)
