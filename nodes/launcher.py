"""Starts a fusion node and the camera nodes as processes, and ends them together."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from nodes import processes
from nodes.camera.node import CameraJob, run_camera
from nodes.fusion.node import FusionJob, run_fusion
from nodes.outlet import Outcome
from streamer.errors import PosecastError

GRACE = 3.0  # seconds that a node has to finish before it is killed


def launch(fusion_job: FusionJob, camera_jobs: Sequence[CameraJob]) -> Outcome:
    """Run until the sources end or a signal comes. Raises the error of a node that fails."""
    nodes: list[_Node] = []
    try:
        nodes.append(fusion := _Node("the fusion node", _fusion, fusion_job))
        endpoint = _next_report(nodes)
        for job in camera_jobs:
            nodes.append(_Node(f"camera {job.source.name}", _camera, job, endpoint))
        return _next_report(nodes)
    except KeyboardInterrupt:
        with processes.stopping_gently():
            outcome = fusion.last_words() if nodes else None
        if not isinstance(outcome, Outcome):
            raise
        return outcome
    finally:
        with processes.stopping_gently():
            _end(nodes)


class _Node:
    """A process, and a pipe that carries its reports one way and the word to stop the other."""

    def __init__(self, title: str, work: Callable[..., None], *arguments: object) -> None:
        context = multiprocessing.get_context("spawn")  # ZeroMQ and OpenVINO don't survive a fork
        self.title, self.done = title, False
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, work, arguments), name=title)
        with processes.spawning():
            self.process.start()
        theirs.close()

    def report(self) -> Any:
        """What the node has sent, or None where it has finished."""
        try:
            report = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join(GRACE)
            code = self.process.exitcode or 0
            how = f"on signal {-code}" if code < 0 else f"with status {code}"
            raise PosecastError(f"{self.title} ended unexpectedly, {how}") from None
        if isinstance(report, PosecastError):
            raise report
        self.done = report is None
        return report

    def stop(self) -> None:
        with suppress(OSError):
            self.pipe.send(None)

    def last_words(self) -> object:
        self.stop()
        with suppress(PosecastError):
            return self.report() if self.pipe.poll(GRACE) else None
        return None


def _next_report(nodes: list[_Node]) -> Any:
    """The fusion node's next report. The cameras only ever tell that they finished or failed."""
    while True:
        ready = wait([node.pipe for node in nodes if not node.done])
        for node in nodes:
            if node.pipe in ready and (report := node.report()) is not None:
                return report


def _end(nodes: list[_Node]) -> None:
    for node in nodes:
        node.stop()
    deadline = time.monotonic() + GRACE
    for node in nodes:
        node.process.join(max(0, deadline - time.monotonic()))
        node.process.kill()
        node.process.join()
        node.pipe.close()


def _serve(pipe: Connection, work: Callable[..., None], arguments: tuple[object, ...]) -> None:
    """A node's whole life. It stops when told to, and when the launcher is gone."""
    processes.log_to_stderr()
    processes.on_orphaning(pipe.recv, _stop_self)
    with suppress(BrokenPipeError):
        try:
            work(pipe, *arguments)
        except PosecastError as error:
            pipe.send(error)


def _stop_self() -> None:
    signal.raise_signal(signal.SIGTERM)  # the end at once, unless within `stopping_gently`
    time.sleep(GRACE)
    os._exit(1)


def _fusion(pipe: Connection, job: FusionJob) -> None:
    pipe.send(run_fusion(job, listening=pipe.send))


def _camera(pipe: Connection, job: CameraJob, endpoint: str) -> None:
    run_camera(job, endpoint)
    pipe.send(None)
