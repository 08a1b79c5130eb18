"""The network alone: one candidate a person."""

import numpy as np

from nodes.camera.boxes import misfit, upright
from nodes.camera.detect import SETTLED, TRIES
from nodes.camera.estimator import BlazePose
from nodes.camera.estimators import Choice
from nodes.camera.ranking import Candidates
from nodes.downloads import models
from streamer.frame import Frame


class Unranked(BlazePose):
    def propose(self, frame: Frame, bounds: np.ndarray) -> Candidates:
        boxes = upright(bounds)[None]
        for _ in range(TRIES):
            found = self(frame, boxes)
            if misfit(boxes, found.boxes)[0] < SETTLED:
                break
            boxes = found.boxes
        return Candidates(found.points)


def load(choice: Choice) -> Unranked:
    return Unranked(models(choice.model).landmarks, choice.threads)
