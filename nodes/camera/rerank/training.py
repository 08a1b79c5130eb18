"""Fits the mender and both rankers to the network's own mistakes on labelled pictures."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nodes.camera.arrays import sigmoid
from nodes.camera.boxes import mapped, radius, upright
from nodes.camera.estimator import Look, NetworkEstimator, reader
from nodes.camera.rerank.features import context, features, length
from nodes.camera.rerank.limbs import LIMBS, candidates, heatmaps, modes
from nodes.camera.rerank.perceptron import Perceptron, Question, fit
from nodes.camera.rerank.ranker import DOUBT, WIDTHS, Reranker, freedom, mend, rows
from nodes.downloads import models
from nodes.labels.coco import Person
from nodes.labels.pcp import LIMIT, errors
from nodes.progress import progress
from streamer.errors import PosecastError
from streamer.frame import Frame
from streamer.skeleton import MIRROR

MOST_PEOPLE = 8000  # each takes 0.25 MB while training, and more of them add little
FEWEST_PEOPLE = 20
JITTER = 0.02  # box radii: about how far a followed person's box is off
MOTION = 1.5  # cells: the last frame is played by the mended pose, shaken by this much
NOISE = 0.3  # on the context, or the rankers learn the poses by heart
LISTWISE = 0.3  # the weight of putting the best candidate first, beside that of each stick
ROUNDS, MOST_STEPS = 12, 6000  # passes over the examples, and the most batches
RUN = 120  # examples in a row that stay in one fold, since neighbours may show the same pose


@dataclass(frozen=True, slots=True)
class Example:
    """One reading and its labels, in cells."""

    points: np.ndarray  # (joints, 3)
    logits: np.ndarray  # (pairs, sides, joints, rows, columns), float16
    truth: np.ndarray  # (pairs, sides, joints, 2)


@dataclass(frozen=True, slots=True)
class Table:
    """What the rankers learn from. Each array starts with (examples, pairs, candidates, sides)."""

    limbs: np.ndarray
    terms: np.ndarray
    right: np.ndarray  # for each of two sticks, 0 to 1


def train(people: Sequence[Person], empty: Sequence[Path], seed: int) -> dict[str, np.ndarray]:
    """The arrays of a weights file. Pictures with nobody in them are of no use here."""
    random = np.random.default_rng(seed)
    found = [example for example, _ in examples(people, random)]
    whole = context(np.array([example.points for example in found]))
    table = tabulate(found, unseen_mending(found, random), random)
    arms, legs = (fit_ranker(table, whole, pair, random) for pair in range(2))
    return Reranker(fit_mender(found, random), arms, legs).arrays()


def examples(
    people: Sequence[Person], random: np.random.Generator
) -> Iterator[tuple[Example, Look]]:
    """Two for each person: as `evaluate` sees them, and in a mirror with the box a little off."""
    people = [person for person in people if np.isfinite(person.points[LIMBS]).all()]
    if len(people) < FEWEST_PEOPLE:
        raise PosecastError(
            f"training needs {FEWEST_PEOPLE} people with both arms and both legs labelled, "
            f"but there are {len(people)}"
        )
    kept = np.sort(random.permutation(len(people))[:MOST_PEOPLE])
    estimator = NetworkEstimator(reader(models().landmarks))
    with progress("Running the network", "people", len(kept)) as bar:
        for person in (people[i] for i in kept):
            frame = person.frame()
            look = estimator.settled(frame, upright(person.bounds))
            yield _example(look, person.points), look
            flip, box = np.array([[-1, 0, frame.size[0] - 1], [0, 1, 0]]), look.box()
            box = np.array([mapped(box[0], flip), box[1] * (-1, 1)])
            box += random.normal(0, JITTER * radius(box), (2, 2))
            look = estimator.look(_mirrored(frame), box)
            yield _example(look, mapped(person.points[MIRROR], flip)), look
            bar.update()


def fit_mender(found: Sequence[Example], random: np.random.Generator) -> Perceptron:
    """Least distance to the labels, whichever way round the network has left and right."""
    points, truth = np.array([e.points for e in found]), np.array([e.truth for e in found])
    own, whole = points[:, LIMBS], context(points)
    straight, crossed = truth - own[..., :2], truth[:, :, ::-1] - own[..., :2]
    exchanged = length(crossed).sum((2, 3)) < length(straight).sum((2, 3))
    wanted = np.where(exchanged[..., None, None, None], crossed, straight).swapaxes(1, 2)
    free = freedom(own).swapaxes(1, 2)

    def lesson(batch: np.ndarray) -> Question:
        def slope(outputs: np.ndarray) -> np.ndarray:
            off = outputs.reshape(free[batch].shape) * free[batch] - wanted[batch]
            pull = off / np.sqrt(length(off)[..., None] ** 2 + 0.3)
            return (free[batch] * pull).reshape(outputs.shape) / len(batch)

        return _shaken(whole[batch], NOISE / 6, random).reshape(2 * len(batch), -1), slope

    steps = _steps(len(found), 32)
    return fit(WIDTHS["mender"], lesson, random.choice(len(found), (steps, 64)), random)


def unseen_mending(found: Sequence[Example], random: np.random.Generator) -> np.ndarray:
    """Each example's limbs by a mender that never saw it, or the rankers would trust it too far."""
    folds = np.arange(len(found)) // min(RUN, len(found) // 2) % 2
    menders = [
        fit_mender([found[i] for i in np.flatnonzero(folds != fold).tolist()], random)
        for fold in range(2)
    ]
    return np.array(
        [
            mend(menders[f], e.points[LIMBS], context(e.points))
            for e, f in zip(found, folds, strict=True)
        ]
    )


