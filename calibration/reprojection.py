"""The camera model that bundle adjustment fits, with its derivatives.

Each camera has twelve unknowns. It turns about the people that it sees, and its distance and focal
length change by factors, so that zooming in while backing off is a straight line.
"""

from dataclasses import replace

import cv2
import numpy as np

from calibration.camera import Camera
from calibration.compiled import kernel
from calibration.rig import Clock

UNKNOWNS = 12
TURN, CENTRE = slice(0, 3), slice(8, 10)
POSE, LENS = slice(0, 6), slice(6, 10)
DISTANCE, FOCAL, RADIAL, OFFSET, DRIFT = 5, 6, 7, 10, 11


def stepped(
    camera: Camera, clock: Clock, pivot: np.ndarray, epoch: float, step: np.ndarray
) -> tuple[Camera, Clock]:
    """A camera and its clock after a change to its unknowns, about `pivot` and own time `epoch`."""
    held = camera.rotation @ pivot + camera.translation
    held = np.array([held[0] + step[3], held[1] + step[4], held[2] * np.exp(step[DISTANCE])])
    rotation = cv2.Rodrigues(step[TURN])[0] @ camera.rotation
    matrix, distortion = camera.matrix.copy(), camera.distortion.copy()
    matrix[:2, :2] *= np.exp(step[FOCAL])
    matrix[:2, 2] += step[CENTRE] * max(camera.size)
    distortion[0] += step[RADIAL]
    lens = replace(camera, matrix=matrix, distortion=distortion)
    clock = Clock(clock.offset + step[OFFSET] - step[DRIFT] * epoch, clock.drift + step[DRIFT])
    return replace(lens, rotation=rotation, translation=held - rotation @ pivot), clock


@kernel
def reproject(
    xyz: np.ndarray, camera: np.ndarray, held: np.ndarray, extent: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pixels (n, 2), and their derivatives by the point (n, 2, 3) and the unknowns (n, 2, 12).

    `xyz` is relative to the pivot, which is at `held` in the packed camera's frame. The
    derivatives leave out the tangential terms, which only a given, fixed lens has.
    """
    pixels, by_point = np.empty((len(xyz), 2)), np.empty((len(xyz), 2, 3))
    by_camera = np.zeros((len(xyz), 2, UNKNOWNS))
    k1, k2, p1, p2, k3 = camera[4], camera[5], camera[6], camera[7], camera[8]
    for n in range(len(xyz)):
        a = camera[9] * xyz[n, 0] + camera[10] * xyz[n, 1] + camera[11] * xyz[n, 2]
        b = camera[12] * xyz[n, 0] + camera[13] * xyz[n, 1] + camera[14] * xyz[n, 2]
        c = camera[15] * xyz[n, 0] + camera[16] * xyz[n, 1] + camera[17] * xyz[n, 2]
        depth = max(c + held[2], 0.1)
        x, y = (a + held[0]) / depth, (b + held[1]) / depth
        r = x * x + y * y
        radial, slope = 1 + r * (k1 + r * (k2 + r * k3)), 2 * k1 + r * (4 * k2 + 6 * r * k3)
        bent = (
            x * radial + 2 * p1 * x * y + p2 * (r + 2 * x * x),
            y * radial + 2 * p2 * x * y + p1 * (r + 2 * y * y),
        )
        for axis, u in enumerate((x, y)):
            focal = camera[axis]
            pixels[n, axis] = focal * bent[axis] + camera[2 + axis]
            dx = focal * (radial * (axis == 0) + slope * u * x) / depth
            dy = focal * (radial * (axis == 1) + slope * u * y) / depth
            dz = -dx * x - dy * y
            for k in range(3):
                by_point[n, axis, k] = (
                    dx * camera[9 + k] + dy * camera[12 + k] + dz * camera[15 + k]
                )
            row = by_camera[n, axis]
            row[0], row[1], row[2] = b * dz - c * dy, c * dx - a * dz, a * dy - b * dx
            row[3], row[4], row[5] = dx, dy, dz * held[2]
            row[FOCAL], row[RADIAL], row[8 + axis] = focal * bent[axis], focal * u * r, extent
    return pixels, by_point, by_camera
