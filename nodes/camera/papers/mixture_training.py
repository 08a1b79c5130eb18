"""The mixture of parts as a structured SVM, by averaged stochastic subgradient descent.

Each step finds the pose that most violates its margin, in a labelled picture or in one with nobody
in it, and moves the weights from that pose towards the labelled one.
"""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy.cluster.vq import vq

from nodes.camera.papers.examples import Example, any_of
from nodes.camera.papers.mixture import (
    DEPTH,
    PARENTS,
    PARTS,
    TALL,
    Level,
    Mixture,
    part_places,
)
from nodes.camera.papers.patch import turned
from nodes.camera.papers.tree import REACH, TYPES

TURN, STRETCH = 0.15, 0.08  # the spread of the random turns (radians) and log scales of examples
NEAR, FAR = 1.0, 3.0  # cells from its label at which a part starts to lose, and has lost all
RIDGE = 1.0  # of the mean variance, added to the features' covariance before whitening
RATES = (0.2, 0.001, 0.005)  # of templates, deformations, and type scores
DECAY = 1e-3  # of the templates, each step: the SVM's regularizer
SLACKEST = -0.005  # the weight of a squared offset stays below this, so springs pull
EMPTY_EVERY = 6  # steps between pictures with nobody in them
AVERAGE_EVERY = 10


def jittered(example: Example, random: np.random.Generator) -> tuple[Level, np.ndarray]:
    """A random view of a person, and the labelled places (parts, 2) in its cells."""
    mirrored = random.random() < 0.5
    axes = turned(random.normal(0, TURN), mirrored) * np.exp(random.normal(0, STRETCH))
    centre = example.centre + random.uniform(-0.5, 0.5, 2) * example.size.max() / TALL
    level = Level.of(example.frame, centre, example.size, axes)
    return level, level.to_cells(part_places(example.labels(mirrored)))


@dataclass(frozen=True, slots=True)
class Learner:
    """What all runs on one set of labels share."""

    start: Mixture
    mean: np.ndarray  # (DEPTH,), of windows
    whitening: np.ndarray  # (DEPTH, DEPTH): HOG's cells are so correlated that plain steps crawl

    @classmethod
    def of(cls, examples: Sequence[Example], random: np.random.Generator) -> "Learner":
        windows, offsets = [], []
        for i in random.integers(len(examples), size=600):
            level, places = jittered(examples[i], random)
            rows, columns = _rounded(places, level).T
            windows.append(level.windows[rows, columns])
            offsets.append(_directions(places))
        sample = np.concatenate(windows)
        covariance = np.cov(sample.T, dtype=np.float32)
        ridge = RIDGE * covariance.trace() / DEPTH + 1e-6
        whitening = np.linalg.inv(covariance + ridge * np.eye(DEPTH))
        whitening /= np.sum(whitening * covariance) + 1e-6
        anchors = np.array([_clusters(each, random) for each in np.swapaxes(offsets, 0, 1)])
        start = Mixture(
            np.zeros((len(PARTS), TYPES, DEPTH), np.float32),
            anchors,
            np.full((len(PARTS), TYPES, 2, 2), (0, -0.05)),
            np.zeros((len(PARTS), TYPES, TYPES), np.float32),
            np.zeros((len(PARTS), TYPES), np.float32),
        )
        return cls(start, sample.mean(0), whitening.astype(np.float32))

    def fit(
        self,
        examples: Sequence[Example],
        empty: Sequence[Example],
        steps: int,
        random: np.random.Generator,
        tick: Callable[[], object],
    ) -> Mixture:
        """The mean of the weights over the later steps."""
        model, mean, kept = Mixture(*astuple(self.start)), Mixture(*astuple(self.start)), 0
        for step in range(steps):
            level, places = jittered(any_of(examples, random), random)
            truth = self._states(places, level)
            centred = replace(model, biases=model.biases - model.templates @ self.mean)
            looks, springs = centred.looks(level), centred.springs()
            needed = centred.terms(looks, springs, truth).sum()
            rivals = [(level, looks + _losses(places, looks.shape[2:]))]
            if step % EMPTY_EVERY == 0:
                nobody, _ = jittered(any_of(empty, random), random)
                rivals.append((nobody, centred.looks(nobody) + np.float32(0.5)))
            for where, rival_looks in rivals:
                rival, score = centred.best(rival_looks, springs)
                if score > needed:
                    self._move(model, level, truth, 1)
                    self._move(model, where, rival, -1)
            np.minimum(model.bends[..., 1], SLACKEST, out=model.bends[..., 1])
            model.templates[:] *= 1 - DECAY
            if step >= steps // 3 and step % AVERAGE_EVERY == 0:
                kept += 1
                for name in ("templates", "bends", "pairs", "biases"):
                    getattr(mean, name)[:] += (getattr(model, name) - getattr(mean, name)) / kept
            tick()
        return replace(mean, biases=mean.biases - mean.templates @ self.mean)

    def _states(self, places: np.ndarray, level: Level) -> np.ndarray:
        off = _directions(places)[:, None] - self.start.anchors
        return np.column_stack([_rounded(places, level), (off**2).sum(2).argmin(1)])

    def _move(self, model: Mixture, level: Level, states: np.ndarray, sign: int) -> None:
        """Add the features of a pose to the weights."""
        rows, columns, kinds = states.T
        templates, bends, types = (sign * rate for rate in RATES)
        windows = level.windows[rows, columns] - self.mean
        model.templates[PARTS, kinds] += (templates * windows) @ self.whitening
        d = (states - states[PARENTS])[:, :2].clip(-REACH, REACH) - model.anchors[PARTS, kinds]
        model.bends[PARTS, kinds] += bends * np.stack([d, d * d / 4], axis=-1)
        model.pairs[PARTS[1:], kinds[PARENTS[1:]], kinds[1:]] += types
        model.biases[PARTS, kinds] += types


def _directions(places: np.ndarray) -> np.ndarray:
    """What types are told apart by: each part's offset from its parent; the head's for the neck."""
    offsets = places - places[PARENTS]
    offsets[0] = offsets[1]
    return offsets


def _clusters(offsets: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """k-means, in which a centre that loses all its members stays where it is."""
    centres = random.choice(offsets, TYPES, replace=False)
    for _ in range(20):
        nearest, _ = vq(offsets, centres)
        for kind in np.unique(nearest):
            centres[kind] = offsets[nearest == kind].mean(0)
    return centres


def _rounded(places: np.ndarray, level: Level) -> np.ndarray:
    return np.rint(places).astype(int).clip(0, np.array(level.windows.shape[:2]) - 1)


def _losses(places: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(parts, 1, rows, columns): what each part loses by being in each cell."""
    dy, dx = (np.arange(n) - places[:, i, None] for i, n in enumerate(shape))
    off = np.sqrt(dy[:, :, None] ** 2 + dx[:, None] ** 2, dtype=np.float32)
    return ((off - NEAR) / (FAR - NEAR)).clip(0, 1)[:, None]
