"""Each track's shirt colour, gathered from every view."""

from collections.abc import Sequence

import numpy as np

from streamer.messages import Keypoints

MEMORY = 40  # glimpses: a few seconds of them, so that a track that changes hands recovers
TRUSTED = 4  # glimpses after which a different colour is probably somebody in front...
OUTLIER = 30.0  # ...and pulls no harder than one that is this many levels off


def stacked(views: Sequence[Keypoints]) -> np.ndarray | None:
    """The shirts of all the views' people in turn, if any view has some."""
    if all(view.shirts is None for view in views):
        return None
    return np.concatenate(
        [np.zeros((len(v.points), 3)) if v.shirts is None else v.shirts for v in views]
    )


def dress(tracks: np.ndarray, members: np.ndarray, seen: np.ndarray) -> None:
    """Add what the detections `seen` (detections, 3) show to the tracks that they belong to."""
    for own in members.T if len(seen) else ():
        rows = np.flatnonzero((own >= 0) & seen[own].any(1))
        tracks["glimpses"][rows] += 1
        glimpses = tracks["glimpses"][rows, None]
        most = np.where(glimpses > TRUSTED, OUTLIER, np.inf)
        pull = np.clip(seen[own[rows]] - tracks["shirt"][rows], -most, most)
        tracks["shirt"][rows] += pull / np.minimum(glimpses, MEMORY)


def shirts(tracks: np.ndarray) -> np.ndarray | None:
    """`Poses.shirts` for some tracks."""
    known = tracks["glimpses"] > 0
    return np.where(known[:, None], tracks["shirt"], np.nan) if known.any() else None


def last_shirts(tracks: np.ndarray) -> np.ndarray | None:
    """The same for rows of many instants, each with what is known at its track's last row."""
    if (worn := shirts(tracks)) is None:
        return None
    _, last, which = np.unique(tracks["id"][::-1], return_index=True, return_inverse=True)
    return worn[::-1][last][which][::-1]
