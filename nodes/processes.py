"""How posecast's processes start, and how they end together."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

# The cores are shared out among processes, so each library's own pool would only get in the way.
THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def prepare() -> None:
    """Set up this process and all that it starts. Call it before NumPy is imported."""
    for setting in THREAD_SETTINGS:
        os.environ.setdefault(setting, "1")
    os.environ["PYTHONSAFEPATH"] = "1"  # files in the working folder must shadow no module
    # A node that is ended early leaves its locks to Python's tracker, which frees them and warns.
    filters = [os.environ.get("PYTHONWARNINGS"), "ignore:resource_tracker"]
    os.environ["PYTHONWARNINGS"] = ",".join(filter(None, filters))
    log_to_stderr()
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)


def log_to_stderr() -> None:
    over_the_bar = "\r\x1b[J" if sys.stderr.isatty() else ""  # another process may be drawing one
    logging.basicConfig(format=f"{over_the_bar}posecast: %(message)s")


def narrate() -> None:
    """Also tell who joins and who is awaited, for a node that was started by hand."""
    for package in ("streamer", "nodes"):
        logging.getLogger(package).setLevel(logging.INFO)


def start_method() -> Literal["fork", "spawn"]:
    """A fork starts at once, with all that is imported. No library's threads would survive it."""
    return (
        "fork" if sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1 else "spawn"
    )


def cores_each(detectors: int) -> int:
    """The cores that each of so many camera nodes may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) // max(1, detectors))


class Stop:
    """Whether a signal has asked this process to finish."""

    asked = False

    def ask(self, *_: object) -> None:
        self.asked = True


@contextmanager
def stopping_gently() -> Iterator[Stop]:
    """Within this, Ctrl-C and SIGTERM only ask, so that what is being written stays whole.

    Once asked, that holds for good: a node hears of one Ctrl-C from the terminal and again from
    its launcher, and the second word must not cut short its last report.
    """
    stop = Stop()
    before = {number: signal.signal(number, stop.ask) for number in STOP_SIGNALS}
    try:
        yield stop
    finally:
        if not stop.asked:
            for number, handler in before.items():
                signal.signal(number, handler)


@contextmanager
def spawning() -> Iterator[None]:
    """Processes started within this ignore Ctrl-C from their first moment: we end them in order."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


def on_orphaning(wait: Callable[[], object], then: Callable[[], object]) -> None:
    """Call `then` from another thread once `wait` returns, or finds its parent gone."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            wait()
        then()

    threading.Thread(target=watch, daemon=True).start()
