"""The camera link, over real sockets on loopback."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import msgpack
import numpy as np
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st
from processes import until

from nodes.camera.node import _Newest
from streamer import uplink
from streamer.errors import PosecastError
from streamer.inbox import BURST, Inbox, Peer
from streamer.limits import MAX_BYTES, MAX_PEOPLE, MAX_RATE
from streamer.link import MAX_BATCH, Batch, End, Hello, Refusal, pack, unpack
from streamer.messages import Keypoints
from streamer.sockets import ANY_PORT, close_socket, open_socket
from streamer.spool import Spool
from streamer.text import PARSE_ERRORS


def frame(seconds, people=1, captured=None):
    points = np.random.default_rng(people).random((people, 23, 3), np.float32)
    return Keypoints("cam", seconds, (640, 480), points, captured)


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def inbox(stack):
    return stack.enter_context(closing(Inbox(ANY_PORT)))


def serve(inbox, work):
    """Listen while `work` runs in a thread."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(work)
        while not future.done():
            inbox.listen(0.005)
        return future.result()


@pytest.fixture
def node(inbox, stack):
    """Makes bare sockets, as functions that send messages and give fusion's first answer."""

    def connect():
        socket = open_socket(zmq.DEALER, inbox.endpoint, bind=False, rcvtimeo=20_000)
        stack.callback(close_socket, socket)

        def ask(*messages):
            for message in messages:
                socket.send(message if isinstance(message, bytes) else pack(message))
            return unpack(serve(inbox, socket.recv))

        return ask

    return connect


def hello(name="cam", live=True, new=True, version=1):
    return Hello(version, name, live, new, None, 0.0)


def test_a_file_arrives_whole_and_spools_without_loss(inbox, stack):
    frames = [frame(number / 25, number % 4) for number in range(3000)]
    link = stack.enter_context(closing(uplink.FileUplink(inbox.endpoint, "cam")))
    serve(inbox, lambda: link.send_all(frames))
    spool = stack.enter_context(closing(Spool("cam")))
    for _, batch in inbox.batches():
        spool.append(batch)
    assert inbox.peers["cam"].ended
    for sent, one, other in zip(frames, spool.read(), spool.read(), strict=True):
        assert sent.time == one.time == other.time
        assert sent.points.tobytes() == one.points.tobytes()


def test_a_lost_frame_of_a_file_is_noticed(inbox, node):
    ask = node()
    ask(hello(live=False))
    answer = ask(Batch.of(0, [frame(0)]), End(2))
    assert "lost" in answer.reason
    assert not inbox.peers["cam"].ended


def test_captured_is_put_on_fusions_clock(inbox, stack, monkeypatch):
    ahead = SimpleNamespace(**vars(time) | {"time": lambda: time.time() + 3600})
    monkeypatch.setattr(uplink, "time", ahead)
    link = stack.enter_context(closing(uplink.LiveUplink(inbox.endpoint, "cam")))
    now, link.feed = time.time() - 2, True
    serve(inbox, lambda: (link.join(), link.send(0, frame(0), now + 3600), link.end(1)))
    assert inbox.fresh()[0].captured == pytest.approx(now, abs=0.5)


def test_a_live_backlog_gives_way_to_the_newest_and_drops_are_counted(inbox, node):
    ask = node()
    ask(hello())
    now = time.time() - 2
    ask(*(Batch.of(n, [frame(n * 0.3, captured=now + n * 0.3)]) for n in (0, 1, 3, 4)), End(5))
    assert [kept.time for kept in inbox.fresh()] == [3 * 0.3, 4 * 0.3]
    assert inbox.peers["cam"].dropped == 3


def test_a_slow_camera_takes_the_newest_frame_and_then_the_sources_error():
    def frames():
        yield from "abc"
        raise PosecastError("broke off")

    newest = _Newest(frames(), keep=1)
    newest._reading.exception(20)
    assert newest.take(0)[:2] == (2, "c")
    with pytest.raises(PosecastError, match="broke off"):
        newest.exhausted()


