"""Columns of numbers as text, several times as fast as printing each.

A cell is a row of bytes on an array's last axis, padded with zeros that `lines` takes out.
"""

from collections.abc import Sequence

import numpy as np

GROUP = 1000  # each four bytes hold three digits, and a sign or a point before them


def words(texts: Sequence[str]) -> np.ndarray:
    return np.array(texts, "S").view(np.uint8).reshape(len(texts), -1)


def _table(*shapes: str) -> np.ndarray:
    texts = [shape.format(number) for shape in shapes for number in range(GROUP)]
    return np.array(texts, "S4").view(np.uint32)


_WHOLE = _table("{:03}", "{}", "-{}", "")  # within a number, at its head, and before it
_FRACTION = _table(".{:03}", "{:03}")


def cells(values: np.ndarray, decimals: int, before: str, missing: str = "") -> np.ndarray:
    """Each value after the separator `before`. `missing` stands for NaN; both fit in four bytes."""
    unknown = np.isnan(values)
    scaled = np.rint(np.where(unknown, 0, values) * 10.0**decimals)
    rest = np.abs(scaled)
    largest = int(rest.max(initial=0))
    places, groups = -(-decimals // 3), -(-len(str(largest // 10**decimals)) // 3)
    text = np.empty((*values.shape, 1 + groups + places), np.uint32)
    text[..., 0] = _packed(before)
    rest = rest.astype(np.int32 if largest < 2**31 // 100 else np.int64) * 10 ** (-decimals % 3)
    head = np.where(scaled < 0, 2 * GROUP, GROUP)
    for column in range(groups + places, 0, -1):
        higher = rest // GROUP
        digits = rest - higher * GROUP
        if column > groups:
            text[..., column] = _FRACTION.take(digits if column == groups + 1 else digits + GROUP)
        else:
            kind = head if column == 1 else np.where(higher > 0, 0, head)
            kind = kind if column == groups else np.where(rest > 0, kind, 3 * GROUP)
            text[..., column] = _WHOLE.take(digits + kind)
        rest = higher
    if spare := -decimals % 3:
        text.view(np.uint8)[..., -spare - (places > 1) :] = 0
    text[unknown, 1:] = 0
    text[unknown, 1] = _packed(missing)
    return text.view(np.uint8)


def joined(*columns: np.ndarray) -> np.ndarray:
    """Cells side by side as one, with their leading axes broadcast."""
    shape = np.broadcast_shapes(*(column.shape[:-1] for column in columns))
    return np.concatenate([np.broadcast_to(c, (*shape, c.shape[-1])) for c in columns], -1)


def lines(*columns: np.ndarray) -> bytes:
    return joined(*columns, words(["\n"])[0]).tobytes().translate(None, b"\0")


def _packed(text: str) -> np.ndarray:
    return np.array(text, "S4").view(np.uint32)
