"""The fusion node: keypoints in from the cameras, poses out to subscribers and recordings."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from nodes import processes
from nodes.options import Options
from nodes.outlet import Outcome, Outlet
from nodes.progress import progress
from nodes.worker import background_worker
from streamer.errors import PosecastError
from streamer.inbox import Inbox
from streamer.messages import Status
from streamer.sockets import ANY_PORT
from streamer.spool import Spool
from streamer.text import natural

if TYPE_CHECKING:  # the geometry imports Numba, which only the fusion node's own process needs
    from nodes.fusion.given import Given

TICK = 0.004  # seconds between looks at the instants that wait for a lagging feed
IDLE = 0.1  # seconds between looks at anything else
STATUS_EVERY = 1.0  # seconds
START_LEAD = 0.2  # seconds from announcing the start of playback to it, for all to hear of it
# Where no names are given: the seconds of quiet after which no more cameras are expected.
LIVE_QUIET, FILES_QUIET = 1.0, 3.0
THIRD_CAMERA_PATIENCE = 6  # times as long, since few rigs have only two

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FusionJob:
    options: Options
    cameras: tuple[str, ...] = ()  # the first sets the time; if empty, whoever joins
    live: bool | None = None  # if None, as the first camera says
    listen: str = ANY_PORT
    rough_offsets: Mapping[str, float] = field(default_factory=dict)


def run_fusion(job: FusionJob, listening: Callable[[str], object]) -> Outcome:
    """Fuse until every source has ended, or a signal comes. Tells `listening` the endpoint."""
    with ExitStack() as stack:
        inbox = stack.enter_context(closing(Inbox(job.listen, job.live, job.cameras)))
        outlet = Outlet(job.options, stack)
        listening(inbox.endpoint)
        given = _given(job)
        while inbox.live is None:
            inbox.listen(IDLE)
        (_fuse_live if inbox.live else _fuse_files)(job, given, inbox, outlet, stack)
        return replace(outlet.outcome, live=inbox.live, invalid_messages=inbox.invalid)


def _given(job: FusionJob) -> "Given":
    from calibration.files import read_calibration
    from nodes.fusion.given import Given

    options = job.options
    given = Given(
        cameras=read_calibration(options.calibration) if options.calibration else {},
        offsets=options.offset,
        rough_offsets=job.rough_offsets,
        max_offset=options.max_offset,
        height=options.height,
    )
    return _for_cameras(given, job.cameras) if job.cameras else given


def _for_cameras(given: "Given", names: Sequence[str]) -> "Given":
    """What is given, under the names that the cameras go by in this run."""
    from calibration.files import match_cameras

    if strangers := [name for name in given.offsets if name not in names]:
        raise PosecastError(
            f"an offset is given for {strangers[0]}, but the cameras are {', '.join(names)}"
        )
    matches = match_cameras(given.cameras, names) if given.cameras else {}
    if pairs := [f"{name} as {key}" for name, key in matches.items() if name != key]:
        log.warning("in the calibration, taking %s", ", ".join(pairs))
    return replace(given, cameras={name: given.cameras[key] for name, key in matches.items()})


def _fuse_files(
    job: FusionJob, given: "Given", inbox: Inbox, outlet: Outlet, stack: ExitStack
) -> None:
    spools = _spool(job, inbox, stack)
    names = job.cameras or sorted(spools, key=natural)
    given = given if job.cameras else _for_cameras(given, names)
    if not any(spool.people for spool in spools.values()):
        raise PosecastError(f"no people were found in any of {', '.join(names)}")
    with progress("Solving cameras and clocks"):
        from nodes.fusion.recorded import Recorded

        recorded = Recorded({name: spools[name].read for name in names}, given)
    outlet.wait_for_subscribers()
    total = inbox.peers[names[0]].count
    with processes.stopping_gently() as stop, progress("Fusing", "instants", total) as bar:
        for poses in recorded.poses():
            outlet.send(poses)
            bar.update()
            if stop.asked:
                break
        outlet.finish(replace(recorded.status(), ended=not stop.asked), recorded.cameras)


def _spool(job: FusionJob, inbox: Inbox, stack: ExitStack) -> dict[str, Spool]:
    """The first pass: every camera's keypoints, to disk."""
    spools: dict[str, Spool] = {}
    roll = _Roll(job.cameras, inbox, FILES_QUIET)
    with progress("Finding people", "frames") as bar:
        while not (roll.complete() and roll.ended()):
            inbox.listen(IDLE)
            for name in inbox.peers.keys() - spools.keys():
                spools[name] = stack.enter_context(closing(Spool(name)))
            for peer, batch in inbox.batches():
                spools[peer.name].append(batch)
            peers = inbox.peers.values()
            bar.total = sum(max(peer.expected or 0, peer.count) for peer in peers)
            bar.update(sum(peer.count for peer in peers) - bar.n)
    return spools


def _fuse_live(
    job: FusionJob, given: "Given", inbox: Inbox, outlet: Outlet, stack: ExitStack
) -> None:
    roll = _Roll(job.cameras, inbox, LIVE_QUIET)
    while not job.cameras and not roll.complete():
        inbox.listen(IDLE)
        inbox.fresh()  # nothing can be fused yet
    names = job.cameras or sorted(inbox.peers, key=natural)
    with progress("Starting (the first run also compiles)"):
        executor = stack.enter_context(background_worker("nodes.fusion.live"))
        from nodes.fusion.live import MAX_WAIT, Fusion

        max_wait = MAX_WAIT if job.options.max_wait is None else job.options.max_wait
        fusion = Fusion(given, names, max_wait, executor)
    due = 0.0
    with processes.stopping_gently() as stop, progress("Live", "instants") as bar:
        while not (stop.asked or roll.ended()):
            inbox.listen(TICK)
            if inbox.start is None and roll.complete():
                inbox.start = time.time() + START_LEAD
            for keypoints in inbox.fresh():
                outlet.send(*fusion.push(keypoints))
            outlet.send(*fusion.poll(time.time()))
            if inbox.peers and time.monotonic() > due:
                due = time.monotonic() + STATUS_EVERY
                outlet.send(status := _with_drops(fusion.status(), inbox))
                bar.set_postfix_str(f"state: {status.state}, trust: {status.trust}", refresh=False)
                bar.update(outlet.outcome.instants - bar.n)
        outlet.send(*fusion.flush())
        status = _with_drops(fusion.status(), inbox)
        outlet.finish(replace(status, ended=not stop.asked), fusion.cameras)


def _with_drops(status: Status, inbox: Inbox) -> Status:
    cameras = {
        name: replace(camera, dropped=inbox.peers[name].dropped) if name in inbox.peers else camera
        for name, camera in status.cameras.items()
    }
    return replace(status, cameras=cameras)


class _Roll:
    """The roll call of the cameras."""

    def __init__(self, names: Sequence[str], inbox: Inbox, quiet: float) -> None:
        self._names, self._peers, self._quiet = names, inbox.peers, quiet
        self._seen, self._since = (0, 0), time.monotonic()

    def complete(self) -> bool:
        """Whether those named are here, or else two or more, and none has come or gone lately."""
        if self._names:
            return len(self._peers) == len(self._names)
        seen = len(self._peers), sum(peer.ended for peer in self._peers.values())
        if seen != self._seen:
            self._seen, self._since = seen, time.monotonic()
        quiet = self._quiet * (THIRD_CAMERA_PATIENCE if len(self._peers) == 2 else 1)
        return len(self._peers) >= 2 and time.monotonic() - self._since >= quiet

    def ended(self) -> bool:
        return sum(peer.ended for peer in self._peers.values()) == len(self._names or self._peers)
