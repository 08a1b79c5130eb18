"""Sharing a frame's people among threads. Their number never changes a result."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

Engine = Callable[[np.ndarray], Sequence[np.ndarray]]  # one picture's outputs, until its next call


def share_out(work: Callable[[int, int], object], items: int, threads: int) -> None:
    """Call `work(thread, item)` for each item. It should spend its time outside Python."""
    busy = min(threads, items)

    def share(thread: int) -> None:
        for item in range(thread, items, busy):
            work(thread, item)

    list((_pool(threads).map if busy > 1 else map)(share, range(busy)))


def batched(
    engines: Sequence[Engine], pixels: np.ndarray, shapes: Sequence[tuple[int, ...]]
) -> list[np.ndarray]:
    """The outputs for many pictures, from an engine for each thread."""
    outputs = [np.empty((len(pixels), *shape), np.float32) for shape in shapes]

    def run(thread: int, item: int) -> None:
        for output, made in zip(outputs, engines[thread](pixels[item]), strict=True):
            output[item] = made

    share_out(run, len(pixels), len(engines))
    return outputs


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)
