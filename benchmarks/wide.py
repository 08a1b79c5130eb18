"""How many of the people marked in the broadcast wide shots have a skeleton by the last frame.

python benchmarks/wide.py ../shared/data/broadcast [--detector PATH] [--every N] [--draw OUT.png]
"""

import argparse
import json
import time
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from nodes.camera.detect import Detector
from nodes.camera.estimators import Settings
from nodes.labels.pcp import sticks
from streamer.skeleton import LEGS
from streamer.video import frames

WITHIN = 25  # pixels, at mid-hip


def main(folder, detector, every, draw):
    pictures = []
    for name, marks in json.loads((folder / "hips-last-frame.json").read_text()).items():
        camera, start = Detector(name, Settings(detector=detector)), time.process_time()
        clip = list(frames(str(folder / name)))[::-every][::-1]
        found = [camera.push(frame).points for frame in clip]
        each = 1000 * (time.process_time() - start) / len(clip)
        hips = found[-1][:, LEGS[0], :2].mean(1)
        near = np.linalg.norm(hips[:, None] - marks, axis=2) <= WITHIN
        hits = near[linear_sum_assignment(near, maximize=True)].sum()
        print(f"{name}: {hits} of {len(marks)}, {len(hips) - hits} others, {each:.0f} ms a frame")
        print("  skeletons by frame:", *map(len, found))
        lines = np.rint(sticks(found[-1])).astype(np.int32).reshape(-1, 2, 2)
        pictures.append(cv2.polylines(clip[-1].rgb(), list(lines), False, (255, 255, 0)))
    if draw:
        cv2.imwrite(draw, np.vstack(pictures)[..., ::-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--detector")
    parser.add_argument("--every", type=int, default=1, help="use every Nth frame, as a slow node")
    parser.add_argument("--draw")
    main(**vars(parser.parse_args()))
