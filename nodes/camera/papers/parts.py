"""`parts`: the n best poses of a mixture of parts, re-ranked, after Kazemi and Sullivan."""

from dataclasses import fields

import numpy as np

from nodes.camera.boxes import MARGINS, radius
from nodes.camera.estimators import Choice
from nodes.camera.papers.following import Follower, weights_path
from nodes.camera.papers.mixture import (
    DEPTH,
    JOINT_PARTS,
    LIMBS,
    PART_JOINTS,
    PARTS,
    Level,
    Mixture,
    Poses,
)
from nodes.camera.papers.richer import GROUPS, features
from nodes.camera.papers.tree import TYPES
from nodes.camera.ranking import Candidates, LinearRanker
from nodes.camera.weights import read_weights
from nodes.labels.pcp import errors
from streamer.frame import Frame
from streamer.skeleton import JOINTS

CANDIDATES = 1000
STRETCHES = (0.9, 1.0, 1.11)  # the pyramid's cell sizes, around what the box suggests
WIDTH = 0.8  # of a box's height: the width that is searched in video
SHARPNESS = 3.0  # turns the ranker's scores into log odds
# Stick lengths over which two sticks' agreement fades. A sharp limit would reward a stick that
# lies between two limbs, just near enough to both.
UNLIKE = 0.7
TIE = 1e-3  # the weight of those scores among poses with equal support
STICK_PARTS = np.concatenate([[1, 4], LIMBS[:, [0, 4]].ravel()])  # one on each of PCP's sticks

SHAPES = {
    "templates": (len(PARTS), TYPES, DEPTH),
    "anchors": (len(PARTS), TYPES, 2),
    "bends": (len(PARTS), TYPES, 2, 2),
    "pairs": (len(PARTS), TYPES, TYPES),
    "biases": (len(PARTS), TYPES),
    "ranker": (sum(GROUPS.values()),),
    "marks": (3,),
    "margin": (),  # the longer side of a label's box, over that of its joints
}


def pyramid(frame: Frame, centre: np.ndarray, size: np.ndarray, axes: np.ndarray) -> list[Level]:
    return [Level.of(frame, centre, size, axes * stretch) for stretch in STRETCHES]


def support(poses: Poses, scores: np.ndarray) -> np.ndarray:
    """(poses, parts): how well all poses agree with each part's stick, if scores are log odds."""
    odds = np.exp(scores - scores.max())
    shares = np.empty(poses.pieces.shape[:2])
    for slot, pieces in enumerate(poses.made_of.T):
        used, numbers = np.unique(pieces, return_inverse=True)
        ends, of_part = (
            ([[0, 2], [2, 4]], [0, 0, 0, 1, 1]) if slot else ([[0, 1], [0, 4]], [0, 0, 1, 1, 1])
        )
        sticks = poses.pieces[used][:, ends]
        agree = (1 - errors(sticks, sticks[:, None]) / UNLIKE).clip(0)
        shares[used] = (np.bincount(numbers, odds / odds.sum()) @ agree)[:, of_part]
    return poses.each(shares)


def consensus(poses: Poses, ranked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `support` of a ranker's scores, and its sum over each pose's sticks.

    A pose among many good ones is a better bet than a lone one that scores a little more.
    """
    shares = support(poses, SHARPNESS * ranked)
    return shares, shares[:, STICK_PARTS].sum(1) + TIE * ranked


def skeletons(poses: Poses, scores: np.ndarray) -> np.ndarray:
    """(poses, joints, 3), given a score (poses, parts) for each part."""
    points = np.zeros((len(poses.scores), len(JOINTS), 3))
    points[:, PART_JOINTS, :2] = poses.each(poses.pieces)[:, JOINT_PARTS]
    points[:, PART_JOINTS, 2] = scores[:, JOINT_PARTS].clip(0.01, 1)
    return points


class Parts(Follower):
    def __init__(self, choice: Choice) -> None:
        arrays = read_weights(weights_path(choice), "parts", SHAPES)
        super().__init__(choice, arrays["marks"])
        self.mixture = Mixture(*(arrays[f.name].astype(np.float32) for f in fields(Mixture)))
        self._ranker = LinearRanker(arrays["ranker"]) if choice.rerank else None
        self._margin = float(arrays["margin"])

    def propose(self, frame: Frame, bounds: np.ndarray) -> Candidates:
        return self._candidates(pyramid(frame, bounds[:2] + bounds[2:] / 2, bounds[2:], np.eye(2)))[
            0
        ]

    def _candidates(self, levels: list[Level]) -> tuple[Candidates, float]:
        """With the mixture's best score."""
        poses = self.mixture.n_best(levels, CANDIDATES)
        if self._ranker is None:
            return Candidates(skeletons(poses, support(poses, poses.scores))), poses.scores[0]
        shares, scores = consensus(poses, self._ranker(features(poses, levels[len(levels) // 2])))
        return Candidates(skeletons(poses, shares), scores), poses.scores[0]

    def _look(
        self, frame: Frame, box: np.ndarray, axes: np.ndarray
    ) -> tuple[np.ndarray, float, np.ndarray]:
        size = 2 * radius(box) / MARGINS[0] * np.array([WIDTH, 1])
        candidates, score = self._candidates(pyramid(frame, box[0], size, axes))
        upright = candidates.best[PART_JOINTS, :2] @ axes
        centre = axes @ (upright.min(0) + upright.max(0)) / 2
        reach = np.ptp(upright, axis=0).max() * self._margin * MARGINS[0] / 2
        return candidates.best, score, np.array([centre, -axes[:, 1] * max(reach, radius(box) / 2)])


def load(choice: Choice) -> Parts:
    return Parts(choice)
