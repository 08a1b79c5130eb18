"""A player's body, kit and face as shaded ellipsoids around his joints."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from calibration.camera import Camera
from calibration.compiled import kernel
from streamer.skeleton import JOINTS

Colour = tuple[int, int, int]  # red, green, blue
SUN = np.array([-0.3, -0.35, 0.89])  # the way to it
FINE = 2  # samples along a pixel's edge
DARK, LIPS = (28, 22, 20), (140, 70, 65)


@dataclass(frozen=True)
class Look:
    shirt: Colour
    shorts: Colour
    socks: Colour
    skin: Colour
    hair: Colour


class Solid:
    """Ellipsoids, each a row of a centre, three half-axes and a colour."""

    def __init__(self) -> None:
        self.rows: list[np.ndarray] = []

    def blob(self, centre: np.ndarray, axes: np.ndarray, colour: Colour) -> None:
        self.rows.append(np.concatenate([centre, axes.ravel(), colour])[None])

    def tube(self, rings: list[tuple[np.ndarray, np.ndarray]], colour: Colour) -> None:
        """A smooth shape through ellipsoids, each a centre and its axes."""
        steps = np.linspace(0, 1, 9)[:, None]
        rows = [np.concatenate([centre, axes.ravel(), colour]) for centre, axes in rings]
        self.rows += [a + steps * (b - a) for a, b in pairwise(rows)]

    def limb(self, a: np.ndarray, b: np.ndarray, radii: dict[float, float], colour: Colour) -> None:
        """A round tube with the given radii at shares of the way from `a` to `b`."""
        self.tube([(a + at * (b - a), r * np.eye(3)) for at, r in radii.items()], colour)

    def draw(self, picture: np.ndarray, camera: Camera) -> None:
        """Paint it over an RGB picture."""
        rows = np.concatenate(self.rows)
        centres = rows[:, :3] @ camera.rotation.T + camera.translation
        axes = rows[:, 3:12].reshape(-1, 3, 3) @ camera.rotation.T
        if centres[:, 2].min() < 1:
            return
        xy = (centres / centres[:, 2:] @ camera.matrix.T)[:, :2]
        reach = 1.1 * camera.focal * np.linalg.norm(axes, axis=1)[:, :2] / centres[:, 2:]
        low = (xy - reach).min(0).astype(int).clip(0, camera.size)
        high = ((xy + reach).max(0) + 2).astype(int).clip(0, camera.size)
        width, height = high - low
        if not width or not height:
            return
        bounds = FINE * (np.hstack([xy - reach - low, xy + reach - low]) + 0.5)
        lens = FINE * np.array([*(camera.matrix[:2, 2] - low + 0.5), camera.focal]) - (0.5, 0.5, 0)
        sprite = np.zeros((FINE * height, FINE * width, 4), np.float32)
        sun = camera.rotation @ SUN
        _trace(sprite, lens, centres, np.linalg.inv(axes), bounds, rows[:, 12:].copy(), sun)
        small = cv2.resize(sprite, (width, height), interpolation=cv2.INTER_AREA)
        behind = picture[low[1] : high[1], low[0] : high[0]]
        behind[:] = behind * (1 - small[..., 3:]) + small[..., :3]


def dressed(xyz: np.ndarray, look: Look) -> Solid:
    """The player whose joints are `xyz` (joints, 3)."""
    at, solid = dict(zip(JOINTS, xyz, strict=True)), Solid()
    _trunk(solid, at, look)
    _head(solid, at, look)
    for side in ("left_", "right_"):
        _limbs(solid, {name.removeprefix(side): place for name, place in at.items()}, look)
    return solid


def _frame(left: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Unit rows: forward, left and up."""
    up = up / np.linalg.norm(up)
    left = left - up * (left @ up)
    left /= np.linalg.norm(left)
    return np.array([left[[1, 2, 0]] * up[[2, 0, 1]] - left[[2, 0, 1]] * up[[1, 2, 0]], left, up])


def _trunk(solid: Solid, at: dict[str, np.ndarray], look: Look) -> None:
    pelvis = (at["left_hip"] + at["right_hip"]) / 2
    spine = (at["left_shoulder"] + at["right_shoulder"]) / 2 - pelvis
    hips = _frame(at["left_hip"] - at["right_hip"], spine)
    chest = _frame(at["left_shoulder"] - at["right_shoulder"], spine)
    solid.blob(pelvis - 0.015 * hips[0], np.diag([0.125, 0.172, 0.13]) @ hips, look.shorts)
    rings = [
        (pelvis + 0.13 * spine, np.diag([0.124, 0.172, 0.05]) @ hips),
        (pelvis + 0.38 * spine, np.diag([0.11, 0.152, 0.09]) @ (hips + chest) / 2),
        (pelvis + 0.72 * spine + 0.01 * chest[0], np.diag([0.125, 0.172, 0.11]) @ chest),
        (pelvis + 0.96 * spine, np.diag([0.085, 0.18, 0.085]) @ chest),
    ]
    solid.tube(rings, look.shirt)
    badge = pelvis + 0.76 * spine + (0.112, 0.075, 0) @ chest
    solid.blob(badge, np.diag([0.015, 0.028, 0.032]) @ chest, look.shorts)
    for left in (-0.045, 0.045):  # a number 11 on the back
        stroke = pelvis + 0.68 * spine + (-0.105, left, 0) @ chest
        solid.blob(stroke, np.diag([0.02, 0.022, 0.12]) @ chest, look.shorts)
    solid.limb(pelvis + spine, at["neck"], {0.4: 0.06, 1.7: 0.052}, look.skin)


