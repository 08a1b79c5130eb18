"""`upper-body`: the model of Setia, Katti and Mittal, for close-ups."""

from collections.abc import Mapping

import numpy as np

from nodes.camera.boxes import radius
from nodes.camera.estimators import Choice
from nodes.camera.papers.boosting import DEPTH, Forest
from nodes.camera.papers.closeup import Closeup
from nodes.camera.papers.detectors import DETECTED, FEATURES
from nodes.camera.papers.following import NEARBY, Follower, weights_path
from nodes.camera.papers.graph import TERMS, Beliefs, Graph
from nodes.camera.ranking import Candidates
from nodes.camera.weights import read_weights
from nodes.labels.pcp import LIMIT, errors
from streamer.errors import PosecastError
from streamer.frame import Frame
from streamer.skeleton import ARMS, JOINTS, LEGS, indices

DRAWS = 150  # from a marginal, to find its modes
MODES = 6  # of each arm, among the candidates
HALF_HIPS = 0.2  # window widths
NECK = 0.42  # window widths below the window's top
# A window's width, and its top's height above the centre, in radii of the finder's box: medians
# over Buffy's training pictures.
WINDOW, WINDOW_TOP = 0.63, 0.82

FOREST = {"features": (None, DEPTH), "thresholds": (None, DEPTH), "leaves": (None, 2**DEPTH)}
SHAPES = {"marks": (3,), **TERMS} | {
    f"{part.name}_{name}": shape for part in DETECTED for name, shape in FOREST.items()
}


class UpperBody(Follower):
    """Its richer score is the colour similarity, so that is what `rerank` turns on and off."""

    def __init__(self, choice: Choice) -> None:
        arrays = read_weights(weights_path(choice), "upper-body", SHAPES)
        # The model can't tell a person's size, so it always needs the finder's.
        super().__init__(choice, arrays["marks"], most_confidence=NEARBY)
        self.forests = {part.name: _forest(arrays, part.name, choice) for part in DETECTED}
        self.terms = {name: arrays[name].astype(np.float32) for name in TERMS}

    def propose(self, frame: Frame, bounds: np.ndarray) -> Candidates:
        """`bounds` is the head-and-shoulders window."""
        top = np.array([bounds[0] + bounds[2] / 2, bounds[1]])
        return self._candidates(Closeup.of(frame, top, bounds[2] * np.eye(2)))[0]

    def _candidates(self, closeup: Closeup) -> tuple[Candidates, float]:
        graph = Graph.of(closeup, self.forests)
        points = poses(graph, self.terms, alike=self._choice.rerank)
        points[..., :2] = closeup.to_frame(points[..., :2])
        return Candidates(points), presence(graph)

    def _look(
        self, frame: Frame, box: np.ndarray, axes: np.ndarray
    ) -> tuple[np.ndarray, float, np.ndarray]:
        window, top = axes * WINDOW * radius(box), box[0] + WINDOW_TOP * box[1]
        candidates, score = self._candidates(Closeup.of(frame, top, window))
        moved = candidates.best[JOINTS.index("neck"), :2] - (top + window @ (0, NECK))
        return candidates.best, score, np.array([box[0] + moved, box[1]])


def load(choice: Choice) -> UpperBody:
    return UpperBody(choice)


def presence(graph: Graph) -> float:
    """The best scores of the torso, the head and the upper arms, summed."""
    return sum(float(node.scores.max()) for node in graph.nodes[:4])


def poses(graph: Graph, terms: Mapping[str, np.ndarray], alike: bool) -> np.ndarray:
    """(poses, joints, 3), in window widths: each pair of the arms' modes, the best first."""
    beliefs = Beliefs(graph.unary(terms), graph.pairwise(terms, alike))
    torso, head = (_modes(graph.nodes[i].sticks[_drawn(beliefs.of(i))], 1)[0] for i in (0, 1))
    left, right = (_modes(_arms(graph, beliefs, edge), MODES) for edge in ((2, 4), (3, 5)))
    points = np.zeros((len(left), len(right), len(JOINTS), 3))
    points[:, :, ARMS[:, 0]], points[:, :, ARMS[:, 1]] = left[:, None], right
    points[:, :, indices("neck", "head_top")] = head
    points[:, :, LEGS[0]] = torso[1] + np.outer((-1, 1), (HALF_HIPS, 0, 0))
    ranks = np.add.outer(range(len(left)), range(len(right)))
    return points.reshape(-1, len(JOINTS), 3)[ranks.argsort(axis=None, kind="stable")]


def _forest(arrays: Mapping[str, np.ndarray], part: str, choice: Choice) -> Forest:
    """Compiled code reads where these arrays say, so they are checked first."""
    features, thresholds, leaves = (arrays[f"{part}_{name}"] for name in FOREST)
    known = ((features >= 0) & (features < FEATURES)).all()
    if not known or not len(features) == len(thresholds) == len(leaves):
        raise PosecastError(f"{weights_path(choice)}: is damaged: the {part}'s trees do not fit")
    return Forest(features.astype(np.int32), thresholds.astype(np.uint8), leaves.astype(np.float32))


def _drawn(belief: np.ndarray) -> np.ndarray:
    """Flat indices, evenly spread over a distribution."""
    total = belief.ravel().cumsum()
    return np.searchsorted(total, (np.arange(DRAWS) + 0.5) / DRAWS * total[-1])


def _arms(graph: Graph, beliefs: Beliefs, edge: tuple[int, int]) -> np.ndarray:
    """Shoulder, elbow and wrist (DRAWS, 3, 2), drawn from the marginal of both parts."""
    both = beliefs.of_both(edge)
    drawn = np.unravel_index(_drawn(both), both.shape)
    upper, fore = (graph.nodes[node].sticks[each] for node, each in zip(edge, drawn, strict=True))
    return np.stack([upper[:, 0], (upper[:, 1] + fore[:, 0]) / 2, fore[:, 1]], axis=1)


def _modes(chains: np.ndarray, most: int) -> np.ndarray:
    """(modes, joints, 3), from drawn chains (draws, joints, 2).

    A mode is the mean around the draw that agrees with most others. Its joints score the share of
    all draws that agree with it.
    """
    sticks = np.stack([chains[:, :-1], chains[:, 1:]], axis=2)
    agree = errors(sticks, sticks[:, None]) < LIMIT  # (this, other, sticks)
    left = np.ones(len(chains), bool)
    modes: list[np.ndarray] = []
    while left.any() and len(modes) < most:
        best = (agree[:, left].sum((1, 2)) * left).argmax()
        members = agree[best].all(1) & left
        members[best] = True
        shares = np.maximum(agree[best].mean(0), 1 / DRAWS)
        modes.append(np.column_stack([chains[members].mean(0), np.append(shares[0], shares)]))
        left &= ~members
    return np.array(modes)
