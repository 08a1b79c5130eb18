"""An estimator proposes candidates, and a ranker orders them. SVM-Rank learns a linear one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

PAIRS = 4000  # the most that one person contributes; more changes the weights little
ROUNDING = 0.1  # of the margin: the hinge's corner is rounded, so that L-BFGS can be used


class Ranker(Protocol):
    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Scores (candidates,), higher for better poses, from (candidates, features)."""


@dataclass(frozen=True, slots=True)
class Candidates:
    """The poses proposed for one person, in the estimator's own order, its favourite first."""

    points: np.ndarray  # (candidates, joints, 3): x and y in pixels, score from 0 to 1
    scores: np.ndarray | None = None  # (candidates,), by a ranker; None where none was asked

    @property
    def order(self) -> np.ndarray:
        """The candidates' numbers, best first."""
        if self.scores is None:
            return np.arange(len(self.points))
        return np.argsort(-self.scores, kind="stable")

    @property
    def best(self) -> np.ndarray:
        return self.points[0 if self.scores is None else self.scores.argmax()]


@dataclass(frozen=True, slots=True)
class LinearRanker:
    """A weighted sum of the features (Kazemi and Sullivan, eq. 12)."""

    weights: np.ndarray  # (features,)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weights


def svm_rank(
    features: Sequence[np.ndarray],
    quality: Sequence[np.ndarray],
    cost: float = 10.0,
    seed: int = 0,
    leeway: np.ndarray | float = 1.0,
) -> LinearRanker:
    """Learn to put each person's best candidates a margin above the rest (eq. 13 to 15).

    Each person has `features` (candidates, features) and `quality` (candidates,), such as PCP.
    `cost` is the paper's C, for the mean slack and for features of unit spread. `leeway`
    (features,) loosens the regularizer for those that are known to matter.
    """
    from scipy.optimize import minimize

    better, worse, share = _pairs(quality, np.random.default_rng(seed))
    table = np.concatenate([rows - rows.mean(0) for rows in features], dtype=np.float32)
    spread = np.maximum(table.std(0), 1e-6) / leeway
    table /= spread

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = table @ weights.astype(np.float32)
        slack = np.maximum(1 - scores[better] + scores[worse], 0)
        slope = np.minimum(slack / ROUNDING, 1)
        loss = share @ (slope * (slack - slope * ROUNDING / 2))
        pull = share * slope
        pulls = np.bincount(worse, pull, len(table)) - np.bincount(better, pull, len(table))
        gradient = weights + cost * (pulls.astype(np.float32) @ table)
        return weights @ weights / 2 + cost * loss, gradient

    start = np.zeros(table.shape[1])
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 100})
    return LinearRanker(found.x / spread)


def _pairs(quality: Sequence[np.ndarray], random: np.random.Generator) -> list[np.ndarray]:
    """The rows of the better and the worse of each pair, and its share of the loss."""
    pairs, first = [(np.empty(0, int), np.empty(0, int), np.empty(0))], 0
    for values in quality:
        good, bad = np.flatnonzero(values == values.max()), np.flatnonzero(values < values.max())
        count = len(good) * len(bad)
        if count:
            i, j = np.divmod(random.choice(count, min(count, PAIRS), replace=False), len(bad))
            share = np.full(len(i), 1 / len(i) / len(quality))
            pairs.append((first + good[i], first + bad[j], share))
        first += len(values)
    return [np.concatenate(column) for column in zip(*pairs, strict=True)]
