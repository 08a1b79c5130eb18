"""Play a whole simulated match through live fusion, faster than real time, with drifting clocks.

Prints, for every fifth minute, the process's memory and the error of the poses. All minutes are
scored through the similarity that fits the fifth, so a world that wanders shows as error.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as in the nodes; set before NumPy loads

import argparse
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibration.anatomy import LIMB_JOINTS
from calibration.rig import Clock
from nodes.fusion.given import Given
from nodes.fusion.live import Fusion

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from scenes import Scene, crowd, ring

CLOCKS = {1: Clock(0.37, 100e-6), 2: Clock(-0.62, -100e-6)}
PIECE = 20.0  # seconds that are simulated at once


def memory() -> float:
    """Resident megabytes, on Linux."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmRSS"].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=90)
    minutes = parser.parse_args().minutes
    scene = Scene(ring(3, 25, (9, 12, 10)), crowd(22, 3.5, 2), PIECE, CLOCKS, noise=0.025)
    fusion, change, spent = Fusion(Given(), ["cam0", "cam1", "cam2"]), None, 0.0
    for minute in range(1, minutes + 1):
        poses = []
        for start in np.arange(60 * minute - 60, 60 * minute, PIECE):
            views = replace(scene, start=start, seed=int(start)).film().values()
            frames = [
                replace(frame, captured=1e9 + frame.time * (1 + CLOCKS.get(n, Clock()).drift))
                for n, view in enumerate(views)
                for frame in view
            ]
            spent -= time.process_time()
            for frame in sorted(frames, key=lambda frame: frame.captured):
                poses += fusion.push(frame)
            spent += time.process_time()
        if minute % 5 == 0:
            change = change or scene.score(poses[::10])["change"]
            truth = scene.truth([pose.time for pose in poses[::10]])[:, :, None, LIMB_JOINTS]
            errors = np.concatenate(
                [
                    np.nanmean(
                        np.linalg.norm(true - change(pose.xyz[:, LIMB_JOINTS]), axis=-1), -1
                    ).min(1)
                    for true, pose in zip(truth, poses[::10], strict=True)
                ]
            )
            drifts = [round(camera.drift_ppm) for camera in fusion.status().cameras.values()]
            print(
                f"minute {minute}: {memory():.0f} MB, {1000 * errors[errors < 0.3].mean():.1f} mm, "
                f"recall {np.mean(errors < 0.3):.3f}, epoch {poses[-1].epoch}, "
                f"drifts {drifts} ppm, {60 * minute / spent:.0f} times real time",
                flush=True,
            )


if __name__ == "__main__":
    main()
