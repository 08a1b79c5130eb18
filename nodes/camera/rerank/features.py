"""What the ranker knows of each limb of each candidate.

A right limb is described as its mirror image, so that one ranker serves both sides. Terms are
scaled to a spread of about 1.
"""

import numpy as np

from nodes.camera.arrays import sigmoid
from nodes.camera.reading import CELLS
from nodes.camera.rerank.limbs import LIMBS, alone, at
from streamer.skeleton import MIRROR, indices

LIMB = 8.0  # cells: about the length of an upper arm
OVERLAP = 2.0  # cells within which two joints share their evidence
USUAL_PEAK = 0.7
CONTEXT = np.concatenate([indices("nose"), LIMBS.ravel()])  # joints that every network has
FLIP = np.array([[1, 1], [-1, 1]], np.float32)[:, None]  # (sides, 1, 2)
CONTEXT_TERMS = 3 * len(CONTEXT)
GROUPS = {
    "heatmaps": 12,  # at each joint: its own, the other side's, and the other limb's
    "moves": 15,  # from the network's limb, from its other limb, and from the mended one
    "deformation": 10,  # on the loopy graph: along the limb and to the other (Kazemi, eq. 11)
    "lengths": 4,  # foreshortening (Setia et al.)
    "exclusion": 6,  # evidence that both limbs claim (Kazemi and Sullivan, eq. 7)
}


def context(points: np.ndarray) -> np.ndarray:
    """(..., sides, terms): the network's whole pose (..., joints, 3), and its mirror image."""
    both = points[..., [CONTEXT, MIRROR[CONTEXT]], :]
    xy = (both[..., :2] - CELLS / 2) * FLIP / LIMB
    terms = np.concatenate([xy, 3 * (both[..., 2:] - USUAL_PEAK)], axis=-1, dtype=np.float32)
    return terms.reshape(*terms.shape[:-2], -1)


def features(limbs: np.ndarray, logits: np.ndarray, mended: np.ndarray) -> dict[str, np.ndarray]:
    """The `GROUPS` of terms, each (pairs, candidates, sides, terms)."""
    xy, other = limbs[..., :2], limbs[..., ::-1, :, :2]
    own = at(logits, limbs)
    heat, crossed = sigmoid(own), sigmoid(at(logits, other)[..., ::-1, :])
    sticks, across = np.diff(xy, axis=-2) / LIMB, xy - other
    lengths, shared = 2 * length(sticks) - 2, np.exp(-length(across) / OVERLAP)
    moves = xy - np.stack([xy[..., :1, :, :, :], other[..., :1, :, :, :], alone(mended)[..., :2]])
    groups = {
        "heatmaps": [2 * heat, 2 * crossed, np.maximum(own, -8) / 3, 2 * heat[..., ::-1, :]],
        "moves": [_turned(np.tanh(moves[0] / 4)), *np.log1p(length(moves))],
        "deformation": [_turned(sticks), _turned(across / LIMB)],
        "lengths": [lengths, lengths[..., ::-1, :]],
        "exclusion": [2 * shared, 4 * shared * np.maximum(heat, crossed)],
    }
    return {name: np.concatenate(terms, -1, dtype=np.float32) for name, terms in groups.items()}


def length(vectors: np.ndarray) -> np.ndarray:
    """Of the first two coordinates."""
    x, y = vectors[..., 0], vectors[..., 1]
    return np.sqrt(x * x + y * y)


def _turned(vectors: np.ndarray) -> np.ndarray:
    """Vectors (pairs, candidates, sides, n, 2) as terms, mirrored on the right side."""
    return (vectors * FLIP).reshape(*vectors.shape[:-2], -1)
