"""Avatars from poses as they come, with no knowledge of the future."""

from typing import NamedTuple

import numpy as np

from streamer.armature import BONES, Posture, at_rest, completed, measured, solve
from streamer.messages import Avatars, Poses

MEMORY = 250  # instants over which a bone's length is averaged
PULL = 0.03  # metres: a measurement that is further off counts as this far, once a few agree
SETTLING = 5  # measurements that count in full
FORGET = 5.0  # seconds unseen; longer than fusion keeps an id


class _Person(NamedTuple):
    seen: float  # the last time
    lengths: np.ndarray  # (bones,), 0 until measured
    counts: np.ndarray  # (bones,) measurements so far
    root: np.ndarray
    rotations: np.ndarray


_STRANGER = _Person(0.0, np.zeros(len(BONES)), np.zeros(len(BONES)), *(a[0] for a in at_rest(1)))


class Puppeteer:
    """Learns each person's bone lengths, and keeps their last posture for what a pose lacks."""

    def __init__(self) -> None:
        self._people: dict[int, _Person] = {}
        self._part: tuple[int, str] | None = None

    def push(self, poses: Poses) -> Avatars:
        self._forget(poses)
        shown = np.isfinite(poses.xyz).all(2).any(1)
        ids, xyz = poses.ids[shown], poses.xyz[shown].astype(float)
        lengths, counts, *before = self._recalled(ids)
        lengths, counts = _learnt(lengths, counts, measured(xyz))
        whole = completed(np.where(counts > 0, lengths, np.nan))
        root, rotations = (part[0] for part in solve(xyz[None], whole, Posture(*before)))
        for identity, *known in zip(ids.tolist(), lengths, counts, root, rotations, strict=True):
            self._people[identity] = _Person(poses.time, *known)
        header = poses.time, poses.epoch, poses.frame
        return Avatars(*header, ids, root, rotations, whole, poses.captured)

    def _forget(self, poses: Poses) -> None:
        people = self._people if self._part == (poses.epoch, poses.frame) else {}
        self._people = {n: one for n, one in people.items() if 0 <= poses.time - one.seen < FORGET}
        self._part = poses.epoch, poses.frame

    def _recalled(self, ids: np.ndarray) -> list[np.ndarray]:
        """Their lengths, counts, roots and rotations. The stranger shapes those of nobody."""
        people = [self._people.get(identity, _STRANGER) for identity in ids.tolist()]
        _, *columns = zip(_STRANGER, *people, strict=True)
        return [np.array(column)[1:] for column in columns]


def _learnt(
    lengths: np.ndarray, counts: np.ndarray, shown: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    counts, pull = counts + np.isfinite(shown), np.nan_to_num(shown - lengths)
    pull = np.where(counts > SETTLING, pull.clip(-PULL, PULL), pull)
    return lengths + pull / counts.clip(1, MEMORY), counts
