"""C3D, after c3d.org's manual: Intel floats, millimetres, z up.

The libraries that write it hold a whole file in memory, and a match does not fit.
"""

import struct
from pathlib import Path

import numpy as np

from streamer.exports.files import personal
from streamer.exports.frames import on_grids, sampled
from streamer.exports.takes import Spool
from streamer.skeleton import JOINTS

BLOCK = 512  # bytes
PARAMETER_BLOCKS = 3
DATA_START = 2 + PARAMETER_BLOCKS  # blocks count from 1, and the first is the header
MAGIC, INTEL = 0x50, 84
MOST_FRAMES = 0xFFFF  # that the header can count; TRIAL and LONG_FRAMES hold the true number
SCALE = -1.0  # negative for floats. Its size is the unit of a residual
# A point's fourth word. No residuals are recorded, so a joint that was seen has the least.
INVALID, INTERPOLATED, SEEN = -1.0, 0.0, 1.0
# A missing point. ezc3d reads a long file to its end, and would take zeros for a frame.
PADDING = struct.pack("<4f", 0, 0, 0, INVALID)

Value = str | tuple[str, ...] | int | list[int] | float


def write(spool: Spool, path: Path) -> None:
    for take, grid in on_grids(spool):
        frames = grid.lined_up(take)
        start = grid.start + frames.start / grid.rate
        with personal(path, spool, take, frames.start).open("wb") as file:
            file.write(_header(len(frames), grid.rate))
            file.write(_parameters(_groups(len(frames), grid.rate, start)))
            for _, xyz, seen in sampled(spool, take, grid, frames):
                word = np.where(np.isnan(xyz[..., 0]), INVALID, np.where(seen, SEEN, INTERPOLATED))
                file.write(np.dstack([1000 * np.nan_to_num(xyz), word]).astype("<f4").data)
            file.write(PADDING * (-file.tell() % BLOCK // len(PADDING)))


def _header(count: int, rate: float) -> bytes:
    points, analogs, frames, gap = len(JOINTS), 0, (1, min(count, MOST_FRAMES)), 0
    fields = 2, MAGIC, points, analogs, *frames, gap, SCALE, DATA_START, analogs, rate
    return struct.pack("<2B5Hf2Hf", *fields).ljust(BLOCK, b"\0")


def _groups(count: int, rate: float, start: float) -> dict[str, dict[str, Value]]:
    return {
        "POINT": {
            "USED": len(JOINTS),
            "SCALE": SCALE,
            "RATE": float(rate),
            "DATA_START": DATA_START,
            "FRAMES": min(count, MOST_FRAMES),
            "LONG_FRAMES": float(count),
            "LABELS": JOINTS,
            "DESCRIPTIONS": (" ",) * len(JOINTS),
            "UNITS": "mm",
            "X_SCREEN": "+X",
            "Y_SCREEN": "+Z",
        },
        "ANALOG": {"USED": 0, "RATE": 0.0, "GEN_SCALE": 1.0},
        "FORCE_PLATFORM": {"USED": 0},
        "TRIAL": {
            "ACTUAL_START_FIELD": [1, 0],
            "ACTUAL_END_FIELD": [count % 2**16, count // 2**16],
            "CAMERA_RATE": float(rate),
        },
        "MANUFACTURER": {"SOFTWARE": "posecast"},
        "POSECAST": {"START_TIME": float(start)},
    }


def _parameters(groups: dict[str, dict[str, Value]]) -> bytes:
    records = [struct.pack("4B", 1, MAGIC, PARAMETER_BLOCKS, INTEL)]
    for number, (group, parameters) in enumerate(groups.items(), 1):
        records.append(_record(group, -number, b""))
        records += [_record(name, number, _typed(value)) for name, value in parameters.items()]
    return b"".join(records).ljust(PARAMETER_BLOCKS * BLOCK, b"\0")


def _record(name: str, group: int, body: bytes) -> bytes:
    """With the distance to the next record, and an empty description."""
    return struct.pack(f"<bb{len(name)}sh", len(name), group, name.encode(), len(body) + 3) + (
        body + b"\0"
    )


def _typed(value: Value) -> bytes:
    """The size of an element (-1 for characters), the dimensions, and the data."""
    if isinstance(value, float):
        return struct.pack("<bBf", 4, 0, value)
    if isinstance(value, int):
        return struct.pack("<bBH", 2, 0, value)
    if isinstance(value, list):
        return struct.pack(f"<bBB{len(value)}H", 2, 1, len(value), *value)
    if isinstance(value, str):
        return struct.pack("<bBB", -1, 1, len(value)) + value.encode()
    width = max(map(len, value))
    padded = "".join(text.ljust(width) for text in value)
    return struct.pack("<bBBB", -1, 2, width, len(value)) + padded.encode()
