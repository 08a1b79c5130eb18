"""The ablations of docs/estimators.md.

    python benchmarks/estimators.py ../shared/data/labels [parts] [upper-body]

`parts` refits the ranker, on the training split, with each group of features added in turn.
`upper-body` turns foreshortening and colour similarity on and off in the shipped model.
"""

import sys
from collections import defaultdict
from pathlib import Path

from nodes import processes

processes.prepare()

import numpy as np  # noqa: E402

from nodes.camera.estimators import Choice  # noqa: E402
from nodes.camera.papers import examples, parts, parts_training, richer, upper  # noqa: E402
from nodes.camera.papers.closeup import Closeup  # noqa: E402
from nodes.camera.papers.graph import Graph  # noqa: E402
from nodes.labels.coco import Person, pictures_in, read_labels  # noqa: E402
from nodes.labels.evaluate import figures  # noqa: E402


def ranking_features(folder: Path) -> None:
    random = np.random.default_rng(0)
    people = read_labels(folder / "football/train-as-seen.json").people
    known = examples.examples(people, parts.PART_JOINTS, parts_training.REACH, parts_training.SIDE)
    empty = pictures_in(folder / "no-people")
    nobody = examples.nobodies(empty, known, random, parts_training.MOST_EMPTY)
    learner = parts_training.Learner.of(known, random)
    rankings, _ = parts_training.cross_validated(learner, known, nobody, random)
    group = np.repeat(range(len(richer.GROUPS)), list(richer.GROUPS.values()))
    rankers = {
        name: parts_training.fit_ranker(rankings, 0, group <= i)
        for i, name in enumerate(richer.GROUPS)
    }
    mixture, chosen = parts.Parts(Choice("parts")).mixture, defaultdict(list)
    people = read_labels(folder / "football/test-as-seen.json").people
    for person in people:
        corner, size = np.split(person.bounds, 2)
        levels = parts.pyramid(person.frame(), corner + size / 2, size, np.eye(2))
        poses = mixture.n_best(levels, parts.CANDIDATES)
        features = richer.features(poses, levels[len(levels) // 2])
        points = parts.skeletons(poses, np.ones((parts.CANDIDATES, len(parts.PARTS))))
        for name, ranker in rankers.items():
            chosen[f"+ {name}"].append(points[ranker(features).argmax()].copy())
        _, agreed = parts.consensus(poses, ranker(features))
        chosen["+ consensus"].append(points[agreed.argmax()].copy())
    report(people, chosen)


def upper_body_terms(folder: Path) -> None:
    model, chosen = upper.UpperBody(Choice("upper-body")), defaultdict(list)
    people = read_labels(folder / "upper-body/test.json").people
    for person in people:
        left, top, width, _ = person.bounds
        closeup = Closeup.of(person.frame(), np.array([left + width / 2, top]), width * np.eye(2))
        for levels in (1, 3):
            graph = Graph.of(closeup, model.forests, foreshorten=levels > 1)
            for alike in (False, True):
                pose = upper.poses(graph, model.terms, alike)[0]
                pose[:, :2] = closeup.to_frame(pose[:, :2])
                chosen[f"{levels} foreshortening{' + colour' * alike}"].append(pose)
    report(people, chosen)


def report(people: list[Person], chosen: dict[str, list[np.ndarray]]) -> None:
    for name, poses in chosen.items():
        row = ", ".join(f"{key} {value:.3f}" for key, value in figures(people, poses).items())
        print(f"{name}: {row}", flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    ablations = {"parts": ranking_features, "upper-body": upper_body_terms}
    for name in sys.argv[2:] or ablations:
        ablations[name](Path(sys.argv[1]))
