"""Joints for the people in given boxes: the contract, and the estimator built on a pose network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np

from nodes.camera.arrays import Array
from nodes.camera.blazepose import BlazePose
from nodes.camera.boxes import around, inverted, loosened, mapped, misfit, to_picture, upright
from nodes.camera.estimators import Choice
from nodes.camera.neighbours import Figures, crops, figures
from nodes.camera.ranking import Candidates
from nodes.camera.reading import CELLS, Reading, scores
from nodes.camera.rerank.ranker import Reranker, doubts
from nodes.camera.simcc import SimCC
from nodes.downloads import is_onnx, models
from streamer.frame import Frame
from streamer.skeleton import ARMS, JOINTS, LEGS, indices

if TYPE_CHECKING:
    from nodes.camera.gpu.card import Card

OUTSIDE = 0.05  # the most that a joint beyond the picture's edge can score
TELLING = np.concatenate([indices("nose"), ARMS.ravel(), LEGS[:3].ravel()])
FEWEST_TELLING = 5  # a head, shoulders and elbows; missing ones count as 0
NOBODY = np.empty((0, len(JOINTS), 3))
TRIES = 3  # runs of the estimator in which a new box must settle
SETTLED = 0.1  # box radii: a box that fits its pose this well gives the best joints


@dataclass(frozen=True, slots=True)
class Estimates:
    """One pose per box, whether or not anybody is in it."""

    points: np.ndarray  # (boxes, joints, 3): x and y in pixels, score from 0 to 1
    confidence: np.ndarray  # (boxes,), 0 to 1: that this is a person
    boxes: np.ndarray  # (boxes, 2, 2): the box that fits each pose
    runners_up: np.ndarray | None = None  # as in `Keypoints`


class Estimator(Protocol):
    """Takes a frame and all of its boxes."""

    def __call__(self, frame: Frame, boxes: np.ndarray, known: np.ndarray = NOBODY) -> Estimates:
        """`known` (people, joints, 3) are the poses expected in this frame, where there are any.

        Row i belongs to box i, and is all zeros if nothing is known. Further rows are bystanders.
        """


class Reader(Protocol):
    """A pose network."""

    side: int  # of the square crop that it takes, in pixels

    def read(self, pixels: Array) -> Reading:
        """For a batch of crops."""


@dataclass(frozen=True, slots=True)
class Look:
    """A reading of one crop or of a batch, and where in the picture it was taken."""

    reading: Reading
    to_picture: np.ndarray  # (..., 2, 3), from cells
    size: tuple[int, int]  # the picture's

    def __getitem__(self, rows: int | np.ndarray) -> "Look":
        return Look(self.reading[rows], self.to_picture[rows], self.size)

    def box(self) -> np.ndarray:
        """The box that fits the pose."""
        hips, top = mapped(self.reading.circle, self.to_picture).swapaxes(0, -2)
        return loosened(around(hips, top), mapped(self.reading.points[..., :2], self.to_picture))

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Joints (..., 3) in pixels and with scores, from cells and peaks."""
        xy, score = mapped(points[..., :2], self.to_picture), scores(points[..., 2])
        score = np.where(_inside(xy, self.size), score, np.minimum(score, OUTSIDE))
        return np.concatenate([xy, score[..., None]], axis=-1)

    def in_cells(self, points: np.ndarray) -> np.ndarray:
        """The same joints (..., joints, 2 or 3), placed in cells."""
        xy = mapped(points[..., :2], inverted(self.to_picture))
        return np.concatenate([xy, points[..., 2:]], axis=-1)


@dataclass(frozen=True)
class NetworkEstimator:
    """`network`: a pose network, with second thoughts on arms and legs that are in doubt."""

    reader: Reader
    reranker: Reranker | None = None
    cropper: Callable[[Frame, np.ndarray, int, Figures | None], Array] = crops

    def __call__(self, frame: Frame, boxes: np.ndarray, known: np.ndarray = NOBODY) -> Estimates:
        if not len(boxes):
            return Estimates(NOBODY, np.empty(0), boxes, NOBODY)
        look = self.looks(frame, boxes, known)
        points = look.placed(look.reading.points)
        confidence = look.reading.presence * _evidence(points, frame.size)
        runners_up, last = np.zeros((2, *points.shape))
        if self.reranker:
            last[: len(known)] = known[: len(boxes)]
            last = look.in_cells(last)
            rows = np.flatnonzero(doubts(look.reading.points, last)[0].any(1))
            doubted = look if len(rows) == len(boxes) else look[rows]
            if len(rows) and (ranked := self.reranker(doubted.reading, last[rows])):
                points[rows], runners_up[rows] = doubted.placed(np.array(ranked.verdict()))
        return Estimates(points, confidence, look.box(), runners_up)

    def propose(self, frame: Frame, bounds: np.ndarray) -> Candidates:
        look = self.settled(frame, upright(bounds))
        if self.reranker and (ranked := self.reranker(look.reading)):
            poses, ranks = ranked.poses()
            return Candidates(look.placed(poses), ranks)
        return Candidates(look.placed(look.reading.points[None]))

    def settled(self, frame: Frame, box: np.ndarray) -> Look:
        """A look at the person in `box`, after moving the box until it fits."""
        for _ in range(TRIES):
            look = self.look(frame, box)
            if misfit(box, look.box()) < SETTLED:
                break
            box = look.box()
        return look

    def look(self, frame: Frame, box: np.ndarray) -> Look:
        return self.looks(frame, box[None])[0]

    def looks(self, frame: Frame, boxes: np.ndarray, known: np.ndarray = NOBODY) -> Look:
        """Run the network on all the boxes, each with all of `known` but its row painted out."""
        side = self.reader.side
        matrices = to_picture(boxes, side)
        pixels = self.cropper(frame, matrices, side, figures(matrices, side, known))
        # Cells are measured from the crop's corner, and pixels from the first one's centre.
        from_cells = np.array([[side / CELLS, 0, -0.5], [0, side / CELLS, -0.5], [0, 0, 1]])
        return Look(self.reader.read(pixels), matrices @ from_cells, frame.size)


def reader(path: Path, threads: int = 1, card: "Card | None" = None) -> Reader:
    return SimCC(path, threads) if is_onnx(path) else BlazePose(path, threads, card)


def load(choice: Choice) -> NetworkEstimator:
    reranker, card = Reranker.read(choice.weights) if choice.rerank else None, choice.card()
    network = reader(models(choice.model).landmarks, choice.threads, card)
    cropper = card.crops if card else partial(crops, threads=choice.threads)
    return NetworkEstimator(network, reranker, cropper)


def _inside(xy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.all((xy >= 0) & (xy < size), axis=-1)


def _evidence(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """For each person, the mean score of the telling joints that are in the picture."""
    telling = points[:, TELLING]
    inside = _inside(telling[..., :2], size)
    return np.vecdot(telling[..., 2], inside) / np.maximum(inside.sum(1), FEWEST_TELLING)
