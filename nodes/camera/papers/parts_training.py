"""Training `parts`: the mixture, and a ranker that learns from its mistakes on unseen people."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from nodes.camera.papers.examples import Example, examples, folds, nobodies
from nodes.camera.papers.following import marks
from nodes.camera.papers.mixture import CELL, PART_JOINTS, TALL, Mixture, Poses
from nodes.camera.papers.mixture_training import Learner
from nodes.camera.papers.parts import CANDIDATES, pyramid, skeletons
from nodes.camera.papers.patch import turned
from nodes.camera.papers.richer import TRUSTED, features
from nodes.camera.ranking import LinearRanker, svm_rank
from nodes.labels.coco import Person
from nodes.labels.pcp import pcp
from nodes.progress import progress

REACH, SIDE = 0.3, TALL * CELL * 5 // 4  # what is kept of a picture: enough to turn and zoom it
FOLDS = 3
FOLD_STEPS, STEPS = 12, 40  # for each person, in a fold's mixture and in the final one
MOST_PEOPLE = 400  # beyond which training takes no more steps
MOST_EMPTY = 400
VIEWS = 720  # of people, for the ranker, and at most four of each
COST = 2.0
LEADERS, ROUNDS = 60, 2  # poses whose pairs join the constraints, in each round
LEEWAY = 10  # for the mixture's score and the segmentation's, which carry the most


@dataclass(frozen=True, slots=True)
class Ranking:
    """The candidates for one view of a person whom the mixture had not seen."""

    fold: int
    poses: Poses
    features: np.ndarray
    quality: np.ndarray  # PCP


def train(people: Sequence[Person], empty: Sequence[Path], seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    known = examples(people, PART_JOINTS, REACH, SIDE)
    nobody = nobodies(empty, known, random, MOST_EMPTY)
    learner = Learner.of(known, random)
    rankings, empty_scores = cross_validated(learner, known, nobody, random)
    steps = STEPS * min(len(known), MOST_PEOPLE)
    with progress("Training the mixture", "steps", steps) as bar:
        mixture = learner.fit(known, nobody, steps, random, bar.update)
    with progress("Training the ranker"):
        ranker = fit_ranker(rankings, seed)
    margins = [
        each.size.max() / max(np.ptp(each.points[PART_JOINTS], axis=0).max(), 1) for each in known
    ]
    return asdict(mixture) | {
        "ranker": ranker.weights,
        "marks": marks(empty_scores, np.array([r.poses.scores[0] for r in rankings])),
        "margin": np.median(margins),
    }


def fit_ranker(
    rankings: Sequence[Ranking], seed: int, used: np.ndarray | None = None
) -> LinearRanker:
    """SVM-Rank on the pairs among the leading poses, first the mixture's and then its own.

    All pairs would teach it to tell middling poses from bad ones. `used` marks the features.
    """
    count = rankings[0].features.shape[1]
    leeway = np.where(np.isin(range(count), TRUSTED), LEEWAY, 1.0)
    columns = np.arange(count) if used is None else np.flatnonzero(used)
    weights, kept = np.eye(count)[0], np.zeros((len(rankings), CANDIDATES), bool)
    for _ in range(ROUNDS):
        tables, qualities = [], []
        for ranking, rows in zip(rankings, kept, strict=True):
            rows[np.argsort(-ranking.features @ weights)[:LEADERS]] = True
            tables.append(ranking.features[rows][:, columns])
            qualities.append(ranking.quality[rows])
        weights[columns] = svm_rank(tables, qualities, COST, seed, leeway[columns]).weights
    return LinearRanker(weights)


def cross_validated(
    learner: Learner,
    known: Sequence[Example],
    nobody: Sequence[Example],
    random: np.random.Generator,
) -> tuple[list[Ranking], np.ndarray]:
    """Each fold's rankings, and scores for empty boxes, by a mixture trained on the other folds."""
    rankings, empty_scores = [], []
    steps, views = FOLD_STEPS * min(len(known), MOST_PEOPLE), min(VIEWS, 4 * len(known)) // FOLDS
    with progress("Cross-validating", "steps", FOLDS * (steps + views)) as bar:
        for fold, held in enumerate(folds(len(known), FOLDS)):
            used = [each for i, each in enumerate(nobody) if i % FOLDS != fold] or nobody
            mixture = learner.fit(list(compress(known, ~held)), used, steps, random, bar.update)
            unseen = [known[i] for i in random.permutation(np.flatnonzero(held))]
            for view in range(views):
                repeat, i = divmod(view, len(unseen))
                rankings.append(_ranking(mixture, unseen[i], fold, repeat, random))
                bar.update()
            for each in nobody[fold::FOLDS]:
                levels = pyramid(each.frame, each.centre, each.size, np.eye(2))
                empty_scores.append(mixture.n_best(levels, 1).scores[0])
    return rankings, np.array(empty_scores)


def _ranking(
    mixture: Mixture, example: Example, fold: int, repeat: int, random: np.random.Generator
) -> Ranking:
    """A person is seen plain, then mirrored, and from then on a little turned."""
    mirrored = repeat % 2 == 1
    axes = turned(random.normal(0, 0.08) * (repeat > 1), mirrored)
    levels = pyramid(example.frame, example.centre, example.size, axes)
    poses = mixture.n_best(levels, CANDIDATES)
    person = Person(Path(), np.empty(4), example.labels(mirrored))
    quality = pcp(person, skeletons(poses, np.ones(poses.each(poses.pieces).shape[:2])))
    return Ranking(fold, poses, features(poses, levels[len(levels) // 2]), quality)
