"""Several views of one instant choose among each other's candidates, with no calibration."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from calibration.anatomy import LIMB_JOINTS, handedness, implausibility, twist
from calibration.factorization import factorize
from nodes.camera.estimators import Proposer
from nodes.camera.ranking import Candidates
from nodes.labels.coco import Person
from nodes.labels.evaluate import Trial
from nodes.progress import progress
from streamer.errors import PosecastError
from streamer.skeleton import ARMS, JOINTS, LEGS, MIRROR

FEWEST_VIEWS, MOST_VIEWS = 3, 16
OPTIONS = 10  # distinct candidates tried for each pair of limbs in each view
DISTINCT = 0.05  # of the pose's size: how far some joint of an option is from the better ones'
NOISE = 0.02  # metres: reprojection errors below this tell little apart
# What reprojection error, odd limb lengths, a twisted torso, knees that agree on where the front
# is and the ranker's score count against a choice. Chosen on the football training pictures.
WEIGHTS = np.array([2.0, 1.0, 2.0, -2.0, -2.0])
EXCHANGE = 2.0  # the score lost by exchanging sides, where no candidate does that
PULL, SETTLED = 0.5, 0.7  # the share of the way that a joint scoring 0 moves; the score that stays
ROUNDS = 4
FLOOR = 0.3  # added to scores, so that no view counts for nothing
_SHARED = np.isin(np.arange(len(JOINTS)), LIMB_JOINTS)[None]


def fused_trials(proposer: Proposer, people: Sequence[Person]) -> list[Trial]:
    """As `trials`, but each result is the person's joints after fusion with the other views."""
    done = {}
    with progress("Estimating", "people", len(people)) as bar:
        for rows in _instants(people):
            frames, start = [people[i].frame() for i in rows], time.process_time()
            views = [
                proposer.propose(f, people[i].bounds) for f, i in zip(frames, rows, strict=True)
            ]
            poses = fused(views) if len(views) >= FEWEST_VIEWS else [view.best for view in views]
            each = (time.process_time() - start) / len(rows)
            for i, view, pose in zip(rows, views, poses, strict=True):
                done[i] = replace(Trial.of(people[i], view, each), pose=pose)
            bar.update(len(rows))
    return [done[i] for i in range(len(people))]


