"""Processes for work that must not hold up a node."""

import multiprocessing
import os
import signal
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module

from nodes import processes

NICENESS = 5  # it gives way to the hot path, yet is not starved by it


@contextmanager
def background_worker(module: str, delay: float = 0.0, count: int = 1) -> Iterator[Executor]:
    """Low-priority processes, which import `module` after `delay` seconds and end with ours."""
    context = multiprocessing.get_context("spawn")
    executor = ProcessPoolExecutor(count, context, _become_worker, (module, delay))
    try:
        with processes.spawning():
            for _ in range(count):
                executor.submit(int)  # the pool starts a process for each job that finds none idle
        yield executor
    finally:
        for child in multiprocessing.active_children():
            child.kill()  # work under way is of no use any more
        executor.shutdown(cancel_futures=True)


def _become_worker(module: str, delay: float) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the node may need it until its last instant
    if parent := multiprocessing.parent_process():
        processes.on_orphaning(parent.join, lambda: os._exit(0))
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    time.sleep(delay)
    import_module(module)
