"""The fusion node's live loop, which outlasts its cameras, its worker and its own faults."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING

from nodes import processes
from nodes.board import Board
from nodes.health import tell_changes, with_health
from nodes.options import Options
from nodes.outlet import Outlet
from nodes.progress import progress
from nodes.roll import Roll
from nodes.state import State, StateFile
from nodes.worker import background_worker
from streamer.errors import PosecastError
from streamer.inbox import Inbox
from streamer.messages import Poses, Status
from streamer.text import natural

if TYPE_CHECKING:
    from nodes.fusion.given import Given

TICK = 0.004  # seconds between looks at the instants that wait for a lagging feed
STATUS_EVERY = 1.0  # seconds
HINT_EVERY = 0.2  # seconds; each hint may cost its camera a few runs of the network
SUSPECT = 3.0  # seconds: a repeated fault so soon after a start may lie in the saved calibration
WORKER_DELAY = 1.5  # seconds for which the cores are left to the first skeletons
START_LEAD = 0.05  # seconds from announcing the start of playback to it, for all to hear of it

log = logging.getLogger(__name__)


class OnAir:
    """`expected` are the only cameras' names, if any. `again` is for a restart within one run."""

    def __init__(
        self,
        options: Options,
        given: "Given",
        expected: Sequence[str],
        inbox: Inbox,
        outlet: Outlet,
        again: bool,
    ) -> None:
        assert options.state
        self._options, self._given, self._inbox, self._outlet = options, given, inbox, outlet
        self._expected, self._roll = expected, Roll(expected, inbox)
        self._file = StateFile(options.state)
        self._state = self._file.read()
        outcome = outlet.outcome
        outcome.live, outcome.unrepeatable = True, bool(self._state.cameras) and not again
        if again:
            outcome.instants, outcome.with_people, outcome.people = self._state.tally
        self._next_epoch = self._state.epoch
        self._due, self._hinted, self._faults = 0.0, 0.0, 0

    def run(self) -> None:
        """Until every source has ended, or a signal comes."""
        with ExitStack() as stack, ExitStack() as worker:
            stack.enter_context(closing(self._file))
            self._worker, self._board = worker, stack.enter_context(closing(Board()))
            self._names = self._expected or self._call_roll()
            with progress("Starting (the first run also compiles)"):
                self._start()
            with processes.stopping_gently() as stop:
                while not (stop.asked or self._roll.ended()):
                    try:
                        self._step()
                    except Exception as error:  # noqa: BLE001
                        self._recover(error)
                self._publish(self._fusion.flush())
                status = replace(self._status(), ended=not stop.asked)
                self._outlet.finish(status, self._fusion.cameras)

    def _call_roll(self) -> list[str]:
        """The cameras that are here, in the order of the node that we take over from."""
        peers, earlier = self._inbox.peers, self._state.cameras
        while not (self._roll.complete() or (earlier and peers.keys() >= set(earlier))):
            self._inbox.listen(0.1)
            self._inbox.fresh()  # nothing can be fused yet
            self._outlet.welcome()
            self._show_previews(lambda *_: None)
            if time.monotonic() > self._due:
                self._report(with_health(Status("waiting", "none"), self._inbox, ()))
        names = sorted(peers, key=natural)
        return [*(n for n in earlier if n in peers), *(n for n in names if n not in earlier)]

    def _start(self) -> None:
        self._worker.close()
        # A node that resumes needs no solving at first, and the cores for getting back on air.
        delay = SUSPECT if self._state.calibration else WORKER_DELAY
        executor = self._worker.enter_context(background_worker("nodes.fusion.live", delay))
        from nodes.fusion.live import MAX_WAIT, Fusion

        max_wait = MAX_WAIT if self._options.max_wait is None else self._options.max_wait
        settings = self._given, self._names, max_wait, executor
        try:
            self._fusion = Fusion(*settings, resume=self._state.calibration)
        except PosecastError as error:
            log.warning("%s: %s; calibrating afresh", self._file.path, error)
            self._fusion = Fusion(*settings)
        self._started = time.monotonic()
        self._epoch_shift: int | None = None  # keeps its epochs above all that were published

    def _step(self) -> None:
        inbox = self._inbox
        inbox.listen(TICK)
        if inbox.start is None and self._roll.complete():
            inbox.start = time.time() + START_LEAD
        frames = inbox.fresh()
        for frame in frames:
            self._publish(self._fusion.push(frame))
        self._publish(self._fusion.poll(time.time()))
        for frame in frames:
            self._outlet.keep(frame)
        self._outlet.welcome()
        self._show_previews(self._fusion.poses_time)
        if frames and time.monotonic() > self._hinted + HINT_EVERY:
            self._hinted = time.monotonic()
            for name in inbox.peers:
                inbox.hint(name, self._fusion.hints(name))
        if time.monotonic() > self._due:
            self._report(self._status())
            self._save()

    def _show_previews(self, poses_time: Callable[[str, float], float | None]) -> None:
        self._inbox.watched = self._outlet.wanted("previews")
        for preview in self._inbox.previews():
            self._outlet.show(replace(preview, poses_time=poses_time(preview.camera, preview.time)))

    def _recover(self, error: Exception) -> None:
        """Whatever went wrong, the match goes on, from the last calibration."""
        if isinstance(error, PosecastError) and not self._outlet.outcome.with_people:
            raise error  # what the user gave has never worked
        self._faults += 1
        if self._faults.bit_count() == 1:  # ever more rarely, should it keep happening
            log.warning("fusion starts again after %r", error)
        if time.monotonic() - self._started < SUSPECT and self._faults > 1:
            self._state = State()
            time.sleep(STATUS_EVERY)
        self._start()

    def _publish(self, instants: list[Poses]) -> None:
        for poses in instants:
            if self._epoch_shift is None:
                self._epoch_shift = max(0, self._next_epoch - poses.epoch)
            epoch = poses.epoch + self._epoch_shift
            self._outlet.send(replace(poses, epoch=epoch))
            if epoch >= self._next_epoch:
                self._next_epoch, self._due = epoch + 1, 0.0  # to be told and saved at once

    def _status(self) -> Status:
        return with_health(self._fusion.status(), self._inbox, self._names)

    def _report(self, status: Status) -> None:
        outcome, hellos = self._outlet.outcome, (p.hello for p in self._inbox.peers.values())
        outcome.unrepeatable |= any(hello and hello.feed for hello in hellos)
        self._due = time.monotonic() + STATUS_EVERY
        tell_changes(outcome.status, status)
        self._outlet.send(status)
        self._board.show(outcome.status)

    def _save(self) -> None:
        outcome = self._outlet.outcome
        self._state = State(
            cameras=tuple(outcome.status.cameras),
            epoch=self._next_epoch,
            tally=(outcome.instants, outcome.with_people, outcome.people),
            calibration=self._fusion.snapshot(),
        )
        self._file.save(self._state)
