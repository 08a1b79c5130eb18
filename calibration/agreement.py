"""Whether a placed camera demonstrably shows the same people, at the same moments, as the others.

A small reprojection error proves little: any two upright people fit each other roughly. So the
limbs must also move together, and belong to bodies of human proportions.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from calibration.anatomy import LIMB_JOINTS, implausibility
from calibration.bodies import Bodies
from calibration.rig import Rig

GATE = 0.15  # metres: a view further than this from a pose shows someone else
FEWEST = 8  # bodies that a camera must share with the others
LEAST_SHARE = 0.2  # of its people: fewer may be coincidences
LOOSEST = 0.065  # metres: twice what a fair detector leaves, and less than strangers do
# People who are slow or still prove less. Then the fit must be this tight, in metres, for this
# share of them, and their changes of posture, if any, this alike.
TIGHT, MOST, ALIKE = 0.045, 0.7, 0.7
ODDEST = 2.5  # standard deviations from human proportions
NARROWEST = np.radians(4)  # between views: with less, a detector's error is half a metre in depth
STILL = 0.1  # metres that the liveliest joints stray, in people who count as standing still


@dataclass(frozen=True)
class Agreement:
    bodies: int  # shared with other views
    people: int  # that it could share: those in this view, or in the others if they show fewer
    error: float  # metres, median
    support: float  # bodies, each counted by how well it fits
    still: bool = False  # whether the people in this view, and in the others, hardly move
    unison: float = (
        0.0  # 1 where the joints' velocities are the same as in other views; 0 if unrelated
    )
    likeness: float = 0.0  # the same for changes of posture, which tell more where people are slow
    oddness: float = 0.0  # of the limb lengths, in standard deviations
    parallax: float = 0.0  # radians between this view and the others, folded so that opposite is 0

    @property
    def share(self) -> float:
        return self.bodies / max(self.people, 1)

    @property
    def timed(self) -> bool:
        """Whether the unison is beyond the best that unrelated motions reach."""
        return _beyond_chance(self.unison, self.bodies)

    @property
    def misfit(self) -> bool:
        """Whether the camera plainly does not fit the others."""
        return self.share < LEAST_SHARE or self.error > LOOSEST

    @property
    def doubt(self) -> str:
        """Why the camera cannot be trusted, or "" if it can."""
        if self.bodies < FEWEST or self.share < LEAST_SHARE:
            return "too few of its people are in the other views"
        if not self.timed and not ((self.still or self.likeness > ALIKE) and self.share > MOST):
            return "its people do not move with those in the other views"
        if self.error > (LOOSEST if self.timed else TIGHT):
            return "no fixed camera fits what it shows"
        if self.parallax < NARROWEST:
            return "it looks along the same line as the other cameras, which gives no depth"
        if self.oddness > ODDEST:
            return "the bodies that it gives are not of human proportions"
        return ""


def glance(bodies: Bodies, people: np.ndarray, c: int) -> Agreement:
    """How many people a camera shares, and how closely: enough to see that nothing changed."""
    errors, possible = (
        bodies.error[bodies.shown[:, c], c],
        min(people[c], np.delete(people, c).max()),
    )
    error = float(np.median(errors)) if len(errors) else GATE
    return Agreement(len(errors), int(possible), error, float(support(bodies)[c]))


def agreement(rig: Rig, bodies: Bodies, people: np.ndarray, name: str) -> Agreement:
    """Judge one camera by gathered `bodies`, and the count of `people` in each view."""
    c = rig.names.index(name)
    own = bodies[bodies.shown[:, c]]
    if not own:
        return glance(bodies, people, c)
    return replace(
        glance(bodies, people, c),
        still=_stray(rig, own) < STILL,
        unison=_unison(rig, own, c, own.velocity[:, :, LIMB_JOINTS], 1.0),
        likeness=_unison(rig, own, c, _postures(rig, own), 0.15),
        oddness=float(np.median(implausibility(own.xyz))),
        parallax=_parallax(rig, own, c),
    )


def _beyond_chance(unison: float, bodies: int) -> bool:
    return bool(unison >= 0.2 + 1.2 / np.sqrt(max(bodies, 1)))


def timed(rig: Rig, bodies: Bodies) -> np.ndarray:
    """For each camera, whether its people move in such unison as to fix its clock."""
    shown = [bodies[column] for column in bodies.shown.T]
    unisons = [
        _unison(rig, own, c, own.velocity[:, :, LIMB_JOINTS], 1.0) for c, own in enumerate(shown)
    ]
    return np.array([_beyond_chance(u, len(own)) for u, own in zip(unisons, shown, strict=True)])


def support(bodies: Bodies) -> np.ndarray:
    """For each camera, the bodies that it shows, each counted by how well it fits."""
    return np.sum(bodies.shown / (1 + (3 * bodies.error / GATE) ** 2), 0)


def _sight(rig: Rig, bodies: Bodies) -> np.ndarray:
    """(bodies, cameras, 3): from each camera to each body."""
    return np.nanmean(bodies.xyz, 1)[:, None] - rig.centres


def _parallax(rig: Rig, bodies: Bodies, c: int) -> float:
    sight = _sight(rig, bodies)
    sight /= np.linalg.norm(sight, axis=-1, keepdims=True)
    sines = np.linalg.norm(np.cross(sight[:, [c]], sight), axis=-1) * bodies.shown
    return float(np.arcsin(min(np.quantile(sines.max(1), 0.75), 1)))


def _stray(rig: Rig, bodies: Bodies) -> float:
    """How far the liveliest joints stray from their usual places, in the liveliest view."""
    focals = np.array([camera.focal for camera in rig.cameras.values()])
    metres = np.linalg.norm(_sight(rig, bodies), axis=-1) / focals
    strays = np.full((*metres.shape, len(LIMB_JOINTS) // 2), np.nan)
    points = bodies.points[:, :, LIMB_JOINTS.reshape(-1, 2)]  # midpoints: sides cannot upset them
    for person, c in product(np.unique(bodies.person), range(len(focals))):
        rows = (bodies.person == person) & bodies.shown[:, c]
        if rows.sum() > 2:
            xy, sure = points[rows, c, ..., :2].mean(-2), points[rows, c, ..., 2].min(-1) > 0.5
            away = np.linalg.norm(xy - np.median(xy, 0), axis=-1) * metres[rows, c, None]
            strays[rows, c] = np.where(sure, away, np.nan)
    views = [view[np.isfinite(view)] for view in strays.swapaxes(0, 1)]
    return max((float(np.quantile(view, 0.9)) for view in views if view.size), default=np.inf)


def _unison(rig: Rig, bodies: Bodies, c: int, change: np.ndarray, wild: float) -> float:
    """The concordance of a `change` in the joints' pixels, (bodies, cameras, joints, 2).

    It is taken across the epipolar planes: the one direction that two views both measure.
    Changes of over `wild` metres count less, so that no slip of a detector outweighs the rest.
    """
    sight = _sight(rig, bodies)
    normals = np.cross(sight[:, [c]], sight)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-12
    axes = np.array([camera.rotation / camera.focal for camera in rig.cameras.values()])
    depths = np.einsum("ck,nck->nc", [camera.rotation[2] for camera in rig.cameras.values()], sight)
    metres = change @ axes[:, :2] * depths[..., None, None]
    mine, theirs = (np.sum(v * normals[:, :, None], -1) for v in (metres[:, [c]], metres))
    scores = bodies.points[:, :, LIMB_JOINTS, 2]
    weight = scores * scores[:, [c]] * (np.arange(scores.shape[1]) != c)[:, None]
    weight /= 1 + (mine**2 + theirs**2) / 2 / wild**2
    energy = np.sum(weight * (mine**2 + theirs**2)) / 2 + 1e-12
    return float(np.sum(weight * mine * theirs) / energy)


def _postures(rig: Rig, bodies: Bodies) -> np.ndarray:
    """Pixels by which each joint is off its usual place in the person's body, in each view."""
    xy, weight = np.split(bodies.points[:, :, LIMB_JOINTS], [2], -1)
    depths = np.linalg.norm(_sight(rig, bodies), axis=-1)[..., None, None]
    offsets = (
        xy - np.sum(xy * weight, 2, keepdims=True) / (weight.sum(2, keepdims=True) + 1e-9)
    ) * depths
    for person in np.unique(bodies.person):
        rows = bodies.person == person
        offsets[rows] -= np.sum(offsets[rows] * weight[rows], 0) / (weight[rows].sum(0) + 1e-9)
    return offsets / depths
