"""One person's bone lengths and joint rotations over a whole take."""

from collections.abc import Iterable, Iterator

import numpy as np

from streamer.armature import Posture, at_rest, completed, measured, solve
from streamer.exports.takes import Spool, Take

MEASUREMENTS = 4096  # poses, spread over the take, that settle its lengths


def bone_lengths(spool: Spool, take: Take) -> np.ndarray:
    """(bones,): the medians. A bone that is never seen is in proportion to the rest."""
    stride = -(-take.rows // MEASUREMENTS)
    lengths = measured(np.concatenate([rows["xyz"][::stride].copy() for rows in spool.of(take)]))
    return completed(np.ma.median(np.ma.masked_invalid(lengths), 0).filled(np.nan))


def postures(
    spool: Spool, take: Take, lengths: np.ndarray, poses: Iterable[np.ndarray]
) -> Iterator[Posture]:
    """For blocks of (times, joints, 3) poses. Until the person is seen, they have their first."""
    first = spool.between(take, take.runs[0].first, take.runs[0].first)["xyz"]
    solved = solve(first[:, None], lengths[None], at_rest(1))
    for xyz in poses:
        solved = solve(xyz[:, None], lengths[None], Posture(*(part[-1] for part in solved)))
        yield Posture(*(part[:, 0] for part in solved))
