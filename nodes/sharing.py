"""`posecast export`, `replay`, `osc` and `schema`. Nothing heavy is imported until one runs."""

import argparse
import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from nodes import processes

ENDPOINT = "a PORT on this machine, tcp://HOST:PORT or ipc://PATH"
KEYS = "this party's, from `posecast keys`"
SLOWEST, FASTEST = 0.01, 1000.0  # times a recording's own pace
MOST_NAMED = 6  # of the files that were written


def add_commands(commands: Any) -> None:
    """Add the commands to what `ArgumentParser.add_subparsers` returned."""

    def command(name: str, text: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=text, description=f"{text[0].upper()}{text[1:]}.")

    add = command("export", "write a recording in another tool's format").add_argument
    add("recording", type=_path, metavar="RECORDING.jsonl", help="from `--out`")
    formats = ".csv, .parquet or .glb; or .trc, .c3d or .bvh, with a file for each person"
    add("out", type=_path, metavar="OUT.EXT", help=formats)

    add = command("replay", "publish a recording as if it were live").add_argument
    add("recording", type=_path, metavar="RECORDING.jsonl", help="from `--out`")
    add("--publish", required=True, metavar="ENDPOINT", help=ENDPOINT)
    add("--speed", type=float, metavar="FACTOR", help="2 is twice as fast (1)")
    add("--start", metavar="TIME", help="the recording's time to begin at, as in 90 or 1:30")
    add("--loop", action="store_true", help="begin again at the end, until Ctrl-C")
    add("--wait", action="store_true", help="begin only once somebody has subscribed")
    add("--keys", type=_path, metavar="FOLDER", help="fusion's, from `posecast keys`")

    add = command("osc", "pass what is published on as Open Sound Control").add_argument
    add("endpoint", metavar="ENDPOINT", help=f"where a run or a replay publishes: {ENDPOINT}")
    add("--to", required=True, metavar="[HOST:]PORT", help="where the OSC receiver listens")
    add("--only", choices=["joints", "bones"], help="positions, or rotations (default: both)")
    add("--keys", type=_path, metavar="FOLDER", help=KEYS)

    command("schema", "print the JSON Schema of the published messages")


def export(recording: Path, out: Path) -> None:
    from nodes.progress import progress
    from streamer import exports

    processes.narrate()
    with progress("Exporting"):
        written = [str(path) for path in exports.export(recording, out)]
    if len(written) > MOST_NAMED:
        written = [f"{len(written)} files, {written[0]} to {written[-1]}"]
    print(f"Wrote {', '.join(written)}", file=sys.stderr)


def replay(
    recording: Path,
    publish: str,
    speed: float = 1.0,
    start: str | None = None,
    loop: bool = False,
    wait: bool = False,
    keys: Path | None = None,
) -> None:
    from nodes.options import Options
    from nodes.replay import play
    from streamer.errors import PosecastError

    if not SLOWEST <= speed <= FASTEST:
        raise PosecastError(f"--speed is {speed:g}; expected {SLOWEST:g} to {FASTEST:g}")
    options = Options(keys=keys).updated({"publish": publish, "start": start or 0})
    processes.narrate()
    play(recording, options, speed, loop, wait)


def osc(endpoint: str, to: str, only: str | None = None, keys: Path | None = None) -> None:
    from streamer.osc import bridge

    processes.narrate()
    with suppress(KeyboardInterrupt):
        bridge(endpoint, to, joints=only != "bones", bones=only != "joints", keys=keys)


def schema() -> None:
    from streamer.schema import json_schema

    print(json.dumps(json_schema(), indent=2))


def _path(text: str) -> Path:
    return Path(text).expanduser()
