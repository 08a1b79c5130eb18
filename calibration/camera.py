"""A camera's lens and pose, in OpenCV's conventions."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from calibration.compiled import kernel


class Similarity(NamedTuple):
    """A change of world frame: X becomes `scale * rotation @ X + shift`."""

    scale: float
    rotation: np.ndarray
    shift: np.ndarray

    def __call__(self, xyz: np.ndarray) -> np.ndarray:
        return self.scale * xyz @ self.rotation.T + self.shift

    @classmethod
    def between(cls, source: np.ndarray, target: np.ndarray) -> Self:
        """The least-squares fit of (points, 3) `source` onto `target`; never a reflection."""
        a, b = source - source.mean(0), target - target.mean(0)
        rotation = nearest_rotation(b.T @ a)
        scale = float(np.sum(b * (a @ rotation.T)) / np.sum(a * a))
        return cls(scale, rotation, target.mean(0) - scale * rotation @ source.mean(0))


def nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """The rotations closest to (..., 3, 3) matrices."""
    u, _, vt = np.linalg.svd(matrix)
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return u @ vt


@dataclass(frozen=True)
class Camera:
    """A world point X is at `rotation @ X + translation` in the camera: x right, y down."""

    size: tuple[int, int]  # width, height
    matrix: np.ndarray  # (3, 3), pixels
    distortion: np.ndarray  # (5,): k1, k2, p1, p2, k3
    rotation: np.ndarray  # (3, 3)
    translation: np.ndarray  # (3,), metres

    @classmethod
    def from_focal(cls, size: tuple[int, int], focal: float) -> Self:
        """A centred lens without distortion, at the origin."""
        matrix = np.array([[focal, 0, size[0] / 2], [0, focal, size[1] / 2], [0, 0, 1.0]])
        return cls(size, matrix, np.zeros(5), np.eye(3), np.zeros(3))

    @property
    def focal(self) -> float:
        return float(self.matrix[0, 0])

    @cached_property
    def centre(self) -> np.ndarray:
        return -self.rotation.T @ self.translation

    @cached_property
    def packed(self) -> np.ndarray:
        """What `cast` needs: fx, fy, cx, cy, the distortion and the rotation."""
        lens = self.matrix[[0, 1, 0, 1], [0, 1, 2, 2]]
        return np.concatenate([lens, self.distortion, self.rotation.ravel()]).astype(float)

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """The pixels (..., 2) of world points (..., 3)."""
        local = xyz @ self.rotation.T + self.translation
        xy, (k1, k2, p1, p2, k3) = local[..., :2] / local[..., 2:], self.distortion
        r = np.sum(xy**2, -1, keepdims=True)
        bent = xy * (1 + r * (k1 + r * (k2 + r * k3)) + 2 * xy @ [[p2], [p1]]) + r * [p2, p1]
        return bent @ self.matrix[:2, :2].T + self.matrix[:2, 2]

    def rays(self, points: np.ndarray) -> np.ndarray:
        """Keypoints (people, joints, 3) as (people, joints, 4): world direction and weight."""
        rays = np.zeros((*points.shape[:2], 4))
        cast(np.ascontiguousarray(points, np.float32), self.packed, rays)
        return rays

    def moved(self, change: Similarity) -> Self:
        """The same camera, described in another world frame."""
        rotation = self.rotation @ change.rotation.T
        translation = change.scale * self.translation - rotation @ change.shift
        return replace(self, rotation=rotation, translation=translation)

    def aimed(self, rotation: np.ndarray, zoom: float) -> Self:
        """The camera turned about its centre, with its focal length multiplied by `zoom`."""
        matrix = self.matrix * [zoom, zoom, 1]
        return type(self)(self.size, matrix, self.distortion, rotation, -rotation @ self.centre)

    def resized(self, size: tuple[int, int]) -> Self:
        """The same camera for pictures at another resolution, or with codec padding cut off."""
        ratio = np.divide(size, self.size)
        if (ratio == 1).any():
            return replace(self, size=size)
        return replace(self, size=size, matrix=self.matrix * np.append(ratio, 1)[:, None])


@kernel
def cast(points: np.ndarray, camera: np.ndarray, rays: np.ndarray) -> None:
    """Fill `rays` from `points` and a packed camera. A joint weighs its score squared."""
    k1, k2, p1, p2, k3 = camera[4], camera[5], camera[6], camera[7], camera[8]
    rounds = 0 if k1 == k2 == p1 == p2 == k3 == 0 else 6
    for n in range(points.shape[0]):
        for j in range(points.shape[1]):
            u = x = (points[n, j, 0] - camera[2]) / camera[0]
            v = y = (points[n, j, 1] - camera[3]) / camera[1]
            for _ in range(rounds):
                r = x * x + y * y
                radial = max(1 + r * (k1 + r * (k2 + r * k3)), 0.3)  # far outside, the fit is void
                x, y = (
                    (u - 2 * p1 * x * y - p2 * (r + 2 * x * x)) / radial,
                    (v - 2 * p2 * x * y - p1 * (r + 2 * y * y)) / radial,
                )
            unit = 1 / np.sqrt(x * x + y * y + 1)
            for k in range(3):
                rays[n, j, k] = (camera[9 + k] * x + camera[12 + k] * y + camera[15 + k]) * unit
            rays[n, j, 3] = min(points[n, j, 2], 1.0) ** 2
