"""Everyone in 3D, from one instant to the next."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from calibration.agreement import GATE
from calibration.anatomy import EXCHANGES
from calibration.compiled import kernel
from calibration.footage import pair_up
from calibration.grouping import SUPPORT, group
from calibration.triangulation import FAR, misfit
from nodes.fusion.shirts import dress
from nodes.fusion.sides import continuing, exchange_sides
from nodes.fusion.track import TRACK, TRUNK, born, correct, move_to, predict, reconsider
from streamer.skeleton import JOINTS

CONFIRMED = 4  # instants with two views, before a person is believed
REACH = 0.22  # metres from its prediction at which a track claims a detection...
HASTE = 2.0  # ...plus this many per second; four times that until its speed is known
BLIND = 0.35  # seconds unseen after which a track claims nothing, and has to be found afresh
PATIENCE = 2.0  # seconds for which a person who is lost keeps their id
WANDER = 0.5, 1.5  # metres, and metres per second, that such a person may be from their prediction
STUCK = 0.075  # metres of error at which a track may be held in a wrong pose by its own past...
FREED = 0.7  # ...which it is, if its views alone give this share of that error
SAME = 0.17  # metres: two tracks this close are one person
CONVICTION = 12.0  # votes: the most belief in a track's sides, and so what it takes to turn them
NO_RAYS = np.zeros((0, len(JOINTS), 4))


class Turn(NamedTuple):
    """A track found to have had its sides the wrong way round."""

    id: int
    state: int  # the row of `EXCHANGES` that puts it right
    instants: int  # for how long, before this one


class Sight(NamedTuple):
    """All views of one instant."""

    rays: np.ndarray  # (detections, joints, 4), sorted by camera
    runners_up: np.ndarray  # the same for joints' second places; may be empty
    camera: np.ndarray  # (detections,)
    centres: np.ndarray  # (cameras, 3)
    shirts: np.ndarray | None = None  # (detections, 3) sRGB; zeros where unseen


class Tracker:
    def __init__(self) -> None:
        self.tracks = np.zeros(0, TRACK)
        self.turns: list[Turn] = []  # at the last step
        # (tracks, cameras) before new people are looked for: detections or -1, and their exchanges
        self.members = self.states = np.zeros((0, 0), int)
        self._time, self._ids = -np.inf, 0

    def step(
        self,
        time: float,
        sight: Sight,
        tally: np.ndarray,
        between: Callable[[], None] | None = None,
    ) -> None:
        """Move on to `time`. `between` is called when the known people have been fitted.

        Each camera's row of `tally` gains its people, their errors in radians, and its repairs.
        """
        dt, self._time = min(time - self._time, 2 * PATIENCE), time
        rays, _, camera, centres, shirts = sight
        self.members, self.states, owner, loose = _advance(self.tracks, dt, *sight[:4], tally)
        if shirts is not None:
            dress(self.tracks, self.members, shirts)
        if between:
            between()
        if len(loose):
            self._discover(rays[loose], camera[loose], owner[loose], centres)
        kept, doubted = _review(self.tracks)
        self.turns = [
            self._turn(self.tracks[n], part) for n, part in zip(*doubted.nonzero(), strict=True)
        ]
        if not kept.all():
            self.tracks = self.tracks[kept]

    def _discover(
        self, rays: np.ndarray, camera: np.ndarray, owner: np.ndarray, centres: np.ndarray
    ) -> None:
        """Look afresh at detections that have no `owner`, or one with one view or a poor fit."""
        for members, states, errors, pose in zip(
            *group(rays, camera, centres, 0.75 * GATE), strict=True
        ):
            owners = owner[members[members >= 0]]
            placed = [n for n in owners if n >= 0 and self.tracks["views"][n] >= 2]
            n = placed[0] if placed else returning(self.tracks, pose, owners)
            if placed and (
                placed.count(n) < 2 or errors.sum() / len(owners) > FREED * self.tracks["error"][n]
            ):
                continue
            if n < 0:
                self.tracks = np.concatenate([self.tracks, born(self._ids, pose)])
                self._ids += 1
            else:
                state = continuing(self.tracks[n], pose, CONVICTION / 2) if placed else 0
                move_to(self.tracks[n], pose[EXCHANGES[state]])
                states ^= state
            correct(self.tracks[n], 0.0, rays, centres, members, states, errors)

    @staticmethod
    def _turn(track: np.void, part: int) -> Turn:
        state, instants = 1 << part, int(track["doubted"][part])
        exchange_sides(track, state)
        track["belief"][part], track["doubted"][part] = CONVICTION / 2, 0
        return Turn(int(track["id"]), state, instants)


@kernel
def _advance(
    tracks: np.ndarray,
    dt: float,
    rays: np.ndarray,
    runners_up: np.ndarray,
    camera: np.ndarray,
    centres: np.ndarray,
    tally: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Move every track on.

    Return `members` and `states`, each detection's track or -1, and those to look for people in.
    """
    for track in tracks:
        predict(track, dt)
    members, states = _assign(tracks, dt, rays, camera, centres)
    owner, loose = np.full(len(rays), -1), np.ones(len(rays), np.bool_)
    errors = np.zeros(len(centres))
    for n, track in enumerate(tracks):
        if len(runners_up):
            reconsider(track, rays, runners_up, centres, members[n], states[n])
        correct(track, dt, rays, centres, members[n], states[n], errors)
        for c in np.flatnonzero(members[n] >= 0):
            owner[members[n, c]], loose[members[n, c]] = (
                n,
                track["views"] < 2 or track["error"] > STUCK,
            )
            if track["views"] >= 2:
                distance = np.sqrt(np.sum((track["pose"][TRUNK[0], :3] - centres[c]) ** 2))
                tally[c, 0] += 1
                tally[c, 1] += errors[c] / distance
                tally[c, 2] += (states[n, c] & 1) + (states[n, c] >> 1)
    left = np.flatnonzero(loose)
    return (
        members,
        states,
        owner,
        left if len(left) and camera[left[0]] != camera[left[-1]] else left[:0],
    )


