"""The commands, as real processes."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import av
import numpy as np
import pytest
from processes import DEADLINE, free_endpoint, free_port, until
from scenes import Scene, crowd, ring

from calibration.files import read_calibration, write_calibration
from streamer import Poses, read_recording, subscribe
from streamer.keypoints import read_keypoints, write_keypoints

POSECAST = str(Path(sys.executable).with_name("posecast"))
CAMERAS = ["cam0", "cam1", "cam2"]
FILES = [f"{name}.jsonl" for name in CAMERAS]
# Long enough for skeletons to come even on a busy machine. The tests stop it when they have.
LIVE = [*(f"{name}={name}-long.jsonl" for name in CAMERAS), "--realtime"]
KNOWN = ["--calibration", "rig.toml", *(f"--offset={name}=0" for name in CAMERAS)]
EARLIER = "an earlier result\n"

TEN_LINE_SUBSCRIBER = """
import sys, msgpack, zmq
socket = zmq.Context().socket(zmq.SUB)
socket.connect(sys.argv[1])
socket.subscribe("poses")
while True:
    topic, payload = socket.recv_multipart()
    message = msgpack.unpackb(payload)
    if message["people"]:
        break
print(message["frame"], len(message["people"][0]["xyz"]), "captured" in message)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Three cameras' keypoints of two people, and the true rig."""
    folder = tmp_path_factory.mktemp("footage")
    scene = Scene(ring(3), crowd(2), seconds=120)
    for name, frames in scene.film().items():
        write_keypoints(folder / f"{name}.jsonl", frames[:200])
        write_keypoints(folder / f"{name}-long.jsonl", frames)
    write_calibration(folder / "rig.toml", dict(zip(CAMERAS, scene.cameras, strict=True)))
    return folder


@pytest.fixture(autouse=True)
def here(footage, tmp_path, monkeypatch):
    """A working folder with the footage, and with files that must shadow no module."""
    monkeypatch.chdir(tmp_path)
    for path in footage.iterdir():
        Path(path.name).write_bytes(path.read_bytes())
    Path("nodes").mkdir()
    for name in ("calibration.py", "streamer.py", "nodes/__init__.py", "pickle.py"):
        Path(name).write_text("raise SystemExit('shadowed')")


