"""Bundle adjustment of cameras, clocks and joints, with bones that keep their lengths."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from calibration import reprojection as model
from calibration.anatomy import (
    CRISPNESS,
    GIVE,
    LENGTH,
    LIMB_JOINTS,
    LIMB_KIND,
    LIMB_KINDS,
    LIMBS,
    SPREAD,
)
from calibration.bodies import Bodies
from calibration.camera import Camera
from calibration.reprojection import UNKNOWNS
from calibration.rig import Rig

USUAL_FOCAL = 1.1  # in picture widths, or heights if portrait
# How far a lens is expected to be from the usual one: the log of its focal length, its radial
# term, and its principal point in picture widths. Then how far clocks drift apart.
LENS_SPREAD = np.array([0.7, 0.2, 0.003, 0.003])
DRIFT_SPREAD = 1e-3
BUILD = 0.05  # relative spread of people's overall size
WIDTH = 1.3  # of the robust loss, in standard deviations
MOST_PEOPLE = 30  # who have bones of their own; rarer ones share one loosely held set
FRESH = 0.3  # seconds after which a detector's errors are new ones, and count again
BONE_SLACK = 1.5  # times their own give: a detector stretches bones too
_KINDS = np.eye(LIMB_KINDS)[LIMB_KIND]
_PEOPLE = np.linalg.inv(np.diag(SPREAD[:LIMB_KINDS] ** 2) + BUILD**2)


@dataclass(frozen=True)
class Adjusted:
    rig: Rig
    bodies: Bodies
    deviations: np.ndarray  # (cameras, unknowns) standard deviations; 0 for what was held
    cost: float


class _State(NamedTuple):
    rig: Rig
    xyz: np.ndarray  # (bodies, joints, 3)
    build: np.ndarray  # (people, kinds): the log of each limb's length over the standard one


class _Terms(NamedTuple):
    """Robustly weighted residuals and their derivatives."""

    cost: float
    views: np.ndarray  # (bodies, cameras, joints, 2)
    by_point: np.ndarray  # (bodies, cameras, joints, 2, 3)
    by_camera: np.ndarray  # (bodies, cameras, joints, 2, unknowns)
    bones: np.ndarray  # (bodies, limbs)
    by_ends: np.ndarray  # (bodies, limbs, joints * 3)
    by_build: np.ndarray  # (bodies, limbs, kinds)


def adjust(rig: Rig, bodies: Bodies, free: np.ndarray, noise: float, steps: int = 10) -> Adjusted:
    """Fit the unknowns marked in `free` (cameras, unknowns), given `noise` metres in the views."""
    problem = Problem(rig, bodies, noise)
    state, damping = problem.start, 1e-4
    terms = problem.terms(state)
    moving = np.concatenate([free.ravel(), np.ones(state.build.size, bool)])
    for _ in range(steps):
        normal, pull, points = problem.reduced(state, terms)
        normal, step = normal[np.ix_(moving, moving)], np.zeros(len(moving))
        for _ in range(6):
            damped = normal + damping * np.diag(np.diag(normal)) + 1e-6 * np.eye(len(normal))
            step[moving] = -np.linalg.solve(damped, pull[moving])
            trial = problem.stepped(state, step, points, 1 / (1 + damping))
            trial_terms = problem.terms(trial)
            if trial_terms.cost < terms.cost:
                break
            damping = max(damping, 1e-4) * 10
        else:
            break
        gain, state, terms = terms.cost - trial_terms.cost, trial, trial_terms
        damping /= 10
        if gain < 0.02:  # far less than one standard deviation's worth
            break
    variance = np.zeros(len(moving))
    variance[moving] = np.diag(np.linalg.inv(normal + 1e-6 * np.eye(len(normal))))
    xyz = np.full_like(bodies.xyz, np.nan)
    xyz[:, problem.joints] = np.where(problem.known[..., None], state.xyz, np.nan)
    deviations = np.sqrt(np.abs(variance[: free.size])).reshape(free.shape)
    return Adjusted(state.rig, replace(bodies, xyz=xyz), deviations, terms.cost)


def unstuck(rig: Rig, bodies: Bodies, free: np.ndarray, noise: float) -> tuple[Rig, Bodies]:
    """`rig` and `bodies`, or the fit that starts from usual lenses if that is better.

    One lens far too long beside others far too wide is a false minimum that fits fairly well.
    """
    if max(abs(_unusual(camera)[0]) for camera in rig.cameras.values()) < LENS_SPREAD[0] / 2:
        return rig, bodies
    start, people = rig, np.nanmean(bodies.xyz, (0, 1))
    for (name, camera), own in zip(rig.cameras.items(), free, strict=True):
        step = np.zeros(UNKNOWNS)
        step[model.LENS] = -np.array(_unusual(camera)) * own[model.LENS]
        step[model.DISTANCE] = step[model.FOCAL]
        start = start.with_camera(name, *model.stepped(camera, rig.clocks[name], people, 0.0, step))
    best = min((adjust(one, bodies, free, noise) for one in (rig, start)), key=lambda fit: fit.cost)
    return best.rig, best.bodies


class Problem:
    """The cost that `adjust` lowers, and its Gauss-Newton equations."""

    def __init__(self, rig: Rig, bodies: Bodies, noise: float) -> None:
        self.bodies, self.noise, shown = bodies, noise, bodies.shown
        used = np.isfinite(bodies.xyz[..., 0]).any(0)
        used[LIMB_JOINTS] = True
        self.joints = np.flatnonzero(used)
        self.ends = np.searchsorted(self.joints, LIMBS)
        self.known = np.isfinite(bodies.xyz[:, used, 0])
        middles = np.nanmean(bodies.xyz, 1)
        xyz = np.where(self.known[..., None], bodies.xyz[:, self.joints], middles[:, None])
        share = (shown + 1e-9) / (shown + 1e-9).sum(0)
        self.pivots, self.epochs = share.T @ middles, (share * bodies.taken).sum(0)
        distance = np.linalg.norm(middles[:, None] - rig.centres, axis=-1)
        pixels = noise * np.array([camera.focal for camera in rig.cameras.values()]) / distance
        self.weight = bodies.points[:, :, self.joints, 2] * self.known[:, None] / pixels[..., None]
        self.weight *= CRISPNESS[used]
        self.rows = [np.flatnonzero(column) for column in shown.T]
        _, person, counts = np.unique(bodies.person, return_inverse=True, return_counts=True)
        own = person[:, None] == np.argsort(-counts)[:MOST_PEOPLE]
        self.people = np.column_stack([own, ~own.any(1)]).astype(float)
        give = np.hypot(BONE_SLACK * GIVE / LENGTH, self.people[:, -1:] * SPREAD)
        self.stiffness = self.known[:, self.ends].all(-1) / give[:, LIMB_KIND]
        moments = np.unique(np.stack([bodies.time // FRESH, person]), axis=1).shape[1]
        self.worth = moments / len(bodies)  # of a body as evidence, beside the priors
        self.start = _State(rig, xyz, np.zeros((self.people.shape[1], LIMB_KINDS)))

    def terms(self, state: _State) -> _Terms:
        views, by_point, by_camera = self._views(state)
        bones, by_ends, by_build = self._bones(state)
        squares = np.sum(views**2, -1) / WIDTH**2, bones**2 / WIDTH**2
        cost = self.worth * WIDTH**2 * sum(np.log1p(square).sum() for square in squares)
        cost += np.sum(_priors(state.rig)[0] ** 2) + np.sum(state.build @ _PEOPLE * state.build)
        seen, held = (np.sqrt(self.worth / (1 + square))[..., None] for square in squares)
        by_point *= seen[..., None]
        by_camera *= seen[..., None]
        bones = bones * held[..., 0]
        return _Terms(
            cost, views * seen, by_point, by_camera, bones, by_ends * held, by_build * held
        )

    def _views(self, state: _State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape = (*self.weight.shape, 2)
        errors, by_point, by_camera = (np.zeros(shape + last) for last in ((), (3,), (UNKNOWNS,)))
        for c, (name, camera) in enumerate(state.rig.cameras.items()):
            rows, clock = self.rows[c], state.rig.clocks[name]
            held = camera.rotation @ self.pivots[c] + camera.translation
            xyz = (state.xyz[rows] - self.pivots[c]).reshape(-1, 3)
            pixels, point, unknowns = (
                part.reshape(len(rows), len(self.joints), *part.shape[1:])
                for part in model.reproject(xyz, camera.packed, held, float(max(camera.size)))
            )
            own, velocity = (
                clock.own(self.bodies.time[rows]),
                self.bodies.velocity[rows, c][:, self.joints],
            )
            pixels -= self.bodies.points[rows, c][:, self.joints, :2]
            pixels -= velocity * (own - self.bodies.taken[rows, c])[:, None, None]
            unknowns[..., model.OFFSET] = velocity / (1 + clock.drift)
            unknowns[..., model.DRIFT] = (
                unknowns[..., model.OFFSET] * (own - self.epochs[c])[:, None, None]
            )
            weight = self.weight[rows, c, :, None]
            errors[rows, c] = pixels * weight
            by_point[rows, c] = point * weight[..., None]
            by_camera[rows, c] = unknowns * weight[..., None]
        return errors, by_point, by_camera

    def _bones(self, state: _State) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Errors in the log of lengths: errors in metres would reward shrinking the world."""
        sticks = state.xyz[:, self.ends[:, 0]] - state.xyz[:, self.ends[:, 1]]
        squares = np.sum(sticks**2, -1) + 1e-6
        weight = self.stiffness
        logs = (
            np.log(squares / LENGTH[LIMB_KIND] ** 2) / 2 - (self.people @ state.build)[:, LIMB_KIND]
        )
        by_ends = np.zeros((*weight.shape, len(self.joints), 3))
        for end, sign in zip(self.ends.T, (1, -1), strict=True):
            by_ends[:, np.arange(len(LIMBS)), end] = sign * sticks * (weight / squares)[..., None]
        return logs * weight, by_ends.reshape(*weight.shape, -1), -weight[..., None] * _KINDS

    def reduced(self, state: _State, terms: _Terms) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Normal matrix and gradient for cameras and builds, with the joints eliminated.

        The third result gives the joints' steps: (bodies, joints * 3, unknowns + kinds + 1).
        """
        count, _, joints = terms.views.shape[:3]
        rows = terms.by_point.transpose(0, 2, 1, 3, 4).reshape(count, joints, -1, 3)
        points = terms.by_ends.mT @ terms.by_ends + 1e-2 * np.eye(3 * joints)
        diagonal = np.einsum("njajb->njab", points.reshape(count, joints, 3, joints, 3))
        diagonal += rows.mT @ rows
        links = (terms.by_point.mT @ terms.by_camera).transpose(0, 2, 3, 1, 4)
        pull = rows.mT @ terms.views.transpose(0, 2, 1, 3).reshape(count, joints, -1, 1)
        pull = pull.reshape(count, -1, 1) + terms.by_ends.mT @ terms.bones[..., None]
        links = np.concatenate(
            [links.reshape(count, 3 * joints, -1), terms.by_ends.mT @ terms.by_build, pull], -1
        )
        solved = np.linalg.inv(points) @ links
        return (*self._assembled(state, terms, links, solved), solved)

    def _assembled(
        self, state: _State, terms: _Terms, links: np.ndarray, solved: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        cameras, people = terms.views.shape[1], len(state.build)
        split = cameras * UNKNOWNS
        rows = terms.by_camera.swapaxes(0, 1).reshape(cameras, -1, UNKNOWNS)
        priors, slopes = _priors(state.rig)
        absorbed = np.tensordot(links, solved, ((0, 1), (0, 1)))[:split]
        pull = (rows.mT @ terms.views.swapaxes(0, 1).reshape(cameras, -1, 1)).ravel()
        pull += (priors * slopes).ravel() - absorbed[:, -1]
        own = terms.by_build.mT @ np.concatenate([terms.by_build, terms.bones[..., None]], -1)
        builds = -links[..., split:-1].mT @ solved
        builds[..., split:] += own
        builds = np.tensordot(self.people, builds, (0, 0))
        normal = scipy.linalg.block_diag(*(rows.mT @ rows), *(builds[..., split:-1] + _PEOPLE))
        normal[:split, :split] += np.diag(slopes.ravel() ** 2) - absorbed[:, :split]
        normal[split:, :split] = builds[..., :split].reshape(people * LIMB_KINDS, split)
        normal[:split, split:] = normal[split:, :split].T
        return normal, np.concatenate([pull, (builds[..., -1] + state.build @ _PEOPLE).ravel()])

    def stepped(self, state: _State, step: np.ndarray, solved: np.ndarray, daring: float) -> _State:
        """The state after `step`, with the joints following by `solved` from `reduced`."""
        rig, split = state.rig, len(state.rig.names) * UNKNOWNS
        for c, (name, change) in enumerate(
            zip(rig.names, step[:split].reshape(-1, UNKNOWNS), strict=True)
        ):
            camera, clock = rig.cameras[name], rig.clocks[name]
            rig = rig.with_camera(
                name,
                *model.stepped(camera, clock, self.pivots[c], self.epochs[c], change.clip(-2, 2)),
            )
        build = step[split:].reshape(state.build.shape)
        moves = solved[..., :split] @ step[:split] + daring * solved[..., -1]
        moves += (solved[..., split:-1] @ (self.people @ build)[..., None])[..., 0]
        return _State(rig, state.xyz - moves.reshape(state.xyz.shape), state.build + build)


def _priors(rig: Rig) -> tuple[np.ndarray, np.ndarray]:
    """(cameras, unknowns) residuals against what is usual, and their slopes."""
    slopes, away = np.zeros((2, len(rig.names), UNKNOWNS))
    slopes[:, model.LENS], slopes[:, model.DRIFT] = 1 / LENS_SPREAD, 1 / DRIFT_SPREAD
    away[:, model.LENS] = [_unusual(camera) for camera in rig.cameras.values()]
    away[:, model.DRIFT] = [rig.clocks[name].drift for name in rig.names]
    return away * slopes, slopes


def _unusual(camera: Camera) -> list[float]:
    extent = max(camera.size)
    centre = (camera.matrix[:2, 2] - np.divide(camera.size, 2)) / extent
    return [np.log(camera.focal / extent / USUAL_FOCAL), camera.distortion[0], *centre]
