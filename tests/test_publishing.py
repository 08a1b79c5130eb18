"""Published messages, subscribers and recordings."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import zmq

from streamer import PosecastError, Poses, Status, read_recording, sockets, subscribe, subscribe_all
from streamer.messages import CameraStatus
from streamer.recording import Recorder, to_line
from streamer.sockets import ANY_PORT, Publisher, close_socket, endpoint, open_socket
from streamer.wire import to_map

STATUS = Status("world", "good", ["Fine."], {"a": CameraStatus(3, np.float32(1.5), np.True_)})
END = Status("world", "good", ended=True)


def poses(seconds=0.0, captured=None, people=2):
    xyz = np.arange(people * 69).reshape(people, 23, 3) / 8
    xyz[:, 3] = np.nan
    score = np.full((people, 23), 0.3, np.float32)
    return Poses(seconds, 0, "world", np.arange(people), xyz, score, captured)


@pytest.fixture
def publisher():
    with closing(Publisher(ANY_PORT)) as publisher:
        yield publisher


def until_heard(publisher, hear):
    """Publish a status until `hear` returns: a subscription takes a moment to arrive."""
    with ThreadPoolExecutor(1) as pool:
        heard = pool.submit(hear)
        while not heard.done():
            publisher.send(to_map(STATUS))
            time.sleep(0.01)
        return heard.result()


def test_poses_are_plain_types_with_null_for_unknown_joints():
    fields = json.loads(json.dumps(to_map(poses(captured=5.0)), allow_nan=False))
    person = fields.pop("people")[1]
    assert fields == dict(topic="poses", version=1, time=0, epoch=0, frame="world", captured=5)
    assert (person["id"], person["xyz"][3], person["score"][0]) == (1, None, 0.3)
    assert "captured" not in to_map(poses())
    assert "people" not in to_map(STATUS)


def test_a_recording_reads_back_up_to_its_last_whole_line(tmp_path):
    path = tmp_path / "poses.jsonl"
    with closing(Recorder(path)) as recorder:
        for fields in (to_map(poses()), to_map(STATUS)):
            recorder.send(fields)
    path.write_bytes(path.read_bytes() + to_line(to_map(poses()))[:99])
    found, status = read_recording(path)
    np.testing.assert_array_equal(found.xyz, poses().xyz)
    assert status == STATUS


@pytest.mark.parametrize(
    ("change", "cause"), [({"version": 2}, "newer posecast"), ({"topic": "Poses"}, "a topic of")]
)
def test_a_recording_is_never_read_in_part(tmp_path, change, cause):
    (tmp_path / "poses.jsonl").write_bytes(to_line(to_map(poses()) | change))
    with pytest.raises(PosecastError, match=f"line 1: .*{cause}"):
        list(read_recording(tmp_path / "poses.jsonl"))


def test_a_slow_subscriber_gets_every_instant_of_files(publisher):
    messages = subscribe_all(publisher.endpoint, timeout=20)
    assert until_heard(publisher, lambda: next(messages)) == STATUS
    publisher.wait_for_subscribers()
    fields = to_map(poses(people=8))

    def publish():
        for number in range(3000):
            publisher.send(fields | {"time": number})
        publisher.send(to_map(END))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(publish)
        time.sleep(0.5)
        times = [message.time for message in messages if isinstance(message, Poses)]
    assert times == list(range(3000))


def test_a_subscriber_that_never_reads_does_not_stop_a_run(publisher, monkeypatch):
    monkeypatch.setattr(sockets, "PATIENCE_MS", 50)
    monkeypatch.setattr(sockets, "LINGER_MS", 0)
    stuck = open_socket(zmq.SUB, publisher.endpoint, bind=False, subscribe=b"")
    until_heard(publisher, stuck.recv_multipart)
    publisher.wait_for_subscribers()
    for _ in range(1000):
        publisher.send({"topic": "poses", "padding": bytes(100_000)})
    assert len(sockets.waiting(stuck, 20, 1)) == 1
    close_socket(stuck)


def test_a_slow_subscriber_skips_stale_live_poses_and_junk(publisher):
    messages = subscribe_all(publisher.endpoint, timeout=20)
    until_heard(publisher, lambda: next(messages))
    publisher.send({"topic": "poses", "version": 1, "people": 3})
    publisher.send({"topic": "of a later release", "version": 9})
    for message in (*(poses(seconds, captured=seconds) for seconds in (1, 2, 9, 9.5)), END):
        publisher.send(to_map(message))
    publisher.close()
    time.sleep(0.5)
    assert [message.time for message in messages if isinstance(message, Poses)] == [9, 9.5]


def test_silence_times_out(publisher):
    with pytest.raises(TimeoutError):
        next(subscribe(publisher.endpoint, timeout=0.01))


@pytest.mark.parametrize("text", ["5555", ":5555", "localhost:5555", "TCP://LocalHost:5555/"])
def test_endpoints_default_to_loopback(text):
    assert endpoint(text) == "tcp://127.0.0.1:5555"


def test_an_endpoint_that_is_taken(publisher, tmp_path):
    with pytest.raises(PosecastError, match="already in use"):
        Publisher(publisher.endpoint)
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(PosecastError, match="would replace the file"):
        Publisher(f"ipc://{tmp_path}/notes")
