"""Run `posecast run` with no options on the development scenes, and score each with score.py.

`studio-late` is `studio` with cam1 cut to start 1.3 s late. A name that ends in `:live` is played
with --realtime, and scored from its first world pose. `sides` is the one-instant function on the
football test labels, with left and right shuffled.
"""

import argparse
import json
import resource
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import numpy as np

from calibration.anatomy import EXCHANGES
from calibration.factorization import reconstruct
from streamer.skeleton import JOINTS, indices

SHARED = Path(__file__).resolve().parents[2] / "shared"
SCENES = "campus shelf shelf-late pitch-static pitch-static:live pitch-follow pitch-ptz"
SCENES += " lab-one lab-two studio studio-late sides"
LATE = 1.3  # seconds


def cut(source: Path, target: Path) -> Path:
    """A copy of a video without its start."""
    with av.open(source) as old, av.open(target, "w") as new:
        video = old.streams.video[0]
        stream = new.add_stream("libx264", video.average_rate, {"crf": "14", "preset": "veryfast"})
        stream.cctx.width, stream.cctx.height = video.cctx.width, video.cctx.height
        for n, frame in enumerate(f for f in old.decode(video) if f.time >= LATE):
            frame.pts, frame.time_base = n, 1 / video.average_rate
            new.mux(stream.encode(frame))
        new.mux(stream.encode())
    return target


def scene(name: str, shared: Path, work: Path) -> dict:
    name, _, live = name.partition(":")
    folder = shared / "data/scenes" / name.replace("studio-late", "studio")
    sources = sorted(folder.glob("cam*"))
    if name == "studio-late":
        sources[1] = cut(sources[1], work / sources[1].name)
    poses, rig, report = work / "poses.jsonl", work / "rig.toml", work / "report.json"
    command = [Path(sys.executable).with_name("posecast"), "run", *sources, "--out", poses]
    command += ["--report", report, *["--realtime"] * bool(live)]
    command += ["--save-calibration", rig] * (folder / "reference.toml").exists()
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    if (run := subprocess.run(command, capture_output=True, text=True)).returncode:
        return {"failed": run.stderr.strip().splitlines()[-1]}
    result = {"cpu_s": round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, 1)}
    lines = [json.loads(line) for line in poses.read_text(encoding="utf-8").splitlines()]
    shown = [line for line in lines if line.get("people")]
    if live:
        first = next(line for line in shown if line["frame"] == "world")
        result["world_from_s"] = first["time"]
    score = runpy.run_path(str(shared / "tools/score.py"))["score"]
    result |= score(
        folder, poses, rig if rig.exists() else None, after=result.get("world_from_s", 0)
    )
    result["ids"] = len({person["id"] for line in shown for person in line["people"]})
    return result | {"offsets": json.loads(report.read_text(encoding="utf-8"))["offsets"]}


def sides(shared: Path) -> dict:
    labels = json.loads((shared / "data/labels/football/test.json").read_text(encoding="utf-8"))
    points = np.reshape([label["keypoints"] for label in labels["annotations"]], (-1, 3, 14, 3))
    instants = np.zeros((len(points), 3, len(JOINTS), 3))
    instants[:, :, indices(*labels["categories"][0]["keypoints"])] = points * [1, 1, 0.5]
    shuffles = np.random.default_rng(0).integers(0, len(EXCHANGES), (len(points), 3))
    left = np.array(
        [
            reconstruct(np.take_along_axis(views, EXCHANGES[shuffle, :, None], 1)).exchanges
            ^ shuffle
            for views, shuffle in zip(instants, shuffles, strict=True)
        ]
    )
    between_views = (left == left[:, :1]).all(1)
    whole = between_views & np.isin(left[:, 0], (0, 3))  # the arms with their own legs, too
    return {"instants": len(left), "restored": whole.mean(), "between_views": between_views.mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=SCENES.split())
    parser.add_argument("--shared", type=Path, default=SHARED)
    options = parser.parse_args()
    for name in options.scenes:
        with tempfile.TemporaryDirectory() as work:
            result = (
                sides(options.shared)
                if name == "sides"
                else scene(name, options.shared, Path(work))
            )
        print(name, json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
