"""How well ground points set the world: the joints' error with no alignment at all.

    python benchmarks/ground.py ../shared

The points lie on a circle around the people. Their pixels come from the true cameras that show
them, with 1 px of noise.
"""

import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import tomli_w
from usage import POSECAST, measure

from calibration.files import read_calibration


def points(scene, count):
    cameras, random = read_calibration(scene / "reference.toml"), np.random.default_rng(0)
    places = np.load(scene / "truth.npz")["xyz"][..., :2].reshape(-1, 2)
    centre, radius = np.nanmean(places, 0), np.linalg.norm(np.nanstd(places, 0))
    for angle in np.linspace(0, 2 * np.pi, count, endpoint=False):
        position = centre + radius * np.array([np.cos(angle), np.sin(angle)])
        seen = {n: c.project(np.array([[*position, 0]]))[0] for n, c in cameras.items()}
        inside = {n: xy for n, xy in seen.items() if ((xy > 0) & (xy < cameras[n].size)).all()}
        pixels = {name: random.normal(xy, 1).tolist() for name, xy in inside.items()}
        yield {"position": position.tolist(), "pixels": pixels}


def main(shared, folder):
    score = runpy.run_path(str(shared / "tools/score.py"))["score"]
    for name in ("pitch-static", "shelf", "campus"):
        scene = shared / "data/scenes" / name
        sources = [str(path) for path in sorted(scene.glob("cam*.jsonl"))]
        for count in (3, 8):
            launch = {"sources": sources, "out": "poses.jsonl", "ground": [*points(scene, count)]}
            (folder / "run.toml").write_text(tomli_w.dumps(launch))
            measure(POSECAST, "run", "run.toml", folder=folder)
            result = score(scene, folder / "poses.jsonl", given=True)
            print(f"{name}, {count} points: PCP {result['pcp']:.1f}, {result['mpjpe_mm']:.0f} mm")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        main(Path(sys.argv[1]).resolve(), Path(work))
