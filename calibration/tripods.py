"""Cameras that pan, tilt and zoom about fixed centres, followed by a Kalman filter on the people.

The filter holds errors about the current cameras. Each has pan, tilt, roll and the log of its
focal length, the rates of those four, and its centre.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from calibration.camera import Camera
from calibration.compiled import kernel
from calibration.steadying import turned

STATES = 11
AIM, RATES, CENTRE = slice(0, 4), slice(4, 8), slice(8, 11)
_SEEN = np.r_[AIM, CENTRE]  # what an instant's rays depend on
# Random acceleration of an operator's pan, tilt, roll and zoom, per root hertz. Angles are in
# picture widths, since a longer lens is moved more slowly.
RESTLESS = np.array([0.12, 0.04, 0.002, 0.12])
# A measured background drifts by so many widths per root second, and this share of its motion.
SLIP = 0.0005, 0.01
UNKNOWN = np.array([0.05, 0.05, 0.02, 0.05, 0.3, 0.1, 0.01, 0.2])  # of a camera that was just found
FIRM = 1e-6  # the deviation of what is taken as known
NOISE = 0.03  # metres in the mean of half a body's rays, allowing for errors that persist
SWELL = 0.03  # by which one person's size seems to change, likewise
AIRBORNE = 0.12  # metres by which a player's lower foot is off its usual height, likewise
_LOOSE = 0.1 * np.eye(3)  # holds a point that no view does
_LINKS = np.eye(8, k=4)  # from each rate to what it changes


class Sightings(NamedTuple):
    """Halves of bodies, each seen by two views or more."""

    xyz: np.ndarray  # (halves, 3)
    misses: np.ndarray  # (halves, cameras, 3) metres from the view's rays to the point
    weights: np.ndarray  # (halves, cameras)
    lift: np.ndarray  # (halves,) metres by which the person is above the ground; huge if unknown
    swelling: np.ndarray  # the log of each measured person's size over what it should be


class Step(NamedTuple):
    """What smoothing needs of one instant."""

    cameras: list[Camera]
    gain: np.ndarray  # takes an error at this instant to the error at the one before
    correction: np.ndarray


class Tripods:
    def __init__(self, cameras: Sequence[Camera]) -> None:
        """Every camera is taken as exact until it is loosened."""
        self.cameras, self._rates = list(cameras), np.zeros((len(cameras), 4))
        self._covariance = FIRM**2 * np.eye(STATES * len(cameras))
        self._correction = np.zeros(STATES * len(cameras))
        self._fresh: set[int] = set()
        self._prior = self._covariance, self._covariance

    def loosen(self, c: int, metres: float) -> None:
        """Let the people correct a camera's centre, and its aim at them, by about so much."""
        rows = c * STATES + np.arange(STATES)
        angle = metres / (np.linalg.norm(self.cameras[c].centre) + 1)
        self._covariance[rows, rows] += np.array([angle] * 4 + [0] * 4 + [metres] * 3) ** 2

    def unsettle(self, c: int) -> None:
        """Take a camera to be on the move, at unknown rates."""
        rows = c * STATES + np.arange(STATES)[RATES]
        self._covariance[rows, rows] += UNKNOWN[RATES] ** 2

    def restart(self, c: int, camera: Camera | None = None) -> None:
        """Take a camera's aim as barely known, and as that of `camera` if one is given."""
        self.cameras[c], self._rates[c] = camera or self.cameras[c], 0
        self._fresh.add(c)

    def reverse(self) -> None:
        """Go on backwards in time."""
        signs = np.ones((len(self.cameras), STATES))
        signs[:, RATES], self._rates = -1, -self._rates
        self._covariance = self._covariance * np.outer(signs, signs)

    def predict(
        self, dt: float, moving: Collection[int], measured: Mapping[int, np.ndarray]
    ) -> None:
        """Move on by `dt`. `measured` homographies take a camera's new pixels to its last ones."""
        change, noise = np.eye(len(self._covariance)), FIRM**2 * np.eye(len(self._covariance))
        for c in moving:
            camera, own = self.cameras[c], slice(c * STATES, c * STATES + 8)
            widths = np.array([max(camera.size) / camera.focal] * 3 + [1.0])
            if c in measured:
                self.cameras[c] = turned(camera, measured[c])
                motion = np.linalg.norm(self.cameras[c].rotation[2] - camera.rotation[2])
                slip = (SLIP[0] * widths) ** 2 * dt + (SLIP[1] * motion) ** 2
                self._rates[c] = 0
                change[own, own] = np.diag([1.0] * 4 + [0.0] * 4)
                noise[own, own] = np.diag([*slip, *UNKNOWN[RATES] ** 2])
            else:
                self.cameras[c] = _stepped(
                    camera, np.concatenate([self._rates[c] * dt, np.zeros(7)])
                )
                change[own, own] += dt * _LINKS
                power = np.tile((RESTLESS * widths) ** 2, 2)
                noise[own, own] += power * (
                    np.diag([dt**3 / 3] * 4 + [dt] * 4) + dt**2 / 2 * (_LINKS + _LINKS.T)
                )
            if c in self._fresh:
                change[own, own], noise[own, own] = 0, np.diag(UNKNOWN**2)
        self._fresh.clear()
        carried = change @ self._covariance
        self._covariance = carried @ change.T + noise
        self._prior = self._covariance, carried

    def update(self, seen: Sightings) -> np.ndarray:
        """Correct the cameras. Return how that moves each half, (halves, 3)."""
        rows = (STATES * np.arange(len(self.cameras))[:, None] + _SEEN).ravel()
        normal, pull, follow = _equations(self.cameras, seen)
        cross = self._covariance[:, rows]
        gain = np.linalg.solve(
            np.eye(len(rows)) + normal @ cross[rows], np.column_stack([normal @ cross.T, pull])
        )
        self._correction = -cross @ gain[:, -1]
        covariance = self._covariance - cross @ gain[:, :-1]
        self._covariance = (covariance + covariance.T) / 2
        steps = self._correction.reshape(-1, STATES)
        self._rates += steps[:, RATES]
        self.cameras = [*map(_stepped, self.cameras, steps)]
        return -follow @ self._correction[rows]

    def step(self) -> Step:
        """The instant just updated, for `smoothed`."""
        return Step(list(self.cameras), np.linalg.solve(*self._prior).T, self._correction)


