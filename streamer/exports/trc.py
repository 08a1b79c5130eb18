"""TRC, as OpenSim reads it: millimetres, y up, and NaN for a joint that is missing."""

import os
from pathlib import Path

import numpy as np

from streamer.armature import y_up
from streamer.exports.digits import cells, lines
from streamer.exports.files import personal
from streamer.exports.frames import Grid, on_grids, sampled
from streamer.exports.takes import Spool
from streamer.skeleton import JOINTS
from streamer.wire import METRE_DECIMALS, SECOND_DECIMALS


def write(spool: Spool, path: Path) -> None:
    for take, grid in on_grids(spool):
        frames, own = grid.span(take), personal(path, spool, take)
        with own.open("wb") as file:
            file.write(os.fsencode(_header(own.name, grid, len(frames))))
            for numbers, xyz, _ in sampled(spool, take, grid, frames):
                counted = cells(numbers - frames.start + 1, 0, "")
                times = cells(grid.start + numbers / grid.rate, SECOND_DECIMALS, "\t")
                # Some readers split at any run of blanks, and would close up an empty cell.
                points = cells(1000 * y_up(xyz), METRE_DECIMALS - 3, "\t", "NaN")
                file.write(lines(counted, times, np.reshape(points, (len(numbers), -1))))


def _header(name: str, grid: Grid, count: int) -> str:
    rate = f"{grid.rate:.7g}"
    fields = {
        "DataRate": rate,
        "CameraRate": rate,
        "NumFrames": count,
        "NumMarkers": len(JOINTS),
        "Units": "mm",
        "OrigDataRate": rate,
        "OrigDataStartFrame": 1,
        "OrigNumFrames": count,
    }
    rows = [
        ["PathFileType", "4", "(X/Y/Z)", " ".join(name.split())],
        list(fields),
        [str(value) for value in fields.values()],
        ["Frame#", "Time", *(f"{joint}\t\t" for joint in JOINTS)],
        ["", "", *(f"{axis}{n}" for n in range(1, len(JOINTS) + 1) for axis in "XYZ")],
        [],
    ]
    return "".join("\t".join(row) + "\n" for row in rows)
