"""The fusion node: keypoints in from the cameras, poses out to subscribers and recordings."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from nodes import processes
from nodes.onair import OnAir
from nodes.options import Options
from nodes.outlet import Outcome, Outlet
from nodes.progress import progress
from nodes.roll import Roll
from streamer.errors import PosecastError
from streamer.inbox import Inbox
from streamer.sockets import ANY_PORT
from streamer.spool import Spool
from streamer.text import natural

if TYPE_CHECKING:  # the geometry imports Numba, which only the fusion node's own process needs
    from nodes.fusion.given import Given

IDLE = 0.1  # seconds between looks at the cameras

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FusionJob:
    options: Options
    cameras: tuple[str, ...] = ()  # the first sets the time; if empty, whoever joins
    live: bool | None = None  # if None, as the first camera says
    listen: str = ANY_PORT
    rough_offsets: Mapping[str, float] = field(default_factory=dict)
    origin: float | None = None  # as in `Given`
    viewer: str | None = None  # a private endpoint, which gets all that is published
    keyed: bool = False  # whether the cameras need `options.keys` too, as subscribers do
    again: bool = False  # it replaces a node of the same run


def run_fusion(job: FusionJob, listening: Callable[[str], object]) -> Outcome:
    """Fuse until every source has ended, or a signal comes. Tells `listening` the endpoint."""
    with ExitStack() as stack:
        options, keys = job.options, job.options.keys if job.keyed else None
        inbox = stack.enter_context(closing(Inbox(job.listen, job.live, job.cameras, keys)))
        outlet = Outlet(options, stack, job.viewer)
        if options.metrics:
            from nodes.metrics import Metrics

            stack.enter_context(closing(Metrics(options.metrics, outlet.outcome)))
        listening(inbox.endpoint)
        given = _given(job)
        while inbox.live is None:
            inbox.listen(IDLE)
        if inbox.live:
            OnAir(options, given, job.cameras, inbox, outlet, job.again).run()
        else:
            _fuse_files(job, given, inbox, outlet, stack)
        return replace(outlet.outcome, invalid_messages=inbox.invalid)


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
        ground=options.ground,
        origin=job.origin,
    )
    return _for_cameras(given, job.cameras) if job.cameras else given


def _for_cameras(given: "Given", names: Sequence[str]) -> "Given":
    """What is given, under the names that the cameras go by in this run."""
    from calibration.files import match_cameras

    if strangers := [name for name in given.offsets if name not in names]:
        raise PosecastError(
            f"an offset is given for {strangers[0]}, but the cameras are {', '.join(names)}"
        )
    for point in given.ground:
        if strangers := [name for name in point.pixels if name not in names]:
            raise PosecastError(
                f"ground point {point.name} has a pixel in {strangers[0]}, "
                f"but the cameras are {', '.join(names)}"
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
    for spool in spools.values() if job.options.save_keypoints else ():
        for frame in spool.read():
            outlet.keep(frame)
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
    roll = Roll(job.cameras, inbox)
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
