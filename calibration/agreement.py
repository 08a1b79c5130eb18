"""Whether a placed camera demonstrably shows the same people, at the same moments, as the others.

A small reprojection error proves little: any two upright people fit each other roughly. So the
limbs must also move together, and belong to bodies of human proportions.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from calibration.anatomy import LIMB_JOINTS, implausibility
from calibration.bodies import Bodies
from calibration.rig import Rig

GATE = 0.15  # metres: a view further than this from a pose shows someone else
FEWEST = 8  # bodies that a camera must share with the others
LEAST_SHARE = 0.2  # of its people: fewer may be coincidences
LOOSEST = 0.065  # metres: twice what a fair detector leaves, and less than strangers do
ODDEST = 2.5  # standard deviations from human proportions
NARROWEST = np.radians(4)  # between views: with less, a detector's error is half a metre in depth
STILL = 0.1  # metres that the liveliest joints stray, in people who count as standing still


@dataclass(frozen=True)
class Agreement:
    bodies: int  # shared with other views
    people: int  # that it could share: those in this view, or in the others if they show fewer
    error: float  # metres, median
    support: float  # bodies, each counted by how well it fits
    still: bool  # whether the people in this view, and in the others, hardly move
    unison: float  # 1 where that motion is the same in this view and the others; 0 if unrelated
    oddness: float  # of the limb lengths, in standard deviations
    parallax: float  # radians between this view and the others, folded so that opposite is 0

    @property
    def share(self) -> float:
        return self.bodies / max(self.people, 1)

    @property
    def misfit(self) -> bool:
        """Whether the camera plainly does not fit the others."""
        return self.share < LEAST_SHARE or self.error > LOOSEST

    @property
    def doubt(self) -> str:
        """Why the camera cannot be trusted, or "" if it can."""
        chance = 0.2 + 1.2 / np.sqrt(max(self.bodies, 1))  # the best unison of unrelated motions
        if self.bodies < FEWEST or self.share < (0.7 if self.still else LEAST_SHARE):
            return "too few of its people are in the other views"
        if self.unison < chance and not self.still:
            return "its people do not move with those in the other views"
        if self.error > (LOOSEST * 0.7 if self.still else LOOSEST):
            return "no fixed camera fits what it shows"
        if self.parallax < NARROWEST:
            return "it looks along the same line as the other cameras, which gives no depth"
        if self.oddness > ODDEST:
            return "the bodies that it gives are not of human proportions"
        return ""


def agreement(rig: Rig, bodies: Bodies, people: np.ndarray, name: str) -> Agreement:
    """Judge one camera by gathered `bodies`, and the count of `people` in each view."""
    c = rig.names.index(name)
    own = bodies[bodies.shown[:, c]]
    possible = int(min(people[c], np.delete(people, c).max()))
    if not len(own):
        return Agreement(0, possible, GATE, 0.0, False, 0.0, 0.0, 0.0)
    errors = own.error[:, c]
    return Agreement(
        len(own),
        possible,
        float(np.median(errors)),
        float(np.sum(1 / (1 + (3 * errors / GATE) ** 2))),
        _stray(rig, own) < STILL,
        _unison(rig, own, c),
        float(np.median(implausibility(own.xyz))),
        _parallax(rig, own, c),
    )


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


def _unison(rig: Rig, bodies: Bodies, c: int) -> float:
    """The concordance of velocities along the one direction that two views both measure."""
    sight = _sight(rig, bodies)
    normals = np.cross(sight[:, [c]], sight)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-12
    axes = np.array([camera.rotation / camera.focal for camera in rig.cameras.values()])
    depths = np.einsum("ck,nck->nc", [camera.rotation[2] for camera in rig.cameras.values()], sight)
    velocity = bodies.velocity[:, :, LIMB_JOINTS] @ axes[:, :2] * depths[..., None, None]
    mine, theirs = (np.sum(v * normals[:, :, None], -1) for v in (velocity[:, [c]], velocity))
    scores = bodies.points[:, :, LIMB_JOINTS, 2]
    weight = scores * scores[:, [c]] * (np.arange(scores.shape[1]) != c)[:, None]
    weight /= 1 + (mine**2 + theirs**2) / 2  # so that no slip of a detector outweighs the rest
    energy = np.sum(weight * (mine**2 + theirs**2)) / 2 + 1e-12
    return float(np.sum(weight * mine * theirs) / energy)
