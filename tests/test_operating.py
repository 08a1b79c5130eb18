"""What keeps a run going and its work safe: status, state, recordings and the journal."""

import json
import resource
import signal
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from processes import until
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families
from test_link import frame, hello
from test_publishing import STATUS, poses, until_heard

from nodes.board import table
from nodes.health import with_health
from nodes.metrics import Metrics
from nodes.onair import OnAir
from nodes.options import Options
from nodes.outlet import Outcome, Outlet
from nodes.outputs import Outputs
from nodes.state import State, StateFile
from streamer import PosecastError, Poses, Status, client, read_recording, subscribe_all
from streamer.inbox import Arrival, Inbox, Peer
from streamer.keypoints import read_keypoints
from streamer.recording import Recorder, to_line
from streamer.sockets import ANY_PORT, Publisher
from streamer.uplink import LiveUplink
from streamer.wire import from_map, to_map


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("POSECAST_CACHE", str(tmp_path / "cache"))


@contextmanager
def room_for(size):
    """A disk that is full once a file has so many bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


def times(path):
    return [message.time for message in read_recording(path) if isinstance(message, Poses)]


def test_a_full_disk_costs_a_live_run_only_the_lines_that_found_no_room(caplog):
    caplog.set_level("ERROR")
    with ExitStack() as stack:
        outlet = Outlet(Options(out=(Path("a.jsonl"),)), stack)
        outlet.outcome.live = True
        with room_for(5 * len(to_line(to_map(poses()))) // 2):
            outlet.send(*map(poses, range(5)))
        assert times("a.jsonl") == [0, 1]
        outlet.send(poses(5), STATUS)
        assert (times("a.jsonl"), outlet.outcome.instants) == ([0, 1, 5], 6)
        assert "lack 3 lines" in outlet.outcome.status.reasons[-1]
        outlet.outcome.live = False
        with pytest.raises(PosecastError, match=r"a\.jsonl"), room_for(1):
            outlet.send(poses(6))


def test_a_recording_goes_on_after_a_line_that_a_kill_cut_short():
    Path("a.jsonl").write_bytes(to_line(to_map(poses(0))) + to_line(to_map(poses(1)))[:99])
    with closing(Recorder(Path("a.jsonl"))) as recorder:
        recorder.send(to_map(poses(2)))
    assert times("a.jsonl") == [0, 2]


def test_a_live_recording_never_costs_an_earlier_one():
    for seconds in range(3):
        with Outputs([]) as outputs:
            outputs.reserve(Path("a.jsonl"), "poses").write_bytes(to_line(to_map(poses(seconds))))
            (outputs.reserve_folder(Path("2d")) / "cam.jsonl").touch()
            outputs.commit(keep_earlier=True)
    assert [times(f"a{name}.jsonl") for name in (".earlier", ".earlier-2", "")] == [[0], [1], [2]]
    assert len(list(Path().glob("2d*/cam.jsonl"))) == 3


def test_recorded_keypoints_stay_in_their_folder_and_in_order_through_a_restart():
    Path("2d").mkdir()
    for life in ([0, 1], [1, 0.5, 2]):
        with ExitStack() as stack:
            outlet = Outlet(Options(save_keypoints=Path("2d")), stack)
            for seconds in life:
                outlet.keep(replace(frame(seconds), camera="../up"))
    (path,) = Path().rglob("*.jsonl")
    assert path.parent.name == "2d"
    assert [kept.time for kept in read_keypoints(path, "cam")] == [0, 1, 2]


def test_a_state_comes_back_and_no_other_file_is_taken_for_one():
    state = State(cameras=("a", "b"), epoch=3, calibration={"version": 1})
    with closing(StateFile(Path("new/state.json"))) as file:
        assert file.read() == State()
        file.save(state)
    assert file.read() == state
    for text, cause in {'{"version": 1}': "not a state", '{"posecast_state": 2}': "newer"}.items():
        file.path.write_text(text)
        with pytest.raises(PosecastError, match=cause):
            file.read()


@given(start=st.integers(0, 80), junk=st.binary(max_size=3))
def test_a_damaged_state_is_refused_or_valid(tmp_path_factory, start, junk):
    path = tmp_path_factory.getbasetemp() / "state.json"
    clean = json.dumps({"posecast_state": 1, "cameras": ["a"], "epoch": 12, "tally": [1, 2, 3]})
    path.write_bytes(clean[:start].encode() + junk + clean[start + 1 :].encode())
    with suppress(PosecastError):
        assert StateFile(path).read().epoch >= 0


def test_live_fusion_resumes_from_its_state_and_outlasts_its_own_faults(monkeypatch):
    resumed = []

    class Fragile:
        cameras = frozenset()
        status, poll, flush = lambda _: STATUS, lambda *_: [], lambda _: []
        poses_time = None
        hints = staticmethod(lambda _: np.zeros((0, 23, 3)))

        def __init__(self, *_, resume):
            resumed.append(resume)

        def snapshot(self):
            return {"life": len(resumed)}

        def push(self, keypoints):
            return [poses(1 / keypoints.time)]

    def play(link):
        link.feed = True
        link.join()
        for number, seconds in enumerate([1, 0, 0.5]):
            link.send(number, frame(seconds), time.time())
            until(lambda n=number: outlet.outcome.instants + len(resumed) > n + 1, 20)
        link.end(3)

    monkeypatch.setattr("nodes.fusion.live.Fusion", Fragile)
    monkeypatch.setattr("nodes.onair.background_worker", lambda *_: ExitStack())
    options = Options(out=(Path("a.jsonl"),), state=Path("state.json"))
    options.state.write_text('{"posecast_state": 1, "epoch": 5, "calibration": {"life": 0}}')
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        inbox, outlet = stack.enter_context(closing(Inbox(ANY_PORT))), Outlet(options, stack)
        pool.submit(play, stack.enter_context(closing(LiveUplink(inbox.endpoint, "cam"))))
        OnAir(options, None, ["cam"], inbox, outlet, again=False).run()
    assert resumed == [{"life": 0}, {"life": 1}]
    assert [m.epoch for m in read_recording("a.jsonl") if isinstance(m, Poses)] == [5, 6]


def health():
    now = time.monotonic()
    steady, lossy = (deque(Arrival(now, 0.012, n * k) for n in range(50)) for k in (0, 1))
    dark = hello()
    dark.trouble = "Connection refused"
    peers = [
        Peer("live", b"", None, hello=hello(), arrivals=steady),
        Peer("degraded", b"", None, hello=hello(), arrivals=lossy),
        Peer("no picture", b"", None, hello=dark),
        Peer("away", b"", None, hello=hello(), heard=now - 9),
        Peer("ended", b"", None, hello=hello(), ended=True),
    ]
    inbox = SimpleNamespace(peers={peer.name: peer for peer in peers}, invalid=2)
    return with_health(Status("world", "good", ['A "b"\n\x1b[2J.']), inbox, ["absent"])


def test_status_tells_each_cameras_state():
    status = health()
    assert [camera.state for camera in status.cameras.values()] == list(status.cameras)
    assert (status.cameras["live"].rate, status.cameras["live"].latency) == (25, 0.012)
    assert from_map(to_map(status)) == status
    lines = table(status)
    assert lines[2].split() == ["live", "live", "25.0", "0", "12", "+0.000", "-"]
    assert "no picture: Connection refused" in lines
    assert "\x1b" not in "".join(lines)


def test_metrics_hold_the_status_and_its_text_stays_text():
    status = health()
    with closing(Metrics("tcp://127.0.0.1:0", Outcome(status=status))) as metrics:
        families = text_string_to_metric_families(generate_latest(metrics).decode())
        found = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert found["posecast_camera_latency_seconds", "live"] == 0.012
    assert found["posecast_rig_reason", status.reasons[0]] == found["posecast_rig_state", "world"]
    assert found["posecast_invalid_messages_total",] == 2


def test_a_late_subscriber_gets_the_status_and_the_rig_at_once():
    with ExitStack() as stack, ThreadPoolExecutor(1) as pool:
        outlet = Outlet(Options(publish=ANY_PORT), stack)
        outlet.send(STATUS, replace(poses(7), cameras={}))
        heard = pool.submit(list, islice(subscribe_all(outlet._publisher.endpoint, 20), 2))
        while not heard.done():
            outlet.welcome()
            time.sleep(0.01)
        assert (heard.result()[0], heard.result()[1].time) == (STATUS, 7)


def test_a_subscriber_that_paused_gets_none_of_the_old_poses(monkeypatch):
    monkeypatch.setattr(client, "LONG_PAUSE", 0.3)
    with closing(Publisher(ANY_PORT)) as publisher:
        messages = subscribe_all(publisher.endpoint, timeout=20)
        until_heard(publisher, lambda: next(messages))
        publisher.send(to_map(poses(1, captured=1)))
        next(message for message in messages if isinstance(message, Poses))
        for message in (poses(2, captured=2), poses(3, captured=3), STATUS):
            publisher.send(to_map(message))
        time.sleep(0.5)
        assert next(messages) == STATUS
