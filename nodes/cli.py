"""The command line. It imports nothing heavy until it knows that there is work to do."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from nodes import models, processes, sharing
from nodes.camera.estimators import ESTIMATORS
from nodes.labels import commands as labels
from nodes.viewer import commands as viewer

SOURCE = (
    "a video, a picture, an image folder, a stream URL, a webcam (0, 1, ...), "
    "a keypoints file (.jsonl) or a folder of OpenPose JSON"
)
ENDPOINT = "a PORT on this machine, tcp://HOST:PORT or ipc://PATH"

log = logging.getLogger(__name__)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from streamer.urls import without_secrets

        self.exit(2, f"{self.prog}: {without_secrets(message)} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser, commands = _parsers()
    if not words or words[0] not in commands:
        parser.parse_args(words or ["--help"])  # prints help, the version or an error, and exits
    # Sources may stand before, between and after the options.
    arguments = vars(commands[words[0]].parse_intermixed_args(words[1:]))
    processes.prepare()
    try:
        return _execute(words[0], {key: v for key, v in arguments.items() if v is not None})
    except KeyboardInterrupt:
        log.error("stopped")
        return 130
    except BrokenPipeError:  # as in `posecast subscribe 5555 | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0


def _execute(command: str, arguments: dict[str, object]) -> int:
    from nodes import commands
    from streamer.errors import PosecastError
    from streamer.urls import without_secrets

    try:
        module = next(m for m in (labels, models, sharing, viewer, commands) if hasattr(m, command))
        getattr(module, command)(**arguments)
    except PosecastError as error:
        log.error(without_secrets(" ".join(str(error).splitlines())))
        return 1
    return 0


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("posecast", version("posecast"))
        parser.exit()


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = _Parser(prog="posecast", description="3D skeletons, live, from uncalibrated cameras.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")

    demo = command("demo", "download four sample videos and run on them")
    _add_outputs(demo, "(default: posecast-demo.jsonl)")
    _add_realtime(demo)
    _add_device(demo)
    text = "play a simulated football match with moving cameras instead"
    demo.add_argument("--match", action="store_true", help=text)

    run = command("run", "turn several views of people into 3D skeletons")
    run.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help=f"{SOURCE}; NAME=SOURCE names its camera. "
        "Or, alone, a folder of videos or a launch file (.toml)",
    )
    _add_outputs(run)
    _add_knowledge(run)
    _add_reading(run)
    _add_files(run)
    _add_realtime(run)
    _add_operating(run)

    detect = command("detect", "find 2D keypoints in one source, for `run` to take later")
    detect.add_argument("source", metavar="SOURCE", help=SOURCE)
    detect.add_argument("--out", required=True, metavar="KEYPOINTS.jsonl", help="the file to write")
    _add_reading(detect)
    _add_files(detect)

    camera = command("camera", "start one camera node, which sends keypoints to fusion")
    camera.add_argument("source", metavar="SOURCE", help=SOURCE)
    camera.add_argument("--name", help="the camera's name (default: the file's stem)")
    camera.add_argument("--fusion", required=True, metavar="ENDPOINT", help=ENDPOINT)
    _add_reading(camera)
    _add_realtime(camera)
    _add_keys(camera)

    fusion = command("fusion", "start the fusion node, for camera nodes to connect to")
    fusion.add_argument("--listen", required=True, metavar="ENDPOINT", help=ENDPOINT)
    fusion.add_argument(
        "--cameras",
        metavar="NAME,...",
        help="the cameras to wait for, the one that sets the time first (default: all that join)",
    )
    _add_outputs(fusion)
    _add_knowledge(fusion)
    _add_operating(fusion)

    subscribe = command("subscribe", "print what is published, as JSON Lines")
    subscribe.add_argument("endpoint", metavar="ENDPOINT", help=ENDPOINT)
    topics = ["poses", "cameras", "status", "avatars", "previews"]
    subscribe.add_argument("--topic", choices=topics, help="print only this topic")
    _add_keys(subscribe)

    status = command("status", "show how a live run's cameras and rig are doing")
    status.add_argument("endpoint", metavar="ENDPOINT", help=f"where it publishes: {ENDPOINT}")
    _add_keys(status)

    add = command("keys", "make the keys that nodes on several hosts need").add_argument
    add("folder", metavar="FOLDER", help="gets one folder for each party; keys in it are kept")
    add("--camera", action="append", metavar="NAME", help="a key that may send keypoints")
    add("--subscriber", action="append", metavar="NAME", help="a key that may receive poses")

    viewer.add_commands(commands)
    sharing.add_commands(commands)
    labels.add_commands(commands)
    models.add_command(commands)
    return parser, dict(commands.choices)


def _add_outputs(parser: argparse.ArgumentParser, default: str = "") -> None:
    add = parser.add_argument_group("results").add_argument
    text = f"write the skeletons as .jsonl, .csv, .parquet, .trc, .c3d, .bvh or .glb {default}"
    add("--out", action="append", metavar="FILE", help=text)
    add("--view", action="store_true", default=None, help="show them in the browser")
    add("--publish", metavar="ENDPOINT", help=f"publish them at {ENDPOINT}")
    add("--save-calibration", metavar="FILE.toml", help="write the cameras as Anipose does")
    add("--save-keypoints", metavar="FOLDER", help="record each camera's 2D keypoints")
    add("--report", metavar="FILE.json", help="write what the closing summary shows")


def _add_knowledge(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what you know, all of it optional").add_argument
    add("--calibration", metavar="FILE.toml", help="the cameras, from Anipose, Pose2Sim or here")
    add("--offset", action="append", metavar="NAME=SECONDS", help="add this to a camera's time")
    add("--max-offset", type=float, metavar="SECONDS", help="how far clocks may differ (5)")
    add("--max-wait", type=float, metavar="SECONDS", help="live: wait for a lagging feed (5)")
    add("--height", type=float, metavar="METRES", help="the people's mean height, for scale")


def _add_operating(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("running live").add_argument
    add("--metrics", metavar="PORT", help="serve Prometheus metrics on loopback")
    add("--state", metavar="FILE.json", help="where to keep the calibration for a restart")
    _add_keys(parser)


def _add_keys(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--keys", metavar="FOLDER", help="this party's, from `posecast keys`")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading sources").add_argument
    add(
        "--fps",
        metavar="RATE",
        help="the frame rate of folders and webcams, as in 25 or 30000/1001",
    )
    add("--size", metavar="WxH", help="the picture size of OpenPose folders and webcams")
    add = parser.add_argument_group("finding 2D poses").add_argument
    add("--estimator", choices=ESTIMATORS, help="the 2D estimator (network)")
    add("--no-rerank", action="store_true", default=None, help="keep its own first choice")
    add("--weights", metavar="FILE.npz", help="your own, from `posecast train`")
    add("--model", metavar="NAME|PATH", help="another pose network; see `posecast models`")
    add("--detector", metavar="NAME|PATH", help="another network for finding people")
    _add_device(parser)


def _add_device(parser: argparse.ArgumentParser) -> None:
    text = "where the pose network runs (auto: on a CUDA card if there is one)"
    parser.add_argument("--device", metavar="auto|cpu|cuda", help=text)


def _add_files(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("recorded files").add_argument
    add("--start", metavar="TIME", help="begin here in the first source, as in 90 or 1:30")
    add("--end", metavar="TIME", help="stop here")
    add("--cluster", metavar="ADDRESS", help="find the 2D poses on this Dask scheduler's workers")


def _add_realtime(parser: argparse.ArgumentParser) -> None:
    text = "play files at their own pace, as live feeds"
    parser.add_argument("--realtime", action="store_true", default=None, help=text)
