"""The estimators that users can choose. Nothing heavy is imported until one is used."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import numpy as np

    from nodes.camera.estimator import Estimator
    from nodes.camera.ranking import Candidates
    from nodes.labels.coco import Person
    from streamer.frame import Frame


@dataclass(frozen=True)
class Entry:
    """Where an estimator's code is, each as `module:name`."""

    load: str  # (Choice) -> an Estimator that is also a Proposer
    train: str | None  # a Trainer
    as_seen: bool  # whether left and right are the picture's, not the person's own


ESTIMATORS = {
    "network": Entry("nodes.camera.unranked:load", None, as_seen=False),
    "parts": Entry(
        "nodes.camera.papers.parts:load", "nodes.camera.papers.parts_training:train", as_seen=True
    ),
    "upper-body": Entry(
        "nodes.camera.papers.upper:load", "nodes.camera.papers.upper_training:train", as_seen=True
    ),
}


class Proposer(Protocol):
    """What `evaluate` asks of an estimator."""

    def propose(self, frame: Frame, bounds: np.ndarray) -> Candidates:
        """The poses of the person in a label's box: left, top, width and height."""


class Trainer(Protocol):
    def __call__(
        self, people: Sequence[Person], empty: Sequence[Path], seed: int
    ) -> dict[str, np.ndarray]:
        """The arrays of a weights file. `empty` are pictures with nobody in them."""


@dataclass(frozen=True)
class Choice:
    """An estimator and its settings, small enough to hand to another process."""

    name: str = "network"
    rerank: bool = True
    weights: Path | None = None  # from `posecast train`; None for the shipped ones
    model: Path | None = None  # another BlazePose
    threads: int = 1

    def estimator(self) -> Estimator:
        return resolve_name(ESTIMATORS[self.name].load)(self)

    def proposer(self) -> Proposer:
        return resolve_name(ESTIMATORS[self.name].load)(self)
