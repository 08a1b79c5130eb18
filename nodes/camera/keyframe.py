"""A remembered picture and its corners, to be found again in later frames.

Places are in the pixels of a reduced picture, at most `SIDE` long.
"""

from functools import cached_property

import cv2
import numpy as np

from nodes.camera.swivel import carried
from streamer.frame import Frame

SIDE = 640
CELLS = 160  # one corner in each, so that a busy score bug or shirt has no more votes than grass
BORDER = 8  # pixels: half a matching window
FAINT = 1.5e-5  # OpenCV's corner strength for about one grey level per pixel
MARGIN = 0.2  # of the height, at the top and the bottom: where broadcasters put their graphics
ALIKE = 0.75  # the correlation at which two patches show the same thing
PADDING = 0.15  # of a person's extent: clothes, hair and one frame's movement
PATCH = np.mgrid[-4:5, -4:5][::-1].reshape(2, -1).T.astype(np.float32)
THUMBNAIL = 32  # samples along each edge
QUICK = 24  # corners that the check for stillness reads


class View:
    """A frame and the people in it, reduced when first needed."""

    def __init__(self, frame: Frame, points: np.ndarray) -> None:
        self.frame = frame
        factor = -(-max(frame.size) // SIDE)  # whole factors are much the fastest
        self.size = max(frame.size[0] // factor, 1), max(frame.size[1] // factor, 1)
        self._scale = frame.size[0] / self.size[0], frame.size[1] / self.size[1]
        self._points = points

    @cached_property
    def thumbnail(self) -> np.ndarray:
        """(THUMBNAIL, THUMBNAIL, 3): the colours on a coarse grid."""
        step = np.divide(self.frame.size, THUMBNAIL)
        return self.frame.crop(np.column_stack([np.diag(step), step / 2]), (THUMBNAIL,) * 2)

    @cached_property
    def _people(self) -> tuple[np.ndarray, np.ndarray]:
        """The top left and bottom right (people, 2) of a rectangle around each."""
        seen, xy = self._points[..., 2:] > 0, self._points[..., :2] / self._scale
        low, high = xy.min(1, where=seen, initial=1e6), xy.max(1, where=seen, initial=-1e6)
        padding = PADDING * (high - low).max(1, keepdims=True) + BORDER / 2
        return low - padding, high + padding

    @cached_property
    def grey(self) -> np.ndarray:
        return self.frame.shrunk_grey(self.size)

    @property
    def to_picture(self) -> np.ndarray:
        """(3, 3): from reduced pixels to the frame's."""
        x, y = self._scale
        return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])

    def free(self, xy: np.ndarray) -> np.ndarray:
        """Which places (places, 2) are clear of people."""
        low, high = self._people
        depth = np.minimum(xy[:, None] - low, high - xy[:, None]).min(2)
        return depth.max(1, initial=0) == 0

    def inside(self, xy: np.ndarray) -> np.ndarray:
        return np.minimum(xy, self.size - xy).min(1) >= BORDER


