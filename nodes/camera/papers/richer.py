"""The features by which the n best poses are re-ranked (Kazemi and Sullivan, section 2.2)."""

import cv2
import numpy as np
from numba import njit

from nodes.camera import colour
from nodes.camera.papers.mixture import CELL, LIMBS, TRUNK, Level, Poses

LEFT, RIGHT = LIMBS[::2].ravel(), LIMBS[1::2].ravel()
SHRINK = 3  # pixels of the level in one of the segmentation
OVERLAP = 1.5 * CELL / SHRINK  # the distance within which two parts cover the same limb
# The widths of the four links of a trunk, an arm and a leg, in the segmentation's pixels.
WIDTHS = ((7, 12, 13, 13), (5, 4, 4, 3), (8, 7, 5, 4))
LINKS = ((0, 1), (0, 2), (2, 3), (3, 4)), ((0, 1), (1, 2), (2, 3), (3, 4))
TOP = 100  # poses whose mean mask is the first guess at the foreground
SURELY, POSSIBLY = 0.8, 0.02  # that mask's thresholds, for the under- and over-segmentation

# The number of features in each group. A part and its mirror image share their weights.
GROUPS = {
    "mixture": 1,
    "exclusion": 25,
    "segmentation": 11,
    "left/right pairs": 30,
    "deformation and types": 30,
}
TRUSTED = (0, GROUPS["mixture"] + GROUPS["exclusion"])  # the columns of eq. 1 and eq. 10


def features(poses: Poses, level: Level) -> np.ndarray:
    """Eq. 11: (poses, features), in the order of GROUPS. `level` is the middle scale."""
    pieces = (level.patch.inside(poses.pieces) + 0.5) / SHRINK - 0.5
    places, terms = poses.each(pieces), poses.each(poses.terms)
    apart = places[:, RIGHT] - places[:, LEFT]
    pixels = cv2.resize(level.patch.pixels, None, None, 1 / SHRINK, 1 / SHRINK, cv2.INTER_AREA)
    real = level.patch.real[1::SHRINK, 1::SHRINK]
    columns = [
        poses.scores[:, None],
        _exclusion(terms[..., 0], np.hypot(apart[..., 0], apart[..., 1]) < OVERLAP),
        _segmentation(poses, pieces, pixels, real),
        np.hstack([apart[..., 0], apart[..., 0] ** 2, apart[..., 1] ** 2]),
        *(
            np.hstack([each[:, TRUNK], each[:, LEFT] + each[:, RIGHT]])
            for each in terms.T[1:].swapaxes(1, 2)
        ),
    ]
    return np.hstack(columns, dtype=np.float32)


def _exclusion(looks: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """Eq. 7, and whether each pair overlaps, since appearance scores have no natural zero."""
    left, right = looks[:, LEFT], looks[:, RIGHT]
    joint = np.where(overlap, np.logaddexp(left, right) - np.log(2), left + right)
    return np.hstack([looks[:, TRUNK], joint, overlap])


def _segmentation(
    poses: Poses, pieces: np.ndarray, pixels: np.ndarray, real: np.ndarray
) -> np.ndarray:
    """Eq. 10, less a constant; and how likely each pair of parts is to be on the foreground."""
    masks = _masks(poses, pieces, real.shape)
    guess = masks[poses.made_of[:TOP]].max(1).mean(0, dtype=np.float32)
    near = cv2.dilate((guess > POSSIBLY).astype(np.uint8), np.ones((3, 3))) > 0
    posterior = colour.foreground(pixels, (guess > SURELY) & real, ~near & real) * real
    gain = (2 * posterior - real).ravel() / np.float32(len(real)) ** 2
    agreement = _covered(masks.reshape(len(masks), -1), poses.made_of, gain)
    x, y = np.moveaxis(pieces.astype(np.float32), -1, 0)
    under = poses.each(cv2.remap(cv2.blur(posterior, (3, 3)), x, y, cv2.INTER_LINEAR))
    return np.column_stack([agreement, under[:, LEFT] + under[:, RIGHT]])


def _masks(poses: Poses, pieces: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(pieces, rows, columns), uint8: the pixels that each trunk or limb covers."""
    masks = np.zeros((len(pieces), *shape), np.uint8)
    for slot, used in enumerate(poses.made_of.T):
        for piece in np.unique(used):
            places = np.rint(pieces[piece]).astype(int).tolist()
            for (a, b), width in zip(LINKS[slot > 0], WIDTHS[(slot + 1) // 2], strict=True):
                cv2.line(masks[piece], places[a], places[b], (1,), width)
    return masks


@njit(cache=True, fastmath=True)
def _covered(masks: np.ndarray, made_of: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The sum of `values` under each pose, in which no pixel counts twice."""
    sums = np.empty(len(made_of), np.float32)
    for pose in range(len(made_of)):
        a, b, c, d, e = [masks[piece] for piece in made_of[pose]]
        total = np.float32(0)
        for i in range(len(values)):
            total += np.float32(np.int32(a[i] | b[i] | c[i] | d[i] | e[i])) * values[i]
        sums[pose] = total
    return sums
