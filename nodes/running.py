"""A run from beginning to end: its checks, its outputs and what it tells the user."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nodes import processes
from nodes.camera.node import CameraJob
from nodes.extras import Extras
from nodes.fusion.node import FusionJob
from nodes.launcher import launch
from nodes.options import Options
from nodes.outlet import Outcome
from nodes.outputs import Outputs
from nodes.span import spanned
from nodes.state import StateFile, default_path
from nodes.summary import summary, why_no_skeletons, write_report
from streamer.errors import PosecastError
from streamer.sources import Request, Source, resolve, unfold

LISTED = 10  # files that are named; a match has one for each person

log = logging.getLogger(__name__)


def run_sources(requests: list[Request], options: Options, launch_files: list[Path]) -> None:
    requests = unfold(requests[0]) if len(requests) == 1 else requests
    sources = resolve([options.completed(request) for request in requests])
    if len(sources) < 2:
        raise PosecastError(
            "3D needs two or more views, and three are better, but there is only one source; "
            "`posecast detect` finds its 2D keypoints"
        )
    names = tuple(source.name for source in sources)
    has_feed = any(source.kind == "live" for source in sources)
    live = options.realtime or has_feed
    if options.cluster and live:
        raise PosecastError("--cluster is for recorded files, not for live feeds or --realtime")
    cores = processes.cores_each(sum(source.has_pixels for source in sources))

    def start(job: FusionJob) -> Outcome:
        _check_pixels(sources, options)
        rough = {} if live else _rough_offsets(sources)
        parts, origin = spanned(sources, options, rough, live)
        settings = options.settings()
        cameras[:] = [
            CameraJob(part, live, settings, cores, None, options.cluster) for part in parts
        ]
        return launch(replace(job, rough_offsets=rough, origin=origin), cameras)

    cameras: list[CameraJob] = []
    inputs = input_files(sources, options) + launch_files
    with Extras(options, inputs, live) as extras:
        fuse(FusionJob(options, names, live), extras, start, ends_by_hand=has_feed)
        for job in cameras:
            job.forget()
        extras.show(sources)


def fuse(
    job: FusionJob, extras: Extras, start: Callable[[FusionJob], Outcome], ends_by_hand: bool
) -> None:
    """Reserve the outputs, run, and keep them if there were skeletons."""
    options = extras.options
    with Outputs(extras.inputs) as outputs:
        drafts = _reserved(options, outputs)
        with extras.watched() as viewer:
            job = replace(job, options=drafts, viewer=viewer)
            outcome = _with_state(job, options, start, ends_by_hand)
        if not outcome.with_people:
            raise PosecastError(why_no_skeletons(outcome))
        if drafts.report:
            write_report(drafts.report, outcome)
        if not (outcome.status.ended or (outcome.live and ends_by_hand)):
            tell(summary(outcome))
            raise KeyboardInterrupt  # files that were cut short replace no earlier result
        precious = outcome.unrepeatable or outcome.unrecorded > 0
        outputs.commit(keep_earlier=precious)
    tell(summary(outcome))
    rig = options.save_calibration if outcome.calibrated else None
    written = extras.finish([*options.out, rig, drafts.save_keypoints, options.report], precious)
    if written or not (options.publish or options.view):
        tell(f"Wrote {_listed(written) or 'nothing: --out FILE.jsonl keeps the skeletons'}")
    if options.save_calibration and not rig:
        log.warning("%s is not written, since no camera was placed", options.save_calibration)
    if outcome.unrecorded:
        raise PosecastError(f"{outcome.recording_fault}; {outcome.unrecorded} lines are missing")


def _with_state(
    job: FusionJob, options: Options, start: Callable[[FusionJob], Outcome], lasting: bool
) -> Outcome:
    """Run with a state file. Unless `lasting` or the user's own, it serves this run alone."""
    rig = options.calibration and options.calibration.resolve()
    command = job.listen, job.cameras, options.publish, rig, options.height, options.offset
    place = None if job.keyed else os.getcwd()  # `run` has no endpoint to be known by
    path = options.state or default_path(*command, place, None if lasting else os.getpid())
    StateFile(path).read()  # to refuse a file of another kind at once
    results = *options.out, options.report, options.save_calibration
    if any(path.resolve() == result.resolve() for result in results if result):
        raise PosecastError(f"{path}: is named for two outputs")
    ended = not lasting
    try:
        outcome = start(replace(job, options=replace(job.options, state=path)))
        ended |= outcome.status.ended
        return outcome
    finally:
        if ended and not options.state:
            with suppress(OSError):
                path.unlink()


def _reserved(options: Options, outputs: Outputs) -> Options:
    """The options with each output's draft in its place."""
    rig, folder = options.save_calibration, options.save_keypoints
    return replace(
        options,
        out=tuple(outputs.reserve(path, "poses") for path in options.out),
        report=options.report and outputs.reserve(options.report, "report"),
        save_calibration=rig and outputs.reserve(rig, "rig"),
        save_keypoints=folder and outputs.reserve_folder(folder),
    )


def _listed(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - LISTED} more" if len(paths) > LISTED else ""
    return ", ".join(map(str, paths[:LISTED])) + more


def camera_job(request: Request, options: Options, cores: int = 1) -> CameraJob:
    (source,) = resolve([options.completed(request)])
    _check_pixels([source], options)
    (source,), _ = spanned([source], options, {}, options.realtime)
    settings = options.settings()
    return CameraJob(source, options.realtime, settings, cores, options.keys, options.cluster)


def _check_pixels(sources: Sequence[Source], options: Options) -> None:
    """Open each video, and then fetch the networks once for all the nodes."""
    if with_pixels := [source for source in sources if source.has_pixels]:
        for source in with_pixels:
            _check_feed(source) if source.kind == "live" else source.frame_count()
        options.settings().files()
        if options.cluster:
            from nodes.camera import cluster

            cluster.check(options.cluster)
        else:
            options.settings().choice().on_gpu()  # which refuses a card that is asked for in vain


def _check_feed(source: Source) -> None:
    from streamer.feeds import check

    try:
        check(source.location)
    except PosecastError as error:
        raise PosecastError(f"camera {source.name}: {error}") from None


def _rough_offsets(sources: Sequence[Source]) -> dict[str, float]:
    videos = {source.name: Path(source.location) for source in sources if source.kind == "video"}
    if len(videos) < 2 or sources[0].kind != "video":
        return {}
    from nodes.alignment import rough_offsets

    return rough_offsets(videos)


def input_files(sources: Sequence[Source], options: Options) -> list[Path]:
    files = [Path(source.location) for source in sources if source.kind != "live"]
    others = options.calibration, options.model, options.detector, options.weights
    return files + [Path(path) for path in others if path]


def tell(text: str) -> None:
    with suppress(BrokenPipeError):  # nobody reads it, which changes no result
        print(text, file=sys.stderr)
