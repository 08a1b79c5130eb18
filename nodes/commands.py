"""What each command does. Heavy libraries are imported by the commands that need them."""

import logging
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nodes import processes
from nodes.board import Board, table
from nodes.camera.node import keypoints, run_camera
from nodes.extras import Extras
from nodes.fusion.node import FusionJob, run_fusion
from nodes.options import Options, read_launch
from nodes.outlet import Outcome
from nodes.outputs import Outputs
from nodes.progress import progress
from nodes.running import camera_job, fuse, input_files, run_sources, tell
from streamer.client import subscribe_all
from streamer.errors import PosecastError
from streamer.keypoints import write_keypoints
from streamer.keys import make_keys
from streamer.messages import Keypoints, Status
from streamer.recording import to_line
from streamer.sockets import endpoint as full_endpoint
from streamer.sources import Request, checked_name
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
    tell(MATCH_NOTE if match else DEMO_CREDIT)
    run_sources([Request(str(path)) for path in videos], options, [])
    recording = next((str(path) for path in options.out if path.suffix.lower() == ".jsonl"), None)
    if recording and not options.view:
        look = shlex.join([sys.argv[0], "view", recording, str(videos[0].parent)])
        tell(f"\nSee it in your browser:\n  {look}")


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
    run_sources(requests, options.updated(values), launch_files)


def detect(source: str, **values: Any) -> None:
    options = Options().updated(values)
    job = camera_job(Request.parse(source), options, processes.cores_each(1))
    frames = people = 0

    def counted(found: Iterable[Keypoints]) -> Iterator[Keypoints]:
        nonlocal frames, people
        for frame in found:
            frames, people = frames + 1, people + len(frame.points)
            bar.update()
            yield frame

    with Outputs(input_files([job.source], options)) as outputs:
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
    tell(f"{frames} frames, {people / frames:.1f} people on average.\nWrote {options.out[0]}")


def camera(source: str, fusion: str, name: str | None = None, **values: Any) -> None:
    address, request = full_endpoint(fusion), Request.parse(source)
    job = camera_job(replace(request, name=name or request.name), Options().updated(values))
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

    with Extras(options, input_files([], options), live=True) as extras:
        fuse(job, extras, start, ends_by_hand=True)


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
    tell("Copy each folder to its own host, and name it there with --keys:")
    print(*made, sep="\n")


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