def tabulate(found: Sequence[Example], mended: np.ndarray, random: np.random.Generator) -> Table:
    columns = []
    for example, limbs in zip(found, mended, strict=True):
        last, logits = limbs.copy(), example.logits.astype(np.float32)
        last[:, :, 1:, :2] += random.normal(0, MOTION, (2, 2, 2, 2))
        own = example.points[LIMBS]
        options = candidates(logits, modes(logits, own), own, limbs, last)
        terms = np.concatenate(list(features(options, logits, limbs).values()), -1, dtype="f2")
        off = errors(_sticks(example.truth[:, None]), _sticks(options))
        columns.append((options, terms, sigmoid(10 * (LIMIT - off)).astype(np.float32)))
    return Table(*map(np.array, zip(*columns, strict=True)))


def fit_ranker(
    table: Table, whole: np.ndarray, pair: int, random: np.random.Generator
) -> Perceptron:
    """Log loss on each stick, and on which candidate has the most right."""

    def lesson(batch: np.ndarray) -> Question:
        def slope(outputs: np.ndarray) -> np.ndarray:
            right = table.right[batch, pair]
            chance = sigmoid(outputs.reshape(right.shape))
            listwise = (_shares(chance) - _shares(right)) * chance * (1 - chance)
            each = (chance - right) / right.shape[1]
            return (each + LISTWISE * listwise).reshape(outputs.shape) / len(batch)

        return rows(table.terms[batch, pair], _shaken(whole[batch], NOISE, random)), slope

    # Sure poses are ranked too when they leap, but they teach little.
    weight = np.where(table.limbs[:, pair, 0, ..., 2].min((1, 2)) < DOUBT, 1, 0.3)
    batches = random.choice(len(whole), (_steps(len(whole), 16), 16), p=weight / weight.sum())
    widths = table.terms.shape[-1] + whole.shape[-1], *WIDTHS["arms"][1:]
    return fit(widths, lesson, batches, random)


def _example(look: Look, labels: np.ndarray) -> Example:
    points, logits = look.reading.points.astype(np.float32), heatmaps(look.reading)
    return Example(points, logits.astype(np.float16), look.in_cells(labels)[LIMBS])


def _mirrored(frame: Frame) -> Frame:
    return replace(frame, turn=frame.turn * [[-1], [1]])


def _sticks(limbs: np.ndarray) -> np.ndarray:
    return np.stack([limbs[..., :-1, :2], limbs[..., 1:, :2]], axis=-2)


def _shares(right: np.ndarray) -> np.ndarray:
    odds = np.exp(4 * right.sum((2, 3), keepdims=True))
    return odds / odds.sum(1, keepdims=True)


def _shaken(terms: np.ndarray, noise: float, random: np.random.Generator) -> np.ndarray:
    return terms + noise * random.standard_normal(terms.shape, np.float32)


def _steps(count: int, batch: int) -> int:
    return int(np.clip(ROUNDS * count // batch, 300, MOST_STEPS))
