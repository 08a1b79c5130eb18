"""Time every path, on a small and a large input, each beside its floor. Linux only.

    python benchmarks/speed.py [PART...] [--mediapipe-python PYTHON] [--pose2sim-python PYTHON]

start       --help, and the first skeleton of `run --realtime` on studio.
video       `detect` and `run` on files. The floor is decoding, and the network once a person.
live        `run` on RTSP feeds, as `live.py latency`.
estimators  Each 2D estimator on the sports pictures.
blind       Finding the cameras and their clocks.
fusion      An instant once calibrated, by the number of cameras and of people.
length      `run` on ten times the footage.
cluster     `run --cluster` on two workers, against one machine.
sharing     `replay` into `subscribe`, and each export. The floor is a copy of the bytes.
render      `render`. The floor is decoding the views and encoding the film.
peers       As `peers.py`, for each peer whose Python is given.

Run it twice after an install: the first run of each path also compiles.
"""

import os
import signal
import subprocess
import sys
import time
from collections import deque
from itertools import islice
from statistics import median
from unittest.mock import patch

from nodes import processes

with patch.dict(os.environ):  # this process is set up as a node, and those it starts as a user's
    processes.prepare()

    import av
    import footage
    import live as feeds
    import numpy as np
    import peers as others
    import scipy.linalg  # noqa: F401 (its BLAS reads the settings as it loads)
    from scenes import play, recorded
    from usage import POSECAST, measure

    from nodes.camera.estimator import reader
    from nodes.camera.estimators import ESTIMATORS, Choice, Settings
    from nodes.fusion.given import Given
    from nodes.fusion.live import Fusion
    from nodes.labels.coco import read_labels
    from nodes.labels.evaluate import trials
    from streamer import subscribe
    from streamer.exports import SUFFIXES
    from streamer.keypoints import read_keypoints
    from streamer.video import frames

SMALL, LARGE = (3, 1, 20), (3, 22, 600)  # cameras, people and seconds of keypoints
REPEATS = 5


def cpu(work, *arguments):
    """CPU seconds."""
    began = time.process_time()
    work(*arguments)
    return time.process_time() - began


def row(*cells):
    print("  " + " | ".join(map(str, cells)), flush=True)


def posecast(stage, *arguments):
    return measure(POSECAST, *arguments, folder=stage.folder)


def studio(stage):
    return [stage.studio / f"cam{n}.mp4" for n in range(3)]


def start(stage):
    def wall(*command):
        began = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    def first_skeleton():
        (port,), began = feeds.free_ports(1), time.perf_counter()
        quiet = {"stderr": subprocess.DEVNULL}
        run = stage.posecast("run", *studio(stage), "--realtime", "--publish", port, **quiet)
        next(poses for poses in subscribe(str(port), feeds.PATIENCE) if len(poses.ids))
        seconds = time.perf_counter() - began
        run.send_signal(signal.SIGINT)
        run.wait()
        return seconds

    ours, floor = (
        median(wall(*command) for _ in range(REPEATS))
        for command in ([POSECAST, "--help"], [sys.executable, "-c", ""])
    )
    row("--help", f"{ours:.3f} s", f"floor {floor:.3f} s")
    times = sorted(first_skeleton() for _ in range(REPEATS))
    row("first skeleton", f"{median(times):.2f} s", f"{times[0]:.2f} to {times[-1]:.2f}")


def decoding(video):
    """CPU seconds."""
    return cpu(deque, frames(str(video)), 0)


