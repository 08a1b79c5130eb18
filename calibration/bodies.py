"""What calibration works from: people whom several views show at one instant."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from calibration.anatomy import EXCHANGES, LIMB_JOINTS
from calibration.footage import Footage
from calibration.grouping import SUPPORT, group
from calibration.rig import Clock, Rig


@dataclass(frozen=True)
class Bodies:
    """The camera axis follows a rig's names. A view that lacks a body has zero scores."""

    time: np.ndarray  # (bodies,) on the shared clock
    person: np.ndarray  # (bodies,) the same number for bodies known to be one person
    xyz: np.ndarray  # (bodies, joints, 3); NaN where fewer than two views show the joint
    points: np.ndarray  # (bodies, cameras, joints, 3): x, y and score, with the sides put right
    velocity: np.ndarray  # (bodies, cameras, joints, 2) pixels per second
    taken: np.ndarray  # (bodies, cameras) the frame's time on its camera's own clock
    error: np.ndarray  # (bodies, cameras) metres between the view and the pose

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        """Both sets. Their people are kept apart."""
        other = replace(other, person=other.person + self.person.max(initial=0) + 1)
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    @property
    def shown(self) -> np.ndarray:
        """(bodies, cameras): whether the view shows the body."""
        return self.points[..., 2].max(-1) > 0

    @property
    def alone(self) -> bool:
        """Whether most instants have only one person."""
        return len(self) < 1.5 * len(np.unique(self.time))

    def spread(self, most: int) -> Self:
        """At most `most` bodies, evenly through the set, and as many for each view as it allows."""
        if len(self) <= most:
            return self
        shown = self.shown
        rarity = (shown / np.maximum(shown.sum(0), 1)).max(1)
        golden = np.arange(len(self)) * (np.sqrt(5) - 1) / 2 % 1  # even, and in step with nothing
        return self[np.sort(np.argsort(golden / rarity)[:most])]

    def limbs(self) -> Self:
        """The same without heads and feet: several times quicker to fit, and nearly as telling."""
        xyz = np.full_like(self.xyz, np.nan)
        xyz[:, LIMB_JOINTS] = self.xyz[:, LIMB_JOINTS]
        return replace(self, xyz=xyz)[np.isfinite(xyz).any((1, 2))]

    def retimed(self, clock: Clock) -> Self:
        """The same bodies, whose times were on `clock`, on the shared one."""
        return replace(self, time=clock.shared(self.time))

    def for_cameras(self, columns: Sequence[int]) -> Self:
        """The same bodies for another list of cameras: each an old column, or -1 for none."""
        old = np.array(columns)
        views = {}
        for name in ("points", "velocity", "taken", "error"):
            views[name] = getattr(self, name)[:, old]
            views[name][:, old < 0] = 0
        bodies = replace(self, **views)
        return bodies[bodies.shown.sum(1) >= 2]


def from_detections(
    views: Sequence[Footage],
    time: np.ndarray,
    members: np.ndarray,
    states: np.ndarray,
    xyz: np.ndarray,
) -> Bodies:
    """Bodies from each view's detection (or -1) and exchange of sides, both (bodies, cameras)."""
    points = np.zeros((*members.shape, xyz.shape[1], 3))
    velocity, taken = np.zeros((*points.shape[:3], 2)), np.zeros(members.shape)
    tracks, lengths = np.zeros_like(members), np.zeros_like(members)
    for c, view in enumerate(views):
        rows = np.flatnonzero(members[:, c] >= 0)
        found = members[rows, c]
        joints = found[:, None], EXCHANGES[states[rows, c]]
        points[rows, c], velocity[rows, c] = view.points[joints], view.velocity[joints]
        taken[rows, c] = view.when[found]
        tracks[rows, c] = view.track[found] * len(views) + c
        lengths[rows, c] = np.bincount(view.track)[view.track[found]]
    longest = tracks[np.arange(len(tracks)), lengths.argmax(1)]
    person = np.unique(longest, return_inverse=True)[1]
    return Bodies(time, person, xyz, points, velocity, taken, np.zeros(members.shape))


class _Found(NamedTuple):
    """`Groups` of many instants, with each view's own numbers for its detections."""

    time: np.ndarray
    members: np.ndarray
    states: np.ndarray
    xyz: np.ndarray
    errors: np.ndarray


def gather(
    rig: Rig, footage: Mapping[str, Footage], times: np.ndarray, gate: float
) -> tuple[Bodies, np.ndarray]:
    """The bodies that the rig finds at `times`, and how many people each view shows in all."""
    found, people = _find(rig, footage, times, gate)
    bodies = from_detections([footage[name] for name in rig.names], *found[:4])
    return replace(bodies, error=found.errors), people


def linked(
    rig: Rig, partner: str, footage: Mapping[str, Footage], times: np.ndarray, gate: float
) -> Bodies:
    """The bodies of a rig without its last camera, where that one and `partner` see the same.

    Two views judge distance by people's size alone, so a newcomer that fits its partner well
    can still be too far off for `gather` to join it to the rest.
    """
    *others, newcomer = rig.names
    old, _ = _find(rig.only(others), footage, times, gate)
    pair, _ = _find(rig.only([partner, newcomer]), footage, times, gate)
    c = others.index(partner)
    rows, matches = np.nonzero(
        (old.members[:, [c]] == pair.members[:, 0]) & (old.time[:, None] == pair.time)
    )
    members = np.column_stack([old.members[rows], pair.members[matches, 1]])
    turned = old.states[rows, c] ^ pair.states[matches, 0] ^ pair.states[matches, 1]
    states = np.column_stack([old.states[rows], turned])
    return from_detections(
        [footage[n] for n in rig.names], old.time[rows], members, states, old.xyz[rows]
    )


def _find(
    rig: Rig, footage: Mapping[str, Footage], times: np.ndarray, gate: float
) -> tuple[_Found, np.ndarray]:
    views = [_rays(rig, name, footage[name], times) for name in rig.names]
    instant, camera, detection, rays = map(np.concatenate, zip(*views, strict=True))
    found, centres = [], rig.centres
    for t, time in enumerate([*times, 0.0]):  # the last, empty, gives the shapes if there is none
        now = np.flatnonzero(instant == t)
        members, states, errors, poses = group(rays[now], camera[now], centres, gate)
        xyz = np.where(poses[..., 3:] > SUPPORT, poses[..., :3], np.nan)
        members = np.append(detection[now], -1)[members]
        found.append((np.full(len(members), time), members, states, xyz, errors))
    return _Found(*map(np.concatenate, zip(*found, strict=True))), np.bincount(
        camera, minlength=len(views)
    )


def _rays(rig: Rig, name: str, view: Footage, times: np.ndarray) -> tuple[np.ndarray, ...]:
    """Instant, camera, detection and rays of everyone in a view, carried to the exact `times`."""
    own = rig.clocks[name].own(times)
    frames = view.nearest(own)
    instant, found = view.people(frames)
    instant, found = instant[view.scale[found] > 0], found[view.scale[found] > 0]
    points = view.points[found]
    points[..., :2] += view.velocity[found] * (own - view.times[frames])[instant, None, None]
    camera = np.full(len(found), rig.names.index(name))
    return instant, camera, found, rig.cameras[name].rays(points)
