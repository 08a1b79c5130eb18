"""What each command does. Heavy libraries are imported by the commands that need them."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nodes import processes
from nodes.board import Board, table
from nodes.camera.node import CameraJob, keypoints, run_camera
from nodes.fusion.node import FusionJob, run_fusion
from nodes.launcher import launch
from nodes.options import Options, read_launch
from nodes.outlet import Outcome
from nodes.outputs import Outputs
from nodes.progress import progress
from nodes.state import StateFile, default_path
from nodes.summary import summary, why_no_skeletons, write_report
from streamer.client import subscribe_all
from streamer.errors import PosecastError
from streamer.keypoints import write_keypoints
from streamer.keys import make_keys
from streamer.messages import Keypoints, Status
from streamer.recording import to_line
from streamer.sockets import endpoint as full_endpoint
from streamer.sources import Request, Source, checked_name, resolve, unfold
from streamer.text import blaming
from streamer.wire import to_map

DEMO_OUT = "posecast-demo.jsonl"
STATUS_WAIT = 5.0  # seconds; a live run answers a subscriber at once
MATCH_NOTE = "This match is simulated: its players, stadium and cameras are drawn by posecast."

log = logging.getLogger(__name__)


def demo(match: bool = False, **values: Any) -> None:
    from nodes.downloads import DEMO_CREDIT, demo_videos

    options = Options().updated({"out": DEMO_OUT} | values)
    videos = _simulated_match() if match else demo_videos()
    _tell(MATCH_NOTE if match else DEMO_CREDIT)
    _run([Request(str(path)) for path in videos], options, [])


def run(sources: list[str], **values: Any) -> None:
    launch_files = [Path(text) for text in sources if text.lower().endswith(".toml")]
    if launch_files and len(sources) > 1:
        raise PosecastError(
            f"{launch_files[0]}: a launch file stands alone, and a rig goes after --calibration"
        )
    if launch_files:
        requests, options = read_launch(launch_files[0])
    else:
        requests, options = [Request.parse(text) for text in sources], Options()
    _run(requests, options.updated(values), launch_files)


def detect(source: str, **values: Any) -> None:
    options = Options().updated(values)
    job = _camera_job(Request.parse(source), options, processes.threads_each(1))
    frames = people = 0

    def counted(found: Iterable[Keypoints]) -> Iterator[Keypoints]:
        nonlocal frames, people
        for frame in found:
            frames, people = frames + 1, people + len(frame.points)
            bar.update()
            yield frame

    with Outputs(_inputs([job.source], options)) as outputs:
        draft = outputs.reserve(options.out[0], "keypoints")
        found = keypoints(job)
        ends_by_hand = [KeyboardInterrupt] if job.source.kind == "live" else []
        total = job.source.frame_count()
        with progress("Finding people", "frames", total) as bar, suppress(*ends_by_hand):
            write_keypoints(draft, counted(found))
        if not people:
            raise PosecastError(f"no people were found in {job.source.name}")
        outputs.commit(keep_earlier=job.source.kind == "live")
    job.forget()
    _tell(f"{frames} frames, {people / frames:.1f} people on average.\nWrote {options.out[0]}")


def camera(source: str, fusion: str, name: str | None = None, **values: Any) -> None:
    address, request = full_endpoint(fusion), Request.parse(source)
    job = _camera_job(replace(request, name=name or request.name), Options().updated(values))
    if job.source.kind == "live" and not (name or request.name):
        raise PosecastError("a stream or webcam has no name of its own; give one with --name")
    processes.narrate()
    run_camera(job, address)
    job.forget()


def fusion(listen: str, cameras: str = "", **values: Any) -> None:
    options = Options().updated(values)
    names = tuple(checked_name(name.strip()) for name in cameras.split(",") if name.strip())
    if cameras and (len(names) < 2 or len(set(names)) < len(names)):
        raise PosecastError(f"--cameras is {cameras!r}; expected two or more different names")
    job = FusionJob(options, names, listen=full_endpoint(listen), keyed=True)
    processes.narrate()

    def start(job: FusionJob) -> Outcome:
        return run_fusion(job, lambda address: log.info("listening for cameras at %s", address))

    _fuse(job, _inputs([], options), start, ends_by_hand=True)


def subscribe(endpoint: str, topic: str | None = None, keys: str | None = None) -> None:
    with suppress(KeyboardInterrupt):
        for fields in map(
            to_map, subscribe_all(endpoint, keys=keys, also=[topic] if topic else [])
        ):
            if topic in (None, fields["topic"]):
                sys.stdout.buffer.write(to_line(fields))
                sys.stdout.buffer.flush()


def status(endpoint: str, keys: str | None = None) -> None:
    """The table as it changes in a terminal, and once anywhere else."""
    watching = sys.stdout.isatty() and sys.stderr.isatty()
    with suppress(KeyboardInterrupt), closing(Board()) as board:
        try:
            for message in subscribe_all(endpoint, None if watching else STATUS_WAIT, keys):
                if isinstance(message, Status):
                    if message.ended or not watching:
                        board.close()
                        return print(*table(message), sep="\n")
                    board.show(message)
        except TimeoutError as error:
            raise PosecastError(str(error)) from None


def keys(folder: str, camera: Sequence[str] = (), subscriber: Sequence[str] = ()) -> None:
    if not (camera or subscriber):
        camera, subscriber = ["camera"], ["subscriber"]
    made = make_keys(Path(folder).expanduser(), {"cameras": camera, "subscribers": subscriber})
    _tell("Copy each folder to its own host, and name it there with --keys:")
    print(*made, sep="\n")


def _run(requests: list[Request], options: Options, launch_files: list[Path]) -> None:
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
    threads = processes.threads_each(sum(source.has_pixels for source in sources))
    cameras = [CameraJob(source, live, options.settings(), threads) for source in sources]

    def start(job: FusionJob) -> Outcome:
        _check_pixels(sources, options)
        rough = {} if live else _rough_offsets(sources)
        return launch(replace(job, rough_offsets=rough), cameras)

    inputs = _inputs(sources, options) + launch_files
    _fuse(FusionJob(options, names, live), inputs, start, ends_by_hand=has_feed)
    for job in cameras:
        job.forget()


def _fuse(
    job: FusionJob, inputs: list[Path], start: Callable[[FusionJob], Outcome], ends_by_hand: bool
) -> None:
    """Reserve the outputs, run, and keep them if there were skeletons."""
    with Outputs(inputs) as outputs:
        drafts = _reserved(job.options, outputs)
        outcome = _with_state(replace(job, options=drafts), job.options, start, ends_by_hand)
        if not outcome.with_people:
            raise PosecastError(why_no_skeletons(outcome))
        if drafts.report:
            write_report(drafts.report, outcome)
        if not (outcome.status.ended or (outcome.live and ends_by_hand)):
            _tell(summary(outcome))
            raise KeyboardInterrupt  # files that were cut short replace no earlier result
        outputs.commit(keep_earlier=outcome.unrepeatable or outcome.unrecorded > 0)
    _tell(summary(outcome))
    _tell_written(replace(job.options, save_keypoints=drafts.save_keypoints), outcome)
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


def _tell_written(options: Options, outcome: Outcome) -> None:
    rig = options.save_calibration if outcome.calibrated else None
    paths = *options.out, rig, options.save_keypoints, options.report
    written = [str(path) for path in paths if path]
    if written or not options.publish:
        _tell(f"Wrote {', '.join(written) or 'nothing: --out FILE.jsonl keeps the skeletons'}")
    if options.save_calibration and not rig:
        log.warning("%s is not written, since no camera was placed", options.save_calibration)


def _camera_job(request: Request, options: Options, threads: int = 1) -> CameraJob:
    (source,) = resolve([options.completed(request)])
    _check_pixels([source], options)
    return CameraJob(source, options.realtime, options.settings(), threads, options.keys)


def _check_pixels(sources: Sequence[Source], options: Options) -> None:
    """Open each video, and then fetch the networks once for all the nodes."""
    if with_pixels := [source for source in sources if source.has_pixels]:
        for source in with_pixels:
            _check_feed(source) if source.kind == "live" else source.frame_count()
        options.settings().files()


def _check_feed(source: Source) -> None:
    from streamer.feeds import check

    try:
        check(source.location)
    except PosecastError as error:
        raise PosecastError(f"camera {source.name}: {error}") from None


def _simulated_match() -> list[Path]:
    from nodes.downloads import cache_folder
    from nodes.match import Match, render

    folder = cache_folder() / "match-1"
    if (folder / "truth.npz").exists():  # which is written last
        videos = [folder / f"{name}.mp4" for name in Match().feeds]
        if all(map(Path.exists, videos)):
            return videos
    with blaming(folder), progress("Drawing the match"):
        return render(folder)


def _rough_offsets(sources: Sequence[Source]) -> dict[str, float]:
    videos = {source.name: Path(source.location) for source in sources if source.kind == "video"}
    if len(videos) < 2 or sources[0].kind != "video":
        return {}
    from nodes.alignment import rough_offsets

    return rough_offsets(videos)


def _inputs(sources: Sequence[Source], options: Options) -> list[Path]:
    files = [Path(source.location) for source in sources if source.kind != "live"]
    others = options.calibration, options.model, options.detector, options.weights
    return files + [Path(path) for path in others if path]


def _tell(text: str) -> None:
    with suppress(BrokenPipeError):  # nobody reads it, which changes no result
        print(text, file=sys.stderr)
