"""Cameras that pan, tilt and zoom about fixed centres, followed by a Kalman filter on the people.

The filter holds errors about the current cameras. Each has pan, tilt, roll and the log of its
focal length, the rates of those four, and its centre.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from calibration.camera import Camera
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


class Sightings(NamedTuple):
    """Halves of bodies, each seen by two views or more."""

    xyz: np.ndarray  # (halves, 3)
    misses: np.ndarray  # (halves, cameras, 3) metres from the view's rays to the point
    weights: np.ndarray  # (halves, cameras)
    lift: np.ndarray  # (halves,) metres by which the person is above the ground; NaN if unknown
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
            widths = np.append(np.full(3, max(camera.size) / camera.focal), 1.0)
            if c in measured:
                self.cameras[c] = turned(camera, measured[c])
                motion = np.linalg.norm(self.cameras[c].rotation[2] - camera.rotation[2])
                slip = (SLIP[0] * widths) ** 2 * dt + (SLIP[1] * motion) ** 2
                self._rates[c] = 0
                change[own, own] = np.diag([1.0] * 4 + [0.0] * 4)
                noise[own, own] = np.diag([*slip, *UNKNOWN[RATES] ** 2])
            else:
                self.cameras[c] = _stepped(camera, np.append(self._rates[c] * dt, np.zeros(7)))
                change[own, own] += dt * np.eye(8, k=4)
                shape = [[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]]
                noise[own, own] += np.kron(shape, np.diag((RESTLESS * widths) ** 2))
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


def _axes(camera: Camera) -> np.ndarray:
    """The world axes of pan, tilt and roll, as rows."""
    return np.array([(0, 0, 1), camera.rotation[0], camera.rotation[2]])


def _stepped(camera: Camera, step: np.ndarray) -> Camera:
    if np.abs(step).max() < FIRM:
        return camera
    rotation = camera.rotation @ cv2.Rodrigues(-step[:3] @ _axes(camera))[0]
    aimed = camera.aimed(rotation, np.exp(step[3]))
    return replace(aimed, translation=-rotation @ (camera.centre + step[CENTRE]))


def _equations(cameras: Sequence[Camera], seen: Sightings) -> tuple[np.ndarray, ...]:
    """Normal matrix and gradient in the cameras alone, and how the points follow a change."""
    sight = seen.xyz[:, None] - [camera.centre for camera in cameras]
    distance = np.linalg.norm(sight, axis=-1, keepdims=True)
    sight /= distance
    axes = np.array([_axes(camera) for camera in cameras])
    across = np.eye(3) - sight[..., None] * sight[..., None, :]
    cosine = np.sum(sight * axes[:, 2], -1, keepdims=True)
    turning = np.cross(sight[:, :, None], axes) * distance[..., None]
    zooming = (sight * cosine - axes[:, 2]) * cosine * distance
    slopes = np.concatenate([turning, zooming[:, :, None], -across], 2)  # (halves, cameras, 7, 3)
    weights = seen.weights[..., None, None] / NOISE**2
    misses = across @ seen.misses[..., None]
    grounded = np.isfinite(seen.lift) / (AIRBORNE**2 + np.nan_to_num(seen.lift) ** 2)
    points = np.sum(weights * across, 1) + 0.1 * np.eye(3)
    points[:, 2, 2] += grounded
    tug = np.sum(weights * misses, 1)
    tug[:, 2, 0] += grounded * np.nan_to_num(seen.lift)
    links = (weights * slopes).reshape(len(sight), len(cameras) * len(_SEEN), 3)
    follow = np.linalg.solve(points, links.mT)
    normal = -np.tensordot(links, follow, ((0, 2), (0, 1)))
    for c, block in enumerate(np.sum(weights * slopes @ slopes.mT, 0)):
        normal[7 * c : 7 * c + 7, 7 * c : 7 * c + 7] += block
    pull = np.sum(weights * slopes @ misses, 0).ravel() - np.tensordot(tug[..., 0], follow, 2)
    # Zooming all cameras while the scene shrinks changes little but the people's sizes.
    share = seen.weights[..., None] / (seen.weights.sum() + 1e-9) / SWELL
    shrinks = -np.column_stack([0 * axes[:, 0], share.sum(0), np.sum(share * sight / distance, 0)])
    normal += len(seen.swelling) * np.outer(shrinks, shrinks)
    return normal, pull + shrinks.ravel() * seen.swelling.sum() / SWELL, follow
