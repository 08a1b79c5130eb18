"""Exact inference in a tree of parts, by distance transforms and dynamic programming.

Score maps are (parts, types, rows, columns). A part's state is its row, column and type.
`springs` (parts, types, 2, 2 REACH + 1) score its offset from its parent, in rows and in columns.
`pairs` (parts, parent's types, types) score the two types together.
"""

import numpy as np
from numba import njit

# Cells that a part may be from its parent, each way. The distance transform tries them all,
# which vectorizes, and so is faster here than the lower envelope of parabolas.
REACH = 8
TYPES = 8  # templates for each part
NEVER = np.float32(-1e9)


@njit(cache=True, fastmath=True)
def gathered(
    looks: np.ndarray, parents: np.ndarray, springs: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """The best score of each part with all that hangs from it. Parents come before children."""
    below = looks.copy()
    for part in range(len(parents) - 1, 0, -1):
        into = below[parents[part]]
        into += _mixed(_spread(below[part], springs[part]), pairs[part].T)
    return below


@njit(cache=True)
def best_pose(
    below: np.ndarray, parents: np.ndarray, springs: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """The states (parts, 3) with the highest score, from what `gathered` gave."""
    states = np.empty((len(parents), 3), np.int64)
    kind, y, x = _peak(below[0])
    states[0] = y, x, kind
    for part in range(1, len(parents)):
        parent = states[parents[part]]
        states[part] = _near(below[part], parent, springs[part], pairs[part, parent[2]])
    return states


@njit(cache=True, fastmath=True)
def alternatives(
    looks: np.ndarray,
    below: np.ndarray,
    springs: np.ndarray,
    pairs: np.ndarray,
    anchor: np.ndarray,
    count: int,
    apart: int,
) -> np.ndarray:
    """The best states (count, parts, 3) of a chain that hangs from `anchor`.

    As in Park and Ramanan's decoder, they come from max-marginals: each is the best one that has
    a joint (an even part) more than `apart` cells from that joint in all the better ones.
    """
    length, types, rows, columns = looks.shape
    above = np.full((length + 1, types, rows, columns), NEVER)  # the anchor, then the chain
    above[0, anchor[2], anchor[0], anchor[1]] = 0
    back = springs[..., ::-1].copy()
    left = np.full(((length + 1) // 2, rows, columns), NEVER)  # the max-marginals not yet used
    for part in range(length):
        reached = _spread(_mixed(above[part], pairs[part]), back[part])
        np.add(reached, looks[part], above[part + 1])
        if part % 2 == 0:
            for kind in range(types):
                left[part // 2] = np.maximum(left[part // 2], reached[kind] + below[part, kind])
    states = np.empty((count, length, 3), np.int64)
    for chain in states:
        joint, y, x = _peak(left)
        hanging = below[2 * joint, :, y, x] - looks[2 * joint, :, y, x]
        chain[2 * joint] = y, x, (above[2 * joint + 1, :, y, x] + hanging).argmax()
        for part in range(2 * joint + 1, length):
            parent = chain[part - 1]
            chain[part] = _near(below[part], parent, springs[part], pairs[part, parent[2]])
        for part in range(2 * joint, 0, -1):
            kind = chain[part, 2]
            spring = back[part][np.full(types, kind)]
            chain[part - 1] = _near(above[part], chain[part], spring, pairs[part, :, kind].copy())
        for part in range(0, length, 2):
            y, x = chain[part, :2]
            top, side = max(y - apart, 0), max(x - apart, 0)
            left[part // 2, top : y + apart + 1, side : x + apart + 1] = NEVER
    return states


@njit(cache=True, fastmath=True)
def _spread(scores: np.ndarray, spring: np.ndarray) -> np.ndarray:
    """The distance transform: for each place, the best score nearby plus its spring's."""
    _, rows, columns = scores.shape
    best, flat = np.empty_like(scores), np.empty(rows * columns, np.float32)
    tall = np.full((rows + 2 * REACH, columns), NEVER)
    wide = np.full((columns + 2 * REACH, rows), NEVER)
    for kind in range(TYPES):
        source, into = scores[kind].ravel(), tall[REACH:].ravel()
        for i in range(len(source)):
            into[i] = source[i]
        _across_rows(tall, spring[kind, 0], flat, wide[REACH:-REACH])
        _across_rows(wide, spring[kind, 1], flat, best[kind])
    return best


@njit(cache=True, fastmath=True)
def _across_rows(padded: np.ndarray, spring: np.ndarray, flat: np.ndarray, out: np.ndarray) -> None:
    """One pass of the distance transform, into `flat`, and from there transposed into `out`."""
    scores, (columns, rows) = padded.ravel(), out.shape
    for i in range(len(flat)):
        most = NEVER  # a maximum kept in memory would be a masked store, ten times slower on AMD
        for offset in range(2 * REACH + 1):
            most = max(most, scores[np.uint64(i + offset * columns)] + spring[offset])
        flat[i] = most
    for x in range(columns):
        for y in range(rows):
            out[x, y] = flat[np.uint64(y * columns + x)]


@njit(cache=True, fastmath=True)
def _mixed(scores: np.ndarray, pair: np.ndarray) -> np.ndarray:
    """For each type of a neighbour, the best of this part's types; `pair` is (own, other's)."""
    planes = scores.reshape(TYPES, -1)
    best = np.empty_like(planes)
    for other in range(TYPES):
        bonus, into = pair[:, other].copy(), best[other]
        for i in range(len(into)):
            most = NEVER
            for own in range(TYPES):
                most = max(most, planes[own, i] + bonus[own])
            into[i] = most
    return best.reshape(scores.shape)


@njit(cache=True, fastmath=True)
def _near(
    scores: np.ndarray, state: np.ndarray, spring: np.ndarray, bonus: np.ndarray
) -> tuple[int, int, int]:
    """The best state within reach of `state`."""
    types, rows, columns = scores.shape
    top, side = state[0] - REACH, state[1] - REACH
    most, best = np.float32(-1e30), (0, 0, 0)
    for y in range(max(top, 0), min(top + 2 * REACH + 1, rows)):
        for kind in range(types):
            rest = spring[kind, 0, y - top] + bonus[kind]
            for x in range(max(side, 0), min(side + 2 * REACH + 1, columns)):
                score = scores[kind, y, x] + spring[kind, 1, x - side] + rest
                if score > most:
                    most, best = score, (y, x, kind)
    return best


@njit(cache=True)
def _peak(scores: np.ndarray) -> tuple[int, int, int]:
    rest, last = divmod(scores.argmax(), scores.shape[2])
    return rest // scores.shape[1], rest % scores.shape[1], last
