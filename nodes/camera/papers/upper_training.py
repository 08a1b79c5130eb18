"""Training `upper-body`: boosted detectors with mined negatives, then the terms between parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import compress
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from nodes.camera.papers.boosting import Forest, gentleboost
from nodes.camera.papers.closeup import Closeup
from nodes.camera.papers.detectors import DETECTED, TURNS, Part
from nodes.camera.papers.examples import Example, examples, folds, nobodies
from nodes.camera.papers.following import marks
from nodes.camera.papers.graph import ALIKE, BINS, JOINED, NODES, TERMS, Beliefs, Graph
from nodes.camera.papers.patch import turned
from nodes.camera.papers.upper import presence
from nodes.labels.coco import Person
from nodes.labels.pcp import sticks
from nodes.progress import progress
from streamer.skeleton import ARMS, LEGS, indices

NEEDED = np.concatenate([ARMS.ravel(), LEGS[0], indices("head_top", "neck")])
SHIFT, STRETCH, TURN = 0.04, 0.08, 0.06  # the spread of a window's jitter: widths, log, radians
# Distances from a label, in window widths, as the mean over a stick's two ends.
RIGHT, WRONG = 0.1, 0.15  # beyond RIGHT no window is a positive, and within WRONG no negative
POSITIVES, NEGATIVES = 4, 12  # windows of each part from one view of a person
TREES = {"torso": 150, "head": 150, "upper_arm": 500, "forearm": 1000}
MININGS, FOLDS, MOST_EMPTY = 2, 3, 60
EPOCHS, RATE = 2, 0.02  # of the terms between parts

Samples = dict[str, list[tuple[int, np.ndarray, np.ndarray]]]  # person, features and classes


def train(people: Sequence[Person], empty: Sequence[Path], seed: int) -> dict[str, np.ndarray]:
    random = np.random.default_rng(seed)
    known = examples(people, NEEDED, reach=1.3, side=100)
    with progress("Mining negatives", "views", (MININGS + 1) * len(known)) as bar:
        samples = mined(known, random, bar.update)
    # The terms must learn how far to trust detectors that have not seen the picture.
    graphs = []
    with progress("Cross-validating", "views", len(known)) as bar:
        for held in folds(len(known), FOLDS):
            forests = boosted(samples, ~held, random)
            for person in compress(known, held):
                closeup, labelled = view(person, random)
                graphs.append((Graph.of(closeup, forests), labelled))
                bar.update()
    with progress("Training the terms between parts", "steps", EPOCHS * len(graphs)) as bar:
        arrays = fit_terms(graphs, True, random, bar.update)
    with progress("Training the detectors"):
        forests = boosted(samples, np.ones(len(known), bool), random)
        nobody = nobodies(empty, known, random, MOST_EMPTY)
        empty_scores = [presence(Graph.of(view(each, random)[0], forests)) for each in nobody]
    for part, forest in forests.items():
        arrays |= {f"{part}_{name}": array for name, array in asdict(forest).items()}
    scores = [presence(graph) for graph, _ in graphs]
    return arrays | {"marks": marks(np.array(empty_scores), np.array(scores))}


def view(example: Example, random: np.random.Generator) -> tuple[Closeup, np.ndarray]:
    """A person in a jittered window, and the labelled stick (nodes, 2, 2) of each node."""
    mirrored, width = random.random() < 0.5, example.size[0]
    top = example.centre - (0, example.size[1] / 2) + random.normal(0, SHIFT * width, 2)
    axes = turned(random.normal(0, TURN), mirrored) * width * np.exp(random.normal(0, STRETCH))
    closeup = Closeup.of(example.frame, top, axes)
    labelled = sticks(closeup.to_places(example.labels(mirrored)))[: len(NODES)]
    labelled[1] = labelled[1, ::-1]  # the head starts at the neck
    return closeup, labelled


def mined(
    people: Sequence[Example], random: np.random.Generator, tick: Callable[[], object]
) -> Samples:
    """Windows to learn from: first with random negatives, then with those that score best."""
    samples: Samples = {part.name: [] for part in DETECTED}
    forests = None
    for mining in range(MININGS + 1):
        if mining:
            forests = boosted(samples, np.ones(len(people), bool), random, share=0.2)
        for number, person in enumerate(people):
            closeup, labelled = view(person, random)
            for (part, mirrored), stick in zip(NODES, labelled, strict=True):
                strips = part.strips(closeup.seen(mirrored))
                scores = part.scores(forests[part.name], strips).ravel() if forests else None
                windows, classes = _chosen(part, stick * (1 - 2 * mirrored, 1), scores, random)
                samples[part.name].append((number, part.features(strips, windows), classes))
            tick()
    return samples


def boosted(
    samples: Samples, used: np.ndarray, random: np.random.Generator, share: float = 1
) -> dict[str, Forest]:
    """Detectors from the people marked in `used`, with a `share` of the usual trees."""
    forests = {}
    for name, rows in samples.items():
        _, features, classes = zip(*(row for row in rows if used[row[0]]), strict=True)
        table = np.ascontiguousarray(np.concatenate(features).T)
        forests[name] = gentleboost(
            table, np.concatenate(classes), int(share * TREES[name]), random
        )
    return forests


def _chosen(
    part: Part, stick: np.ndarray, scores: np.ndarray | None, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Windows near the labelled stick and far from it, and which of them are the near ones."""
    off = _distances(part.sticks, stick)
    near = np.argpartition(off, POSITIVES)[:POSITIVES]
    near, far = (
        near[off[near] < max(RIGHT, min(off.min() + 1e-6, WRONG))],
        np.flatnonzero(off > WRONG),
    )
    if scores is not None:  # drawn by their scores, which is more varied than the very best
        noisy = scores[far] + random.gumbel(0, 0.5, len(far))
        far = far[np.argpartition(-noisy, NEGATIVES)[:NEGATIVES]]
    windows = np.concatenate([near, random.choice(far, NEGATIVES, replace=False)])
    return windows, np.arange(len(windows)) < len(near)


