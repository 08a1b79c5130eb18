"""Finding again where a tripod camera points, from people whose places are known."""

import numpy as np

from calibration.anatomy import LIMB_JOINTS, relative_size
from calibration.camera import Camera, nearest_rotation
from calibration.footage import FAINT, apparent_scales
from calibration.triangulation import FAR, misfit

TRIED = 3  # of the view's people, each is taken to be every known one in turn
REFINED = 4  # of the best such guesses
NEAR = 0.12  # metres between a person and their rays, for them to count as found
MOST = 0.6  # of the view's people or the known ones, whichever are fewer, that must be found


def reaimed(
    camera: Camera, points: np.ndarray, poses: np.ndarray, near: float = NEAR
) -> Camera | None:
    """The camera turned and zoomed so that its people (n, joints, 3) fall on `poses`, if it can be.

    One pair of a detection and a pose gives pan and tilt by its direction, and zoom by its size.
    """
    points = points[(points[:, LIMB_JOINTS, 2] >= FAINT).all(1)]
    poses = poses[(poses[:, LIMB_JOINTS, 3] > 0).all(1)]
    if not len(points) or not len(poses):
        return None
    pixels = points[:, LIMB_JOINTS, :2].mean(1) - camera.matrix[:2, 2]
    sight = poses[:, LIMB_JOINTS, :3].mean(1) - camera.centre
    distances = np.linalg.norm(sight, axis=1)
    sight /= distances[:, None]
    central = np.argsort(np.linalg.norm(pixels - pixels.mean(0), axis=1))[:TRIED]
    focals = apparent_scales(points)[central, None] * distances / relative_size(poses[..., :3])
    guesses = [
        (_level(pixels[d], direction, focal), focal)
        for d, row in zip(central, focals, strict=True)
        for direction, focal in zip(sight, row, strict=True)
    ]
    guesses.sort(
        key=lambda guess: -_pairs(pixels, sight, distances, guess[0], guess[1], 1.0)[1].sum()
    )
    best, most = None, max(MOST * min(len(points), len(poses)), 1) - 1e-9
    for rotation, focal in guesses[:REFINED]:
        rotation, focal = _refined(pixels, sight, distances, rotation, focal)
        trial = camera.aimed(rotation, focal / camera.focal)
        nearest = _pairs(pixels, sight, distances, rotation, focal, 1.0)[0]
        misses = [
            misfit(poses[n], ray, camera.centre, max(FAR, 2 * near))[0]
            for n, ray in zip(nearest, trial.rays(points), strict=True)
        ]
        if (found := len(set(nearest[np.less(misses, near)]))) > most:
            best, most = trial, found
    return best


def _directions(pixels: np.ndarray, focal: float) -> np.ndarray:
    local = np.column_stack([pixels, np.full(len(pixels), focal)])
    return local / np.linalg.norm(local, axis=1, keepdims=True)


def _level(pixel: np.ndarray, direction: np.ndarray, focal: float) -> np.ndarray:
    """The rotation without roll that shows a world direction at a pixel from the centre."""
    x, y, z = _directions(pixel[None], focal)[0]
    tilt = np.arcsin(np.clip(direction[2] / np.hypot(y, z), -1, 1)) + np.arctan2(y, z)
    pan = np.arctan2(direction[1], direction[0]) + np.arctan2(
        x, z * np.cos(tilt) + y * np.sin(tilt)
    )
    right = np.array([np.sin(pan), -np.cos(pan), 0])
    ahead = np.array([np.cos(pan) * np.cos(tilt), np.sin(pan) * np.cos(tilt), np.sin(tilt)])
    return np.array(
        [right, ahead[[1, 2, 0]] * right[[2, 0, 1]] - ahead[[2, 0, 1]] * right[[1, 2, 0]], ahead]
    )


def _pairs(
    pixels: np.ndarray,
    sight: np.ndarray,
    distances: np.ndarray,
    rotation: np.ndarray,
    focal: float,
    reach: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each detection's nearest known person, and a weight that fades beyond `reach` metres."""
    squares = 2 * (1 - _directions(pixels, focal) @ rotation @ sight.T) * distances**2
    return squares.argmin(1), 1 / (1 + squares.min(1) / reach**2) ** 2


def _refined(
    pixels: np.ndarray, sight: np.ndarray, distances: np.ndarray, rotation: np.ndarray, focal: float
) -> tuple[np.ndarray, float]:
    """Iterated closest points. The guess's own roll and zoom hold where people are few."""
    for reach in (1.5, 1.0, 0.5, 0.25):
        nearest, weight = _pairs(pixels, sight, distances, rotation, focal, reach)
        local, world, hold = (
            _directions(pixels, focal),
            sight[nearest],
            (0.1 / distances.mean()) ** 2,
        )
        rotation = nearest_rotation(local.T * weight @ world + hold * rotation)
        a, b = (part - np.average(part, 0, weight) for part in (local, world @ rotation.T))
        focal *= (weight @ np.sum(a * a, 1) + hold) / (weight @ np.sum(a * b, 1) + hold)
    local = _directions(pixels, focal)
    return nearest_rotation(local.T * weight @ world + hold * rotation), abs(focal)
