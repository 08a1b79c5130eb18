"""Candidates for both arms together, and for both legs.

Arrays are (pairs, candidates, sides, joints, 3): arms then legs, left then right, from shoulder
or hip outwards, as in `Reading.points`.
"""

import numpy as np

from nodes.camera.network import sigmoid
from nodes.camera.reading import CELLS, Reading
from streamer.skeleton import ARMS, LEGS

LIMBS = np.array([ARMS.T, LEGS[:3].T])  # (pairs, sides, joints)
MODES = 2  # of each heatmap, besides the network's own choice
MODE_WIDTH = 2.5  # cells: modes keep about this far from each other

# Where a joint can come from. The sources after OTHER are the same ones of the other side.
OWN, MENDED, MODE, NEXT_MODE, LAST, OTHER = range(6)
_ALTERNATIVES = (  # for the elbow and wrist, or knee and ankle, of one limb
    (MENDED, MODE),
    (MENDED, NEXT_MODE),
    (MODE, MENDED),
    (MODE, MODE),
    (MENDED, OTHER + OWN),
    (OTHER + OWN, OTHER + OWN),
    (LAST, LAST),
)


def _recipes() -> np.ndarray:
    """(candidates, sides, joints): the source of each joint. The first is the network's pose."""
    exchanged_from = [(0, 0, 0), (1, 1, 1), (0, 1, 1), (0, 0, 1)]
    whole = [[source + OTHER * np.array(e)] * 2 for source in (OWN, MENDED) for e in exchanged_from]
    left = np.array([[(MENDED, *outer), (MENDED,) * 3] for outer in _ALTERNATIVES])
    single = np.vstack([left, left[:, ::-1]])
    exchanged = (single[~(single == LAST).any((1, 2))] + OTHER) % (2 * OTHER)
    return np.vstack([whole, single, exchanged, np.full((1, 2, 3), LAST)])


RECIPES = _recipes()
FROM_LAST = (RECIPES == LAST).any((1, 2))
_PAIR, _SIDE, _JOINT = np.indices(LIMBS.shape)[:, :, None]
_GRID = np.arange(CELLS, dtype=np.float32)


def heatmaps(reading: Reading) -> np.ndarray:
    """The limbs' logits: (pairs, sides, joints, rows, columns)."""
    return reading.logits.transpose(2, 0, 1)[reading.maps[LIMBS]]


def candidates(
    logits: np.ndarray, own: np.ndarray, mended: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """Put limbs together from three poses, each (pairs, sides, joints, 3), and from the modes."""
    sources = np.stack([own, mended, *_modes(logits, own), last])
    sources[LAST, ..., 2] = sigmoid(at(logits, last[:, None])[:, 0])
    return sources[RECIPES % OTHER, _PAIR, _SIDE ^ (RECIPES >= OTHER), _JOINT]


def at(logits: np.ndarray, limbs: np.ndarray) -> np.ndarray:
    """The logits (pairs, candidates, sides, joints) at the joints of `limbs`, interpolated."""
    xy = limbs[..., :2].clip(0, CELLS - 1.001)
    cell = xy.astype(int)
    x, y = (xy % 1).transpose(4, 0, 1, 2, 3)
    first = (((_PAIR * 2 + _SIDE) * 3 + _JOINT) * CELLS + cell[..., 1]) * CELLS + cell[..., 0]
    a, b, c, d = (logits.take(first + step) for step in (0, 1, CELLS, CELLS + 1))
    return (a + x * (b - a)) * (1 - y) + (c + x * (d - c)) * y


def _modes(logits: np.ndarray, own: np.ndarray) -> list[np.ndarray]:
    """Each outer joint's highest places away from those already taken."""
    heat, found = sigmoid(logits[:, :, 1:]), [own]
    for _ in range(MODES):
        near = (_GRID - found[-1][:, :, 1:, :2, None].astype(np.float32)) / MODE_WIDTH
        near = np.exp(-np.minimum(near**2 / 2, 20))
        heat *= 1 - near[..., 1, :, None] * near[..., 0, None, :]
        flat = heat.reshape(2, 2, 2, -1)
        mode = own.copy()
        mode[:, :, 1:, 1], mode[:, :, 1:, 0] = np.divmod(flat.argmax(-1), CELLS)
        mode[:, :, 1:, 2] = flat.max(-1)
        found.append(mode)
    return found[1:]
