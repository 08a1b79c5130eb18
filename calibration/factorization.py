"""3D from uncalibrated affine views: section 4 of Kazemi and Sullivan (2012)."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from calibration.anatomy import (
    EXCHANGES,
    LENGTH,
    LIMB_JOINTS,
    LIMB_KIND,
    LIMBS,
    SPREAD,
    handedness,
    implausibility,
    middle,
    twist,
)
from calibration.camera import nearest_rotation
from streamer.skeleton import MIRROR

SEEN = 0.2  # the least score at which a joint takes part in a factorization
FEWEST_JOINTS = 8  # limb joints that all views must share: fewer leave the rectification open
LABEL_NOISE = 0.0115  # metres: reprojection errors below this tell little apart
# What reprojection error, odd limb lengths, a twisted torso and knees that agree on where the
# front is count against a correspondence. Fitted on the training splits of the KTH football labels.
WEIGHTS = (2.06, 0.86, 2.23, -2.57)
SQUARE_PIXELS = 0.05  # how far a view's two axes may be from equal and perpendicular


@dataclass(frozen=True)
class Factors:
    """A metric solution, up to a mirror image. Leading axes index alternatives."""

    xyz: np.ndarray  # (..., poses, joints, 3), metres about each pose's centre; NaN if not shared
    rotations: np.ndarray  # (..., views, 3, 3), from that frame into each view
    scales: np.ndarray  # (..., views), picture units per metre
    misses: np.ndarray  # (..., shared joints) reprojection error, metres per degree of freedom

    def mirrored(self) -> "Factors":
        """The other solution, which looks the same from every view."""
        flip = np.array([1, 1, -1])
        rotations = self.rotations * flip * flip[:, None]
        return replace(self, xyz=self.xyz * flip, rotations=rotations)


@dataclass(frozen=True)
class Reconstruction:
    """One person at one instant."""

    xyz: np.ndarray  # (joints, 3), metres from mid-hip, in the first view's axes; NaN if unseen
    exchanges: np.ndarray  # (views,) the row of `EXCHANGES` that puts each view's sides right
    rotations: np.ndarray  # (views, 3, 3), from the first view's axes into each view's
    error: float  # reprojection error, metres
    implausibility: float  # of the limb lengths, in standard deviations


def shared_joints(views: np.ndarray) -> np.ndarray:
    """The joints that all of (views, ..., joints, 3) show, on both sides."""
    seen = views[..., 2].min(0, initial=1) >= SEEN
    return seen & seen[..., MIRROR]


def factorize(xy: np.ndarray, shared: np.ndarray) -> Factors:
    """Factorize and rectify `xy` (..., views, poses, joints, 2), on `shared` (poses, joints)."""
    mask = shared[..., None]
    centred = (xy - (xy * mask).sum(-2, keepdims=True) / mask.sum(-2, keepdims=True)) * mask
    spread = np.sqrt(np.sum(centred**2, axis=(-3, -2, -1)) / shared.sum()) + 1e-12
    rows = np.moveaxis(centred / spread[..., None, None, None], -1, -3)
    measured = rows.reshape(*xy.shape[:-4], 2 * xy.shape[-4], shared.size)
    motion = np.linalg.eigh(measured @ measured.mT)[1][..., -3:]
    shape = (measured.mT @ motion).reshape(*xy.shape[:-4], *shared.shape, 3)
    upgrade = _rectification(shape, motion, shared)
    affine = (motion @ np.linalg.inv(upgrade)).reshape(*xy.shape[:-3], 2, 3)
    rotations = nearest_rotation(np.concatenate([affine, 0 * affine[..., :1, :]], -2))
    scales = np.sum(affine * rotations[..., :2, :], axis=(-2, -1)) / 2
    metric = (measured / scales.repeat(2, -1)[..., None]).mT
    cameras = rotations[..., :2, :].reshape(motion.shape)
    xyz = metric @ np.linalg.pinv(cameras).mT
    left = (measured - motion @ motion.mT @ measured) / scales.repeat(2, -1)[..., None]
    misses = np.sqrt(np.sum(left**2, axis=-2) / (2 * xy.shape[-4] - 3))[..., shared.ravel()]
    xyz = np.where(mask, xyz.reshape(shape.shape), np.nan)
    return Factors(xyz, rotations, scales * spread, misses)


def _rectification(shape: np.ndarray, motion: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """The A that gives `A @ shape` a person's limb lengths, and the views square pixels.

    Squared lengths are linear in G = AᵀA. The views' terms are linear in its inverse, so they
    are added by a few Gauss-Newton steps.
    """
    pose, limb = np.nonzero(shared[:, LIMBS].all(-1))
    kind = LIMB_KIND[limb]
    sticks = shape[..., pose, LIMBS[limb, 0], :] - shape[..., pose, LIMBS[limb, 1], :]
    weight = 1 / (2 * SPREAD[kind] * np.sqrt(len(shared)))
    lengths = _bilinear(sticks, sticks) * (weight / LENGTH[kind] ** 2)[:, None]
    normal, wanted = lengths.mT @ lengths, (weight @ lengths)[..., None]
    normal += 1e-9 * np.eye(6) * np.trace(normal, axis1=-2, axis2=-1)[..., None, None]
    upgrade = _square_root(np.linalg.solve(normal, wanted))
    for _ in range(4):
        inverse = np.linalg.inv(upgrade)
        axes = motion @ inverse @ inverse.mT
        x, y = axes[..., 0::2, :], axes[..., 1::2, :]
        size = np.sum(axes * motion, -1).reshape(*x.shape[:-1], 2).mean(-1)[..., None]
        views = np.concatenate([_bilinear(x + y, x - y) / size, 2 * _bilinear(x, y) / size], -2)
        stiffness = views.mT @ views / SQUARE_PIXELS**2
        current = (upgrade.mT @ upgrade)[..., _ROW, _COLUMN, None]
        upgrade = _square_root(
            np.linalg.solve(normal + stiffness, wanted + 2 * stiffness @ current)
        )
    return upgrade


_ROW, _COLUMN = np.triu_indices(3)


def _bilinear(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The coefficients of aᵀGb in the six terms of a symmetric G."""
    both = a[..., _ROW] * b[..., _COLUMN] + a[..., _COLUMN] * b[..., _ROW]
    return both / (1 + (_ROW == _COLUMN))


