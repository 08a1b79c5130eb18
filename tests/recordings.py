"""Recordings of walking figures, for the tests of what reads them."""

from pathlib import Path

import numpy as np
from scenes import Figure

from streamer import JOINTS, Poses, Status
from streamer.recording import to_line
from streamer.wire import to_map

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
TIMES = np.arange(75) / 25
WRIST = JOINTS.index("left_wrist")


def instants(xyz, times=TIMES, ids=None, shirts=None, epoch=0, frame="world"):
    """From (times, people, joints, 3), with NaN for people who are away."""
    ids = np.arange(xyz.shape[1]) if ids is None else np.array(ids)
    for time, people in zip(times, xyz, strict=True):
        here = np.isfinite(people).any((1, 2))
        worn = None if shirts is None else np.array(shirts, float)[here]
        score = 0.9 * np.isfinite(people[here, :, 0])
        yield Poses(time, epoch, frame, ids[here], people[here], score, shirts=worn)


def record(path, *parts):
    messages = [*(m for part in parts for m in part), Status("world", "good", ended=True)]
    path.write_bytes(b"".join(to_line(to_map(message)) for message in messages))
    return path


def walkers(count=1, times=TIMES):
    return np.stack([Figure(n, (3 * n, -2))(times) for n in range(count)], 1)


def same(found, wanted, within=0.001):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=within)
