"""Histograms of oriented gradients, for both models."""

import cv2
import numpy as np
from numba import njit

from nodes.camera.papers.patch import Patch

NOISE = 2.0  # grey levels across two pixels: gradients this faint are not stretched to full size
ONE = np.uint64(1)  # unsigned indices spare Numba the check for negative ones
CLIP = 0.4  # no one edge may take more of its block's norm


def hog(patch: Patch, step: int, orientations: int, spread: int = 1) -> np.ndarray:
    """(rows, columns, 2 orientations), for cells `step` apart and `spread` steps wide.

    Bin i holds gradients at 180 i / orientations degrees, so the second half has the first half's
    edges with light and dark exchanged. Each cell is normalized by the energy around it.
    """
    dx, dy = _gradients(patch.pixels, patch.real)
    strength, angle = cv2.cartToPolar(dx, dy)
    signed = _votes(strength, angle, step, 2 * orientations)
    if spread > 1:
        tent = np.convolve(*np.full((2, spread), 1 / spread, np.float32))
        signed = cv2.sepFilter2D(signed, -1, tent, tent)
    unsigned = signed[..., :orientations] + signed[..., orientations:]
    energy = np.einsum("ijk,ijk->ij", unsigned, unsigned)
    tent = np.convolve(*np.full((2, 2 * spread), 0.5 / spread, np.float32))
    scale = 1 / np.sqrt(4 * cv2.sepFilter2D(energy, -1, tent, tent) + NOISE**2)[..., None]
    return np.sqrt(np.minimum(signed * scale, CLIP))


@njit(cache=True, fastmath=True)
def _gradients(pixels: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the colour channel that changes the most."""
    dx, dy = np.zeros(real.shape, np.float32), np.zeros(real.shape, np.float32)
    for y in range(1, real.shape[0] - 1):
        for x in range(1, real.shape[1] - 1):
            most = best_u = best_v = np.int32(0)
            for channel in range(3):
                u = np.int32(pixels[y, x + 1, channel]) - np.int32(pixels[y, x - 1, channel])
                v = np.int32(pixels[y + 1, x, channel]) - np.int32(pixels[y - 1, x, channel])
                if u * u + v * v > most:
                    most, best_u, best_v = u * u + v * v, u, v
            dx[y, x], dy[y, x] = best_u * real[y, x], best_v * real[y, x]
    return dx, dy


@njit(cache=True, fastmath=True)
def _votes(strength: np.ndarray, angle: np.ndarray, step: int, bins: int) -> np.ndarray:
    """Each pixel's strength, shared among the two nearest bins of the four nearest cells."""
    rows, columns = strength.shape[0] // step, strength.shape[1] // step
    votes = np.zeros((rows + 2, columns + 2, bins), np.float32)
    places = (np.arange(max(rows, columns) * step) + 0.5) / step + 0.5
    cells, beyond = places.astype(np.uint64), places % 1
    for y in range(rows * step):
        for x in range(columns * step):
            turn = angle[y, x] * (bins / (2 * np.pi))
            low = min(int(turn), bins - 1)
            high, part = (low + 1 if low + 1 < bins else 0), turn - low
            up, left = strength[y, x] * (1 - beyond[y]), 1 - beyond[x]
            down, row, column = strength[y, x] - up, cells[y], cells[x]
            for bin, share in ((np.uint64(low), 1 - part), (np.uint64(high), part)):
                votes[row, column, bin] += up * left * share
                votes[row, column + ONE, bin] += up * (1 - left) * share
                votes[row + ONE, column, bin] += down * left * share
                votes[row + ONE, column + ONE, bin] += down * (1 - left) * share
    return votes[1:-1, 1:-1] / np.float32(step * step)
