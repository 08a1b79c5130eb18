"""Views of one person as distant cameras that follow them, for when there is no rig.

The last three seconds' poses are factorized together, which steadies the views' directions, and
shows whether they really are of one person at one moment.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from calibration.anatomy import (
    EXCHANGES,
    LIMB_JOINTS,
    handedness,
    implausibility,
    middle,
    relative_size,
)
from calibration.camera import nearest_rotation
from calibration.factorization import (
    FEWEST_JOINTS,
    SEEN,
    Factors,
    factorize,
    reconstruct,
    shared_joints,
)
from calibration.ground import axes_for
from streamer.skeleton import MIRROR

EVERY = 0.1  # seconds between the poses that are kept
POSES, FEWEST = 30, 5  # how many of them are factorized together, at most and at least
DISTANCE = 30.0  # metres at which the cameras are taken to stand
LOOSEST, ODDEST = 0.035, 2.2  # reprojection error in metres; limb lengths in standard deviations
STILL = 0.035  # metres, RMS: less motion than this proves nothing either way
TIGHT = 0.03  # metres of reprojection error that are allowed where motion proves nothing
FLATTEST = 0.03  # of a body's spread: with less depth, the views look along one line
UNEXPLAINED = 0.5  # of the motion, relative to what unrelated views leave
LENIENT = 1.6  # times those limits, where the views are known to show one person
STALE = 1.5  # seconds after which directions that could not be confirmed are dropped
RIGHTING = 0.02  # of the way that z turns towards the person's own up, with each pose


def upright(xyz: np.ndarray) -> np.ndarray:
    """The axes in which (poses, joints, 3), seen along z, stand upright."""
    base = np.nan_to_num((middle(xyz, "hip") + middle(xyz, "ankle")) / 2, nan=0.0)
    return axes_for(np.nansum(middle(xyz, "shoulder") - base, 0) + 1e-9, np.array([0, 0, 1.0]))


class AffineViews:
    """`observe` may run ahead of `rays`, by about half of the poses that are kept."""

    def __init__(self) -> None:
        self.rotations: np.ndarray | None = None  # (views, 3, 3), from the body frame to each view
        self.proven = False  # whether motion, and not likeness alone, shows that it is one person
        self._kept: deque[_Kept] = deque(maxlen=POSES)
        self._zoom = np.zeros(
            (2, 1)
        )  # each view's log of pixels per metre: its rate, and its value
        self._confirmed = -np.inf  # the time of that value

    @property
    def centres(self) -> np.ndarray:
        assert self.rotations is not None
        return -DISTANCE * self.rotations[:, 2]

    def observe(self, time: float, views: np.ndarray) -> None:
        """Take one person's keypoints, (views, joints, 3)."""
        since = time - self._kept[-1].time if self._kept else np.inf
        if shared_joints(views)[LIMB_JOINTS].sum() >= FEWEST_JOINTS and since >= EVERY - 1e-6:
            if since > STALE:
                self._kept.clear()
            order = EXCHANGES[reconstruct(views).exchanges, :, None]
            self._kept.append(_Kept(time, views, np.take_along_axis(views, order, 1)))
            if len(self._kept) >= FEWEST:
                self._confirm()
        if time - self._confirmed > STALE:
            self.rotations, self.proven, self._zoom = None, False, 0 * self._zoom

    def rays(self, time: float, views: np.ndarray) -> np.ndarray:
        """The (views, joints, 4) rays of a person's keypoints, once there are `rotations`."""
        assert self.rotations is not None
        shown = views[:, LIMB_JOINTS, 2].max(1) >= SEEN
        anchors = LIMB_JOINTS[shared_joints(views[shown])[LIMB_JOINTS]]
        if len(anchors) == 0:
            return np.zeros((*views.shape[:2], 4))
        offsets = views[..., :2] - views[:, anchors, :2].mean(1, keepdims=True)
        offsets = offsets / self._scales(np.array([time]))[..., None]
        rays = offsets @ self.rotations[:, :2] - self.centres[:, None]
        rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
        return np.concatenate([rays, (views[..., 2:] * shown[:, None, None]) ** 2], -1)

    def _scales(self, times: np.ndarray) -> np.ndarray:
        """(views, times) pixels per metre."""
        return np.exp(
            np.outer(self._zoom[0], times - max(self._confirmed, -1e9)) + self._zoom[1][:, None]
        )

    def _confirm(self) -> None:
        """Factorize the kept poses, and adopt the result if it shows one person."""
        times, raw, poses = (np.array(field, float) for field in zip(*self._kept, strict=True))
        shared = np.array([shared_joints(pose) for pose in poses])
        xy = poses[..., :2].swapaxes(0, 1) / self._scales(times)[..., None, None]
        factors = factorize(xy, shared)
        unexplained = _unexplained(xy, shared, factors)
        clear = self.proven or (unexplained is not None and unexplained < UNEXPLAINED / LENIENT)
        slack = LENIENT if clear else 1.0
        miss = np.median(factors.misses) / slack
        agreed = miss < TIGHT if unexplained is None else unexplained < UNEXPLAINED * slack
        if not agreed or miss > LOOSEST or np.median(implausibility(factors.xyz)) > ODDEST:
            return
        if _depth(raw[..., :2].swapaxes(0, 1), shared) < FLATTEST:
            return
        scales = self._scales(times) * _sizes(xy, shared, factors)
        self._zoom = np.polyfit(times - times[-1], np.log(scales.T), 1)
        self._zoom[0] *= (len(times) / POSES) ** 2  # a few poses say little of a trend
        self._zoom[1] = np.median(np.log(scales) - np.outer(self._zoom[0], times - times[-1]), 1)
        self._confirmed, self.proven = times[-1], self.proven or unexplained is not None
        images = factors, factors.mirrored()
        self.rotations = (
            _first(images) if self.rotations is None else _continued(self.rotations, images)
        )


class _Kept(NamedTuple):
    time: float
    detected: np.ndarray  # (views, joints, 3)
    corrected: np.ndarray  # the same, with sides that agree


def _sizes(xy: np.ndarray, shared: np.ndarray, factors: Factors) -> np.ndarray:
    """(views, poses): picture units per metre, by each pose alone."""
    shown = np.nan_to_num(factors.xyz) @ factors.rotations[:, None, :2].mT
    fit = np.sum(_centred(xy, shared) * shown, (2, 3)) / np.sum(shown**2, (2, 3))
    return np.abs(fit) * np.nan_to_num(relative_size(factors.xyz), nan=1.0)


def _first(images: tuple[Factors, Factors]) -> np.ndarray:
    """The rotations of the image that is a body, in a frame in which it stands upright."""
    image = max(images, key=lambda image: handedness(image.xyz).sum())
    axes = upright(image.xyz @ image.rotations[0].T) @ image.rotations[0]
    return image.rotations @ axes.T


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
    middles = (centred + centred[:, :, MIRROR])[:, :, shared.all(0)] / 2
    middles /= factors.scales[:, None, None, None]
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