def _head(solid: Solid, at: dict[str, np.ndarray], look: Look) -> None:
    axes = _frame(at["left_ear"] - at["right_ear"], at["head_top"] - at["neck"])
    middle = (at["left_ear"] + at["right_ear"]) / 2
    parts: list[tuple[tuple[float, ...], tuple[float, ...], Colour]] = [
        ((0.005, 0, 0.025), (0.095, 0.076, 0.1), look.skin),
        ((0.035, 0, -0.035), (0.066, 0.06, 0.075), look.skin),
        ((-0.012, 0, 0.052), (0.098, 0.081, 0.092), look.hair),
        ((-0.04, 0, 0.01), (0.064, 0.066, 0.07), look.hair),
        ((0.098, 0, -0.008), (0.02, 0.015, 0.026), look.skin),
        ((0.092, 0, -0.055), (0.01, 0.026, 0.008), LIPS),
    ]
    for left in (-1, 1):
        parts += [
            ((0, 0.078 * left, 0), (0.017, 0.011, 0.029), look.skin),
            ((0.084, 0.033 * left, 0.02), (0.011, 0.015, 0.008), DARK),
            ((0.083, 0.034 * left, 0.04), (0.012, 0.022, 0.005), look.hair),
        ]
    for place, radii, colour in parts:
        solid.blob(middle + place @ axes, np.diag(radii) @ axes, colour)


def _limbs(solid: Solid, at: dict[str, np.ndarray], look: Look) -> None:
    solid.limb(at["shoulder"], at["elbow"], {0.03: 0.062, 0.42: 0.054}, look.shirt)
    solid.limb(at["shoulder"], at["elbow"], {0.55: 0.048, 1: 0.039}, look.skin)
    forearm = {0: 0.039, 0.25: 0.042, 0.65: 0.032, 1: 0.025, 1.25: 0.038, 1.5: 0.022}
    solid.limb(at["elbow"], at["wrist"], forearm, look.skin)
    solid.limb(at["hip"], at["knee"], {0.05: 0.095, 0.48: 0.09}, look.shorts)
    solid.limb(at["hip"], at["knee"], {0.58: 0.078, 0.85: 0.061, 1: 0.055}, look.skin)
    solid.limb(at["knee"], at["ankle"], {0: 0.055, 0.2: 0.052}, look.skin)
    calf = {0.24: 0.056, 0.4: 0.059, 0.7: 0.043, 0.97: 0.034}
    solid.limb(at["knee"], at["ankle"], calf, look.socks)
    solid.limb(at["heel"], at["toe"], {0.05: 0.036, 0.5: 0.04, 1.05: 0.026}, DARK)
    solid.limb(at["ankle"], at["toe"], {0.05: 0.038, 0.7: 0.03}, DARK)


@kernel
def _trace(
    sprite: np.ndarray,
    lens: np.ndarray,
    centres: np.ndarray,
    to_ball: np.ndarray,
    bounds: np.ndarray,
    colours: np.ndarray,
    sun: np.ndarray,
) -> None:
    """Colour and cover each sample by the nearest ellipsoid, which `to_ball` makes a unit ball."""
    height, width, _ = sprite.shape
    depth = np.full((height, width), 1e9)
    eye, ray, normal = np.empty(3), np.empty(3), np.empty(3)
    for n in range(len(centres)):
        m, c = to_ball[n], centres[n]
        for k in range(3):
            eye[k] = -(c[0] * m[0, k] + c[1] * m[1, k] + c[2] * m[2, k])
        outside = _dot(eye, eye) - 1
        for row in range(max(int(bounds[n, 1]), 0), min(int(bounds[n, 3]) + 1, height)):
            for col in range(max(int(bounds[n, 0]), 0), min(int(bounds[n, 2]) + 1, width)):
                x, y = (col - lens[0]) / lens[2], (row - lens[1]) / lens[2]
                for k in range(3):
                    ray[k] = x * m[0, k] + y * m[1, k] + m[2, k]
                a, b = _dot(ray, ray), _dot(ray, eye)
                if b * b < a * outside:
                    continue
                z = (-b - np.sqrt(max(b * b - a * outside, 0.0))) / a
                if z >= depth[row, col]:
                    continue
                for k in range(3):
                    ray[k] = eye[k] + z * ray[k]
                for k in range(3):
                    normal[k] = m[k, 0] * ray[0] + m[k, 1] * ray[1] + m[k, 2] * ray[2]
                lit = 0.32 * _dot(normal, sun) - 0.36 * normal[2]
                light = min(0.52 + lit / np.sqrt(_dot(normal, normal)), 1.0)
                depth[row, col], sprite[row, col, 3] = z, 1
                for k in range(3):
                    sprite[row, col, k] = light * colours[n, k]


@kernel
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