@kernel
def _assign(
    tracks: np.ndarray, dt: float, rays: np.ndarray, camera: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each track's detection in each view, or -1, and its exchange of sides."""
    members = np.empty((len(tracks), len(centres)), np.int64)
    states, end = np.zeros_like(members), 0
    for c in range(len(centres)):
        first = end
        while end < len(camera) and camera[end] == c:
            end += 1
        cost, turned = (
            np.full((len(tracks), end - first), 9.0),
            np.zeros((len(tracks), end - first), np.int64),
        )
        for n, track in enumerate(tracks):
            if track["hidden"] <= max(BLIND, dt) < PATIENCE:
                reach = REACH + HASTE * track["hidden"] * (4 if track["hits"] < 2 else 1)
                for d in range(first, end):
                    error, turned[n, d - first] = misfit(
                        track["pose"], rays[d], centres[c], max(FAR, 1.5 * reach)
                    )
                    if error < reach:  # those who were placed a moment ago choose first
                        cost[n, d - first] = (
                            error + 0.05 * (track["views"] < 2) + 0.05 * (track["hits"] < CONFIRMED)
                        )
        for n, d in enumerate(pair_up(cost, 9.0)):
            members[n, c] = first + d if d >= 0 else -1
            states[n, c] = turned[n, d] if d >= 0 else 0
    return members, states


@kernel
def _apart(a: np.ndarray, b: np.ndarray) -> float:
    """How far two poses' centres are from each other, over the joints that both have."""
    x = y = z = count = 0.0
    for j in range(len(a)):
        if a[j, 3] > SUPPORT and b[j, 3] > SUPPORT:
            x, y, z = x + a[j, 0] - b[j, 0], y + a[j, 1] - b[j, 1], z + a[j, 2] - b[j, 2]
            count += 1
    return np.sqrt(x * x + y * y + z * z) / count if count else 99.0


@kernel
def returning(tracks: np.ndarray, pose: np.ndarray, owners: np.ndarray) -> int:
    """The track that a newly found body continues, or -1."""
    best, least = -1, 1.0
    for n, track in enumerate(tracks):
        if track["views"] < 2 and track["hidden"] < PATIENCE:
            cost = _apart(track["pose"], pose) / (
                WANDER[0] + WANDER[1] * min(track["unplaced"], PATIENCE)
            )
            cost /= 3 if (owners == n).any() else 1
            cost += 0.3 * (track["hits"] < CONFIRMED)
            if cost < least:
                best, least = n, cost
    return best


@kernel
def _review(tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which tracks live on, and (tracks, 2) whose arms and legs the views have outvoted."""
    kept, doubted = np.ones(len(tracks), np.bool_), np.zeros((len(tracks), 2), np.bool_)
    for n, track in enumerate(tracks):
        believed = track["hits"] >= CONFIRMED
        kept[n] = track["hidden"] < PATIENCE if believed else track["unplaced"] < BLIND / 2
        for m in range(n):
            older = tracks[m]
            if kept[m] and older["views"] > 0 and _apart(track["pose"], older["pose"]) < SAME:
                kept[n] = kept[n] and believed and min(track["views"], older["views"]) >= 2
        for part in range(2):
            belief = min(track["belief"][part] + track["votes"][part], CONVICTION)
            track["belief"][part] = belief
            track["doubted"][part] = 0 if belief == CONVICTION else track["doubted"][part] + 1
            doubted[n, part] = belief < -CONVICTION / 4
    return kept, doubted
