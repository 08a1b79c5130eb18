"""Play a whole simulated match through live fusion, faster than real time, with drifting clocks.

Prints, for every fifth minute, the process's memory and the error of the poses. All minutes are
scored through the similarity that fits the fifth, so a world that wanders shows as error.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in the nodes; set before NumPy loads

import argparse
import heapq
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

import numpy as np

from calibration.anatomy import LIMB_JOINTS
from calibration.camera import Similarity
from calibration.rig import Clock
from nodes.fusion.given import Given
from nodes.fusion.live import Fusion
from streamer.messages import Keypoints, Poses

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from scenes import Scene, crowd, ring

CLOCKS = {1: Clock(0.37, 100e-6), 2: Clock(-0.62, -100e-6)}
PIECE = 20.0  # seconds that are simulated at once


def memory() -> float:
    """Resident megabytes, on Linux."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


def arrivals(scene: Scene, minutes: int) -> Iterator[Keypoints]:
    """Every camera's frames, in the order in which they arrive."""

    def view(n: int) -> Iterator[Keypoints]:
        rate = 1 + CLOCKS.get(n, Clock()).drift
        for start in np.arange(0, 60 * minutes + PIECE, PIECE):
            for frame in replace(scene, start=start, seed=int(start)).view(n):
                yield replace(frame, captured=1e9 + frame.time * rate)

    return heapq.merge(*map(view, range(3)), key=lambda frame: frame.captured)


def errors(scene: Scene, poses: list[Poses], change: Similarity) -> np.ndarray:
    """For each true person at each instant, the metres to the nearest published one."""
    truth = scene.truth([pose.time for pose in poses])[:, :, None, LIMB_JOINTS]
    found = [change(pose.xyz[:, LIMB_JOINTS]) for pose in poses]
    apart = (np.linalg.norm(true - xyz, axis=-1) for true, xyz in zip(truth, found, strict=True))
    return np.concatenate([np.nanmean(pairs, -1).min(1, initial=np.inf) for pairs in apart])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=90)
    minutes = parser.parse_args().minutes
    scene = Scene(ring(3, 25, (9, 12, 10)), crowd(22, 3.5, 2), PIECE, CLOCKS, noise=0.025)
    fusion, change = Fusion(Given(), ["cam0", "cam1", "cam2"]), None
    poses = (pose for frame in arrivals(scene, minutes) for pose in fusion.push(frame))
    for minute, group in groupby(poses, lambda pose: int(pose.time // 60) + 1):
        if minute % 5 == 0:
            sample = list(islice(group, 0, None, 10))
            change = change or scene.score(sample)["change"]
            error = errors(scene, sample, change)
            drifts = [round(camera.drift_ppm) for camera in fusion.status().cameras.values()]
            print(
                f"minute {minute}: {memory():.0f} MB, {1000 * error[error < 0.3].mean():.1f} mm, "
                f"recall {np.mean(error < 0.3):.3f}, epoch {sample[-1].epoch}, "
                f"drifts {drifts} ppm, {time.process_time():.0f} CPU-seconds",
                flush=True,
            )


if __name__ == "__main__":
    main()
