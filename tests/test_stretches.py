"""Parts of files: seeking, stretches and their joins, resuming, and a cluster."""

import os
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest
from processes import free_port, until

from nodes.camera import cluster, detect, node, stretches
from nodes.camera.estimators import Settings
from streamer import video
from streamer.errors import PosecastError
from streamer.keypoints import keypoints_line
from streamer.messages import Keypoints
from streamer.sources import Source

RATE = 10


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("nodes.camera.journal.cache_folder", lambda: tmp_path / "cache")


def film(name, seconds, codec="libx264"):
    with av.open(name, "w") as container:
        stream = container.add_stream(codec, RATE, {"g": "17", "bf": "2"}, width=64, height=48)
        for n in range(seconds * RATE):
            pixels = np.full((48, 64, 3), 90, np.uint8)
            pixels[n % 48, :], pixels[:, n % 64] = 250, 0
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return Source("cam", name, "video")


def seen(frames):
    return [(round(frame.time, 6), frame.rgb().tobytes(), frame.stamp) for frame in frames]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi", "a.flv", "a.h264"])
def test_a_part_of_a_video_is_the_same_as_in_the_whole(name):
    film(name, 12)
    whole = list(video.frames(name))
    for start, end in (0.3, 1.0), (1.7, 3.4), (5.15, 6.0), (10.05, 99.0), (30.0, 40.0):
        part = video.frames(name, None, start, end)
        assert seen(part) == seen(frame for frame in whole if start <= frame.time < end)
    assert video.seekable(name) == (name != "a.h264")


def test_recordings_joined_end_to_end_are_read_through():
    film("a.ts", 4)
    Path("b.ts").write_bytes(2 * Path("a.ts").read_bytes())
    assert not video.seekable("b.ts")
    assert seen(video.frames("b.ts", None, 4.95, 5.95)) == seen(video.frames("b.ts"))[50:60]


class Panning:
    """Stands in for the detector: the camera pans a pixel a second, and cuts at 70 s."""

    worked = None

    def __init__(self, *_):
        self.first = None

    def push(self, frame):
        self.worked.append(frame.time)
        self.first = frame.time if self.first is None else self.first
        cut = self.first < 70 <= frame.time
        background = np.eye(3)
        background[0, 2] = frame.time - (70 if cut else self.first)
        points = np.ones((1, 23, 3), np.float32)
        return Keypoints("cam", frame.time, frame.size, points, None, None, int(cut), background)


@pytest.fixture
def worked(monkeypatch):
    monkeypatch.setattr(detect, "Detector", Panning)
    monkeypatch.setattr(Panning, "worked", [])
    monkeypatch.setattr(Settings, "files", lambda _: [])
    return Panning.worked


def work(job, count=None):
    with closing(node.keypoints(job)) as found:
        return list(islice(found, count))


def assert_whole(found, seconds):
    times = np.arange(seconds * RATE) / RATE
    np.testing.assert_allclose([frame.time for frame in found], times, atol=1e-9)
    assert [frame.shot for frame in found] == (times >= 70).tolist()
    pans = [frame.background[0, 2] for frame in found]
    np.testing.assert_allclose(pans, times - 70 * (times >= 70), atol=1e-6)


def test_stretches_join_into_one_sequence_of_shots(worked):
    assert_whole(work(node.CameraJob(film("a.mp4", 170))), 170)
    assert len(worked) == (170 + 2 * stretches.RUN_UP) * RATE


def test_an_interrupted_file_resumes_without_repeating_its_work(worked):
    job = node.CameraJob(film("a.mp4", 100))
    work(job, 800)
    worked.clear()
    assert_whole(work(job), 100)
    assert worked[0] == pytest.approx(79.9 - stretches.RUN_UP, abs=0.11)

    def starts_afresh(job):
        worked.clear()
        work(job, 1)
        return worked == [0]

    assert not starts_afresh(job)
    assert starts_afresh(replace(job, settings=Settings(rerank=False)))
    job.forget()
    assert starts_afresh(job)
    film("a.mp4", 5)
    assert starts_afresh(job)


@pytest.fixture
def dask():
    """A scheduler on loopback, its client, and a way to start workers."""
    distributed = pytest.importorskip("distributed", reason="needs the extra `cluster`")
    started, address = [], f"tcp://127.0.0.1:{(port := free_port())}"

    def start(*words):
        program = Path(sys.executable).with_name("dask")
        quiet = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
        started.append(subprocess.Popen([program, *words, *quiet], stderr=subprocess.DEVNULL))

    start("scheduler", f"--port={port}")
    try:
        with distributed.Client(address, timeout=120) as client:
            yield client, lambda: start("worker", address, "--nthreads=1", "--no-nanny")
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_what_one_machine_does(dask, monkeypatch):
    from concurrent.futures import ThreadPoolExecutor

    from nodes.match import Match, render

    client, add_worker = dask
    add_worker(), add_worker()
    try:
        Settings().files()
    except PosecastError as error:
        pytest.skip(f"needs the networks: {error}")
    monkeypatch.setattr(stretches, "STRETCH", 0.2)
    monkeypatch.setattr(stretches, "RUN_UP", 0.05)
    path = render(Path("match"), Match(seconds=0.6))[0]
    job = node.CameraJob(Source("cam", str(path), "video"))
    assert len(stretches.plan(job.source, job.settings)) == 3
    alone = work(job)
    job.forget()
    assert sum(len(frame.points) for frame in alone) >= len(alone)

    client.wait_for_workers(2, timeout=120)
    pids, spread = client.run(os.getpid), replace(job, cluster=client.scheduler.address)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(work, spread)
        until(lambda: result.done() or all(client.processing().values()))
        assert not result.done(), result.result()
        os.kill(pids.popitem()[1], signal.SIGKILL)
        assert [*map(keypoints_line, result.result())] == [*map(keypoints_line, alone)]

    monkeypatch.setattr(cluster, "_facts", lambda _: ("0.0.1", 0))
    job.forget()
    with pytest.raises(PosecastError, match="a worker has posecast"):
        work(spread)


def test_a_scheduler_that_is_not_there_gets_one_line(monkeypatch):
    pytest.importorskip("distributed", reason="needs the extra `cluster`")
    monkeypatch.setattr(cluster, "PATIENCE", 0.2)
    with pytest.raises(PosecastError, match="cannot reach a Dask scheduler"):
        cluster.check(f"tcp://127.0.0.1:{free_port()}")
