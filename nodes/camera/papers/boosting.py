"""GentleBoost (Friedman, Hastie and Tibshirani) over small trees, on features that are bytes.

All the nodes at one depth of a tree ask the same question, so that a whole row of windows is
scored without a branch.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit

DEPTH = 5
BINS = 32  # thresholds tried for a feature
SAMPLES, FEATURES = 6000, 96  # that each tree is fitted to, drawn afresh
SHRINKAGE = 0.15
PRIOR = 8.0  # samples' worth of doubt in each leaf


@dataclass(frozen=True, slots=True)
class Forest:
    features: np.ndarray  # (trees, DEPTH): which feature each question is about
    thresholds: np.ndarray  # (trees, DEPTH), uint8
    leaves: np.ndarray  # (trees, 2 ** DEPTH), float32

    def scores(self, values: np.ndarray, starts: np.ndarray, count: int) -> np.ndarray:
        """(rows, count), where row r's feature f is the `count` values from `starts[r, f]` on."""
        return _scores(values, starts[:, self.features], self.thresholds, self.leaves, count)


def gentleboost(
    table: np.ndarray, positive: np.ndarray, trees: int, random: np.random.Generator
) -> Forest:
    """Fit to `table` (features, samples), uint8. Both classes start with the same weight."""
    count, signs = len(positive), np.where(positive, 1, -1).astype(np.float32)
    weights = 1 / np.where(positive, positive.sum(), (~positive).sum())
    starts = np.arange(len(table))[None] * count
    grown = []
    for _ in range(trees):
        weights /= weights.sum()
        drawn = np.searchsorted(weights.cumsum(), (np.arange(SAMPLES) + random.random()) / SAMPLES)
        drawn, tried = drawn.clip(0, count - 1), random.choice(len(table), FEATURES, replace=False)
        asked, thresholds, leaves = _tree(table, tried, drawn, positive[drawn].astype(np.uint8))
        grown.append((asked, thresholds, leaves))
        tree = Forest(asked[None], thresholds[None], leaves[None])
        weights *= np.exp(-signs * tree.scores(table.ravel(), starts, count)[0])
    return Forest(*(np.array(column) for column in zip(*grown, strict=True)))


@njit(cache=True, fastmath=True)
def _tree(
    table: np.ndarray, tried: np.ndarray, drawn: np.ndarray, positive: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The least-squares tree for the `drawn` samples, among the `tried` features."""
    bins = np.empty((len(tried), len(drawn)), np.uint8)
    for f in range(len(tried)):
        row = table[tried[f]]
        for i in range(len(drawn)):
            bins[f, i] = row[np.uint64(drawn[i])] // (256 // BINS)
    asked, thresholds = np.empty(DEPTH, np.int32), np.empty(DEPTH, np.uint8)
    groups = positive.astype(np.uint32)  # twice the leaf's number, plus the class
    for depth in range(DEPTH):
        most, chosen, limit = -1.0, 0, 0
        for f in range(len(tried)):
            gains = _gains(bins[f], groups, 2**depth)
            if gains.max() > most:
                most, chosen, limit = gains.max(), f, int(gains.argmax())
        asked[depth], thresholds[depth] = tried[chosen], (limit + 1) * (256 // BINS) - 1
        groups += (bins[chosen] > limit) * np.uint32(2 << depth)
    counts = np.bincount(groups, minlength=2 << DEPTH)
    means = (counts[1::2] - counts[::2]) / (counts[1::2] + counts[::2] + PRIOR)
    return asked, thresholds, (SHRINKAGE * means).astype(np.float32)


@njit(cache=True, fastmath=True, error_model="numpy")
def _gains(bins: np.ndarray, groups: np.ndarray, leaves: int) -> np.ndarray:
    """The squared error that splitting every leaf after each bin explains."""
    counts = np.zeros((2 * leaves, BINS), np.int32)
    for i in range(len(bins)):
        counts[groups[i], bins[i]] += 1
    for group in range(2 * leaves):
        for i in range(1, BINS):
            counts[group, i] += counts[group, i - 1]
    gains = np.zeros(BINS, np.float32)
    for leaf in range(leaves):
        no, yes = counts[2 * leaf], counts[2 * leaf + 1]
        for i in range(BINS):
            lead, size = yes[i] - no[i], yes[i] + no[i]
            rest_lead, rest = yes[-1] - no[-1] - lead, yes[-1] + no[-1] - size
            gains[i] += lead * lead / (size + PRIOR) + rest_lead * rest_lead / (rest + PRIOR)
    return gains


@njit(cache=True, fastmath=True)
def _scores(
    values: np.ndarray, starts: np.ndarray, thresholds: np.ndarray, leaves: np.ndarray, count: int
) -> np.ndarray:
    scores, reached = np.zeros((len(starts), count), np.float32), np.empty(count, np.uint8)
    for row in range(len(starts)):
        into = scores[row]
        for tree in range(len(leaves)):
            reached[:] = 0
            for depth in range(DEPTH):
                asked, bit = values[starts[row, tree, depth] :], np.uint8(1 << depth)
                limit = thresholds[tree, depth]
                for i in range(count):
                    reached[i] |= bit if asked[i] > limit else np.uint8(0)
            leaf = leaves[tree]
            for i in range(count):
                into[i] += leaf[reached[i]]
    return scores
