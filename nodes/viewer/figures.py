"""How people and cameras look, as coloured line segments. The page and the film both draw these."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibration.camera import Camera
from streamer.messages import Poses
from streamer.skeleton import JOINTS, indices

Colour = tuple[int, int, int]

BACKGROUND, GRID, SHADOW = (16, 20, 28), (74, 88, 110), (9, 11, 16)
INK, FAINT, LENS = (240, 243, 248), (140, 152, 170), (190, 200, 216)
# Bright on grass and on the dark ground, and unlike their neighbours in the list.
PALETTE = np.array(
    [
        (255, 146, 43),
        (34, 200, 255),
        (255, 92, 170),
        (255, 221, 51),
        (160, 125, 255),
        (46, 230, 184),
        (255, 84, 84),
        (84, 140, 255),
        (190, 240, 60),
        (232, 110, 255),
        (222, 170, 120),
    ]
)
PALER, DIMMER = 0.55, 0.55  # the share of white in left limbs, and of background in bridged ones
LIMB, HEAD, RING = 0.055, 0.2, 0.9  # metres across

_MEANS = {
    "chest": ("left_shoulder", "right_shoulder"),
    "pelvis": ("left_hip", "right_hip"),
    "head": ("left_ear", "right_ear", "nose"),
}
_POINTS = (*JOINTS, *_MEANS)
CHEST, PELVIS, SKULL = (_POINTS.index(name) for name in _MEANS)
_SIDE = (
    *("chest {}_shoulder", "{0}_shoulder {0}_elbow", "{0}_elbow {0}_wrist", "pelvis {}_hip"),
    *("{0}_hip {0}_knee", "{0}_knee {0}_ankle", "{0}_ankle {0}_heel", "{0}_heel {0}_toe"),
    "{0}_ankle {0}_toe",
)
_BONES = ["pelvis chest", "chest head", *(b.format(s) for s in ("right", "left") for b in _SIDE)]
BONES = np.array([[_POINTS.index(name) for name in bone.split()] for bone in _BONES])
_LEFT = np.array(["left" in bone for bone in _BONES])
_TURNS = np.linspace(0, 2 * np.pi, 33)
_CIRCLE = np.column_stack([np.cos(_TURNS), np.sin(_TURNS), 0 * _TURNS])


@dataclass(frozen=True)
class Figures:
    ids: np.ndarray  # (people,)
    points: np.ndarray  # (people, points, 3): the joints, then CHEST, PELVIS and SKULL; or NaN
    colours: np.ndarray  # (people, 3) uint8
    bone_colours: np.ndarray  # (people, bones, 3) uint8
    ring_colours: np.ndarray  # (people, 3) uint8: the shirt's, where known

    @classmethod
    def of(cls, poses: Poses) -> "Figures":
        shown = np.isfinite(poses.xyz).all(2).any(1)
        colours = PALETTE[poses.ids % len(PALETTE)]
        bones = colours[:, None] + PALER * _LEFT[:, None] * (255 - colours[:, None])
        bridged = (with_means(poses.score[..., None])[:, BONES] == 0).any(2)
        bones += DIMMER * bridged * (BACKGROUND - bones)
        shirts = np.full(colours.shape, np.nan) if poses.shirts is None else poses.shirts
        rings = np.where(np.isnan(shirts), GRID, shirts)
        tints = (array[shown].astype(np.uint8) for array in (colours, bones, rings))
        return cls(poses.ids[shown], with_means(poses.xyz[shown]), *tints)

    @cached_property
    def centres(self) -> np.ndarray:
        """Where each stands, (people, 3): the pelvis, or failing that the mean of what is known."""
        pelvis = self.points[:, PELVIS]
        return np.where(np.isfinite(pelvis), pelvis, known_mean(self.points))

    @cached_property
    def tags(self) -> np.ndarray:
        """Where each one's id goes: (people, 3), above the highest point."""
        top = np.fmax.reduce(self.points[..., 2], axis=1) + HEAD / 2
        return np.column_stack([self.centres[:, :2], top])

    @cached_property
    def rings(self) -> np.ndarray:
        """A circle on the ground under each: (people, segments, 2, 3)."""
        return segments(self.centres[:, None] * (1, 1, 0) + RING / 2 * _CIRCLE)


def with_means(joints: np.ndarray) -> np.ndarray:
    """(people, joints, n) with the points between joints appended, which `BONES` also joins."""
    means = [known_mean(joints[:, indices(*names)]) for names in _MEANS.values()]
    return np.concatenate([joints, np.stack(means, 1)], 1)


def known_mean(points: np.ndarray) -> np.ndarray:
    """The mean along axis 1 of what is not NaN; NaN where that is nothing."""
    with np.errstate(invalid="ignore"):
        return np.nansum(points, 1) / (~np.isnan(points)).sum(1)


def segments(path: np.ndarray) -> np.ndarray:
    """(..., points, n) as (..., points - 1, 2, n)."""
    return np.stack([path[..., :-1, :], path[..., 1:, :]], -2)


def frustum(camera: Camera, subject: np.ndarray) -> np.ndarray:
    """A pyramid that opens as the camera sees: (8, 2, 3), sized by its distance from `subject`."""
    width, height = camera.size
    corners = np.array([(0, 0, 1), (width, 0, 1), (width, height, 1), (0, height, 1), (0, 0, 1)])
    rays = corners @ np.linalg.pinv(camera.matrix).T @ camera.rotation
    length = 0.09 * np.linalg.norm(camera.centre - subject) / np.linalg.norm(rays, axis=1).max()
    rim = camera.centre + length * rays
    edges = np.stack(np.broadcast_arrays(camera.centre, rim[1:]), 1)
    return np.concatenate([segments(rim), edges])


def sight_line(camera: Camera, subject: np.ndarray) -> np.ndarray:
    """Where a camera aims, (2, 3): as far as `subject` is, or the ground if that is nearer."""
    axis, reach = camera.rotation[2], float(np.linalg.norm(camera.centre - subject))
    if camera.centre[2] > 0 > camera.centre[2] + reach * axis[2]:
        reach = -camera.centre[2] / axis[2]
    return np.array([camera.centre, camera.centre + reach * axis])