class Keyframe:
    """`xy` (corners, 2) are spread over the picture; `central` are clear of the usual graphics."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.xy, self._strength = _corners(view.grey)
        self.central = np.abs(self.xy[:, 1] / view.size[1] - 0.5) < 0.5 - MARGIN
        self.free = view.free(self.xy)

    def find(self, view: View, guess: np.ndarray, levels: int) -> tuple[np.ndarray, np.ndarray]:
        """Where the corners are in `view`, given a rough homography, and which were recognised.

        Each of the `levels` doubles the reach, but lets a large mover drag its neighbours along.
        """
        if not len(self.xy):
            return self.xy, np.zeros(0, bool)
        old = cv2.warpPerspective(self.view.grey, guess, view.size, borderMode=cv2.BORDER_REPLICATE)
        old = cv2.convertScaleAbs(old, alpha=_gain(old, view.grey))
        start = carried(self.xy, guess).astype(np.float32)
        stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02
        window = (2 * BORDER,) * 2  # OpenCV works on eight pixels at a time
        xy, _, _ = cv2.calcOpticalFlowPyrLK(
            old, view.grey, start, start.copy(), None, None, window, levels, stop, 0, 1e-6
        )
        alike = (_patches(old, start) * _patches(view.grey, xy)).sum(1) > ALIKE
        return xy, alike & view.inside(start) & view.inside(xy)

    def unmoved(self, view: View, within: float) -> bool:
        """Whether most corners are plainly where they were. It reads only a few pixels."""
        chosen, places, filters = self._probes
        if not len(chosen):
            return False
        patches = view.frame.grey_at(places).astype(np.float32)
        x, y, alike, total = (filters @ patches[..., None]).T[0]
        energy = np.vecdot(patches, patches) - total * total + 1
        still = (alike * abs(alike) > ALIKE**2 * energy) & (x * x + y * y < within**2 * energy)
        votes = 2 * np.count_nonzero(still)
        return bool(votes > len(still) or votes > (still | view.free(self.xy[chosen])).sum())

    @cached_property
    def _probes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Corners, their patches' places in the frame, and filters for shift, likeness and mean."""
        order = np.argsort(-self._strength, kind="stable")
        chosen = order[(self.central & self.free)[order]][: 2 * QUICK]
        chosen = chosen[:: 1 + (len(chosen) > QUICK)]  # the very best tend to lie together
        if not len(chosen):
            return chosen, np.empty(0), np.empty(0)

        def places(x: float, y: float) -> np.ndarray:
            reduced = self.xy[chosen, None] + PATCH + (x, y)
            return self.view.frame.stored(carried(reduced, self.view.to_picture))

        def patches(x: float, y: float) -> np.ndarray:
            return _unit(self.view.frame.grey_at(places(x, y)))

        slopes = np.stack([patches(1, 0) - patches(-1, 0), patches(0, 1) - patches(0, -1)], 2) / 2
        here = patches(0, 0)[..., None]
        slopes -= here * (here * slopes).sum(1, keepdims=True)
        filters = np.concatenate([np.linalg.pinv(slopes), here.mT], 1)
        filters -= filters.mean(2, keepdims=True)
        level = np.full_like(here.mT, len(PATCH) ** -0.5)
        return chosen, places(0, 0), np.concatenate([filters, level], 1)


def _corners(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The strongest corner of each cell that has one: places (corners, 2) and strengths."""
    strength = cv2.cornerMinEigenVal(grey, 7)[BORDER:-BORDER, BORDER:-BORDER]
    cell = max(int(np.sqrt(strength.size / CELLS)), BORDER)
    rows, columns = (extent // cell for extent in strength.shape)
    blocks = strength[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell)
    cells = blocks.swapaxes(1, 2).reshape(rows, columns, cell * cell)
    row, column = np.nonzero(cells.max(2) > FAINT)
    y, x = np.divmod(cells.argmax(2)[row, column], cell)
    xy = np.column_stack([column * cell + x, row * cell + y]) + BORDER
    return xy.astype(np.float32), cells[row, column, y * cell + x]


def _gain(old: np.ndarray, new: np.ndarray) -> float:
    """The typical ratio of brightness, which flicker and exposure change."""
    return float(np.median((new[::16, ::16] + 1.0) / (old[::16, ::16] + 1.0)))


def _patches(grey: np.ndarray, xy: np.ndarray) -> np.ndarray:
    return _unit(cv2.remap(grey, xy[:, None] + PATCH, None, cv2.INTER_LINEAR))  # type: ignore[call-overload]


def _unit(patches: np.ndarray) -> np.ndarray:
    """Rows with mean 0 and length 1."""
    centred = patches - patches.mean(1, keepdims=True, dtype=np.float32)
    return centred / np.sqrt(np.einsum("np,np->n", centred, centred) + 1e-3)[:, None]