def smoothed(steps: Sequence[Step]) -> list[list[Camera]]:
    """The cameras at each step, given the later ones too (Rauch, Tung and Striebel)."""
    error, paths = np.zeros_like(steps[-1].correction), []
    for step in reversed(steps):
        paths.append([*map(_stepped, step.cameras, error.reshape(-1, STATES))])
        error = step.gain @ (error + step.correction)
    return paths[::-1]


def _stepped(camera: Camera, step: np.ndarray) -> Camera:
    rotation, translation = _moved(camera.rotation, camera.translation, step)
    zoom = math.exp(step[3])
    matrix = camera.matrix * (zoom, zoom, 1)
    return Camera(camera.size, matrix, camera.distortion, rotation, translation)


@kernel
def _axis(rotation: np.ndarray, k: int) -> tuple[float, float, float]:
    """The world axis of a camera's pan, tilt or roll."""
    if k == 0:
        return 0.0, 0.0, 1.0
    return rotation[2 * k - 2, 0], rotation[2 * k - 2, 1], rotation[2 * k - 2, 2]


@kernel
def _moved(
    rotation: np.ndarray, translation: np.ndarray, step: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A camera's rotation and translation after a step in its states."""
    x = y = z = 0.0
    centre = step[8:].copy()
    for k in range(3):
        u, v, w = _axis(rotation, k)
        x, y, z = x + step[k] * u, y + step[k] * v, z + step[k] * w
        for i in range(3):
            centre[i] -= rotation[k, i] * translation[k]
    angle = np.sqrt(x * x + y * y + z * z) + 1e-12
    x, y, z, sine, cosine = x / angle, y / angle, z / angle, np.sin(angle), np.cos(angle)
    turned, shifted = np.empty((3, 3)), np.zeros(3)
    for k in range(3):  # Rodrigues' formula, on each of the camera's axes
        u, v, w = rotation[k, 0], rotation[k, 1], rotation[k, 2]
        along = (x * u + y * v + z * w) * (1 - cosine)
        turned[k, 0] = u * cosine + (y * w - z * v) * sine + x * along
        turned[k, 1] = v * cosine + (z * u - x * w) * sine + y * along
        turned[k, 2] = w * cosine + (x * v - y * u) * sine + z * along
        for i in range(3):
            shifted[k] -= turned[k, i] * centre[i]
    return turned, shifted


@kernel
def _slopes(
    xyz: np.ndarray, rotations: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How the miss of each point in each view changes with `_SEEN`: (points, cameras, 7, 3).

    Also how the point's size in that view does, as a log: (points, cameras, 7).
    """
    slopes, sizes = np.zeros((len(xyz), len(centres), 7, 3)), np.zeros((len(xyz), len(centres), 7))
    for n in range(len(xyz)):
        for c in range(len(centres)):
            x, y, z = (
                xyz[n, 0] - centres[c, 0],
                xyz[n, 1] - centres[c, 1],
                xyz[n, 2] - centres[c, 2],
            )
            square, ahead, own = x * x + y * y + z * z, _axis(rotations[c], 2), slopes[n, c]
            depth = x * ahead[0] + y * ahead[1] + z * ahead[2]
            sizes[n, c, 3] = -1.0
            for k, along in enumerate((x, y, z)):
                u, v, w = _axis(rotations[c], k)
                own[k, 0], own[k, 1], own[k, 2] = y * w - z * v, z * u - x * w, x * v - y * u
                own[3, k] = (along * depth / square - ahead[k]) * depth
                for i, other in enumerate((x, y, z)):
                    own[4 + k, i] = along * other / square - (i == k)
                sizes[n, c, 4 + k] = -along / square
    return slopes, sizes


def _equations(cameras: Sequence[Camera], seen: Sightings) -> tuple[np.ndarray, ...]:
    """Normal matrix and gradient in the cameras alone, and how the points follow a change."""
    rotations, centres = (
        np.array([c.rotation for c in cameras]),
        np.array([c.centre for c in cameras]),
    )
    slopes, sizes = _slopes(seen.xyz, rotations, centres)
    weighted = slopes * (seen.weights / NOISE**2)[..., None, None]
    pulls = np.einsum("ncka,nca->nck", weighted, seen.misses)
    grounded = 1 / (AIRBORNE**2 + seen.lift**2)
    points, tug = _LOOSE - weighted[:, :, 4:].sum(1), -pulls[:, :, 4:].sum(1)
    points[:, 2, 2] += grounded
    tug[:, 2] += grounded * seen.lift
    size = len(cameras) * len(_SEEN)
    links = weighted.reshape(len(points), size, 3).mT
    follow = np.linalg.inv(points) @ links
    normal = -links.reshape(-1, size).T @ follow.reshape(-1, size)
    for c, block in enumerate(np.sum(weighted @ slopes.mT, 0)):
        normal[7 * c : 7 * c + 7, 7 * c : 7 * c + 7] += block
    # Zooming all cameras while the scene shrinks changes little but the people's sizes.
    swells = (
        np.einsum("nc,nck->ck", seen.weights, sizes).ravel() / (seen.weights.sum() + 1e-9) / SWELL
    )
    normal += len(seen.swelling) * swells * swells[:, None]
    pull = pulls.sum(0).ravel() - tug.ravel() @ follow.reshape(-1, size)
    return normal, pull + swells * seen.swelling.sum() / SWELL, follow
