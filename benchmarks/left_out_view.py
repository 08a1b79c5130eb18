"""Reprojection error in a view left out of triangulation, with and without re-ranking.

    python benchmarks/left_out_view.py ../shared/data/scenes/{studio,lab-one,lab-two}

The cameras are the true ones. Nothing is smoothed, and sides stay as each camera sent them.
"""

import itertools
import sys
import time
import tomllib
from pathlib import Path

import cv2
import numpy as np

from calibration.anatomy import LIMB_JOINTS
from nodes.camera.detect import Detector
from nodes.camera.estimators import Settings
from streamer.skeleton import MIRROR
from streamer.video import frames

FRAMES = 100
SAME_PERSON = 40  # pixels: the median error below which poses in all views count as one person


def detected(scene, rerank):
    """For each camera and frame, (people, joints, 3)."""
    views = []
    for path in sorted(scene.glob("cam*.mp4")):
        detector = Detector(path.stem, Settings(rerank=rerank))
        views.append([detector.push(f).points for f in itertools.islice(frames(str(path)), FRAMES)])
    return views


def left_out(matrices, xy):
    """(..., views, joints): how far each view's joints are from where the other views put them."""
    rows = xy[..., None] * matrices[:, None, 2:] - matrices[:, None, :2]
    each = rows.mT @ rows
    others = each.sum(-4, keepdims=True) - each
    xyz = np.linalg.solve(others[..., :3, :3], -others[..., :3, 3:])[..., 0]
    seen = xyz @ matrices[..., :3].mT + matrices[:, None, :, 3]
    return np.linalg.norm(seen[..., :2] / seen[..., 2:] - xy, axis=-1)


def errors(scene, views):
    """(people in all frames, views, limb joints), in pixels."""
    cameras = list(tomllib.loads((scene / "reference.toml").read_text()).values())[: len(views)]
    lenses = [(np.array(c["matrix"]), np.array(c["distortions"])) for c in cameras]
    poses = [np.c_[cv2.Rodrigues(np.array(c["rotation"]))[0], c["translation"]] for c in cameras]
    matrices, found = np.array([k for k, _ in lenses]) @ poses, []
    for instant in zip(*views, strict=True):
        straight = [
            [cv2.undistortPoints(p[:, None, :2].astype(float), k, d, P=k)[:, 0] for p in people]
            for people, (k, d) in zip(instant, lenses, strict=True)
        ]
        for xy in map(np.array, itertools.product(*straight)):
            if np.median(left_out(matrices, (xy + xy[:, MIRROR]) / 2)) < SAME_PERSON:
                found.append(left_out(matrices, xy[:, LIMB_JOINTS]))
    return np.array(found)


def line(off):
    return f"{len(off)} poses, mean {off.mean():.2f} px, median {np.median(off):.2f}"


if __name__ == "__main__":
    for scene, rerank in itertools.product(map(Path, sys.argv[1:]), (False, True)):
        start = time.process_time()
        views = detected(scene, rerank)
        each = 1000 * (time.process_time() - start) / sum(map(len, views))
        print(f"{scene.name}, rerank {rerank}: {line(errors(scene, views))}, {each:.1f} ms a frame")
