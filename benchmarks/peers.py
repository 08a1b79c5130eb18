"""posecast beside its peers, in one run on one machine. Linux only.

    python benchmarks/peers.py --mediapipe-python PYTHON --pose2sim-python PYTHON

Each peer needs an environment of its own; its script in DATA/peers says which. Without its
option, a comparison is left out. Every figure is the median of --repeats alternating runs.

videos     studio, cameras 0 to 2. "steady" leaves out start-up and calibration: it is decoding,
           detection, fusion and writing in one warm process, against the peer's own figure.
           "whole" is each command from start to exit, ours calibrating itself.
keypoints  shelf, with its calibration and clocks given to both. "fusion" is the second pass over
           keypoints in memory. "run" is the command, reading and writing included: the difference
           between a long copy of the scene and the scene, which leaves out start-up.
"""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import median

from usage import POSECAST, measure

from nodes import processes

LONG_COPIES = 21


def steady(scene: Path, sources: list[Path], calibrated: bool) -> dict[str, float]:
    """CPU milliseconds for each instant of each stage, once warm. Runs in a process of its own."""
    processes.prepare()
    from calibration.files import read_calibration
    from nodes.camera.node import CameraJob, keypoints
    from nodes.fusion.given import Given
    from nodes.fusion.recorded import Recorded
    from streamer.recording import to_line
    from streamer.sources import Request, resolve
    from streamer.wire import to_map

    def timed(items):
        start = time.process_time()
        return list(items), time.process_time() - start

    views, reading = {}, 0.0
    for source in resolve([Request(str(path)) for path in sources]):
        job = CameraJob(source)
        job.forget()  # or it would resume, and skip the work that is being timed
        views[source.name], seconds = timed(keypoints(job))
        job.forget()
        reading += seconds
    given = Given()
    if calibrated:
        given = Given(read_calibration(scene / "reference.toml"), dict.fromkeys(views, 0.0))
    for _ in range(2):  # the first time loads the compiled code
        recorded = Recorded({name: view.__iter__ for name, view in views.items()}, given)
        poses, fusing = timed(recorded.poses())
    _, writing = timed(to_line(to_map(instant)) for instant in poses)
    stages = {"sources": reading, "fusion": fusing, "writing": writing}
    return {stage: 1e3 * seconds / len(poses) for stage, seconds in stages.items()}


def our_stages(scene: Path, sources: list[Path], folder: Path, *flags: str) -> dict[str, float]:
    script = Path(__file__).resolve()
    return measure(
        sys.executable, script, *flags, "--steady", scene, *sources, folder=folder
    ).last_json()


def videos(data: Path, python: Path, folder: Path) -> dict[str, tuple[float, float]]:
    """Each figure as (ours, the peer's)."""
    scene = data / "data/scenes/studio"
    sources = [scene / f"cam{index}.mp4" for index in range(3)]
    theirs = measure(python, data / "peers/run_mediapipe.py", *sources, folder=folder)
    # In this order, since the first also forgets any 2D work that the second would resume.
    stages, peer = our_stages(scene, sources, folder), theirs.last_json()
    ours = measure(POSECAST, "run", *sources, "--out", "studio.jsonl", folder=folder)
    print(f"  MB in each process: ours {[round(peak) for peak in ours.peaks]}", end=", ")
    print(f"the peer's {[round(peak) for peak in theirs.peaks]}")
    return {
        "steady, instants per CPU-second": (1e3 / sum(stages.values()), peer["instants_per_cpu_s"]),
        "whole, instants per CPU-second": (
            peer["instants"] / ours.cpu,
            peer["instants"] / theirs.cpu,
        ),
        "whole, instants per second": (
            peer["instants"] / ours.wall,
            peer["instants"] / theirs.wall,
        ),
        "largest process, MB": (ours.peaks[0], theirs.peaks[0]),
    }


