"""Joints for the people in given boxes: the contract, and the estimator built on a pose network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from nodes.camera.blazepose import BlazePose
from nodes.camera.boxes import around, loosened, mapped, misfit, to_picture, upright
from nodes.camera.estimators import Choice
from nodes.camera.neighbours import paint_out
from nodes.camera.ranking import Candidates
from nodes.camera.reading import CELLS, Reading, scores
from nodes.camera.rerank.ranker import Reranker
from nodes.camera.simcc import SimCC
from nodes.downloads import models
from streamer.frame import Frame
from streamer.skeleton import ARMS, JOINTS, LEGS, indices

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

    def read(self, pixels: np.ndarray) -> Reading: ...


@dataclass(frozen=True, slots=True)
class Look:
    """A reading, and where in the picture it was taken."""

    reading: Reading
    to_picture: np.ndarray  # (2, 3), from cells
    size: tuple[int, int]  # the picture's

    def box(self) -> np.ndarray:
        """The box that fits the pose."""
        box = around(*mapped(self.reading.circle, self.to_picture))
        return loosened(box, mapped(self.reading.points[:, :2], self.to_picture))

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Joints (..., 3) in pixels and with scores, from cells and peaks."""
        xy, score = mapped(points[..., :2], self.to_picture), scores(points[..., 2])
        score = np.where(_inside(xy, self.size), score, np.minimum(score, OUTSIDE))
        return np.concatenate([xy, score[..., None]], axis=-1)

    def in_cells(self, points: np.ndarray) -> np.ndarray:
        """The same joints (joints, 2 or 3), placed in cells."""
        xy = mapped(points[:, :2], cv2.invertAffineTransform(self.to_picture))
        return np.column_stack([xy, points[:, 2:]])


@dataclass(frozen=True)
class NetworkEstimator:
    """`network`: a pose network, with second thoughts on arms and legs that are in doubt."""

    reader: Reader
    reranker: Reranker | None = None

    def __call__(self, frame: Frame, boxes: np.ndarray, known: np.ndarray = NOBODY) -> Estimates:
        points, runners_up = np.zeros((2, len(boxes), len(JOINTS), 3))
        confidence, fitting = np.empty(len(boxes)), np.empty(boxes.shape)
        for i, box in enumerate(boxes):
            look = self.look(frame, box, known, i)
            points[i], fitting[i] = look.placed(look.reading.points), look.box()
            confidence[i] = look.reading.presence * _evidence(points[i], frame.size)
            if self.reranker:
                last = look.in_cells(known[i]) if i < len(known) and known[i].any() else None
                if ranked := self.reranker(look.reading, last):
                    points[i], runners_up[i] = look.placed(np.array(ranked.verdict()))
        return Estimates(points, confidence, fitting, runners_up)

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

    def look(self, frame: Frame, box: np.ndarray, known: np.ndarray = NOBODY, own: int = 0) -> Look:
        """Run the network on `box`, with all of `known` but row `own` painted out."""
        side = self.reader.side
        matrix = to_picture(box, side)
        pixels = frame.crop(matrix, (side, side))
        if len(known) > 1:
            paint_out(pixels, matrix, known, own)
        # Cells are measured from the crop's corner, and pixels from the first one's centre.
        from_cells = np.array([[side / CELLS, 0, -0.5], [0, side / CELLS, -0.5], [0, 0, 1]])
        return Look(self.reader.read(pixels), matrix @ from_cells, frame.size)


def reader(path: Path, threads: int = 1) -> Reader:
    return SimCC(path, threads) if path.suffix.lower() == ".onnx" else BlazePose(path, threads)


def load(choice: Choice) -> NetworkEstimator:
    network = reader(models(choice.model).landmarks, choice.threads)
    return NetworkEstimator(network, Reranker.read(choice.weights) if choice.rerank else None)


def _inside(xy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.all((xy >= 0) & (xy < size), axis=-1)


def _evidence(points: np.ndarray, size: tuple[int, int]) -> float:
    """The mean score of the telling joints that are in the picture."""
    inside = _inside(points[TELLING, :2], size)
    return points[TELLING, 2] @ inside / max(inside.sum(), FEWEST_TELLING)
