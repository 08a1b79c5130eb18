"""What lets one function take NumPy's arrays, or PyTorch's on a graphics card."""

import sys
from typing import Any

import numpy as np

Array = Any  # either kind


def library(array: Array) -> Any:
    """NumPy or PyTorch."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def beside(array: Array, values: Array, dtype: str) -> Array:
    """`values` as the kind of array that `array` is, and on its device."""
    xp = library(array)
    return xp.asarray(values, dtype=getattr(xp, dtype), device=array.device)


def fetched(array: Array) -> np.ndarray:
    """NumPy's, in C order. From a card, this waits for all the work that is under way."""
    return np.asarray(array if library(array) is np else array.contiguous().cpu(), order="C")


def sigmoid(logits: Array) -> Array:
    """Probabilities from logits of any size."""
    return 0.5 + 0.5 * np.tanh(0.5 * logits) if library(logits) is np else logits.sigmoid()