def keypoint_files(data: Path, python: Path, folder: Path) -> dict[str, tuple[float, float]]:
    scene = data / "data/scenes/shelf"
    sources = sorted(scene.glob("cam*.jsonl"))
    script = data / "peers/run_pose2sim.py"
    peer = measure(python, script, scene, "peer.jsonl", folder=folder).last_json()
    theirs = 1e3 / sum(peer["cpu_ms_per_instant"].values())
    options = ["--calibration", scene / "reference.toml", "--out", "shelf.jsonl"]
    options += [f"--offset={path.stem}=0" for path in sources]
    stages = our_stages(scene, sources, folder, "--calibrated")
    short = measure(POSECAST, "run", *sources, *options, folder=folder)
    copies = [lengthened(path, folder) for path in sources]
    long = measure(POSECAST, "run", *copies, *options, folder=folder)
    more_instants = (LONG_COPIES - 1) * peer["instants"]
    return {
        "fusion, instants per CPU-second": (1e3 / stages["fusion"], theirs),
        "run, instants per CPU-second": (more_instants / (long.cpu - short.cpu), theirs),
    }


def lengthened(path: Path, folder: Path) -> Path:
    """A copy that plays forwards, backwards and so on, so that nobody jumps."""
    frames = [json.loads(line) for line in path.read_text().splitlines()]
    step = frames[1]["time"] - frames[0]["time"]
    played = [frame for copy in range(LONG_COPIES) for frame in frames[:: -1 if copy % 2 else 1]]
    with open(folder / path.name, "w") as file:
        for number, frame in enumerate(played):
            line = frame | {"time": round(number * step, 5)}
            print(json.dumps(line, separators=(",", ":")), file=file)
    return folder / path.name


def compare(title: str, comparison, data: Path, python: Path, repeats: int) -> None:
    print(title, flush=True)
    runs = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(repeats):
            for figure, pair in comparison(data, python.absolute(), Path(folder)).items():
                runs[figure].append(pair)
    print(f"  {'':34}{'posecast':>10}{'peer':>10}{'ratio':>8}")
    for figure, pairs in runs.items():
        ours, theirs = map(median, zip(*pairs, strict=True))
        print(f"  {figure:34}{ours:10.1f}{theirs:10.1f}{ours / theirs:8.2f}", flush=True)


def parser(text: str) -> argparse.ArgumentParser:
    new = argparse.ArgumentParser(
        description=text, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    new.add_argument("--data", type=Path, default=Path(__file__).resolve().parents[2] / "shared")
    new.add_argument("--mediapipe-python", type=Path, metavar="PYTHON")
    new.add_argument("--pose2sim-python", type=Path, metavar="PYTHON")
    new.add_argument("--float32", action="store_true", help="OpenVINO, without bfloat16")
    new.add_argument("--repeats", type=int, default=3, help="of each comparison with a peer")
    return new


def describe(args: argparse.Namespace) -> None:
    """Take up the chosen precision, and print what the figures will be of."""
    cpu = Path("/proc/cpuinfo").read_text()
    if args.float32:  # OpenVINO's kernels obey this; MediaPipe's are float32 anyway
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX512_CORE"
        os.environ["POSECAST_ENGINE"] = "openvino"
    print(cpu.partition("model name")[2].partition("\n")[0].strip("\t :"), end=", ")
    print(f"{len(os.sched_getaffinity(0))} cores, bfloat16: {'bf16' in cpu and not args.float32}")


def compare_all(args: argparse.Namespace) -> None:
    for title, comparison, python in [
        ("videos: MediaPipe + aniposelib", videos, args.mediapipe_python),
        ("keypoints: Pose2Sim", keypoint_files, args.pose2sim_python),
    ]:
        if python:
            compare(title, comparison, args.data.resolve(), python, args.repeats)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--steady", type=Path, nargs="+", help=argparse.SUPPRESS)
    options.add_argument("--calibrated", action="store_true", help=argparse.SUPPRESS)
    args = options.parse_args()
    if args.steady:
        print(json.dumps(steady(args.steady[0], args.steady[1:], args.calibrated)))
        return
    if not (args.mediapipe_python or args.pose2sim_python):
        options.error("give --mediapipe-python, --pose2sim-python or both")
    describe(args)
    compare_all(args)


if __name__ == "__main__":
    main()
