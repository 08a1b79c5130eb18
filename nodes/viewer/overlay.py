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

BLANK = (30, 36, 48)  # where there is no picture
SURE = 0.3  # the least score of a 2D joint that is drawn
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
    if instant and camera:
        _reproject(picture, instant.figures, camera, scale, corner)
    if view.points is not None:
        xy = np.where(view.points[..., 2:] >= SURE, view.points[..., :2], np.nan)
        canvas.lines(picture, with_means((xy - corner) * scale)[:, BONES], INK, max(size) / 900)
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
        return np.full((size[1], size[0], 3), BLANK, np.uint8)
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
    points = np.concatenate([figures.points, figures.tags[:, None], figures.centres[:, None]], 1)
    pixels, per_metre = canvas.projected(camera, points)
    pixels, per_metre = (pixels - corner) * scale, per_metre[:, -1] * scale
    for n in np.argsort(per_metre):
        if np.isfinite(per_metre[n]):
            bones(picture, pixels[n], figures.bone_colours[n], 0.7 * LIMB * per_metre[n])
            tag = str(figures.ids[n]), pixels[n, -2], figures.colours[n]
            canvas.text(picture, *tag, max(picture.shape) / 40, canvas.ABOVE)


def bones(picture: np.ndarray, pixels: np.ndarray, colours: np.ndarray, width: float) -> None:
    """One person, from their points (points, 2) and their bones' colours."""
    ends, tints = pixels[BONES], list(map(tuple, colours.tolist()))
    for colour in dict.fromkeys(tints):
        canvas.lines(picture, ends[[tint == colour for tint in tints]], colour, width)
