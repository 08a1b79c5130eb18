"""Time offsets and identities proposed from motion alone, before anything is known of the rig.

Two views of one moving person share information: each 2D velocity is a projection of the same
3D one. The midpoints of left/right pairs are used, since an exchange of sides leaves them alone.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from calibration.footage import FAINT, Footage
from calibration.known import Known
from calibration.rig import Rig
from streamer.skeleton import ARMS, LEGS

STEP = 0.04  # seconds between the shifts that are tried
WINDOW = 40  # steps in which a person's heading, and so the relation of two views, holds
MIDPOINTS = np.vstack([ARMS, LEGS[:3]])
JITTER = 0.08  # metres per second that a detector makes up
FASTEST = 8.0  # metres per second: anything faster is a detector's slip
NEAR = 2  # steps: shifts this close are one, since the geometry will refine them
WEAKEST, MOST_SHIFTS = 0.4, 8  # of the best shift's strength, and how many, to be proposed
BLOCK, MOST_WINDOWS = 300, 25  # shifts at once, and windows: a wide search stays linear
MOST_TRACKS = 24  # per window and view; the longest are kept


class Match(NamedTuple):
    """A track in each of two views, over one window."""

    start: float  # on the first view's clock
    first: int
    second: int
    information: float


@dataclass(frozen=True)
class Proposal:
    shift: float  # seconds to add to the second view's time to get the first's
    strength: float  # shared information, above that of a typical shift
    matches: list[Match]  # the likeliest first


def propose(first: Footage, second: Footage, around: float, reach: float) -> list[Proposal]:
    """The likeliest shifts within `reach` of `around`, best first. `around` is always one."""
    if np.ptp(second.times) < np.ptp(first.times) - WINDOW * STEP:  # the shorter has the windows
        return [_reversed(proposal) for proposal in propose(second, first, -around, reach)]
    steps = int(np.ceil(reach / STEP))
    shifts = around + STEP * np.arange(steps, -steps - 1, -1)
    curve = np.zeros(len(shifts))
    for block in np.array_split(np.arange(len(shifts)), 1 + len(shifts) // BLOCK):
        for *_, shared in _windows(first, second, shifts[block]):
            curve[block] += (shared * _mutual_best(shared)).sum((1, 2))
    if not curve.any():
        return []
    strength = scipy.ndimage.maximum_filter1d(curve - np.median(curve), 2 * NEAR + 1)
    tops = np.flatnonzero(strength == curve - np.median(curve))
    rivals = tops[(strength[tops] > WEAKEST * strength.max()) & (np.abs(tops - steps) > NEAR)]
    peaks = sorted([steps, *rivals], key=lambda peak: -strength[peak])[:MOST_SHIFTS]
    return [
        Proposal(float(shifts[peak]), float(strength[peak]), _matches(first, second, shifts[peak]))
        for peak in peaks + [steps] * (steps not in peaks)
    ]


def _reversed(proposal: Proposal) -> Proposal:
    """The same proposal, with its views exchanged."""
    shift = -proposal.shift
    matches = [Match(m.start + shift, m.second, m.first, m.information) for m in proposal.matches]
    return Proposal(shift, proposal.strength, matches)


def _windows(
    first: Footage, second: Footage, shifts: np.ndarray
) -> Iterator[tuple[float, np.ndarray, np.ndarray, np.ndarray]]:
    """Each window's start, both views' tracks, and their information at `shifts`, which descend."""
    starts = np.arange(first.times[0], first.times[-1] + 1e-6, WINDOW * STEP)
    for start in starts[max(len(starts) - MOST_WINDOWS, 0) // 2 :][:MOST_WINDOWS]:
        times = start + STEP * np.arange(WINDOW + len(shifts) - 1)
        tracks_a, a = _motion(first, times[:WINDOW])
        tracks_b, b = _motion(second, times - shifts[0])
        if len(tracks_a) and len(tracks_b):
            yield start, tracks_a, tracks_b, _information(a, b)


def likeliest_offsets(
    views: Mapping[str, Footage], known: Known, fixed: Rig | None
) -> dict[str, float]:
    """Each view's offset by its motion alone, against the first view or the first of `fixed`."""
    offsets = {name: clock.offset for name, clock in fixed.clocks.items()} if fixed else {}
    first = next(iter(offsets or views))
    offsets.setdefault(first, known.offset(first))
    for name in [name for name in views if name not in offsets]:
        reach = known.reach * (not known.timed(name))
        proposals = propose(views[first], views[name], known.offset(name) - offsets[first], reach)
        offsets[name] = offsets[first] + proposals[0].shift if proposals else known.offset(name)
    return offsets


