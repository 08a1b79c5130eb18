"""Smooth lines and text on RGB pictures, and what a camera makes of 3D points."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from calibration.camera import Camera

SHIFT = 4  # OpenCV takes coordinates in sixteenths of a pixel, so slow motion does not step
FAR = 2**14  # pixels; nothing further out is drawn, since OpenCV's integers would overflow
WIDEST = 0.25  # of a line, as a share of the picture's height
NEAREST = 0.1  # metres in front of a camera
LONGEST_TEXT = 80  # characters
ABOVE = (0.5, 1.0)  # the anchor of a label

Tint = Sequence[float] | np.ndarray  # red, green and blue, to 255


def projected(camera: Camera, xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels (..., 2), NaN for what the camera cannot see, and the pixels to a metre there."""
    local = xyz @ camera.rotation.T + camera.translation
    with np.errstate(all="ignore"):
        seen = local[..., 2] > NEAREST
        if camera.distortion.any():  # far outside the picture, the polynomial folds back into it
            reach = 0.75 * np.hypot(*camera.size) / camera.focal
            seen &= np.hypot(local[..., 0], local[..., 1]) < reach * local[..., 2]
        pixels = np.where(seen[..., None], camera.project(xyz), np.nan)
        return pixels, np.where(seen, camera.focal / local[..., 2], np.nan)


def lines(picture: np.ndarray, ends: np.ndarray, colour: Tint, width: float | np.ndarray) -> None:
    """Draw the segments (..., 2, 2) that are known, in order. Colours and widths broadcast."""
    styles = np.empty((*ends.shape[:-2], 4))
    styles[..., :3], styles[..., 3] = colour, width - 1  # smoothing adds a pixel
    known = (np.abs(ends) < FAR).all((-1, -2)) & np.isfinite(styles[..., 3])
    fixed, styles = (ends[known] * 2**SHIFT).astype(np.int32), styles[known].round().astype(int)
    styles[:, 3] = styles[:, 3].clip(1, max(1, WIDEST * len(picture)))
    starts = np.flatnonzero(np.diff(styles, axis=0, prepend=-1).any(1)).tolist()
    runs = pairwise([*starts, len(fixed)])  # of one style each, which OpenCV takes in one call
    for (start, stop), (*tint, thickness) in zip(runs, styles[starts].tolist(), strict=True):
        cv2.polylines(picture, fixed[start:stop], False, tint, thickness, cv2.LINE_AA, SHIFT)  # type: ignore[call-overload]


def solids(
    picture: np.ndarray,
    ends: np.ndarray,
    per_metre: np.ndarray,
    colours: np.ndarray,
    metres: float | np.ndarray,
) -> None:
    """People's parts (people, parts, 2, 2), so many `metres` thick, with the nearest on top."""
    people = np.argsort(np.fmax.reduce(per_metre, axis=1))[:, None]
    order = people, np.argsort(per_metre[people[:, 0]], axis=1)
    lines(picture, ends[order], colours[order], (metres * per_metre)[order])


def text(
    picture: np.ndarray,
    words: str,
    at: Sequence[float] | np.ndarray,
    colour: Tint,
    height: float,
    anchor: tuple[float, float] = (0, 0),
) -> None:
    """Outlined text. `anchor` is the point of its box that goes `at`: (1, 1) is bottom right."""
    x, y = map(float, at)
    if not (abs(x) < FAR and abs(y) < FAR):
        return
    ink, clear = _lettering(words[:LONGEST_TEXT], tuple(map(int, colour)), max(8, round(height)))
    left, top = round(x - anchor[0] * ink.shape[1]), round(y - anchor[1] * len(ink))
    under = picture[max(top, 0) : max(top + len(ink), 0), max(left, 0) : max(left + len(ink[0]), 0)]
    rows, columns = max(-top, 0), max(-left, 0)
    part = np.s_[rows : rows + under.shape[0], columns : columns + under.shape[1]]
    if under.size:
        under[:] = cv2.add(cv2.multiply(under, clear[part], scale=1 / 255), ink[part])


@lru_cache(maxsize=512)
def _lettering(words: str, colour: tuple[int, ...], height: int) -> tuple[np.ndarray, np.ndarray]:
    """What text adds to each pixel, and the share of the pixel that it leaves, to 255."""
    font, edge = _font(height), max(1, height // 12)
    size = int(font.getlength(words)) + 2 * edge + 1, round(1.25 * height) + 2 * edge
    letters, outline = Image.new("L", size), Image.new("L", size)
    ImageDraw.Draw(letters).text((edge, edge), words, 255, font)
    ImageDraw.Draw(outline).text((edge, edge), words, 160, font, stroke_width=edge)
    inked, shaded = (np.asarray(mask, np.float32)[..., None] / 255 for mask in (letters, outline))
    clear = (1 - inked) * (1 - shaded) * np.full(3, 255)
    return (inked * colour).astype(np.uint8), clear.astype(np.uint8)


@cache
def _font(height: int) -> ImageFont.FreeTypeFont:
    from matplotlib import get_data_path  # its font has most alphabets, and OpenCV 4's only ASCII

    return ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans-Bold.ttf"), height)
