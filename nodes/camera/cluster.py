"""A file's stretches, worked on by the workers of a Dask scheduler."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from nodes.camera.stretches import Results, Stretch, in_turn
from streamer.errors import PosecastError

PATIENCE = 10  # seconds to wait for the scheduler
AHEAD = 256  # stretches under way: four hours of footage. Their results wait on the workers

log = logging.getLogger(__name__)


def check(address: str) -> None:
    """Fail at once if the scheduler cannot be used."""
    with _client(address) as client:
        if not client.nthreads():
            log.warning("%s has no workers yet; waiting for one", address)


def on_cluster(stretches: Sequence[Stretch], address: str) -> Results:
    """Dask gives the stretch of a worker that dies to another."""
    path = os.path.abspath(stretches[0].source.location)
    facts = _facts(path)
    with _client(address) as client:

        def submit(part: Stretch) -> Any:
            there = replace(part, source=replace(part.source, location=path))
            # The earliest first, whichever camera's they are, since that is how they are taken.
            return client.submit(_work, there, facts, pure=False, priority=-part.source.end)

        yield from in_turn(stretches, submit, AHEAD)


def _work(stretch: Stretch, facts: tuple[str, int | None]) -> list[bytes]:
    path = stretch.source.location
    release, size = _facts(path)
    if release != facts[0]:
        raise PosecastError(f"a worker has posecast {release}, but this is {facts[0]}")
    if size != facts[1]:
        raise PosecastError(f"a worker lacks {path}, or has another file there; share the folder")
    return stretch.packed()


def _facts(path: str) -> tuple[str, int | None]:
    """What a worker must share with us: the release, and the size of the file or folder."""
    measure = (lambda folder: len(os.listdir(folder))) if os.path.isdir(path) else os.path.getsize
    return version("posecast"), measure(path) if os.path.exists(path) else None


@contextmanager
def _client(address: str) -> Iterator[Any]:
    try:
        import distributed
    except ImportError:
        raise PosecastError(
            "--cluster needs Dask: in posecast's folder, run pip install '.[cluster]'"
        ) from None
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # what matters is raised
    try:
        client = distributed.Client(address, timeout=PATIENCE, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise PosecastError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    try:
        yield client
    except (distributed.KilledWorker, distributed.CancelledError, OSError) as error:
        raise PosecastError(f"the cluster at {address} failed: {error}") from None
    except (ImportError, RuntimeError) as error:
        raise PosecastError(
            f"the cluster at {address} failed; do the scheduler and each worker have posecast? "
            f"{str(error).splitlines()[0]}"
        ) from None
    finally:
        client.close()
