"""`posecast view` and `posecast render`. Nothing heavy is imported until one runs."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nodes import processes

if TYPE_CHECKING:
    from socket import socket

    from nodes.viewer.footage import Footage
    from nodes.viewer.reel import Reel
    from streamer.sources import Request

RESOLUTIONS = {f"{height}p": (height * 16 // 9, height) for height in (360, 720, 1080, 2160)}
NICENESS = 10  # a tenth of a busy node's share of a core; with less, the page would stand still


def add_commands(commands: Any) -> None:
    """Add both commands to what `ArgumentParser.add_subparsers` returned."""

    def command(name: str, text: str, metavar: str, target: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")
        parser.add_argument("target", metavar=metavar, help=target)
        text = "what the recording was made from, as `run` took it, to show the feeds"
        parser.add_argument("sources", nargs="*", default=[], metavar="SOURCE", help=text)
        add = parser.add_argument_group("a recording's feeds").add_argument
        add("--keypoints", metavar="FOLDER", help="their 2D poses, from `run --save-keypoints`")
        add("--detect", action="store_true", help="find 2D poses anew in the frames shown")
        add("--fps", metavar="RATE", help="the frame rate of folders")
        add("--size", metavar="WxH", help="the picture size of OpenPose folders")
        return parser

    text, target = "show a live run or a recording in the browser", "where a run publishes, or "
    add = command("view", text, "ENDPOINT|RECORDING", f"{target}its .jsonl").add_argument
    add("--port", type=int, metavar="PORT", help="serve here, on loopback (8080, or one free)")
    add("--keys", metavar="FOLDER", help="a subscriber's, from `posecast keys`")

    text = "film a recording: the views with overlays, beside the 3D scene"
    add = command("render", text, "RECORDING", "a .jsonl file from `run --out`").add_argument
    add("--out", required=True, metavar="FILE.mp4", help="the film to write")
    add("--start", metavar="TIME", help="begin here in the recording, as in 90 or 1:30")
    add("--end", metavar="TIME", help="stop here")
    add("--follow", type=int, metavar="ID", help="keep this person in close-up")
    add("--resolution", type=str.lower, choices=RESOLUTIONS, help="the film's (1080p)")


def view(
    target: str,
    sources: Sequence[str | Request] = (),
    port: int | None = None,
    keys: str | None = None,
    **feeds: Any,
) -> None:
    """Serve until Ctrl-C."""
    from nodes.viewer.address import announce, listening

    with ExitStack() as stack:
        endpoint = _endpoint(target, bool(sources or any(feeds.values())))
        recording = None if endpoint else _opened(stack, target, sources, **feeds)
        listener = stack.enter_context(listening(port))
        stack.enter_context(suppress(KeyboardInterrupt))
        announce(listener, " (Ctrl-C ends it)")
        if endpoint:
            _show_live(listener, endpoint, Path(keys).expanduser() if keys else None)
        elif recording:
            _show_recording(listener, *recording)


@contextmanager
def watching(endpoint: str, keys: Path | None) -> Iterator[None]:
    """Within this, a process of low priority shows the run at `endpoint`."""
    import multiprocessing

    from nodes.viewer.address import announce, listening

    with listening(None) as listener:
        arguments = listener, endpoint, keys
        process = multiprocessing.get_context("spawn").Process(target=_watch, args=arguments)
        with processes.spawning():
            process.start()
        announce(listener)  # from here, or else the browser would get the low priority too
    try:
        yield
    finally:
        process.kill()  # it has nothing to save, and might wait long for its turn to end itself
        process.join()


def render(
    target: str,
    out: str,
    sources: Sequence[str] = (),
    start: str = "0",
    end: str | None = None,
    follow: int | None = None,
    resolution: str = "1080p",
    **feeds: Any,
) -> None:
    from nodes.options import Options
    from nodes.progress import progress
    from nodes.viewer import film

    options = Options().updated({"start": start} | ({"end": end} if end else {}))
    with ExitStack() as stack:
        reel, footage = _opened(stack, target, sources, **feeds)
        first, last = reel.span(options.start, options.end)
        inputs = [reel.path, *(path for camera in footage for path in camera.paths)]
        draft = stack.enter_context(film.replacing(Path(out).expanduser(), inputs))
        size, rate = RESOLUTIONS[resolution], film.film_rate(reel.rate)
        montage = stack.enter_context(closing(film.Montage(footage, size, follow)))
        bar = stack.enter_context(progress("Filming", "frames", round((last - first) * rate) + 1))
        instants = film.featuring(reel.played(first, last, float(rate)), follow)
        film.write(draft, map(montage.picture, instants), size, rate, bar.update)
    print(f"Wrote {out}", file=sys.stderr)


def _endpoint(target: str, has_feeds: bool) -> str | None:
    """The full endpoint, or None for a recording."""
    from streamer.errors import PosecastError
    from streamer.sockets import endpoint

    if os.path.isfile(target):
        return None
    try:
        address = endpoint(target)
    except PosecastError:
        if "://" in target:
            raise
        return None
    if has_feeds:
        raise PosecastError("a live run sends its own feeds; only a recording takes sources")
    return address


def _opened(
    stack: ExitStack,
    recording: str,
    sources: Sequence[str | Request],
    keypoints: str | None = None,
    detect: bool = False,
    **reading: str,
) -> tuple[Reel, list[Footage]]:
    from nodes.options import Options
    from nodes.viewer.footage import gathered
    from nodes.viewer.reel import Reel
    from streamer.sources import Request

    completed = Options().updated(reading).completed
    reel = stack.enter_context(closing(Reel(Path(recording).expanduser())))
    requests = [completed(Request.parse(s) if isinstance(s, str) else s) for s in sources]
    folder = completed(Request(os.path.expanduser(keypoints))) if keypoints else None
    return reel, [stack.enter_context(closing(f)) for f in gathered(reel, requests, folder, detect)]


def _show_recording(listener: socket, reel: Reel, footage: list[Footage]) -> None:
    from nodes.viewer.page import Page
    from nodes.viewer.playback import Playback
    from nodes.viewer.server import serving

    with serving(listener) as server:
        title = reel.path.name.encode(errors="replace").decode()
        Playback(Page(server, title), reel, footage).run()


def _show_live(listener: socket, endpoint: str, keys: Path | None) -> None:
    """It gives way to a run on this machine, once the slow imports are done."""
    from nodes.viewer.live import Live
    from nodes.viewer.page import Page
    from nodes.viewer.server import serving

    if hasattr(os, "nice"):
        os.nice(NICENESS)  # before any thread starts, since on Linux each has its own
    with serving(listener) as server:
        Live(Page(server, "posecast"), endpoint, keys).run()


def _watch(listener: socket, endpoint: str, keys: Path | None) -> None:
    """The process of `watching`. The run goes on whatever becomes of it."""
    import logging
    import multiprocessing

    from streamer.errors import PosecastError

    processes.log_to_stderr()
    if parent := multiprocessing.parent_process():
        processes.on_orphaning(parent.join, lambda: os._exit(0))
    try:
        _show_live(listener, endpoint, keys)
    except PosecastError as error:
        logging.getLogger(__name__).warning("the viewer has stopped: %s", error)
