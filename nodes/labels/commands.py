"""`posecast evaluate` and `posecast train`. Nothing heavy is imported until one runs."""

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from nodes.camera.estimators import ESTIMATORS, Choice, Trainer

PLOTS = (".png", ".svg", ".pdf")


def add_commands(commands: Any) -> None:
    """Add both commands to what `ArgumentParser.add_subparsers` returned."""

    def command(name: str, text: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        parser.add_argument("labels", type=Path, metavar="LABELS.json", help="COCO keypoints")
        return parser

    add = command("evaluate", "score a 2D estimator on labelled pictures").add_argument
    add("--out", type=Path, metavar="RESULTS.json", help="write the poses as COCO results")
    add("--plot", type=Path, metavar="FILE.png", help="draw the rank histogram and the PCP curves")
    add("--estimator", choices=ESTIMATORS, help="the 2D estimator (network)")
    add("--no-rerank", action="store_true", help="keep the estimator's own first choice")
    add("--views", action="store_true", help="fuse the images of each instant before scoring")
    add("--weights", type=Path, metavar="FILE.npz", help="your own, from `posecast train`")
    add("--model", type=Path, metavar="NAME|PATH", help="another pose network (full)")

    add = command("train", "fit a 2D estimator to labelled pictures").add_argument
    trainable = [name for name, entry in ESTIMATORS.items() if entry.train]
    add("--estimator", choices=trainable, required=True, help="what to train")
    add("--out", type=Path, required=True, metavar="FILE.npz", help="the weights file to write")
    add("--negatives", type=Path, metavar="FOLDER", help="pictures with nobody in them")
    add("--seed", type=int, metavar="N", help="the same seed gives the same weights (0)")


def evaluate(
    labels: Path,
    out: Path | None = None,
    plot: Path | None = None,
    estimator: str = "network",
    no_rerank: bool = False,
    weights: Path | None = None,
    model: Path | None = None,
    views: bool = False,
) -> None:
    from nodes.labels.coco import read_labels
    from nodes.labels.evaluate import summary, trials
    from nodes.labels.views import fused_trials

    read = read_labels(labels)
    inputs = [labels, *(person.picture for person in read.people)]
    _check(out, [".json"], inputs)
    _check(plot, PLOTS, inputs)
    proposer = Choice(estimator, not no_rerank, weights, model).proposer()
    done = (fused_trials if views else trials)(proposer, read.people)
    print(summary(done))
    if out:
        _write(out, read.results([trial.pose for trial in done]))
    if plot:
        from nodes.labels.plots import plotted

        _write(plot, plotted(done, plot.suffix.lower()[1:]))


def train(
    labels: Path, estimator: str, out: Path, negatives: Path | None = None, seed: int = 0
) -> None:
    from nodes.camera.weights import packed
    from nodes.labels.coco import pictures_in, read_labels

    people = read_labels(labels).people
    _check(out, [".npz"], [labels])
    trainer: Trainer = resolve_name(str(ESTIMATORS[estimator].train))
    arrays = trainer(people, pictures_in(negatives) if negatives else [], seed % 2**32)
    _write(out, packed(estimator, arrays))


def _check(path: Path | None, suffixes: Sequence[str], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a file that cannot or should not be written."""
    from streamer.text import blaming

    if path is None:
        return
    with blaming(path):
        if path.suffix.lower() not in suffixes or (path.exists() and not path.is_file()):
            raise ValueError(f"expected a file whose name ends in {' or '.join(suffixes)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
            raise ValueError("is read-only; choose another file to write")
        if path.exists() and any(map(path.samefile, inputs)):
            raise ValueError("is an input of this run; choose another file to write")
        if path.exists() and ".json" in suffixes:
            with path.open("rb") as file:
                if file.read(1) not in b"[":  # results are a list, and labels are not
                    raise ValueError("exists, and is not a results file; choose another file")


def _write(path: Path, data: bytes) -> None:
    from nodes.downloads import store
    from streamer.text import blaming

    with blaming(path):
        store(path.resolve(), data)
    print(f"Wrote {path}", file=sys.stderr)