def fused(views: Sequence[Candidates]) -> list[np.ndarray]:
    """Each view's pose (joints, 3), as all of them see it."""
    poses = np.array([view.best for view in views], float)
    if not (poses[:, LIMB_JOINTS, 2] > 0).all():  # such as `upper-body`, which has no legs
        return list(poses)
    limbs = [(v, joints.ravel()) for joints in (LEGS, ARMS) for v in range(len(views))]
    options = [_options(views[v], joints) for v, joints in limbs]
    chosen = np.zeros(len(limbs), int)

    def tried(choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        trial, score = np.repeat(poses[None], len(choices), 0), np.zeros(len(choices))
        for (view, joints), (points, scores), column in zip(limbs, options, choices.T, strict=True):
            trial[:, view, joints], score = points[column], score + scores[column]
        return trial, score

    # Sides first, three views at a time, as one exchange may only pay off along with another.
    for first in range(0, len(views), FEWEST_VIEWS):
        open_ = [i for i, (view, _) in enumerate(limbs) if first <= view < first + FEWEST_VIEWS]
        choices = np.tile(chosen, (2 ** len(open_), 1))
        choices[:, open_] = list(product(range(2), repeat=len(open_)))
        chosen = choices[_cost(*tried(choices)).argmin()]
    for _ in limbs:  # then the single change that helps most, while there is one
        changes = [(i, k) for i, (points, _) in enumerate(options) for k in range(len(points))]
        choices = np.tile(chosen, (len(changes), 1))
        rows, values = np.transpose(changes)
        choices[np.arange(len(changes)), rows] = values
        before, chosen = chosen, choices[_cost(*tried(choices)).argmin()]
        if (chosen == before).all():
            break
    return list(_reprojected(tried(chosen[None])[0][0]))


def _instants(people: Sequence[Person]) -> list[list[int]]:
    groups = defaultdict(list)
    for i, person in enumerate(people):
        groups[(i,) if person.instant is None else person.instant].append(i)
    for instant, rows in groups.items():
        if len({people[i].image_id for i in rows}) < len(rows) or len(rows) > MOST_VIEWS:
            raise PosecastError(
                f"--views takes one person a picture and at most {MOST_VIEWS} pictures an instant, "
                f"but instant {instant} has more"
            )
    if max(map(len, groups.values())) < FEWEST_VIEWS:
        raise PosecastError(f'--views needs {FEWEST_VIEWS} images with the same "instant"')
    return list(groups.values())


def _options(view: Candidates, joints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Places for one pair of limbs, and their scores: the best, it exchanged, then others."""
    order = view.order
    points = view.points[order][:, joints]
    scores = -0.01 * order if view.scores is None else view.scores[order] - view.scores.max()
    within = DISTINCT * _size(view.best)

    def like(limbs: np.ndarray) -> np.ndarray:
        return np.linalg.norm((points - limbs)[:, :6, :2], axis=-1).max(1) <= within

    exchanged = view.best[MIRROR[joints]]
    found = [(points[0], 0.0), (exchanged, scores[like(exchanged)].max(initial=-EXCHANGE))]
    left = ~like(points[0]) & ~like(exchanged)
    while left.any() and len(found) < OPTIONS:
        found.append((points[left.argmax()], scores[left.argmax()]))
        left &= ~like(found[-1][0])
    return np.array([each for each, _ in found]), np.array([score for _, score in found])


def _cost(poses: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Of alternatives (alternatives, views, joints, 3), given the sums of the ranker's scores."""
    factors = factorize(poses[:, :, None, :, :2], _SHARED)
    xyz = factors.xyz[:, 0]
    misfit = (2 * poses.shape[1] - 3) * np.log(factors.misses**2 + NOISE**2).mean(-1)
    terms = [misfit, implausibility(xyz) ** 2, twist(xyz), np.abs(handedness(xyz)), scores]
    return np.nan_to_num(WEIGHTS @ terms, nan=np.inf)


def _reprojected(poses: np.ndarray) -> np.ndarray:
    """Draw each doubtful joint towards where the views together put it, through affine cameras."""
    factors = factorize(poses[:, None, :, :2], _SHARED)
    scales, scores = factors.scales[:, None, None], poses[..., 2]
    seen = (poses[..., :2] - poses[:, LIMB_JOINTS, :2].mean(1, keepdims=True)) / scales
    axes, shifts = factors.rotations[:, :2].mT, np.zeros((len(poses), 1, 2))
    weight = (scores + FLOOR) ** 2 * (scores > 0)
    for _ in range(ROUNDS):  # joints given the cameras, then cameras given the joints
        normal = np.einsum("vj,vka,vla->jkl", weight, axes, axes) + 1e-4 * np.eye(3)
        pull = np.einsum("vj,vka,vja->jk", weight, axes, seen - shifts)
        places = np.column_stack(
            [np.linalg.solve(normal, pull[..., None])[..., 0], np.ones(len(pull))]
        )
        weighted = places.T * (weight * _SHARED)[:, None]
        cameras = np.linalg.solve(weighted @ places + 1e-6 * np.eye(4), weighted @ seen)
        axes, shifts = cameras[:, :3], cameras[:, 3:]
    share = PULL * (1 - scores / SETTLED).clip(0, 1) * (scores > 0) * _SHARED
    result = poses.copy()
    result[..., :2] += share[..., None] * (places @ cameras - seen) * scales
    return result if np.isfinite(result).all() else poses


def _size(pose: np.ndarray) -> float:
    return float(np.ptp(pose[LIMB_JOINTS, :2], axis=0).max())
