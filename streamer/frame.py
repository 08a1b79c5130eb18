"""One decoded picture. Pixels are converted only where somebody looks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import av
import cv2
import numpy as np

from streamer.messages import Stamp

# The red and blue shares of luma, by H.273 matrix code. Untagged video is BT.601, as in FFmpeg.
LUMA = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}
BT601 = (0.299, 0.114)
GREY = 128  # U and V where there is no colour
FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG


@dataclass(frozen=True, slots=True)
class Frame:
    """A picture as a player shows it: upright, with square pixels.

    Pixel centres are at whole coordinates, x right and y down, as in OpenCV.
    """

    time: float  # seconds since the source's first frame
    size: tuple[int, int]  # upright width and height
    planes: Sequence[np.ndarray]  # as stored, uint8: one RGB array, or Y, U and V
    turn: np.ndarray  # (2, 2): takes a direction in the planes to the upright picture
    to_rgb: np.ndarray | None = None  # (3, 4), for Y, U and V
    stamp: Stamp | None = None

    @classmethod
    def from_rgb(cls, pixels: np.ndarray, time: float = 0.0) -> "Frame":
        """Wrap an upright (height, width, 3) uint8 array."""
        return cls(time, (pixels.shape[1], pixels.shape[0]), [pixels], np.eye(2))

    @classmethod
    def from_av(cls, picture: av.VideoFrame, time: float, turn: np.ndarray) -> "Frame":
        """Wrap a decoded picture, without a copy if it is 8-bit planar YUV."""
        width, height = np.rint(np.abs(turn) @ (picture.width, picture.height))
        size = int(width), int(height)
        if not picture.format.name.startswith("yuv") or not picture.format.name.endswith("p"):
            pixels = picture.reformat(format="rgb24", threads=1).to_ndarray()
            return cls(time, size, [pixels], turn)
        planes = [
            np.frombuffer(memoryview(plane), np.uint8).reshape(plane.height, -1)[:, : plane.width]
            for plane in picture.planes[:3]
        ]
        full = picture.color_range == FULL_RANGE or picture.format.name.startswith("yuvj")
        return cls(time, size, planes, turn, yuv_to_rgb(picture.colorspace, full))

    def rgb(self) -> np.ndarray:
        """The whole upright picture: (height, width, 3) uint8."""
        return self.crop(np.eye(2, 3), self.size)

    def crop(self, to_picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """An RGB uint8 picture of `size`, black outside the frame.

        `to_picture` (2, 3) takes a pixel of the crop to the upright picture.
        """
        if self.to_rgb is None:
            return self._warp(self.planes[0], to_picture, size, 0)
        blacks = zip(self.planes, (0, GREY, GREY), strict=True)
        yuv = cv2.merge([self._warp(plane, to_picture, size, black) for plane, black in blacks])
        return cv2.transform(yuv, self.to_rgb)

    def grey(self, to_picture: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Like `crop`, but brightness alone, which is cheaper."""
        return _grey(self._warp(self.planes[0], to_picture, size, 0))

    def stored(self, xy: np.ndarray) -> np.ndarray:
        """Where upright pixels (rows, columns, 2) are stored, in this frame and those like it."""
        return cv2.transform(xy, self.to_plane(self.planes[0], np.eye(2, 3))).astype(np.float32)

    def grey_at(self, stored: np.ndarray) -> np.ndarray:
        """The brightness (rows, columns) at places from `stored`."""
        return _grey(cv2.remap(self.planes[0], stored, None, cv2.INTER_LINEAR))  # type: ignore[call-overload]

    def shrunk_grey(self, size: tuple[int, int]) -> np.ndarray:
        """The whole picture's brightness at `size`, each pixel the mean of those it covers."""
        axes = np.sign(self.turn)
        stored = size if axes[0, 0] else size[::-1]
        small = cv2.resize(_grey(self.planes[0]), stored, interpolation=cv2.INTER_AREA)
        upright = small if axes[0, 0] else small.T
        step_x, step_y = axes.sum(1).astype(int)
        return np.ascontiguousarray(upright[::step_y, ::step_x])

    def to_plane(self, plane: np.ndarray, to_picture: np.ndarray) -> np.ndarray:
        """Maps (..., 2, 3) that end in the upright picture, carried on to one of the planes."""
        stored = self.planes[0].shape[:2], plane.shape[:2]
        linear, shift = _to_plane(self.size, *stored, *self.turn.flat)
        return linear @ to_picture + shift

    def _warp(
        self, plane: np.ndarray, to_picture: np.ndarray, size: tuple[int, int], black: int
    ) -> np.ndarray:
        matrix, flags = self.to_plane(plane, to_picture), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(plane, matrix, size, flags=flags, borderValue=(black,) * 3)


@lru_cache(64)
def _to_plane(
    size: tuple[int, int], first: tuple[int, int], plane: tuple[int, int], *turn: float
) -> tuple[np.ndarray, np.ndarray]:
    """The map from upright pixels to a plane's: its linear part (2, 2), and the rest (2, 3)."""
    extent = np.array(plane[::-1])
    linear = (extent / first[::-1])[:, None] * np.linalg.inv(np.reshape(turn, (2, 2)))
    return linear, np.outer((extent - 1 - linear @ (np.array(size) - 1)) / 2, (0, 0, 1))


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


@cache
def yuv_to_rgb(colorspace: int, full_range: bool) -> np.ndarray:
    """`Frame.to_rgb` for an H.273 matrix code."""
    red, blue = LUMA.get(colorspace, BT601)
    luma = np.array([red, 1 - red - blue, blue])
    u, v = ((0, 0, 1) - luma) / (2 - 2 * blue), ((1, 0, 0) - luma) / (2 - 2 * red)
    gain = np.ones(3) if full_range else np.array([219, 224, 224]) / 255
    linear = np.linalg.inv(gain[:, None] * np.array([luma, u, v]))
    return np.column_stack([linear, -linear @ (0 if full_range else 16, GREY, GREY)])
