"""Run posecast on the simulated match, from pixels and with no options, and score the result.

Prints score.py's figures, each camera's clock error, and how far the published cameras put the
pitch lines from where they are in the picture.
"""

import argparse
import hashlib
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np

import nodes.match
from calibration.camera import Camera, Similarity
from nodes.downloads import cache_folder
from nodes.match import Match, render

SCORER = Path(__file__).resolve().parents[2] / "shared" / "tools" / "score.py"


def rendered(match: Match) -> Path:
    """The folder of the match's videos, which are kept until the code that draws them changes."""
    code = b"".join(p.read_bytes() for p in sorted(Path(nodes.match.__file__).parent.glob("*.py")))
    folder = cache_folder() / f"match-{match.seed}-{hashlib.sha256(code).hexdigest()[:8]}"
    if not (folder / "truth.npz").exists():
        render(folder, match)
    return folder


def run(folder: Path, match: Match) -> tuple[Path, dict]:
    """The recording, and each camera's clock error."""
    recording, report = folder / "poses.jsonl", folder / "report.json"
    recording.unlink(missing_ok=True)
    report.unlink(missing_ok=True)
    videos = [folder / f"{name}.mp4" for name in match.feeds]
    command = [Path(sys.executable).with_name("posecast"), "run", *videos]
    if subprocess.call([*command, "--out", recording, "--report", report], stdout=sys.stderr):
        raise SystemExit("posecast run failed")
    offsets = json.loads(report.read_text(encoding="utf-8"))["offsets"]
    errors = {name: round(1000 * (offsets[name] - f.start), 1) for name, f in match.feeds.items()}
    return recording, {"offset_error_ms": errors}


def published(recording: Path) -> dict[float, dict[str, Camera]]:
    """The cameras of each instant."""
    messages = map(json.loads, recording.read_text(encoding="utf-8").splitlines())
    arrays = "matrix", "distortion", "rotation", "translation"
    return {
        message["time"]: {
            name: Camera(tuple(camera["size"]), *(np.array(camera[key], float) for key in arrays))
            for name, camera in message["cameras"].items()
        }
        for message in messages
        if message.get("topic") == "cameras"
    }


def line_errors(match: Match, true: Camera, found: Camera) -> tuple[np.ndarray, np.ndarray]:
    """For points of the lines in view: pixels from their place, and the part across the line."""
    starts = np.vstack([line[:-1] for line in match.lines])
    ends = np.vstack([line[1:] for line in match.lines])
    xy = true.project(starts)
    shown = ((xy >= 0) & (xy < true.size)).all(1) & ((starts - true.centre) @ true.rotation[2] > 0)
    error, along = (found.project(starts) - xy)[shown], (true.project(ends) - xy)[shown]
    across = np.abs(error[:, 0] * along[:, 1] - error[:, 1] * along[:, 0]) / np.hypot(*along.T)
    return np.hypot(*error.T), across


def score_lines(match: Match, recording: Path, to_truth: Similarity) -> dict:
    errors, stray = [], 0
    for time, cameras in published(recording).items():
        for name, camera in cameras.items():
            if (true := match.camera(name, time)) is None:
                stray += 1
            else:
                errors.append(line_errors(match, true, camera.moved(to_truth)))
    live = sum(match.camera(n, t) is not None for n in match.feeds for t in match.times("cam0"))
    result = {"cameras_published": len(errors) / live, "cameras_published_off_air": stray}
    if errors:
        distance, across = np.hstack(errors)
        result["lines_px"], result["lines_px_95"] = distance.mean(), np.percentile(distance, 95)
        result["lines_across_px"] = across.mean()
    return {key: round(float(value), 3) for key, value in result.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="another seed is another match")
    parser.add_argument("--folder", type=Path, help="where that seed's match is already rendered")
    parser.add_argument("--recording", type=Path, help="score this instead of running posecast")
    parser.add_argument("--scorer", type=Path, default=SCORER, help="score.py")
    options = parser.parse_args()
    if not options.scorer.is_file():
        parser.error(f"there is no scorer at {options.scorer}")
    scorer, match = runpy.run_path(str(options.scorer)), Match(options.seed)
    folder = options.folder or rendered(match)
    recording, result = (options.recording, {}) if options.recording else run(folder, match)
    result |= scorer["score"](folder, recording)
    times, people = scorer["read_poses"](recording)
    truth = np.load(folder / "truth.npz")
    nearest = np.abs(times[:, None] - truth["time"]).argmin(1)
    if to_truth := scorer["align"](truth["xyz"][nearest].astype(float), people):
        result |= score_lines(match, recording, Similarity(*to_truth))
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
