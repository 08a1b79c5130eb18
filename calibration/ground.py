"""Metres, up and the ground, read off the people."""

import numpy as np

from calibration.anatomy import ANKLE_HEIGHT, STATURE, middle, relative_size
from calibration.bodies import Bodies
from calibration.camera import Camera, Similarity
from calibration.rig import Rig
from streamer.skeleton import pairs

LEAN = np.radians(3)  # by which people's mean posture is off the vertical
TILE = 0.7  # metres: footsteps within one tile count as one measurement of the ground
BUMPS = 0.03  # metres by which such a measurement is off
STRIDING = 0.4  # metres per second at which the lower foot slides back, in someone who walks
OUTRUN, SPOT = 2.5, 0.35  # times the trunk's speed; metres that a followed person still wanders
LEG = 0.82  # metres from hip to ankle, standing


def level(bodies: Bodies, camera: Camera, height: float | None = None) -> Similarity:
    """The change to a world in metres, with z up and the ground at 0.

    The origin is below the people, and y points away from `camera`. `height` is their stature.
    """
    scale = (height or STATURE) / STATURE / _size(bodies)
    xyz = bodies.xyz * scale
    up = _posture(xyz)
    centre = np.nanmedian(xyz.reshape(-1, 3), 0)
    ahead = centre - scale * camera.centre
    for _ in range(3):
        axes = axes_for(up, ahead)
        slope, floor = _floor((xyz - centre) @ axes.T, (axes @ _posture(xyz))[:2])
        up = np.append(-slope, 1) @ axes
    axes = axes_for(up, ahead)
    sole = floor - ANKLE_HEIGHT * (height or STATURE) / STATURE
    return Similarity(scale, axes, -axes @ centre - [0, 0, sole])


def runs_on_the_spot(rig: Rig, bodies: Bodies) -> bool:
    """Whether the feet in a level world stride, but the person gets nowhere.

    That is how cameras that follow one person look, if they are taken to be fixed.
    """
    velocity = _velocities(rig, bodies)[..., :2]
    (left, right), ankles = pairs("hip", "ankle")
    forward = np.cross(bodies.xyz[:, left] - bodies.xyz[:, right], [0, 0, 1])[:, :2]
    forward /= np.linalg.norm(forward, axis=1, keepdims=True)
    lower = ankles[np.nan_to_num(bodies.xyz[:, ankles, 2]).argmin(1)]
    slide = -np.nan_to_num(np.sum(velocity[np.arange(len(bodies)), lower] * forward, 1))
    progress = np.linalg.norm(velocity[:, pairs("hip", "shoulder").ravel()].mean(1), axis=1)
    striding = slide.clip(-5, 5).mean() > max(STRIDING, OUTRUN * np.median(progress))
    return bool(striding and wander(bodies) < SPOT)


def wander(bodies: Bodies) -> float:
    """The metres, RMS, that bodies stand from their mean place in a level world."""
    return float(np.linalg.norm(np.nanmean(bodies.xyz[..., :2], 1).std(0)))


def _velocities(rig: Rig, bodies: Bodies) -> np.ndarray:
    """(bodies, joints, 3) metres per second, from the views' own."""
    axes = np.array([camera.rotation[:2] for camera in rig.cameras.values()])
    distances = np.linalg.norm(np.nanmean(bodies.xyz, 1)[:, None] - rig.centres, axis=-1)
    metres = (
        bodies.velocity * (distances / [c.focal for c in rig.cameras.values()])[..., None, None]
    )
    weight = bodies.points[..., 2]
    normal = np.einsum("ncj,cak,cal->njkl", weight, axes, axes) + 1e-2 * np.eye(3)
    return np.linalg.solve(normal, np.einsum("ncj,cak,ncja->njk", weight, axes, metres)[..., None])[
        ..., 0
    ]


def _size(bodies: Bodies) -> float:
    """The people's mean size, each judged by their own median."""
    sizes = relative_size(bodies.xyz)
    person = np.where(np.isfinite(sizes), bodies.person, -1)
    people, counts = np.unique(person[person >= 0], return_counts=True)
    return float(np.average([np.median(sizes[person == one]) for one in people], weights=counts))


def _posture(xyz: np.ndarray) -> np.ndarray:
    """The usual direction from the feet to the trunk above them, or failing feet, along it."""
    trunk = (middle(xyz, "hip") + middle(xyz, "shoulder")) / 2
    for base in (middle(xyz, "ankle"), middle(xyz, "hip")):
        if np.isfinite(trunk - base).any():
            up = np.nanmedian(trunk - base, 0)
            return up / np.linalg.norm(up)
    return np.array([0.0, -1.0, 0.0])


def axes_for(up: np.ndarray, ahead: np.ndarray) -> np.ndarray:
    """The rows x, y and z of a frame with z along `up` and y towards `ahead`."""
    right = np.cross(ahead, up)
    axes = np.array([right, np.cross(up, right), up])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _floor(xyz: np.ndarray, lean: np.ndarray) -> tuple[np.ndarray, float]:
    """Slope and height of the plane through standing ankles; where they are few, `lean` sets it."""
    ankles = xyz[:, pairs("ankle")[0]]
    ankles = ankles[np.isfinite(ankles).all((1, 2))]
    if not len(ankles):  # the feet never show: they are a leg's length below the hips
        return -lean, float(np.nanmedian(middle(xyz, "hip")[:, 2])) - LEG
    steps = ankles[np.arange(len(ankles)), ankles[..., 2].argmin(1)]
    _, tile, counts = np.unique(
        steps[:, :2] // TILE, axis=0, return_inverse=True, return_counts=True
    )
    design = np.column_stack([steps[:, :2], np.ones(len(steps))])
    prior = np.diag([LEAN**-2, LEAN**-2, 0])
    plane = np.append(-lean, np.median(steps[:, 2] + steps[:, :2] @ lean))
    for width in BUMPS * np.array([16, 8, 4, 2, 2, 2]):
        above = steps[:, 2] - design @ plane
        spread = np.where(above > 0, width / 2, width)  # feet leave the ground, and never enter it
        weighted = design.T / (counts[tile] * BUMPS**2 * (1 + (above / spread) ** 2))
        pull = weighted @ steps[:, 2] - prior @ np.append(lean, 0)
        plane = np.linalg.solve(weighted @ design + prior, pull)
    return plane[:2], float(plane[2])
