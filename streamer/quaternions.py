"""Vectors and unit quaternions (x, y, z, w) in bulk, with their components on the first axis.

That layout keeps each operation on long, unbroken rows, which is what NumPy is quick at.
"""

import numpy as np

TINY = 1e-12


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("i...,i...->...", a, b)


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    (ax, ay, az), (bx, by, bz) = a, b
    return np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


def unit(v: np.ndarray) -> np.ndarray:
    """NaN where there is no direction."""
    square = dot(v, v)
    return v / np.sqrt(np.where(square > TINY, square, np.nan))


def product(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The rotation `q`, and then `p`."""
    vector = p[3] * q[:3] + q[3] * p[:3] + cross(p[:3], q[:3])
    return np.concatenate([vector, [p[3] * q[3] - dot(p[:3], q[:3])]])


def rotated(q: np.ndarray, v: np.ndarray) -> np.ndarray:
    t = 2 * cross(q[:3], v)
    return v + q[3] * t + cross(q[:3], t)


def unrotated(q: np.ndarray, v: np.ndarray) -> np.ndarray:
    t = 2 * cross(q[:3], v)
    return v - q[3] * t + cross(q[:3], t)


def about(axis: np.ndarray, angle: np.ndarray) -> np.ndarray:
    return np.concatenate([axis * np.sin(angle / 2), [np.cos(angle / 2)]])


def arc(start: np.ndarray, end: np.ndarray, pivot: np.ndarray) -> np.ndarray:
    """The least rotation between unit vectors. Opposite ones are turned about `pivot`."""
    halfway = start + end
    halfway = unit(np.where(dot(halfway, halfway) > TINY, halfway, cross(pivot, start) + 0 * end))
    return np.concatenate([cross(start, halfway), [dot(start, halfway)]])


def euler_zxy(q: np.ndarray) -> np.ndarray:
    """Radians (z, x, y) such that the rotation is Rz Rx Ry, sound at gimbal lock as well."""
    x, y, z, w = q
    together, apart = np.arctan2(z + y, w + x), np.arctan2(z - y, w - x)
    above, below = (z + y) ** 2 + (w + x) ** 2, (z - y) ** 2 + (w - x) ** 2
    tilt = 2 * np.arctan2(np.sqrt(above), np.sqrt(below)) - np.pi / 2
    return np.array([together + apart, tilt, together - apart])
