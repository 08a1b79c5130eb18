"""Poses without a rig: the one person whom three or more views agree on, about their own hips."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from calibration.affine import EVERY, POSES, AffineViews, upright
from calibration.anatomy import LIMB_JOINTS, middle
from calibration.factorization import FEWEST_JOINTS, reconstruct, shared_joints
from calibration.footage import apparent_scales
from nodes.fusion.tracker import NO_RAYS, Sight, Tracker
from nodes.fusion.world import Sights
from streamer.messages import Keypoints, Poses

DOMINANT = 1.3  # times the size of anyone else in a view, for someone to be its one person
AHEAD = 0.6 * EVERY * POSES  # seconds that a recording is looked ahead
# A lone instant has no neighbours to even out its errors. This reprojection error, in metres,
# passes 98% of football's training instants and stops 2 in 3 mixed ones. Then the limbs' oddness.
PICTURES = 0.037, 3.2
_NOBODY = np.zeros((NO_RAYS.shape[1], 3), np.float32)


class Body:
    def __init__(self) -> None:
        self.tracker = Tracker()
        self.restarts = 0  # how often agreement has been lost, and the frame with it
        self._views, self._names = AffineViews(), list[str]()

    @property
    def agreed(self) -> bool:
        return self._views.rotations is not None

    @property
    def proven(self) -> bool:
        """Whether they agree on the person's motion too: strangers may stand alike."""
        return self._views.proven

    def observe(self, time: float, sights: Sights) -> None:
        """Learn the views' directions from an instant."""
        was = self.agreed
        if not was:
            names = [n for n, sight in sights.items() if main_person(sight.points) is not None]
            if len(names) >= 3 and not set(names) <= set(self._names):
                self._views, self._names = AffineViews(), names
        if self._names:
            self._views.observe(time, self._person(sights))
        if was and not self.agreed:
            self.tracker, self._names, self.restarts = Tracker(), [], self.restarts + 1

    def step(self, time: float, sights: Sights) -> None:
        """Move the person on to an instant, if the views agree."""
        if self.agreed:
            rays = self._views.rays(time, self._person(sights))
            sight = Sight(rays, NO_RAYS, np.arange(len(rays)), self._views.centres)
            self.tracker.step(time, sight, np.zeros((len(rays), 3)))

    def _person(self, sights: Sights) -> np.ndarray:
        found = [main_person(sights[n].points) if n in sights else None for n in self._names]
        return np.array([_NOBODY if person is None else person for person in found])


def previewed(
    instants: Iterable[tuple[float, Sights]], body: Body
) -> Iterator[tuple[float, Sights]]:
    """The same instants, each after `body` has observed those that follow it."""
    waiting: deque[tuple[float, Sights]] = deque()
    for time, sights in instants:
        body.observe(time, sights)
        waiting.append((time, sights))
        while time - waiting[0][0] >= AHEAD:
            yield waiting.popleft()
    yield from waiting


def main_person(points: np.ndarray) -> np.ndarray | None:
    """The one person whom a view is of, if there is one."""
    scales = np.append(apparent_scales(points), 0.0)
    order = np.argsort(scales)
    alone = len(points) and scales[order[-1]] > DOMINANT * scales[order[-2]]
    return points[order[-1]] if alone else None


def in_pictures(pictures: Sequence[Keypoints]) -> Poses | None:
    """The pose in single pictures of one instant, if three of them agree on it."""
    people = [main_person(picture.points) for picture in pictures]
    views = np.array([person for person in people if person is not None])
    if len(views) < 3 or shared_joints(views)[LIMB_JOINTS].sum() < FEWEST_JOINTS:
        return None
    pose = reconstruct(views)
    if pose.error > PICTURES[0] or pose.implausibility > PICTURES[1]:
        return None
    xyz = pose.xyz[None] @ upright(pose.xyz[None]).T
    score = np.isfinite(xyz[..., 0]) * views[..., 2].mean(0)
    return Poses(0.0, 0, "body", np.zeros(1, int), xyz, score)


def about_hips(poses: Poses) -> Poses:
    """The same poses in the body frame."""
    hips = middle(poses.xyz, "hip")
    whole = np.isfinite(hips).all(1)
    xyz = (poses.xyz - hips[:, None])[whole]
    return replace(poses, frame="body", ids=poses.ids[whole], xyz=xyz, score=poses.score[whole])
