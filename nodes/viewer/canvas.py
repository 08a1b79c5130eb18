"""Smooth lines, discs and text on RGB pictures, and what a camera makes of 3D points."""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from calibration.camera import Camera

SHIFT = 4  # OpenCV takes coordinates in sixteenths of a pixel, so slow motion does not step
FAR = 2**14  # pixels; nothing further out is drawn, since OpenCV's integers would overflow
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


def lines(picture: np.ndarray, ends: np.ndarray, colour: Tint, width: float) -> None:
    """Draw the segments (..., 2, 2) whose ends are known."""
    ends = ends.reshape(-1, 2, 2)
    fixed = (ends[(np.abs(ends) < FAR).all((1, 2))] * 2**SHIFT).astype(np.int32)
    if len(fixed):
        thickness = round(min(max(1, width - 1), len(picture) / 20))  # smoothing adds a pixel
        cv2.polylines(picture, fixed, False, _plain(colour), thickness, cv2.LINE_AA, SHIFT)  # type: ignore[call-overload]


def disc(picture: np.ndarray, centre: np.ndarray, colour: Tint, across: float) -> None:
    if (np.abs([*centre, across]) < FAR).all():
        x, y, radius = (int(value * 2**SHIFT) for value in (*centre, across / 2))
        cv2.circle(picture, (x, y), radius, _plain(colour), cv2.FILLED, cv2.LINE_AA, SHIFT)


def text(
    picture: np.ndarray,
    words: str,
    at: Sequence[float] | np.ndarray,
    colour: Tint,
    height: float,
    anchor: tuple[float, float] = (0, 0),
) -> None:
    """Outlined text. `anchor` is the point of its box that goes `at`: (1, 1) is bottom right."""
    if not (np.abs(at) < FAR).all():
        return
    ink, clear = _lettering(words[:LONGEST_TEXT], _plain(colour), max(8, round(height)))
    left, top = (round(at[i] - anchor[i] * ink.shape[1 - i]) for i in (0, 1))
    under = picture[max(top, 0) : max(top + len(ink), 0), max(left, 0) : max(left + len(ink[0]), 0)]
    rows, columns = max(-top, 0), max(-left, 0)
    part = np.s_[rows : rows + under.shape[0], columns : columns + under.shape[1]]
    under[:] = under * clear[part] + ink[part]


@lru_cache(maxsize=512)
def _lettering(words: str, colour: tuple[int, ...], height: int) -> tuple[np.ndarray, np.ndarray]:
    """What text adds to each pixel, and the share of the pixel that it leaves."""
    font, edge = _font(height), max(1, height // 12)
    size = int(font.getlength(words)) + 2 * edge + 1, round(1.25 * height) + 2 * edge
    letters, outline = Image.new("L", size), Image.new("L", size)
    ImageDraw.Draw(letters).text((edge, edge), words, 255, font)
    ImageDraw.Draw(outline).text((edge, edge), words, 160, font, stroke_width=edge)
    inked, shaded = (np.asarray(mask, np.float32)[..., None] / 255 for mask in (letters, outline))
    return inked * np.array(colour, np.float32), (1 - inked) * (1 - shaded)


@cache
def _font(height: int) -> ImageFont.FreeTypeFont:
    from matplotlib import get_data_path  # its font has most alphabets, and OpenCV 4's only ASCII

    return ImageFont.truetype(Path(get_data_path(), "fonts", "ttf", "DejaVuSans-Bold.ttf"), height)


def _plain(colour: Tint) -> tuple[int, ...]:
    return tuple(map(int, colour))
