"""BVH: centimetres and degrees, y up. It has no gaps, so a pose is held through each."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamer.armature import BONES, DIRECTIONS, PARENTS
from streamer.exports.digits import cells, lines
from streamer.exports.files import personal
from streamer.exports.frames import on_grids, sampled
from streamer.exports.motion import bone_lengths, postures
from streamer.exports.takes import Spool
from streamer.quaternions import euler_zxy

CENTIMETRES = 100
DECIMALS = 3
MOVES, TURNS = "Xposition Yposition Zposition", "Zrotation Xrotation Yrotation"


def write(spool: Spool, path: Path) -> None:
    for take, grid in on_grids(spool):
        frames, lengths = grid.lined_up(take), bone_lengths(spool, take)
        motion = "MOTION", f"Frames: {len(frames)}", f"Frame Time: {1 / grid.rate:.10f}", ""
        poses = (xyz for _, xyz, _ in sampled(spool, take, grid, frames))
        with personal(path, spool, take, frames.start).open("wb") as file:
            file.write("\n".join(["HIERARCHY", *_hierarchy(0, lengths), *motion]).encode())
            last = np.zeros((1, 3 * len(BONES)))
            for root, rotations in postures(spool, take, lengths, poses):
                angles = np.degrees(euler_zxy(rotations.T).T).reshape(len(root), -1)
                # Tools blend angles between frames, so none may jump by a full turn.
                angles -= 360 * np.round(np.diff(angles, axis=0, prepend=last) / 360).cumsum(0)
                text = cells(np.hstack([CENTIMETRES * root, angles]), DECIMALS, " ")
                file.write(lines(text.reshape(len(root), -1)[:, 1:]))
                last = angles[-1:]


def _hierarchy(number: int, lengths: np.ndarray) -> Iterator[str]:
    bone = BONES[number]
    inside = [
        _offset(DIRECTIONS[number] * lengths[number]),
        f"CHANNELS 3 {TURNS}" if bone.parent else f"CHANNELS 6 {MOVES} {TURNS}",
    ]
    for child in (child for child, parent in enumerate(PARENTS) if parent == number):
        inside += _hierarchy(child, lengths)
    if bone.tip:
        inside += _nested("End Site", [_offset(np.array(bone.tip))])
    return _nested(f"{'JOINT' if bone.parent else 'ROOT'} {bone.name}", inside)


def _nested(title: str, inside: list[str]) -> Iterator[str]:
    yield from (title, "{", *(f"\t{line}" for line in inside), "}")


def _offset(metres: np.ndarray) -> str:
    return "OFFSET " + " ".join(f"{value:.{DECIMALS}f}" for value in CENTIMETRES * metres)