def test_a_restarted_camera_takes_over_its_name(inbox, node):
    old, new = node(), node()
    old(hello())
    old(Batch.of(0, [frame(50, captured=time.time())]), hello(new=False))
    inbox.fresh()
    new(hello())
    new(Batch.of(0, [frame(0, captured=time.time())]), hello(new=False))
    old(Batch.of(1, [frame(51, captured=time.time())]), hello(new=False))
    assert [kept.time for kept in inbox.fresh()] == [0]
    assert "taken its name" in old(hello(new=False)).reason


def test_cameras_that_dont_fit_are_told_why(node):
    assert not isinstance(node()(hello()), Refusal)
    assert "--realtime" in node()(hello("file", live=False)).reason
    assert "another release" in node()(hello("new", version=2)).reason


def test_invalid_messages_are_counted_and_dropped(inbox, node):
    ask = node()
    ask(hello())
    good = msgpack.unpackb(pack(Batch.of(0, [frame(0, captured=time.time())])))
    changes = [
        {"points": np.full(69, np.nan, "<f4").tobytes()},
        {"points": np.full(69, 2, "<f4").tobytes()},
        {"points": b"123"},
        {"points": b""},
        {"frames": [[float("nan"), [640, 480], 1, 1.0]]},
        {"frames": [[0.0, [640, 480], 1, None]]},
        {"topic": "other"},
    ]
    bad = [b"", b"\xc1", *(msgpack.packb(good | change) for change in changes)]
    assert ask(*bad, msgpack.packb(good), End(1)) == End(1)
    assert (inbox.invalid, len(inbox.fresh())) == (len(bad), 1)


def test_a_frame_from_the_future_or_the_distant_past_misleads_nobody(inbox, node):
    ask = node()
    ask(hello())
    ask(Batch.of(0, [frame(0, captured=1.0)]), hello(new=False))
    assert inbox.fresh() == []
    ask(Batch.of(1, [frame(1, captured=9e9)]), hello(new=False))
    assert inbox.fresh()[0].captured <= time.time()


def test_hints_reach_their_camera_once_as_boxes(inbox, stack):
    link = stack.enter_context(closing(uplink.LiveUplink(inbox.endpoint, "cam")))
    link.feed = True
    serve(inbox, link.join)
    people = np.zeros((2, 23, 3), np.float32)
    people[1, :2] = (10, 20, 1), (15, 60, 0.5)
    inbox.hint("cam", people)
    until(lambda: link.hints() == [(10, 20, 5, 40)], 20)
    assert link.hints() == []


def test_a_flood_is_cut_to_the_limit_of_rate(monkeypatch):
    peer, taken = Peer("cam", b"", None, heard=0.0), 0
    for number in range(20 * MAX_RATE):  # in two seconds
        monkeypatch.setattr(time, "monotonic", lambda number=number: number / (10 * MAX_RATE))
        with suppress(ValueError):
            peer.hear(1)
            taken += 1
    assert taken == pytest.approx(BURST + 2 * MAX_RATE, abs=2)


def test_a_restarted_fusion_node_learns_the_runs_start_from_a_camera(inbox, node):
    again = Hello(1, "cam", True, False, None, 0.0, start=1234.5)
    assert node()(Batch.of(7, [frame(0, captured=1.0)]), again).start == 1234.5


@given(start=st.integers(0, 120), junk=st.binary(min_size=1, max_size=4))
def test_a_damaged_batch_is_refused_or_valid(start, junk):
    clean = pack(Batch.of(0, [frame(0)]))
    with suppress(*PARSE_ERRORS):
        (found,) = unpack(clean[:start] + junk + clean[start + len(junk) :]).keypoints("cam")
        assert np.isfinite(found.points).all()


def test_the_largest_batch_fits_in_a_message():
    assert len(pack(Batch.of(0, [frame(0, MAX_PEOPLE)] * MAX_BATCH))) < MAX_BYTES
