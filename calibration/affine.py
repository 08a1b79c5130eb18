"""Views of one person as distant cameras that follow them, for when there is no rig.

The last second's poses are factorized together, which steadies the views' directions, and shows
whether they really are of one person at one moment.
"""

from collections import deque

import numpy as np

from calibration.anatomy import EXCHANGES, LIMB_JOINTS, handedness, implausibility, middle
from calibration.camera import nearest_rotation
from calibration.factorization import FEWEST_JOINTS, SEEN, Factors, factorize, reconstruct
from calibration.ground import axes_for
from streamer.skeleton import MIRROR

EVERY, POSES, FEWEST = (
    0.1,
    12,
    5,
)  # seconds between the poses that are kept; how many, at most and least
DISTANCE = 30.0  # metres at which the cameras are taken to stand
LOOSEST, ODDEST = 0.035, 2.2  # reprojection error in metres; limb lengths in standard deviations
STILL = 0.035  # metres, RMS: less motion than this proves nothing either way
TIGHT = 0.03  # metres of reprojection error that are allowed where motion proves nothing
FLATTEST = 0.03  # of a body's spread: with less depth, the views look along one line
UNEXPLAINED = 0.5  # of the motion, relative to what unrelated views leave
STALE = 1.0  # seconds after which directions that could not be confirmed are dropped
RIGHTING = 0.02  # of the way that z turns towards the person's own up, with each pose


def shared_joints(views: np.ndarray) -> np.ndarray:
    """The joints that all of (views, joints, 3) show, on both sides."""
    seen = (views[..., 2] >= SEEN).all(0)
    return seen & seen[MIRROR]


def upright(xyz: np.ndarray) -> np.ndarray:
    """The axes in which (poses, joints, 3), seen along z, stand upright."""
    base = np.nan_to_num((middle(xyz, "hip") + middle(xyz, "ankle")) / 2, nan=0.0)
    return axes_for(np.nansum(middle(xyz, "shoulder") - base, 0) + 1e-9, np.array([0, 0, 1.0]))


class AffineViews:
    def __init__(self) -> None:
        self.rotations: np.ndarray | None = (
            None  # (views, 3, 3), from the body frame into each view
        )
        self._scales = np.zeros(0)
        self._poses: deque[np.ndarray] = deque(maxlen=POSES)
        self._raw: deque[np.ndarray] = deque(maxlen=POSES)  # with the sides as detected
        self.proven = False  # whether motion, and not likeness alone, shows that it is one person
        self._kept, self._confirmed = -np.inf, -np.inf

    @property
    def centres(self) -> np.ndarray:
        assert self.rotations is not None
        return -DISTANCE * self.rotations[:, 2]

    def rays(self, time: float, views: np.ndarray) -> np.ndarray | None:
        """The (views, joints, 4) rays of one person's keypoints, or None while the views disagree."""
        shared = shared_joints(views)
        if shared[LIMB_JOINTS].sum() >= FEWEST_JOINTS and time - self._kept >= EVERY - 1e-6:
            if time - self._kept > STALE:
                self._poses.clear()
                self._raw.clear()
            self._kept = time
            self._raw.append(views)
            order = EXCHANGES[reconstruct(views).exchanges, :, None]
            self._poses.append(np.take_along_axis(views, order, 1))
            if len(self._poses) >= FEWEST and self._confirm():
                self._confirmed = time
        if time - self._confirmed > STALE:
            self.rotations = None
        return None if self.rotations is None else self._cast(views)

    def _confirm(self) -> bool:
        poses = np.stack(self._poses, 1).astype(float)
        shared = np.array([shared_joints(pose) for pose in self._poses])
        factors = factorize(poses[..., :2], shared)
        if np.median(factors.misses) > LOOSEST or np.median(implausibility(factors.xyz)) > ODDEST:
            return False
        if _depth(np.stack(self._raw, 1)[..., :2], shared) < FLATTEST:
            return False
        unexplained = _unexplained(poses[..., :2], shared, factors)
        if np.median(factors.misses) > TIGHT if unexplained is None else unexplained > UNEXPLAINED:
            return False
        self.proven = unexplained is not None or (self.proven and self.rotations is not None)
        images = factors, factors.mirrored()
        if self.rotations is None:
            factors = max(images, key=lambda image: handedness(image.xyz).sum())
            self.rotations = (
                factors.rotations
                @ (upright(factors.xyz @ factors.rotations[0].T) @ factors.rotations[0]).T
            )
        else:
            self.rotations = _continued(self.rotations, images)
        self._scales = factors.scales
        return True

    def _cast(self, views: np.ndarray) -> np.ndarray:
        assert self.rotations is not None
        shown = views[:, LIMB_JOINTS, 2].max(1) >= SEEN
        anchors = LIMB_JOINTS[shared_joints(views[shown])[LIMB_JOINTS]]
        if len(anchors) == 0:
            return np.zeros((*views.shape[:2], 4))
        offsets = (views[..., :2] - views[:, anchors, :2].mean(1, keepdims=True)) / self._scales[
            :, None, None
        ]
        rays = offsets @ self.rotations[:, :2] - self.centres[:, None]
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        return np.concatenate([rays, (views[..., 2:] * shown[:, None, None]) ** 2], -1)


def _centred(xy: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """(views, poses, joints, 2) about each pose's centre; 0 where not `shared`."""
    mask = shared[..., None]
    return (xy - (xy * mask).sum(2, keepdims=True) / mask.sum(1, keepdims=True)) * mask


def _depth(xy: np.ndarray, shared: np.ndarray) -> float:
    """How much of the third dimension the views' poses usually show, relative to the first."""
    rows = _centred(xy, shared).transpose(1, 0, 3, 2)
    rows /= np.linalg.norm(rows, axis=(2, 3), keepdims=True)
    extents = np.linalg.svd(rows.reshape(len(shared), 2 * len(xy), -1), compute_uv=False)
    return float(np.median(extents[:, 2] / extents[:, 0]))


def _unexplained(xy: np.ndarray, shared: np.ndarray, factors: Factors) -> float | None:
    """How much of the change from pose to pose is no 3D motion: 1 for unrelated views.

    None if there is too little change to tell.
    """
    centred = _centred(xy, shared)
    middles = (
        (centred + centred[:, :, MIRROR])[:, :, shared.all(0)]
        / 2
        / factors.scales[:, None, None, None]
    )
    motion = np.moveaxis(middles - middles.mean(1, keepdims=True), -1, 1).reshape(2 * len(xy), -1)
    if not motion.size or np.mean(motion**2) < STILL**2:
        return None
    cameras = factors.rotations[:, :2].reshape(-1, 3)
    left = motion - cameras @ np.linalg.pinv(cameras) @ motion
    return float(np.sum(left**2) / np.sum(motion**2) / (1 - 3 / len(cameras)))


def _continued(last: np.ndarray, images: tuple[Factors, Factors]) -> np.ndarray:
    """New rotations in the frame of the last ones, turned a little towards the person's up."""
    turns = [nearest_rotation(np.sum(image.rotations.mT @ last, 0)) for image in images]
    fits = [
        np.sum(image.rotations @ turn * last) for image, turn in zip(images, turns, strict=True)
    ]
    image, turn = images[int(np.argmax(fits))], turns[int(np.argmax(fits))]
    up = (1 - RIGHTING) * np.array([0, 0, 1.0]) + RIGHTING * upright(image.xyz @ turn)[2]
    return (
        nearest_rotation(0.7 * last + 0.3 * image.rotations @ turn)
        @ axes_for(up, np.array([0, 1.0, 0])).T
    )