def video(stage):
    network = reader(Settings().files()[0])
    crop = np.zeros((1, network.side, network.side, 3), np.uint8)
    once = median(cpu(network.read, crop) for _ in range(50))
    row("the network", f"{1e3 * once:.1f} ms a crop")
    scenes = stage.studio.with_name("lab-two"), footage.match(stage.folder, 22, 8)
    for scene in scenes:
        videos, floors = sorted(scene.glob("*.mp4")), []
        for path in videos:
            cost = posecast(stage, "detect", path, "--out", f"{path.stem}.jsonl")
            found = [len(f.points) for f in read_keypoints(stage.folder / f"{path.stem}.jsonl", "")]
            floors.append(decoding(path) + once * sum(found))
            if path == videos[0]:
                size = f"{len(found)} frames of {np.mean(found):.1f} people"
                row("detect", scene.name, size, f"{cost.cpu:.1f} CPU-s", f"floor {floors[0]:.1f}")
        cost = posecast(stage, "run", *videos, "--out", "poses.jsonl")
        took = f"{cost.wall:.1f} s, {cost.cpu:.1f} CPU-s"
        row("run", scene.name, f"{len(videos)} views", took, f"floor {sum(floors):.1f} CPU-s")


def live(stage):
    feeds.latency(stage, 30, [])


def estimators(stage):
    people = read_labels(stage.studio.parents[1] / "labels/sports/train.json").people[:40]
    for name in ESTIMATORS:
        seconds = median(trial.seconds for trial in trials(Choice(name).proposer(), people))
        row(name, f"{1e3 * seconds:.0f} ms a picture")


def blind(stage):
    for n, size in enumerate([SMALL, SMALL, (3, 22, 30), (16, 8, 30)]):
        seconds = cpu(recorded, footage.scene(*size).film())
        if n:  # the first loads the compiled code
            row("{} cameras, {} people, {} s".format(*size), f"{seconds:.1f} CPU-s")


def fusion(stage):
    sizes = [(n, 8) for n in (3, 4, 8, 16)] + [(3, n) for n in (2, 4, 15, 30)]
    for size in sizes:
        scene = footage.scene(*size, 20)
        views = scene.film()
        rig = dict(zip(views, scene.cameras, strict=True))
        given = {"cameras": rig, "offsets": dict.fromkeys(views, 0.0)}
        run, each = recorded(views, **given), 1e3 / len(views["cam0"])
        files = min(cpu(list, run.poses()) for _ in range(3))
        alive = min(cpu(play, Fusion(Given(**given), list(views)), views) for _ in range(3))
        costs = f"files {each * files:.2f} ms", f"live, with its checks {each * alive:.2f} ms"
        row("{} cameras, {} people".format(*size), *costs)


def length(stage):
    pairs = [
        [footage.keypoints(stage.folder, 3, 22, seconds) for seconds in (180, 1800)],
        [footage.looped(stage.folder, studio(stage), times) for times in (3, 30)],
    ]
    for pair in pairs:
        costs = [posecast(stage, "run", folder, "--out", "poses.jsonl") for folder in pair]
        for folder, cost in zip(pair, costs, strict=True):
            memory = f"{cost.peaks[0]:.0f} MB in the largest process, {sum(cost.peaks):.0f} in all"
            row(folder.name, f"{cost.wall:.1f} s, {cost.cpu:.1f} CPU-s", memory)
        row(f"{costs[1].cpu / costs[0].cpu:.1f} times the CPU time")


def cluster(stage):
    sources, (port,) = footage.looped(stage.folder, studio(stage), 3), feeds.free_ports(1)
    dask, address = POSECAST.with_name("dask"), f"tcp://127.0.0.1:{port}"
    local = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    alone = posecast(stage, "run", sources, "--out", "alone.jsonl")
    stage.start(dask, "scheduler", f"--port={port}", *local, stderr=subprocess.DEVNULL)
    workers = "--nworkers=2", "--nthreads=1"
    stage.start(dask, "worker", address, *workers, *local, stderr=subprocess.DEVNULL)
    spread = posecast(stage, "run", sources, "--out", "spread.jsonl", "--cluster", address)
    same = len({(stage.folder / f"{name}.jsonl").read_bytes() for name in ("alone", "spread")}) == 1
    row(f"one machine {alone.wall:.0f} s", f"cluster {spread.wall:.0f} s", f"same bytes: {same}")


