"""The estimators that users can choose. Nothing heavy is imported until one is used."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal, Protocol

import msgspec

if TYPE_CHECKING:
    import numpy as np

    from nodes.camera.estimator import Estimator
    from nodes.camera.finder import Finder
    from nodes.camera.gpu.card import Card
    from nodes.camera.ranking import Candidates
    from nodes.camera.yolox import Yolox
    from nodes.labels.coco import Person
    from streamer.frame import Frame

Device = Literal["auto", "cpu", "cuda"]  # where BlazePose runs


@dataclass(frozen=True)
class Entry:
    """Where an estimator's code is, each as `module:name`."""

    load: str  # (Choice) -> an Estimator that is also a Proposer
    train: str | None  # a Trainer
    as_seen: bool  # whether left and right are the picture's, not the person's own


ESTIMATORS = {
    "network": Entry(
        "nodes.camera.estimator:load", "nodes.camera.rerank.training:train", as_seen=False
    ),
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
    """What an estimator is loaded from."""

    name: str = "network"
    rerank: bool = True
    weights: Path | None = None  # from `posecast train`; None for the shipped ones
    model: Path | None = None  # another pose network: a file, a folder or a name
    threads: int = 1
    device: Device = "auto"
    detector: str | None = None

    def estimator(self) -> Estimator:
        return resolve_name(ESTIMATORS[self.name].load)(self)

    def proposer(self) -> Proposer:
        return resolve_name(ESTIMATORS[self.name].load)(self)

    def finder(self) -> Finder | Yolox:
        from nodes.camera.finder import Finder
        from nodes.camera.yolox import Yolox
        from nodes.downloads import is_onnx, models

        path = models(self.model, self.detector).finder
        return (
            Yolox(path, self.threads) if is_onnx(path) else Finder(path, self.threads, self.card())
        )

    def card(self) -> Card | None:
        """The graphics card, ready for use; None stands for the processor."""
        from nodes.camera.gpu.choosing import opened
        from nodes.downloads import models

        if not self.on_gpu():
            return None
        return opened(models(self.model, self.detector), required=self.device == "cuda")

    def on_gpu(self) -> bool:
        """Whether a card will be tried. Raises PosecastError if one is asked for in vain."""
        from streamer.errors import PosecastError

        reason = "it was not asked for" if self.device == "cpu" else self._obstacle()
        if reason and self.device == "cuda":
            raise PosecastError(f"cannot use --device cuda: {reason}")
        return reason is None

    def _obstacle(self) -> str | None:
        from nodes.camera.gpu.choosing import obstacle
        from nodes.downloads import is_onnx, models

        if self.name != "network":
            return f"the estimator {self.name} runs on the processor only"
        if self.model and is_onnx(models(self.model, self.detector).landmarks):
            return "ONNX models run on the processor only"
        return obstacle()


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a user chooses for a camera node, small enough to hand to another process."""

    estimator: Literal["network", "parts", "upper-body"] = "network"
    rerank: bool = True
    model: str | None = None  # a name from `posecast models`, a file or a folder
    detector: str | None = None  # a name or a file
    weights: str | None = None  # a file from `posecast train`
    device: Device = "auto"

    def choice(self, threads: int = 1) -> Choice:
        weights, model = (Path(text) if text else None for text in (self.weights, self.model))
        return Choice(
            self.estimator, self.rerank, weights, model, threads, self.device, self.detector
        )

    def on_gpu(self) -> bool:
        """Whether the nodes will use a card. It is quick, and starts neither PyTorch nor CUDA."""
        return self.device == "cuda" or self.choice().on_gpu()

    def files(self) -> list[Path]:
        """All that a node will read. Call it once before nodes start: it checks and downloads."""
        from nodes.downloads import models
        from streamer.errors import PosecastError

        if self.weights and not Path(self.weights).is_file():
            raise PosecastError(f"there is no weights file at {self.weights}")
        found = models(self.model, self.detector)
        return [found.landmarks, found.finder, *([Path(self.weights)] if self.weights else [])]
