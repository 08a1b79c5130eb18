"""Learn the standard person's limb lengths, which `calibration/anatomy.py` holds.

They are the mean of two sources that define joints differently: the training split of the KTH
football labels, factorized instant by instant and scaled to the standard stature, and CMU's motion
capture of adults, in its own metres.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from calibration.anatomy import (
    ANKLE_HEIGHT,
    LIMB_KIND,
    LIMB_KINDS,
    LIMBS,
    STATURE,
    limb_lengths,
    middle,
)
from calibration.factorization import factorize, shared_joints
from streamer.skeleton import JOINTS, indices

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
MOCAP = {"shoulder": "clavicle", "elbow": "humerus", "wrist": "radius"}
MOCAP |= {"hip": "hipjoint", "knee": "femur", "ankle": "tibia"}


def football(data: Path) -> np.ndarray:
    labels = json.loads((data / "labels/football/train.json").read_text(encoding="utf-8"))
    points = np.reshape([label["keypoints"] for label in labels["annotations"]], (-1, 3, 14, 3))
    instants = np.zeros((len(points), 3, len(JOINTS), 3))
    instants[:, :, indices(*labels["categories"][0]["keypoints"])] = points
    return np.array([factorize(v[:, None, :, :2], shared_joints(v)[None]).xyz[0] for v in instants])


def mocap(data: Path) -> np.ndarray:
    bones = {
        f"{side}_{j}": side[0] + bone for j, bone in MOCAP.items() for side in ("left", "right")
    }
    takes = []
    for take in map(np.load, sorted(data.glob("mocap/*.npz"))):
        xyz = np.full((len(take["xyz"]), len(JOINTS), 3), np.nan)
        xyz[:, indices(*bones)] = take["xyz"][
            :, [*map(take["names"].tolist().index, bones.values())]
        ]
        takes.append(xyz)
    return np.concatenate(takes)


def kinds(xyz: np.ndarray) -> np.ndarray:
    """(poses, kinds): the length of each kind of limb."""
    lengths = limb_lengths(xyz)
    return np.stack([lengths[:, kind == LIMB_KIND].mean(1) for kind in range(LIMB_KINDS)], 1)


def at_stature(xyz: np.ndarray) -> np.ndarray:
    """Poses scaled so that legs, spine and head add up to the standard stature."""
    spine = np.stack([middle(xyz, "hip"), *xyz[:, indices("neck", "head_top")].swapaxes(0, 1)])
    upright = kinds(xyz)[:, 2:4].sum(1) + np.linalg.norm(np.diff(spine, axis=0), axis=-1).sum(0)
    return xyz * (STATURE - ANKLE_HEIGHT) / upright[:, None, None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA)
    data = parser.parse_args().data
    sources = [np.median(kinds(xyz), 0) for xyz in (at_stature(football(data)), mocap(data))]
    for kind, (a, b) in enumerate(zip(*sources, strict=True)):
        ends = " to ".join(JOINTS[joint] for joint in LIMBS[kind == LIMB_KIND][0])
        print(f"{ends:32} football {a:.3f}  mocap {b:.3f}  mean {(a + b) / 2:.3f}")


if __name__ == "__main__":
    main()