def _motion(footage: Footage, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The tracks at `times`, and their (tracks, 2, times, midpoints) velocities; 0 if unseen."""
    step, found = footage.people(footage.nearest(times))
    tracks, row, counts = np.unique(footage.track[found], return_inverse=True, return_counts=True)
    velocity = footage.velocity[found][:, MIDPOINTS].mean(2)
    velocity /= footage.scale[found, None, None] + 1e-9
    velocity *= footage.points[found][:, MIDPOINTS, 2:].min(2) >= FAINT
    velocity *= np.linalg.norm(velocity, axis=-1, keepdims=True) < FASTEST
    motion = np.zeros((len(tracks), 2, len(times), len(MIDPOINTS)), np.float32)
    motion[row, :, step] = velocity.mT
    kept = np.argsort(-counts, kind="stable")[: MOST_TRACKS * len(times) // WINDOW]
    kept = kept[counts[kept] >= min(WINDOW / 4, len(footage.times) / 2)]
    return tracks[kept], motion[kept]


def _information(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Gaussian mutual information of each track in `a` with each in `b`: (shifts, a, b)."""
    first = _whitened(a.reshape(len(a), 2, -1))
    flat = b.reshape(len(b), 2, -1)
    second = _whitened(
        sliding_window_view(flat, first.shape[-1], -1)[:, :, :: len(MIDPOINTS)].transpose(
            2, 0, 1, 3
        )
    )
    cross = second.reshape(-1, first.shape[-1]) @ first.reshape(-1, first.shape[-1]).T
    cross = cross.reshape(len(second), len(b), 2, len(a), 2).transpose(2, 4, 0, 3, 1)
    (p, q), (r, s) = cross
    unexplained = 1 - (p * p + q * q + r * r + s * s) + (p * s - q * r) ** 2
    present = (second[:, :, 0] != 0).mean(-1)
    return -0.5 * np.log(np.maximum(unexplained, 1e-6)) + 1e-6 * present[:, None]


def _whitened(samples: np.ndarray) -> np.ndarray:
    """(..., 2, samples) with zero mean and unit scatter; zeros stay out of it, and stay zero."""
    seen = (samples[..., :1, :] != 0).astype(np.float32)
    mean = samples.sum(-1, keepdims=True) / (seen.sum(-1, keepdims=True) + 1e-6)
    centred = samples - mean * seen
    scatter = centred @ centred.mT + np.eye(2) * JITTER**2 * samples.shape[-1]
    return np.linalg.inv(np.linalg.cholesky(scatter)).astype(np.float32) @ centred


def _mutual_best(information: np.ndarray) -> np.ndarray:
    rows, columns = information.max(-1, keepdims=True), information.max(-2, keepdims=True)
    return (information == rows) & (information == columns)


def _matches(first: Footage, second: Footage, shift: float) -> list[Match]:
    """All pairs of tracks at one shift. Those that choose each other come first."""
    ranked = []
    for start, tracks_a, tracks_b, (information,) in _windows(first, second, np.array([shift])):
        best = _mutual_best(information)
        for a, b in zip(*np.nonzero(information > 0), strict=True):
            match = Match(start, tracks_a[a], tracks_b[b], float(information[a, b]))
            ranked.append((not best[a, b], -match.information, match))
    return [match for *_, match in sorted(ranked)]
