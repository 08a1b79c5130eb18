"""What the `network` ranker gains and costs, and what each group of its features adds.

    python benchmarks/reranking.py LABELS.json...

The network runs once. A group is taken away by giving every candidate the same terms in it, those
of the network's own pose, without training again.
"""

import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np

from nodes.camera.boxes import upright
from nodes.camera.estimators import Choice
from nodes.camera.rerank import ranker
from nodes.camera.rerank.features import GROUPS, features
from nodes.labels.coco import read_labels
from nodes.labels.evaluate import figures


def without(group):
    def blind(*arguments):
        groups = features(*arguments)
        return groups | {group: np.broadcast_to(groups[group][:, :1], groups[group].shape)}

    return blind


def pose(reranker, look):
    ranked = reranker(look.reading)
    return look.placed(ranked.verdict()[0] if ranked else look.reading.points)


def main(path):
    estimator, people = Choice().estimator(), read_labels(path).people
    reranker, poses, seconds = estimator.reranker, defaultdict(list), 0
    unmended = replace(reranker, mender=lambda whole: np.zeros((2, 12), np.float32))
    for person in people:
        look = estimator.settled(person.frame(), upright(person.bounds))
        poses["unranked"].append(look.placed(look.reading.points))
        start = time.thread_time()
        poses["ranked"].append(pose(reranker, look))
        seconds += time.thread_time() - start
        poses["no mender"].append(pose(unmended, look))
        for group in GROUPS:
            with patch.object(ranker, "features", without(group)):
                poses[f"no {group}"].append(pose(reranker, look))
    print(f"{path}: ranking takes {1000 * seconds / len(people):.2f} ms a person")
    for name, found in poses.items():
        each = figures(people, found)
        print(f"{name:16}{each['PCP']:.4f} / {each['any side']:.4f}, perfect {each['perfect']:.3f}")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for word in sys.argv[1:]:
        main(Path(word))
