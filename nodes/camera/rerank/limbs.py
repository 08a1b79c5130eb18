"""Candidates for both arms together, and for both legs.

Arrays are (pairs, candidates, sides, joints, 3): arms then legs, left then right, from shoulder
or hip outwards, as in `Reading.points`. For a batch, every array has one more axis in front.
"""

import numpy as np

from nodes.camera.arrays import Array, beside, fetched, library, sigmoid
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
# Each candidate's joints among those of all the sources.
_PICKS = np.ravel_multi_index(
    (RECIPES % OTHER, _PAIR, _SIDE ^ (RECIPES >= OTHER), _JOINT), (OTHER, *LIMBS.shape)
)
_CORNERS = np.array([0, 1, CELLS, CELLS + 1])


def heatmaps(reading: Reading) -> Array:
    """The limbs' logits, still on the card: (pairs, sides, joints, rows, columns)."""
    logits = library(reading.logits).moveaxis(reading.logits, -1, -3)
    return logits[..., beside(logits, reading.maps[LIMBS], "int64"), :, :]


def modes(logits: Array, own: np.ndarray) -> np.ndarray:
    """(MODES, pairs, ...): each outer joint's highest places away from those already taken."""
    xp, heat, found = library(logits), sigmoid(logits[..., 1:, :, :]), []
    grid = xp.arange(CELLS, dtype=xp.float32, device=logits.device)
    taken = beside(logits, own[..., 1:, :], "float32")
    for _ in range(MODES):
        near = xp.exp(-(((grid - taken[..., :2, None]) / MODE_WIDTH) ** 2 / 2).clip(None, 20))
        heat *= 1 - near[..., 1, :, None] * near[..., 0, None, :]
        flat = heat.reshape(*heat.shape[:-2], -1)
        cell = beside(logits, flat.argmax(-1), "float32")
        found.append(taken := xp.stack([cell % CELLS, cell // CELLS, xp.amax(flat, -1)], -1))
    limbs = np.stack([own] * MODES)
    limbs[..., 1:, :] = fetched(xp.stack(found))
    return limbs


def candidates(
    logits: np.ndarray, peaks: np.ndarray, own: np.ndarray, mended: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """Put limbs together from the `modes` and from three poses, each (pairs, sides, joints, 3)."""
    last = last.copy()
    last[..., 2] = sigmoid(at(logits, alone(last))[..., 0, :, :])
    sources = np.stack([own, mended, *peaks, last], axis=-5)
    return sources.reshape(*own.shape[:-4], -1, 3).take(_PICKS, axis=-2)


def alone(limbs: np.ndarray) -> np.ndarray:
    """One pose's limbs (pairs, sides, joints, 3) as the only candidate."""
    return limbs[..., None, :, :, :]


def at(logits: np.ndarray, limbs: np.ndarray) -> np.ndarray:
    """The logits (pairs, candidates, sides, joints) at the joints of `limbs`, interpolated."""
    x, y = (limbs[..., axis].clip(0, CELLS - 1.001) for axis in range(2))
    column, row = np.floor(x), np.floor(y)
    maps = np.arange(0, logits.size, CELLS**2).reshape(*logits.shape[:-4], 1, 2, 3)
    a, b, c, d = logits.take(np.add.outer(_CORNERS, maps + (row * CELLS + column).astype(int)))
    x, y = x - column, y - row
    return (a + x * (b - a)) * (1 - y) + (c + x * (d - c)) * y
