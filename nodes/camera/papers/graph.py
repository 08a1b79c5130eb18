"""The six parts' pruned candidates, the terms between them, and loopy belief propagation.

Sections 4.3 to 5 of Setia et al. A right arm is found, and scored, as a left one in a mirror.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import maximum_filter

from nodes.camera import colour
from nodes.camera.papers.boosting import Forest
from nodes.camera.papers.closeup import COLUMNS, ROWS, Closeup, to_cells
from nodes.camera.papers.detectors import DETECTED, FOREARM, HEAD, TORSO, UPPER_ARM, Part

# Each node's detector, and whether it looks in the mirror.
NODES = (
    (TORSO, False),
    (HEAD, False),
    (UPPER_ARM, False),
    (UPPER_ARM, True),
    (FOREARM, False),
    (FOREARM, True),
)
JOINED = ((0, 1), (0, 2), (0, 3), (2, 4), (3, 5))  # parent and child
ALIKE = ((2, 3), (4, 5))
BIN, BINS = 1 / 16, 17  # of a child's offset from its parent: window widths, and bins each way
ON_FOREGROUND = 0.25  # of an arm's patch
STRONG = 0.0  # the detector's score above which an arm is kept off the foreground too
ROUNDS, SETTLED = 10, 1e-3  # belief propagation stops when no message changes by more

# The learned terms. Each child has two tables: by its offset, and by both parts' shapes.
TERMS: dict[str, tuple[int, ...]] = {"detectors": (len(DETECTED),), "colours": (len(ALIKE),)}
for _parent, _child in ((TORSO, HEAD), (TORSO, UPPER_ARM), (UPPER_ARM, FOREARM)):
    TERMS[f"{_child.name}_offsets"] = (BINS, BINS)
    TERMS[f"{_child.name}_shapes"] = (len(_parent.shapes), len(_child.shapes))

Edge = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Node:
    """The candidates for one part."""

    sticks: np.ndarray  # (candidates, 2, 2), never mirrored
    shapes: np.ndarray  # (candidates,): numbers in the part's `shapes`
    scores: np.ndarray  # (candidates,), by the detector
    colours: np.ndarray  # (candidates, bins): histograms


@dataclass(frozen=True, slots=True)
class Graph:
    nodes: Sequence[Node]
    colours: np.ndarray  # the histogram of the whole close-up

    @classmethod
    def of(
        cls, closeup: Closeup, forests: Mapping[str, Forest], foreshorten: bool = True
    ) -> "Graph":
        nodes = []
        for part, mirrored in NODES:
            scores = part.scores(forests[part.name], part.strips(closeup.seen(mirrored)))
            if not foreshorten:
                scores[: -len(part.turns)] = -np.inf
            nodes.append(_pruned(part, mirrored, scores, closeup))
        whole = colour.histograms(closeup.chroma.reshape(1, -1, 2))[0]
        return cls(nodes, whole)

    def bins(self, edge: Edge) -> dict[str, np.ndarray]:
        """Eq. 5: for each table, the flat bin (parents, children) of each pair of candidates."""
        parent, child = (self.nodes[i] for i in edge)
        part, mirrored = NODES[edge[1]]
        axis = parent.sticks[:, 1] - parent.sticks[:, 0]
        axis /= np.linalg.norm(axis, axis=1, keepdims=True)
        joint, shapes = parent.sticks[:, int(part is FOREARM)], parent.shapes
        if mirrored and part is UPPER_ARM:
            shapes = len(TORSO.shapes) - 1 - shapes
        along, across = (
            np.rint((way @ child.sticks[:, 0].T - (way * joint).sum(1)[:, None]) / BIN)
            .clip(-(BINS // 2), BINS // 2)
            .astype(np.int32)
            for way in (axis, axis[:, ::-1] * ((1, -1) if mirrored else (-1, 1)))
        )
        return {
            f"{part.name}_offsets": along * BINS + across + BINS * BINS // 2,
            f"{part.name}_shapes": shapes[:, None] * len(part.shapes) + child.shapes,
        }

    def likeness(self, edge: Edge) -> np.ndarray:
        """Eq. 6, negated, and brought between -1 and 0."""
        left, right = (self.nodes[i].colours for i in edge)
        distance = colour.unlikeness(left, right, self.colours)
        return 1 / (1 + distance / 2) - 1

    def unary(self, terms: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        weights = [terms["detectors"][DETECTED.index(part)] for part, _ in NODES]
        return [weight * node.scores for weight, node in zip(weights, self.nodes, strict=True)]

    def pairwise(self, terms: Mapping[str, np.ndarray], alike: bool) -> dict[Edge, np.ndarray]:
        """The potentials, not their logarithms. Without `alike` the graph is a tree."""
        logs = {
            edge: np.add(*(terms[name].ravel()[bins] for name, bins in self.bins(edge).items()))
            for edge in JOINED
        }
        if alike:
            logs |= {e: w * self.likeness(e) for e, w in zip(ALIKE, terms["colours"], strict=True)}
        return {edge: np.exp(values, dtype=np.float32) for edge, values in logs.items()}


class Beliefs:
    """Marginals by sum-product messages (eq. 7), which are exact on a tree."""

    def __init__(self, unary: Sequence[np.ndarray], pairwise: Mapping[Edge, np.ndarray]) -> None:
        self._unary = [np.exp(np.maximum(each - each.max(), -30), dtype=float) for each in unary]
        self._pairwise = {(b, a): table.T for (a, b), table in reversed(list(pairwise.items()))}
        self._pairwise |= pairwise
        self._messages = {(a, b): np.ones(len(unary[b])) for a, b in self._pairwise}
        for _ in range(ROUNDS):
            if max(self._send(edge) for edge in self._pairwise) < SETTLED:
                break

    def of(self, node: int, without: int | None = None) -> np.ndarray:
        belief = self._unary[node]
        for (sender, receiver), message in self._messages.items():
            if receiver == node and sender != without:
                belief = belief * message
        return belief / belief.sum()

    def of_both(self, edge: Edge) -> np.ndarray:
        both = self.of(*edge)[:, None] * self._pairwise[edge] * self.of(*edge[::-1])
        return both / both.sum()

    def _send(self, edge: Edge) -> float:
        # The floor keeps float32 clear of denormal numbers, which are slow.
        message = np.maximum(self.of(*edge), 1e-20).astype(np.float32) @ self._pairwise[edge]
        before, self._messages[edge] = self._messages[edge], message / message.max()
        return float(np.abs(self._messages[edge] - before).max())


def _pruned(part: Part, mirrored: bool, scores: np.ndarray, closeup: Closeup) -> Node:
    """The best local maxima; of an arm, only those that are on the foreground or strong."""
    peaks = (scores == maximum_filter(scores, (1, 3, 3))) & np.isfinite(scores)
    windows, flat = np.flatnonzero(peaks), scores.ravel()
    windows = windows[np.argsort(-flat[windows], kind="stable")][: 2 * part.kept]
    sticks = part.sticks[windows] * (-1 if mirrored else 1, 1)
    cells = _cells_under(sticks)
    on = closeup.foreground[cells].mean(1) >= ON_FOREGROUND
    wanted = on | (flat[windows] > STRONG) | (part in (TORSO, HEAD))
    wanted[:10] = True  # GrabCut may lose a whole arm
    kept = np.flatnonzero(wanted)[: part.kept]
    histograms = colour.histograms(closeup.chroma[cells][kept])
    return Node(sticks[kept], windows[kept] // part.places, flat[windows[kept]], histograms)


def _cells_under(sticks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns (sticks, 30) of points that cover each stick's patch."""
    ends = to_cells(sticks)[:, :, None, None]
    axis = ends[:, 1] - ends[:, 0]
    along, across = np.linspace(0.05, 0.95, 10)[:, None, None], np.linspace(-0.1, 0.1, 3)[:, None]
    points = ends[:, 0] + along * axis + across * axis[..., ::-1] * (-1, 1)
    x, y = np.rint(points).astype(int).reshape(len(sticks), -1, 2).T
    return y.T.clip(0, ROWS - 1), x.T.clip(0, COLUMNS - 1)
