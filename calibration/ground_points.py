"""The user's own world frame, from places on the ground whose pixels and positions are known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:  # launch files are checked in a process that needs no Numba
    from calibration.camera import Camera, Similarity

NARROWEST = 0.05  # the least breadth of the points, as a share of their length
# How far a point may lie from its given position: metres, plus this share of the points' extent.
SLACK = 0.05, 0.03


class GroundPoint(NamedTuple):
    name: str
    position: tuple[float, float]  # metres
    pixels: Mapping[str, tuple[float, float]]  # by camera

    def seen_at(self, camera: str, pixel: tuple[float, float] | None) -> GroundPoint:
        """The point at another pixel of one camera, or at none."""
        others = {name: own for name, own in self.pixels.items() if name != camera}
        return self._replace(pixels=others | {camera: pixel} if pixel else others)


class Misfit(ValueError):
    """The points give no frame. The argument says why, in words."""


def check(points: Sequence[GroundPoint]) -> None:
    """Raise `Misfit` unless the points could fix a frame, whatever the cameras."""
    if len(points) < 3:
        raise Misfit(
            f"3 ground points are needed, each in two cameras, but there are {len(points)}"
        )
    positions = np.array([point.position for point in points])
    length, breadth = np.linalg.svd(positions - positions.mean(0), compute_uv=False)
    if breadth <= NARROWEST * length:
        raise Misfit("the ground points lie on one line, or nearly")


def to_ground(cameras: Mapping[str, Camera], points: Sequence[GroundPoint]) -> Similarity:
    """The change from the cameras' world to the points' frame, or raise `Misfit`."""
    from calibration.camera import Similarity

    seen = [point for point in points if len(point.pixels.keys() & cameras.keys()) >= 2]
    check(seen)
    found, gaps = map(np.array, zip(*(_meeting(cameras, p) for p in seen), strict=True))
    given = np.array([(*point.position, 0.0) for point in seen])
    change = Similarity.between(found, given)
    allowed = SLACK[0] + SLACK[1] * np.linalg.norm(np.ptp(given, axis=0))
    if not (gap := change.scale * gaps.max()) <= allowed:
        name = seen[gaps.argmax()].name
        raise Misfit(f"the pixels of ground point {name} show places {2 * gap:.2f} m apart")
    errors = np.linalg.norm(change(found) - given, axis=1)
    if errors.max() > allowed:
        name = seen[errors.argmax()].name
        raise Misfit(f"the ground points don't fit their positions, {name} by {errors.max():.2f} m")
    return change


def _meeting(cameras: Mapping[str, Camera], point: GroundPoint) -> tuple[np.ndarray, float]:
    """Where a point's rays meet, and by how far the worst of them misses that."""
    views = [(cameras[name], pixel) for name, pixel in point.pixels.items() if name in cameras]
    rays = np.array([c.rays(np.array([[[*pixel, 1.0]]]))[0, 0, :3] for c, pixel in views])
    centres = np.array([camera.centre for camera, _ in views])
    across = np.eye(3) - rays[:, :, None] * rays[:, None]
    xyz = np.linalg.lstsq(across.sum(0), np.einsum("nij,nj->i", across, centres))[0]
    return xyz, float(np.linalg.norm(np.einsum("nij,nj->ni", across, xyz - centres), axis=1).max())
