"""Footage of a camera on a tripod, as a camera that held still would have seen it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calibration.anatomy import LIMB_JOINTS
from calibration.camera import Camera, nearest_rotation
from calibration.footage import FAINT, Clip, Footage

CROWD = 4  # people in a frame, from whom a camera's motion can be told
WIDEST = 2.5  # picture widths from the centre: further out, a steadied picture is too stretched
UNMOVED = 1.0  # pixels


class Anchor(NamedTuple):
    """The frame of a moving camera that a calibration describes."""

    time: float  # on its own clock
    shot: int
    background: np.ndarray | None  # as in `Keypoints`


def mapped(homography: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Pixels (..., n, 2) through homographies (..., 3, 3)."""
    points = xy @ homography[..., :2].mT + homography[..., None, :, 2]
    return points[..., :2] / np.maximum(points[..., 2:], 1e-6)


def _landmarks(size: tuple[int, int]) -> np.ndarray:
    return np.array([[2, 2], [1, 1], [3, 1], [1, 3], [3, 3]]) * np.array(size) / 4


def has_moved(homography: np.ndarray, size: tuple[int, int]) -> bool:
    """Whether any of (..., 3, 3) changes the picture."""
    return bool(np.abs(mapped(homography, _landmarks(size)) - _landmarks(size)).max() > UNMOVED)


def turned(camera: Camera, back: np.ndarray) -> Camera:
    """A camera after it pans, tilts and zooms; `back` takes its new pixels to its old ones."""
    marks, centre = _landmarks(camera.size), camera.matrix[:2, 2]
    old = np.column_stack([(mapped(back, marks) - centre) / camera.focal, np.ones(len(marks))])
    old /= np.linalg.norm(old, axis=1, keepdims=True)
    spread = np.linalg.norm(np.cross(old[1:], old[0]), axis=1) / (old[1:] @ old[0])
    focal = np.linalg.norm(marks[1:] - marks[0], axis=1).sum() / spread.sum()
    new = np.column_stack([(marks - centre) / focal, np.ones(len(marks))])
    new /= np.linalg.norm(new, axis=1, keepdims=True)
    return camera.aimed(nearest_rotation(new.T @ old) @ camera.rotation, focal / camera.focal)


def by_background(clip: Clip) -> tuple[Clip, Anchor | None]:
    """A clip's longest shot, seen as in its middle frame, which is the anchor if anything moved."""
    shots, lengths = np.unique(clip.shots, return_counts=True)
    clip = clip.part(clip.shots == shots[lengths.argmax()])
    if clip.backgrounds is None:
        return clip, None
    middle = len(clip.times) // 2
    back = np.linalg.inv(clip.backgrounds[middle]) @ clip.backgrounds
    if not has_moved(back, clip.size):
        return clip, None
    anchor = Anchor(float(clip.times[middle]), int(clip.shots[middle]), clip.backgrounds[middle])
    return by_homographies(clip, back), anchor


def by_homographies(clip: Clip, back: np.ndarray) -> Clip:
    """A clip whose frames are mapped by `back` (frames, 3, 3), less those that land too far out."""
    centre = np.divide(clip.size, 2)
    near = np.abs(mapped(back, centre[None])[:, 0] - centre).max(1) < WIDEST * max(clip.size)
    points = clip.points.copy()
    points[..., :2] = mapped(back.repeat(clip.counts, 0), points[..., :2])
    return clip._replace(points=points).part(near)


def by_crowd(footage: Footage) -> tuple[Footage, np.ndarray]:
    """Footage without the velocity that a frame's people share, and that share for each joint.

    It is the camera's motion plus the people's mean one, which all views have in common.
    """
    weight = footage.points[:, LIMB_JOINTS, 2:] >= FAINT
    place, speed = (
        np.sum(part[:, LIMB_JOINTS, :2] * weight, 1) / np.maximum(weight.sum(1), 1)
        for part in (footage.points, footage.velocity)
    )
    flow = np.zeros_like(footage.velocity)
    for start, end in zip(footage.starts[:-1], footage.starts[1:], strict=True):
        rows = start + np.flatnonzero(speed[start:end].any(1))
        if len(rows) >= CROWD:
            centre, pan = place[rows].mean(0), np.median(speed[rows], 0)
            offsets = place[rows] - centre
            zoom = np.sum(offsets * (speed[rows] - pan)) / np.sum(offsets**2)
            flow[start:end] = pan + zoom * (footage.points[start:end, :, :2] - centre)
    flow *= footage.velocity.any(-1, keepdims=True)
    return replace(footage, velocity=footage.velocity - flow), flow
