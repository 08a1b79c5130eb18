"""Inputs for timing, from seeds that no default was chosen on. Each is made once in its folder."""

import sys
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from usage import POSECAST, measure

from nodes.match import Match, render
from streamer.keypoints import write_keypoints

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from scenes import Scene, crowd, ring

SEED = 8231
PIECE = 20.0  # seconds that are simulated at once


def scene(cameras: int, people: int, seconds: float) -> Scene:
    """Fixed cameras that all see everybody."""
    return Scene(ring(cameras, 25, (9, 12, 10)), crowd(people, 3, 1.5), seconds, seed=SEED)


def keypoints(folder: Path, cameras: int, people: int, seconds: int) -> Path:
    """A folder of keypoints files."""
    folder = folder / f"keypoints-{cameras}-{people}-{seconds}"
    if not folder.exists():
        folder.mkdir()
        piece = scene(cameras, people, min(PIECE, seconds))
        pieces = [replace(piece, start=t, seed=SEED + int(t)) for t in np.arange(0, seconds, PIECE)]
        for n in range(cameras):
            write_keypoints(folder / f"cam{n}.jsonl", (f for one in pieces for f in one.view(n)))
    return folder


def match(folder: Path, players: int, seconds: int) -> Path:
    """A folder of three 720p videos of the simulated match."""
    folder = folder / f"match-{players}-{seconds}"
    if not folder.exists():
        render(folder, Match(SEED, seconds, players))
    return folder


def looped(folder: Path, videos: list[Path], times: int) -> Path:
    """A folder of the videos, each played so many times over."""
    folder = folder / f"{videos[0].parent.name}-{times}"
    if not folder.exists():
        folder.mkdir()
        for video in videos:
            with av.open(folder / video.name, "w") as new:
                _repeat(video, new, times)
    return folder


def _repeat(video: Path, new: av.container.OutputContainer, times: int) -> None:
    for lap in range(times):
        with av.open(video) as old:
            own = old.streams.video[0]
            stream = new.streams[0] if lap else new.add_stream_from_template(own)
            for packet in (packet for packet in old.demux(own) if packet.dts is not None):
                packet.pts += lap * own.duration
                packet.dts += lap * own.duration
                packet.stream = stream
                new.mux(packet)


def recording(sources: Path) -> Path:
    """The poses of a folder of sources."""
    path = sources.with_name(f"{sources.name}.jsonl")
    if not path.exists():
        measure(POSECAST, "run", sources, "--out", path, folder=sources)
    return path