@pytest.fixture
def start():
    """Starts commands, each in a process group of its own, and leaves none running."""
    started = []

    def start(*arguments, program=POSECAST, stdout=subprocess.PIPE):
        pipes = {"stdout": stdout, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([program, *arguments], start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        if group(process):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def finish(process):
    """The exit status and output of a command, all of whose processes must end with it."""
    out, errors = process.communicate(timeout=DEADLINE)
    until(lambda: not group(process), 20)
    assert "Traceback" not in errors, errors
    return process.returncode, out, errors


def group(process):
    """The living processes of a command, in the order of their start."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_text().rpartition(")")[2].split()
            if int(fields[2]) == process.pid and fields[0] != "Z":
                found.append((int(fields[19]), int(path.parent.name)))
    return [pid for _, pid in sorted(found)]


def published(run, endpoint):
    """The poses of a run, without waiting on for one that has failed."""
    while True:
        with suppress(TimeoutError):
            return (yield from subscribe(endpoint, timeout=5))
        assert run.poll() is None, run.stderr.read()


def instants(path):
    return [message for message in read_recording(path) if isinstance(message, Poses)]


def test_files_with_nothing_given(start):
    Path("poses.jsonl").write_text(EARLIER)
    endpoint = free_endpoint()
    with open("heard.txt", "w") as heard:
        listener = start("subscribe", endpoint, stdout=heard)
    outputs = ["--out", "poses.jsonl", "--report", "new/r.json", "--save-calibration", "own.toml"]
    run = start("run", FILES[0], *outputs, *FILES[1:], "--publish", endpoint)
    status, out, errors = finish(run)
    assert (status, out) == (0, ""), errors
    assert finish(listener)[0] == 0
    assert Path("heard.txt").read_bytes() == Path("poses.jsonl").read_bytes()
    poses, report = instants("poses.jsonl"), json.loads(Path("new/r.json").read_text())
    assert len(poses) == report["instants"] == len(Path(FILES[0]).read_text().splitlines())
    assert {instant.frame for instant in poses} == {"world"}
    assert report["people_per_instant"] > 1.5
    assert report["offsets"] == pytest.approx(dict.fromkeys(CAMERAS, 0), abs=0.04)
    assert list(read_calibration("own.toml")) == CAMERAS
    assert "Trust in the rig" in errors
    assert not list(Path().glob("*partial*"))


def test_a_launch_file_and_nodes_started_by_hand_agree_and_dont_collide(start):
    Path("run.toml").write_text(f'sources = {FILES}\nout = "launched.jsonl"')
    endpoint = free_endpoint()
    commands = [start("camera", name, "--fusion", endpoint) for name in FILES]
    by_hand = ["--listen", endpoint, "--out", "by-hand.jsonl"]
    commands += [start("fusion", *by_hand, "--cameras", ",".join(CAMERAS), *KNOWN)]
    commands += [start("run", "run.toml", *KNOWN)]
    assert [finish(command)[0] for command in commands] == [0] * 5
    assert Path("launched.jsonl").read_bytes() == Path("by-hand.jsonl").read_bytes()


def test_a_span_keeps_the_times_and_poses_of_the_whole_and_exports_leave_nothing_else(start):
    before = set(Path().iterdir())
    runs = [
        start("run", *FILES, *KNOWN, "--out=whole.jsonl"),
        start("run", *FILES, *KNOWN, "--start=2", "--end=0:06", "--out=part.jsonl"),
        start("run", *FILES, *KNOWN, "--start=2", "--end=0:06", "--out=part.CSV"),
    ]
    assert [finish(run)[0] for run in runs] == [0] * 3
    made = {path.name for path in set(Path().iterdir()) - before}
    assert made == {"whole.jsonl", "part.jsonl", "part.CSV"}
    whole, part = instants("whole.jsonl")[50:150], instants("part.jsonl")
    assert [poses.time for poses in part] == pytest.approx([poses.time for poses in whole])
    for ours, theirs in zip(part[10:-10], whole[10:-10], strict=True):
        assert np.abs(np.sort(ours.xyz[:, 0], 0) - np.sort(theirs.xyz[:, 0], 0)).max() < 0.02
    assert finish(start("export", "part.jsonl", "later.csv"))[0] == 0
    assert Path("later.csv").read_bytes() == Path("part.CSV").read_bytes()


def children(run):
    """The fusion node and the cameras, with any that restarted last."""
    return [*map(int, Path(f"/proc/{run.pid}/task/{run.pid}/children").read_text().split())]


def test_a_live_run_outlasts_its_nodes_and_loses_nothing(start):
    Path("poses.jsonl").write_text(EARLIER)
    endpoint, port = free_endpoint(), free_port()
    plain = start("-P", "-c", TEN_LINE_SUBSCRIBER, endpoint, program=sys.executable)
    outputs = ["--publish", endpoint, "--out", "poses.jsonl", "--save-keypoints", "2d"]
    run = start("run", *LIVE, *KNOWN, *outputs, "--metrics", str(port))
    world = (p for p in published(run, endpoint) if len(p.ids) and p.frame == "world")
    before = next(world)
    assert before.xyz.shape[1:] == (23, 3)
    assert finish(plain)[1] in ("world 23 True\n", "body 23 True\n")
    for victim in children(run)[:2]:  # fusion, and the camera that sets the time
        os.kill(victim, signal.SIGKILL)
    assert next(poses for poses in world if poses.epoch > before.epoch).captured > before.captured

    def all_live():
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics") as page:
            text = page.read().decode()
        return all(f'state{{camera="{name}",state="live"}} 1.0' in text for name in CAMERAS)

    until(all_live)
    assert "Frame: world" in finish(start("status", endpoint))[1]
    os.killpg(run.pid, signal.SIGINT)
    status, _, errors = finish(run)
    assert status == 130
    assert errors.count("starting it again") == 2
    assert "Trust in the rig" in errors
    assert Path("poses.jsonl").read_text() == EARLIER
    recorded = instants("poses.partial.jsonl")
    assert before.time in [poses.time for poses in recorded if poses.epoch == before.epoch]
    assert recorded[-1].epoch > before.epoch
    for name in CAMERAS:
        filmed = {frame.time: frame for frame in read_keypoints(f"{name}-long.jsonl", name)}
        kept = list(read_keypoints(f"2d/{name}.jsonl", name))
        assert kept[0].time < before.time < kept[-1].time
        assert all((frame.points == filmed[frame.time].points).all() for frame in kept)


def test_every_process_ends_with_a_killed_launcher(start):
    endpoint = free_endpoint()
    run = start("run", *LIVE, *KNOWN, "--publish", endpoint, "--out", "poses.jsonl")
    next(poses for poses in published(run, endpoint) if len(poses.ids))
    run.kill()
    assert finish(run)[0] == -9
    assert any(len(poses.ids) for poses in instants("poses.jsonl"))
    assert Path("poses.jsonl").read_text().endswith("}\n")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([FILES[0]], "only one source"),
        ([*FILES, "gone.mp4"], "gone.mp4: no such file"),
        ([*FILES, "junk.mp4"], "junk.mp4: it is not a video"),
        ([*FILES, "late-fault.jsonl"], "late-fault.jsonl, line 4"),
        ([*FILES, "--offset", "cam7=1"], "given for cam7"),
        ([*FILES, "--out", FILES[1]], "is an input"),
        ([*FILES, "--speed=rtsp://me:secret@127.0.0.1"], "arguments: --speed=rtsp://... "),
        ([*FILES, "--out", "poses.fbx"], "--out writes .jsonl, .bvh"),
        ([*FILES, "--start", "1:00"], "no frame from 60 s on"),
        ([*FILES, "--start", "3", "--end", "2"], "not before --end"),
        (["a.jsonl", "b.jsonl"], "no people were found"),
        ([*FILES, "--state", "b.jsonl"], "b.jsonl: "),
        (["a.jsonl", FILES[0]], "a: "),
    ],
)
def test_bad_input_gets_one_line_and_costs_nothing(start, arguments, cause):
    frames = [{"time": n / 25, "size": [9, 9], "layout": "coco17", "people": []} for n in range(3)]
    nobody = "".join(json.dumps(frame) + "\n" for frame in frames)
    contents = {"a.jsonl": nobody, "b.jsonl": nobody, "late-fault.jsonl": nobody + "?"}
    for name, text in (contents | {"junk.mp4": "junk", "poses.jsonl": EARLIER}).items():
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    status, _, errors = finish(start("run", *arguments, "--out=poses.jsonl", "--report=r.json"))
    assert status in (1, 2)
    assert cause in errors
    assert len(errors.splitlines()) == 1
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before


def test_detect_then_run_equals_run(start, shared):
    scene = shared / "data/scenes/studio"
    Path("rig.toml").write_bytes((scene / "reference.toml").read_bytes())
    for name in CAMERAS[:2]:
        with av.open(scene / f"{name}.mp4") as whole, av.open(f"{name}.mp4", "w") as clip:
            stream = clip.add_stream_from_template(whole.streams.video[0])
            for packet in islice(whole.demux(video=0), 40):
                packet.stream = stream
                clip.mux(packet)
        assert finish(start("detect", f"{name}.mp4", "--out", f"{name}.jsonl"))[0] == 0
    for suffix in ("mp4", "jsonl"):
        sources = f"cam0.{suffix}", f"cam1.{suffix}"
        assert finish(start("run", *sources, *KNOWN[:-1], f"--out=from-{suffix}.jsonl"))[0] == 0
    assert Path("from-mp4.jsonl").read_bytes() == Path("from-jsonl.jsonl").read_bytes()
