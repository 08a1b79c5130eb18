"""An upper body's surroundings at a standard size, as the part detectors see them.

Places are in window widths, from the middle of the head-and-shoulders window's top edge, so a
mirror only changes the sign of x.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from nodes.camera import colour
from nodes.camera.papers.hog import hog
from nodes.camera.papers.patch import Patch
from streamer.frame import Frame

UNIT = 32  # cells across the window; a cell is two pixels of the patch
COLUMNS, ROWS, ABOVE = 88, 80, 14  # cells; ABOVE of the rows are above the window
ORIENTATIONS = 12  # HOG's bins, one for each pair of opposite part orientations
CHANNELS = ORIENTATIONS + 11
X, Y = np.meshgrid(
    (np.arange(COLUMNS) - (COLUMNS - 1) / 2) / UNIT, (np.arange(ROWS) - ABOVE) / UNIT
)


def _region(half_width: float, top: float, bottom: float) -> np.ndarray:
    return (np.abs(X) <= half_width) & (top <= Y) & (bottom >= Y)


FACE, CHEST = _region(0.08, 0.15, 0.35), _region(0.2, 0.65, 1.15)
LIKELY = _region(0.18, 0, 0.5) | _region(0.48, 0.5, 1.7)
POSSIBLE = _region(0.4, -0.2, 0.3) | _region(1.1, 0.3, 2.1)


@dataclass(frozen=True, slots=True)
class Closeup:
    patch: Patch
    channels: np.ndarray  # (CHANNELS, ROWS, COLUMNS) uint8: HOG, then colour, then place
    foreground: np.ndarray  # (ROWS, COLUMNS) bool, by GrabCut
    chroma: np.ndarray  # (ROWS, COLUMNS, 2): each cell's bins in the colour histograms

    @classmethod
    def of(cls, frame: Frame, top: np.ndarray, axes: np.ndarray) -> "Closeup":
        """`top` is the origin, and `axes` (2, 2) take window widths to the frame's pixels."""
        centre = top + axes @ (0, Y.mean())
        patch = Patch.of(frame, centre, axes / (2 * UNIT), (2 * COLUMNS, 2 * ROWS))
        pixels = cv2.resize(patch.pixels, (COLUMNS, ROWS), interpolation=cv2.INTER_AREA)
        real = patch.real[::2, ::2]
        # Dark scenes are brightened, so that the colour models tell their colours apart.
        level = np.percentile(pixels[LIKELY], 98) + 8
        pixels = (255 * np.sqrt(np.minimum(pixels / np.float32(level), 1))).astype(np.uint8)
        foreground = _grabcut(pixels, real)
        signed = hog(patch, 2, ORIENTATIONS, spread=2) ** 2
        edges = np.sqrt(signed[..., :ORIENTATIONS] + signed[..., ORIENTATIONS:]) * 1.4
        others = [edges.mean(2), *_colours(pixels, foreground, real), real, X / 2.8 + 0.5, Y / 2.1]
        channels = np.concatenate([np.moveaxis(edges, 2, 0), others], dtype=np.float32)
        as_bytes = (255 * channels).clip(0, 255).astype(np.uint8)
        return cls(patch, as_bytes, foreground, colour.chroma_bins(pixels))

    def seen(self, mirrored: bool) -> np.ndarray:
        """The channels, or those of the mirror image, in which a right arm is a left one."""
        if not mirrored:
            return self.channels
        order = np.concatenate(
            [-np.arange(ORIENTATIONS) % ORIENTATIONS, range(ORIENTATIONS, CHANNELS - 2)]
        )
        return np.concatenate([self.channels[order, :, ::-1], self.channels[-2:]])

    def to_frame(self, places: np.ndarray) -> np.ndarray:
        return self.patch.outside(2 * to_cells(places) + 0.5)

    def to_places(self, points: np.ndarray) -> np.ndarray:
        return (self.patch.inside(points) - 0.5) / (2 * UNIT) + (X[0, 0], Y[0, 0])


def to_cells(places: np.ndarray) -> np.ndarray:
    """Column and row, not rounded."""
    return (places - (X[0, 0], Y[0, 0])) * UNIT


def _grabcut(pixels: np.ndarray, real: np.ndarray) -> np.ndarray:
    """Foreground highlighting, from where the window says that face and chest are."""
    kinds = [cv2.GC_FGD, cv2.GC_BGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD]
    mask = np.select([FACE | CHEST, ~real, LIKELY, POSSIBLE], kinds, cv2.GC_BGD).astype(np.uint8)
    cv2.setRNGSeed(0)  # its k-means starts at random
    models = np.zeros((1, 65)), np.zeros((1, 65))
    cv2.grabCut(pixels, mask, (0, 0, 0, 0), *models, 1, cv2.GC_INIT_WITH_MASK)
    return (mask == cv2.GC_FGD) | (mask == cv2.GC_PR_FGD)


def _colours(pixels: np.ndarray, foreground: np.ndarray, real: np.ndarray) -> list[np.ndarray]:
    """From 0 to 1: foreground, likeness to the person, the face and the chest, and Y, Cr, Cb."""
    pairs = (foreground, ~foreground), (FACE, CHEST | ~LIKELY), (CHEST, FACE | ~LIKELY)
    likeness = [colour.foreground(pixels, inside & real, rest & real) for inside, rest in pairs]
    tones = cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb).astype(np.float32)
    tones = (tones - np.median(tones[FACE], axis=0)) / (400, 100, 100) + 0.5
    maps = [foreground, *likeness, *np.moveaxis(tones, 2, 0)]
    return [cv2.blur(each.astype(np.float32), (3, 3)) for each in maps]