def _square_root(terms: np.ndarray) -> np.ndarray:
    """An A with AᵀA = G, from G's terms (..., 6, 1). Noise can leave G indefinite."""
    gram = np.zeros((*terms.shape[:-2], 3, 3))
    gram[..., _ROW, _COLUMN] = terms[..., 0]
    values, vectors = np.linalg.eigh(gram, UPLO="U")
    values = np.maximum(np.abs(values), 1e-6 * np.abs(values).max(-1, keepdims=True) + 1e-18)
    return (vectors * np.sqrt(values)[..., None, :]).mT


def reconstruct(views: np.ndarray) -> Reconstruction:
    """One person's 3D pose from three or more uncalibrated views of one instant.

    `views` is (views, joints, 3): x, y and score, in the order of `streamer.skeleton.JOINTS`.
    Left and right may be exchanged in any view, for arms and legs apart. The first three views
    are tried in all 32 correspondences, and each further one in its own four.
    """
    shared = shared_joints(views)
    if len(views) < 3 or shared[LIMB_JOINTS].sum() < FEWEST_JOINTS:
        raise ValueError(f"expected three views that share {FEWEST_JOINTS} limb joints")
    xy = views[..., :2].astype(float)
    exchanges = _best(xy, shared, np.array(list(product(range(2), range(4), range(4)))))
    for _ in views[3:]:
        exchanges = _best(xy, shared, np.array([[*exchanges, state] for state in range(4)]))
    if np.bitwise_count(exchanges).sum() > len(views):  # name the sides as most views do
        exchanges = exchanges ^ 3
    return _pose(np.take_along_axis(views, EXCHANGES[exchanges, :, None], 1), exchanges, shared)


def _best(xy: np.ndarray, shared: np.ndarray, options: np.ndarray) -> np.ndarray:
    """The row of `options` (options, views) with the most plausible, best fitting pose."""
    exchanged = xy[np.arange(options.shape[1])[:, None], EXCHANGES[options]]
    factors = factorize(exchanged[:, :, None], shared[None])
    xyz = factors.xyz[:, 0]
    misfit = (2 * options.shape[1] - 3) * np.log(factors.misses**2 + LABEL_NOISE**2).mean(-1)
    terms = [misfit, implausibility(xyz) ** 2, twist(xyz), np.abs(handedness(xyz))]
    return options[np.argmin(np.dot(WEIGHTS, terms))]


def _pose(views: np.ndarray, exchanges: np.ndarray, shared: np.ndarray) -> Reconstruction:
    """Solve views whose sides agree, and add the joints that only some of them show."""
    factors = factorize(views[:, None, :, :2].astype(float), shared[None])
    if handedness(factors.xyz[0]) < 0:
        factors = factors.mirrored()
    rotations = factors.rotations @ factors.rotations[0].T
    centred = views[..., :2] - views[:, shared, :2].mean(1, keepdims=True)
    seen = views[..., 2] >= SEEN
    weight, axes = seen * views[..., 2], rotations[:, :2]
    normal = np.einsum("vj,vak,val->jkl", weight, axes, axes) + 1e-6 * np.eye(3)
    pull = np.einsum("vj,vak,vja->jk", weight, axes, centred / factors.scales[:, None, None])
    xyz = np.linalg.solve(normal, pull[..., None])[..., 0]
    xyz[seen.sum(0) < 2] = np.nan
    hips = middle(xyz, "hip")
    xyz -= hips if np.isfinite(hips).all() else np.nanmean(xyz, 0)
    error = float(factors.misses.mean())
    return Reconstruction(xyz, exchanges, rotations, error, float(implausibility(xyz)))
