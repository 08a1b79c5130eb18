"""Starts a fusion node and the camera nodes as processes, keeps them going and ends them."""

import logging
import math
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from multiprocessing.connection import Connection, wait
from multiprocessing.util import register_after_fork
from typing import Any

from nodes import processes
from nodes.camera.node import CameraJob, run_camera
from nodes.fusion.node import FusionJob, run_fusion
from nodes.outlet import Outcome
from streamer.errors import PosecastError

GRACE = 3.0  # seconds that a node has to finish before it is killed
FIRST_PAUSE, LAST_PAUSE = 0.05, 5.0  # seconds before a live node is started again, doubling
STEADY = 10.0  # seconds of life that show that a node can work
HOPELESS = 6  # deaths of a node that has never been steady, after which the run fails

log = logging.getLogger(__name__)


def launch(fusion_job: FusionJob, camera_jobs: Sequence[CameraJob]) -> Outcome:
    """Run until the sources end or a signal comes. Raises the error of a node that fails."""
    nodes: list[_Node] = []
    live = bool(fusion_job.live)
    try:
        nodes.append(fusion := _Node("the fusion node", live, _fusion, fusion_job))
        endpoint = _next_report(nodes)
        fusion.arguments = (replace(fusion_job, listen=endpoint, again=True),)
        if processes.start_method() == "fork" and any(job.detects for job in camera_jobs):
            import_module("nodes.camera.detect")  # once for all
        for job in camera_jobs:
            nodes.append(_Node(f"camera {job.source.name}", live, _camera, job, endpoint))
        while not isinstance(report := _next_report(nodes), Outcome):
            pass  # a restarted fusion node tells its endpoint again
        return report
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

    def __init__(
        self, title: str, live: bool, work: Callable[..., None], *arguments: object
    ) -> None:
        self.title, self.arguments, self._live, self._work = title, arguments, live, work
        self.done, self.deaths = False, 0
        self._pause, self._steady = FIRST_PAUSE, False
        self.start()

    def start(self) -> None:
        context: Any = multiprocessing.get_context(processes.start_method())
        self.pipe, theirs = context.Pipe()
        register_after_fork(self.pipe, Connection.close)  # or no node would see the launcher go
        self.process = context.Process(target=_serve, args=(theirs, self._work, self.arguments))
        with processes.spawning():
            self.process.start()
        theirs.close()
        self._born, self.due = time.monotonic(), math.inf  # when it is to be started again

    def report(self) -> Any:
        """What the node has sent, or None where it has finished or is to be started again."""
        try:
            report = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join(GRACE)
            code = self.process.exitcode or 0
            how = f"on signal {-code}" if code < 0 else f"with status {code}"
            return self._died(PosecastError(f"{self.title} ended unexpectedly, {how}"))
        if isinstance(report, PosecastError):
            if not self.deaths:  # the fault is in what the user gave
                raise report
            return self._died(report)
        self.done = report is None
        return report

    def stop(self) -> None:
        with suppress(OSError):
            self.pipe.send(None)

    def last_words(self) -> object:
        self.stop()
        report = None
        with suppress(EOFError, OSError):
            while not isinstance(report, Outcome) and self.pipe.poll(GRACE):
                report = self.pipe.recv()
        return report

    def _died(self, error: PosecastError) -> None:
        if time.monotonic() - self._born > STEADY:
            self._pause, self._steady = FIRST_PAUSE, True
        self.deaths += 1
        if not self._live or (self.deaths == HOPELESS and not self._steady):
            raise error from None
        log.warning("%s; starting it again", error)
        self.process.kill()
        self.process.join()
        self.pipe.close()
        self.due, self._pause = time.monotonic() + self._pause, min(2 * self._pause, LAST_PAUSE)


def _next_report(nodes: list[_Node]) -> Any:
    """The fusion node's next report. The cameras only ever tell that they finished or failed."""
    fusion, *cameras = nodes
    while True:
        for node in nodes:
            if node.due <= time.monotonic():
                node.start()
        pause = min(GRACE, min(node.due for node in nodes) - time.monotonic())
        running = [node for node in nodes if not node.done and node.due == math.inf]
        ready = wait([node.pipe for node in running], max(0.0, pause))
        for node in running:
            if node.pipe in ready and (report := node.report()) is not None:
                return report
        if not ready and fusion.deaths and cameras and all(node.done for node in cameras):
            # It cannot know of the sources that ended before its own start.
            if not isinstance(outcome := fusion.last_words(), Outcome):
                raise PosecastError("the sources ended while the fusion node was away")
            return replace(outcome, status=replace(outcome.status, ended=True))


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
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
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