def _distances(candidates: np.ndarray, stick: np.ndarray) -> np.ndarray:
    x, y, u, v = (candidates.reshape(-1, 4) - stick.ravel()).T
    return (np.sqrt(x * x + y * y) + np.sqrt(u * u + v * v)) / 2


def fit_terms(
    graphs: Sequence[tuple[Graph, np.ndarray]],
    alike: bool,
    random: np.random.Generator,
    tick: Callable[[], object],
) -> dict[str, np.ndarray]:
    """Raise the labels' conditional likelihood, as Ramanan and Sminchisescu do, with RMSProp."""
    terms = {name: np.zeros(shape, np.float32) for name, shape in TERMS.items()}
    terms["detectors"] += 0.5
    terms["forearm_offsets"] -= np.hypot(*(np.indices((BINS, BINS)) - BINS // 2))
    order = np.concatenate([random.permutation(len(graphs)) for _ in range(EPOCHS)])
    power = dict.fromkeys(terms, 0.0)
    for step, i in enumerate(order):
        graph, labelled = graphs[i]
        for name, slope in _slopes(graph, labelled, terms, alike).items():
            slope = _smoothed(name, slope)
            power[name] += (np.abs(slope).max() ** 2 - power[name]) / min(step + 1, 50)
            rate = RATE * (1 - step / len(order)) * (1 if slope.ndim == 1 else 5)
            terms[name] += rate * slope / np.sqrt(power[name] + 1e-12)
        tick()
    return terms


def _slopes(
    graph: Graph, labelled: np.ndarray, terms: Mapping[str, np.ndarray], alike: bool
) -> dict[str, np.ndarray]:
    """Each term's mean when candidates must be near their labels, less its mean when free."""
    unary, pairwise = graph.unary(terms), graph.pairwise(terms, alike)
    near = [
        scores - (2 * _distances(node.sticks, stick) / RIGHT) ** 2 / 2
        for scores, node, stick in zip(unary, graph.nodes, labelled, strict=True)
    ]
    held, free = Beliefs(near, pairwise), Beliefs(unary, pairwise)
    slopes = {name: np.zeros(shape) for name, shape in TERMS.items()}
    for i, (part, _) in enumerate(NODES):
        slopes["detectors"][DETECTED.index(part)] += (held.of(i) - free.of(i)) @ graph.nodes[
            i
        ].scores
    for edge in pairwise:
        change = held.of_both(edge) - free.of_both(edge)
        if edge in JOINED:
            for name, bins in graph.bins(edge).items():
                slopes[name].ravel()[:] += np.bincount(
                    bins.ravel(), change.ravel(), slopes[name].size
                )
        else:
            slopes["colours"][ALIKE.index(edge)] = (change * graph.likeness(edge)).sum()
    return slopes


def _smoothed(name: str, slope: np.ndarray) -> np.ndarray:
    """Neighbouring bins learn together, since few pictures fall in each."""
    if name.endswith("offsets"):
        return gaussian_filter(slope, 1.0, mode="nearest")
    if name.endswith("shapes"):
        shape = [n for size in slope.shape for n in (-(-size // TURNS), min(size, TURNS))]
        modes = ["nearest", "wrap"] * 2
        return gaussian_filter(slope.reshape(shape), 1.0, mode=modes).reshape(slope.shape)
    return slope
