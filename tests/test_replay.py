"""Recordings, published again."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from processes import free_endpoint
from recordings import TIMES, instants, record, same, walkers
from scenes import ring
from test_publishing import STATUS

from nodes import processes, replay, sharing
from streamer import Avatars, Cameras, PosecastError, Poses, Status, subscribe_all
from streamer.wire import from_map

POSECAST = str(Path(sys.executable).with_name("posecast"))


@contextmanager
def running(*words, **options):
    with subprocess.Popen([*map(str, words)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def replaying(recording, endpoint, *options):
    return running(POSECAST, "replay", recording, "--publish", endpoint, "--wait", *options)


@pytest.fixture
def recording(tmp_path):
    rig, poses = Cameras(0, 0, {"goal": ring(1)[0]}), list(instants(walkers(2)))
    return record(tmp_path / "poses.jsonl", [poses[0], rig, *poses[1:50], rig, *poses[50:]])


@pytest.fixture
def played(monkeypatch):
    """Replays on a clock that never waits, and gives each message with when it was sent."""
    now, sent = [0.0], []

    def sleep(seconds):
        now[0] += max(seconds, 1e-6)

    clock = SimpleNamespace(monotonic=lambda: now[0], time=lambda: 5000 + now[0], sleep=sleep)
    monkeypatch.setattr(replay, "time", clock)
    monkeypatch.setattr(replay.Publisher, "send", lambda _, m: sent.append((now[0], from_map(m))))
    monkeypatch.setattr(processes, "narrate", lambda: None)

    def play(recording, kind=Poses, **options):
        sent.clear()
        sharing.replay(recording, "tcp://127.0.0.1:*", **options)
        return [(at, message) for at, message in sent if isinstance(message, kind)]

    return play


def test_a_subscriber_gets_it_all_and_the_end(recording):
    with replaying(recording, endpoint := free_endpoint(), "--speed", 1000) as process:
        messages = list(subscribe_all(endpoint, 60, also=["avatars"]))
        assert process.wait(60) == 0
    poses = [message for message in messages if isinstance(message, Poses)]
    same([message.xyz for message in poses], walkers(2))
    same([message.time for message in messages if isinstance(message, Avatars)], TIMES)
    assert isinstance(messages[0], Status)
    assert (messages[0].state, messages[0].ended, messages[-1].ended) == ("world", False, True)


def test_a_loop_has_new_epochs_and_greets_latecomers_until_it_is_stopped(recording):
    endpoint = free_endpoint()
    with replaying(recording, endpoint, "--loop", "--speed", 50, "--start", 2.5) as process:
        poses = (m for m in subscribe_all(endpoint, 60) if isinstance(m, Poses))
        laps = [(message.epoch, message.time) for message in islice(poses, 36)]
        same(laps, [(lap, seconds) for lap in range(3) for seconds in TIMES[63:]])
        poses.close()
        assert {Status, Cameras} <= set(map(type, islice(subscribe_all(endpoint, 60), 200)))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0


@pytest.mark.parametrize("speed", [0.5, 1, 4])
def test_pace(recording, played, speed):
    sent = np.array([at for at, _ in played(recording, speed=speed)])
    same(sent - sent[0], TIMES / speed)


def test_a_start_opens_with_the_cameras(recording, played):
    (_, rig), (_, first), *_ = played(recording, Poses | Cameras, start="0:01.5")
    assert (list(rig.cameras), first.time) == (["goal"], 1.52)


def test_live_poses_are_captured_anew_and_long_gaps_are_cut(tmp_path, played):
    poses = [replace(p, captured=1.0) for p in instants(walkers()[:4], [0, 0.04, 600, 0])]
    poses[-1] = replace(poses[-1], epoch=1)
    recording = record(tmp_path / "a.jsonl", [STATUS], poses)
    sent, heard = zip(*played(recording), strict=True)
    same(np.diff(sent), [0.04, replay.GAP, 0.04])
    same([message.captured for message in heard], np.add(sent, 5000))
    assert played(recording, Status)[0][1] == STATUS


def test_a_recording_that_was_cut_short_ends_all_the_same(recording, played):
    recording.write_bytes(b"\xef\xbb\xbf" + recording.read_bytes().replace(b"\n", b"\r\n")[:-300])
    *poses, (_, last) = played(recording, Poses | Status)
    assert (len(poses), last.ended) == (74, True)


def test_refusals(recording, played, tmp_path):
    (tmp_path / "keypoints.jsonl").write_text('{"time": 0, "size": [9, 9], "people": []}\n')
    lines = recording.read_text().splitlines(keepends=True)
    lines[30] = lines[30].replace('"world"', '"moon"')
    (tmp_path / "damaged.jsonl").write_text("".join(lines))
    for cause, path, options in [
        ("No such file", tmp_path / "absent.jsonl", {}),
        ("not a recording", tmp_path / "keypoints.jsonl", {}),
        ("holds no instants", record(tmp_path / "empty.jsonl"), {}),
        ("moon", tmp_path / "damaged.jsonl", {}),
        ("ends at 2.96 s", recording, {"start": "3"}),
        ("start is 'soon'", recording, {"start": "soon"}),
        ("--speed is 0", recording, {"speed": 0}),
        ("--speed is nan", recording, {"speed": np.nan}),
    ]:
        with pytest.raises(PosecastError, match=cause):
            played(path, **options)