def copying(stage, paths):
    """Seconds."""
    began = time.perf_counter()
    with open(stage.folder / "copy", "wb") as copy:
        subprocess.run(["cat", *paths], stdout=copy, check=True)
    return time.perf_counter() - began


def sharing(stage):
    for size in (SMALL, LARGE):
        path = footage.recording(footage.keypoints(stage.folder, *size))
        title = "{1} people, {2} s".format(*size)
        row(title, f"{path.stat().st_size / 1e6:.0f} MB", f"floor {copying(stage, [path]):.2f} s")
        for client in ("posecast subscribe", "streamer.subscribe"):
            row(f"replay to {client}", title, replayed(stage, path, client))
        for suffix in sorted(SUFFIXES):
            cost = posecast(stage, "export", path, f"{size[1]}{suffix}/out{suffix}")
            files = list((stage.folder / f"{size[1]}{suffix}").iterdir())
            written = f"{sum(file.stat().st_size for file in files) / 1e6:.0f} MB written"
            took = f"{cost.wall:.2f} s, {cost.peaks[0]:.0f} MB of memory"
            row(suffix, title, took, written, f"floor {copying(stage, [path, *files]):.2f} s")


def replayed(stage, path, client):
    (port,), began = feeds.free_ports(1), time.perf_counter()
    fast = "--publish", port, "--speed", 1000, "--wait"
    stage.posecast("replay", path, *fast, stderr=subprocess.DEVNULL)
    if client == "streamer.subscribe":
        count = sum(1 for _ in subscribe(str(port), feeds.PATIENCE))
    else:
        lines = stage.posecast("subscribe", port, "--topic=poses", stdout=subprocess.PIPE).stdout
        count = sum(1 for _ in lines)
    return f"{count} instants in {time.perf_counter() - began:.2f} s"


def render(stage):
    for sources in (
        footage.looped(stage.folder, studio(stage), 1),
        footage.match(stage.folder, 22, 8),
    ):
        cost = posecast(stage, "render", footage.recording(sources), sources, "--out", "film.mp4")
        count, encoding = recoded(stage.folder / "film.mp4")
        floor = sum(map(decoding, sources.glob("*.mp4"))) / count + encoding
        took = f"{cost.wall:.1f} s, {1e3 * cost.cpu / count:.1f} CPU-ms a frame"
        row(sources.name, f"{count} frames", took, f"floor {1e3 * floor:.1f}")


def recoded(film):
    """A film's frames, and the CPU seconds for encoding one of them as `render` does."""
    from nodes.viewer.film import ENCODING

    with av.open(film) as old, av.open(os.devnull, "w", "h264") as new:
        count, pictures = old.streams.video[0].frames, list(islice(old.decode(video=0), 100))
        size = {"width": pictures[0].width, "height": pictures[0].height}
        stream = new.add_stream("libx264", 25, ENCODING, **size)
        for n, picture in enumerate(pictures):
            picture.pts, picture.pict_type = n * old.streams.video[0].time_base.den // 25, 0
        return count, cpu(list, map(stream.encode, [*pictures, None])) / len(pictures)


def main():
    parts = start, video, live, estimators, blind, fusion, length, cluster, sharing, render
    names = [*(part.__name__ for part in parts), "peers"]
    parser = others.parser(__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", default=names)
    arguments = parser.parse_args()
    if strangers := set(arguments.parts) - set(names):
        parser.error(f"there is no part {strangers.pop()}")
    others.describe(arguments)
    with feeds.Stage(arguments.data.resolve() / "data/scenes/studio") as stage:
        for part in (part for part in parts if part.__name__ in arguments.parts):
            print(part.__name__, flush=True)
            part(stage)
            while stage.nodes:
                feeds.kill(stage.nodes.pop())
    if "peers" in arguments.parts:
        others.compare_all(arguments)


if __name__ == "__main__":
    main()
