"""Tracks held back for a while, so that each instant is published knowing what came next."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from calibration.compiled import kernel
from calibration.smoothing import smooth
from nodes.fusion.shirts import last_shirts
from nodes.fusion.sides import exchange_sides
from nodes.fusion.track import TRACK
from nodes.fusion.tracker import CONFIRMED, Tracker
from streamer.messages import Poses

BATCH = 8.0  # seconds that are smoothed and released together
MARGIN = 1.2  # seconds on either side that inform them; longer than any gap that is bridged
BRIDGE = 1.0  # seconds: the longest gap that is bridged, for a joint or a person
ALONE = 0.5  # seconds for which one view may carry a person beyond their last sure place


class Hindsight:
    def __init__(self) -> None:
        self._instants: list[Poses] = []  # without their people
        self._tracks: list[bytes] = []  # each instant's; joining bytes is far quicker than records
        self._released = 0  # instants at the front that are only there as the margin

    def add(self, instant: Poses, tracker: Tracker) -> Iterator[Poses]:
        """Take an instant and the tracker's state then, and yield those that are now final."""
        for turn in tracker.turns:
            for n in range(max(len(self._tracks) - turn.instants + 1, 0), len(self._tracks)):
                tracks = np.frombuffer(bytearray(self._tracks[n]), TRACK)
                for row in np.flatnonzero(tracks["id"] == turn.id):
                    exchange_sides(tracks[row], turn.state)
                self._tracks[n] = tracks.tobytes()
        self._instants.append(instant)
        self._tracks.append(tracker.tracks.tobytes())
        if instant.time - self._instants[self._released].time > BATCH + MARGIN:
            yield from self.release(instant.time - MARGIN)

    def release(self, until: float = np.inf) -> Iterator[Poses]:
        """Yield the instants before `until`."""
        times = np.array([instant.time for instant in self._instants])
        tracks = np.frombuffer(b"".join(self._tracks), TRACK)
        counts = np.array([len(part) // TRACK.itemsize for part in self._tracks], int)
        xyz, shown = _finished(tracks, times.repeat(counts))
        ids, xyz, score = tracks["id"][shown], xyz[shown], tracks["score"][shown]
        worn = last_shirts(tracks)
        worn = None if worn is None else worn[shown]
        starts = np.searchsorted(np.flatnonzero(shown), np.append(0, np.cumsum(counts)))
        keep, end = np.searchsorted(times, [until - MARGIN, until]).tolist()
        for n in range(self._released, end):
            rows = slice(starts[n], starts[n + 1])
            own = None if worn is None else worn[rows]
            yield replace(
                self._instants[n], ids=ids[rows], xyz=xyz[rows], score=score[rows], shirts=own
            )
        del self._instants[:keep], self._tracks[:keep]
        self._released = end - keep


def _finished(tracks: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Smoothed joints for rows of many tracks and instants, and which rows are to be published."""
    xyz, shown = np.full(tracks["pose"][..., :3].shape, np.nan), np.zeros(len(tracks), bool)
    for identity in np.unique(tracks["id"]):
        rows = np.flatnonzero(tracks["id"] == identity)
        if tracks["hits"][rows[-1]] < CONFIRMED:
            continue
        views = tracks["views"][rows]
        sure = _bridged(times[rows], views >= 2, BRIDGE, 0.0)
        rows = rows[sure | (_bridged(times[rows], views >= 2, 0.0, ALONE) & (views > 0))]
        if not len(rows):
            continue
        known = np.stack(
            [
                _bridged(times[rows], seen, BRIDGE, BRIDGE / 4)
                for seen in (tracks["score"][rows] > 0).T.copy()
            ],
            1,
        )
        poses = tracks["pose"][rows]
        smooth(times[rows], poses, tracks["evidence"][rows], tracks["lengths"][rows[-1]], known)
        xyz[rows], shown[rows] = np.where(known[..., None], poses[..., :3], np.nan), True
    return xyz, shown


@kernel
def _bridged(times: np.ndarray, seen: np.ndarray, gap: float, overhang: float) -> np.ndarray:
    """`seen`, with gaps of up to `gap` seconds filled, and `overhang` seconds added to its ends."""
    before, last = np.empty(len(times)), -1e18
    for t in range(len(times)):
        last = before[t] = times[t] if seen[t] else last
    known, after = np.empty(len(times), np.bool_), 1e18
    for t in range(len(times) - 1, -1, -1):
        after = times[t] if seen[t] else after
        known[t] = (
            after - before[t] <= gap or min(after - times[t], times[t] - before[t]) <= overhang
        )
    return known
