"""One camera's picture, with the 3D skeletons reprojected in colour and its 2D poses in white."""

from dataclasses import replace

import cv2
import numpy as np

from calibration.camera import Camera
from nodes.viewer import canvas
from nodes.viewer.figures import BONES, INK, LIMB, Figures, with_means
from nodes.viewer.footage import View
from nodes.viewer.instant import Instant
from streamer.frame import Frame
from streamer.skeleton import JOINTS

BLANK = (30, 36, 48)  # where there is no picture
SURE = 0.3  # the least score of a 2D joint that is drawn
THINNER = 0.8  # reprojected limbs than those in the 3D scene, to leave the person visible
DOT, LEAST_DOT = 0.025, 2.0  # a 2D joint's width: as a share of its person's size, and in pixels
DOTTED = np.unique(BONES[len(JOINTS) > BONES])
CLOSE_UP = 3.5  # metres that a view's height spans around a player who is followed
MOST_ENLARGED = 3.0  # pixels drawn for each of the source's, beyond which it is only blur


def fitted(size: tuple[int, int], box: tuple[float, float]) -> tuple[int, int]:
    """The largest size of that shape within `box`."""
    scale = min(box[0] / size[0], box[1] / size[1])
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def overlaid(
    view: View, instant: Instant | None, size: tuple[int, int], follow: int | None = None
) -> np.ndarray:
    """An RGB picture of `size`, which has the view's shape."""
    placed = instant.cameras.get(view.name) if instant else None
    camera = placed.resized(view.size) if placed else None
    subject = instant.centre_of(follow) if instant else None
    scale, corner = _window(view, size, camera, subject)
    picture = _shown(view, size, scale, corner)
    points = np.zeros((0, len(JOINTS), 3)) if view.points is None else view.points
    joints = (np.where(points[..., 2:] >= SURE, points[..., :2], np.nan) - corner) * scale
    canvas.lines(picture, with_means(joints)[:, BONES], INK, max(size) / 900)
    if instant and camera:  # over the 2D limbs, which then show where the two disagree
        _reproject(picture, instant.figures, camera, scale, corner)
    _dots(picture, joints)
    return picture


def _window(
    view: View, size: tuple[int, int], camera: Camera | None, subject: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """The drawn pixels to each of the view's, and the view's pixel at the top left."""
    whole = scale = size[0] / view.size[0]
    centre = np.array(view.size) / 2
    if camera and subject is not None:
        pixel, per_metre = canvas.projected(camera, subject)
        if ((pixel >= 0) & (pixel < view.size)).all():
            sharp = MOST_ENLARGED * (view.frame.size[0] / view.size[0] if view.frame else np.inf)
            scale, centre = max(whole, min(size[1] / (CLOSE_UP * float(per_metre)), sharp)), pixel
    extent = np.divide(size, scale)
    edge = np.maximum(np.minimum(centre - extent / 2, view.size - extent), 0)
    return scale, edge + 0.5 / scale - 0.5  # pixel centres are at whole coordinates


def _shown(view: View, size: tuple[int, int], scale: float, corner: np.ndarray) -> np.ndarray:
    if view.frame is None:
        return np.tile(np.full((size[0], 3), BLANK, np.uint8), (size[1], 1, 1))
    ratio = np.divide(view.frame.size, view.size)
    to_picture = np.column_stack([np.diag(ratio / scale), (corner + 0.5) * ratio - 0.5])
    frame = view.frame
    for _ in range(int(np.log2(max(1, 1.25 * ratio[0] / scale)))):
        frame = _halved(frame)  # or else fine detail would shimmer
    return frame.crop(to_picture, size)


def _halved(frame: Frame) -> Frame:
    """The same picture from planes of half the resolution."""
    sizes = [(max(1, plane.shape[1] // 2), max(1, len(plane) // 2)) for plane in frame.planes]
    planes = [cv2.resize(plane, size) for plane, size in zip(frame.planes, sizes, strict=True)]
    ratio = np.divide(frame.planes[0].shape[1::-1], sizes[0])
    return replace(frame, planes=planes, turn=frame.turn * ratio)


def _reproject(
    picture: np.ndarray, figures: Figures, camera: Camera, scale: float, corner: np.ndarray
) -> None:
    points = np.concatenate([figures.points, figures.tags[:, None]], 1)
    pixels, per_metre = canvas.projected(camera, points)
    pixels, per_metre = (pixels - corner) * scale, per_metre[:, BONES].mean(-1) * scale
    canvas.solids(picture, pixels[:, BONES], per_metre, figures.bone_colours, THINNER * LIMB)
    for person, at, colour in zip(figures.ids, pixels[:, -1], figures.colours, strict=True):
        canvas.text(picture, str(person), at, colour, max(picture.shape) / 40, canvas.ABOVE)


def _dots(picture: np.ndarray, joints: np.ndarray) -> None:
    """The 2D joints of those who are large enough not to vanish under them."""
    across = DOT * (np.fmax.reduce(joints, axis=1) - np.fmin.reduce(joints, axis=1)).max(1)
    ends = joints[:, DOTTED[:, None].repeat(2, 1)]
    canvas.lines(picture, ends, INK, np.where(across >= LEAST_DOT, across, np.nan)[:, None])
