"""Live feeds, against real servers on loopback. The videos are tiny, and nothing is timed."""

import functools
import http.server
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress
from fractions import Fraction
from itertools import islice, pairwise
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from processes import free_port, until

from streamer import feeds, srt
from streamer.errors import PosecastError
from streamer.feeds import Feed, FeedClock
from streamer.stamps import frame_number, timecode
from streamer.urls import expanded, without_secrets

SECRET = "hunter2-hunter2"
H264 = "-c:v libx264 -preset ultrafast -tune zerolatency -g 5 -pix_fmt yuv420p"
RTSP_SERVER = ["/usr/bin/python3", str(Path(__file__).parents[1] / "benchmarks/rtsp_server.py")]


@pytest.fixture
def serve():
    started = []

    def serve(*command):
        if not shutil.which(command[0]):
            pytest.skip(f"needs {command[0]} for a server")
        quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, **quiet))
        return started[-1]

    yield serve
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def ffmpeg(serve):
    def ffmpeg(output, size="64x48", seconds=60, pace="-re"):
        picture = f"-f lavfi -i testsrc=s={size}:r=25 -t {seconds}"
        return serve("ffmpeg", *f"{pace} {picture} {output}".split())

    return ffmpeg


class Watched:
    """Reads a feed in a thread, until the test ends."""

    def __init__(self, url):
        self.feed, self.frames, self.over = Feed("cam", url), [], False
        note = self.feed._note
        self.feed._note = lambda trouble: 1 / 0 if self.over else note(trouble)
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with suppress(ZeroDivisionError):
            for frame in self.feed.frames():
                self.frames.append(frame)

    def more(self, count=5):
        seen = len(self.frames)
        until(lambda: len(self.frames) >= seen + count, 60)
        assert all(a.time < b.time for a, b in pairwise(self.frames[:]))
        return self.frames[seen : seen + count]


@pytest.fixture
def watch():
    watched = []
    yield lambda url: watched.append(Watched(url)) or watched[-1]
    for one in watched:
        one.over = True


@pytest.fixture
def web(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_rtsp_with_a_password_outlives_its_server(serve, ffmpeg, watch, tmp_path, caplog):
    video, port = tmp_path / "a.h264", str(free_port())
    ffmpeg(f"{H264} -x264-params aud=1 {video}", seconds=1, pace="").wait()
    command = *RTSP_SERVER, port, str(video), "0", "120", f"me:{SECRET}"
    server = serve(*command)
    if not server.stdout.readline():
        pytest.skip("needs GStreamer's RTSP server; see .ci/run")
    with pytest.raises(PosecastError, match="401"):
        next(Feed("cam", f"rtsp://me:wrong@127.0.0.1:{port}/live").frames(patient=False))
    watched = watch(f"RTSP://me:{SECRET}@127.0.0.1:{port}/live")
    assert watched.more()[0].size == (64, 48)
    server.kill()
    until(lambda: "refused" in watched.feed.trouble, 60)
    serve(*command)
    watched.more()
    assert "has a picture again" in caplog.text
    assert SECRET not in caplog.text


def test_rtmp(ffmpeg, watch):
    url = f"rtmp://127.0.0.1:{free_port()}/live/key"
    ffmpeg(f"{H264} -f flv -listen 1 {url}")
    first, second = watch(url).more(2)
    assert second.time - first.time == pytest.approx(0.04)


def test_udp_through_a_wrap_and_a_change_of_resolution(ffmpeg, watch):
    url, wrap = f"udp://127.0.0.1:{free_port()}", 2**33 / 90_000
    watched = watch(url)
    server = ffmpeg(f"{H264} -muxdelay 0 -output_ts_offset {wrap - 2} -f mpegts {url}")
    until(lambda: watched.more(1)[0].stamp.timestamp < 60)
    server.kill()
    ffmpeg(f"{H264} -f mpegts {url}", size="96x64")
    until(lambda: watched.more(1)[0].size == (96, 64))
    assert watched.frames[-1].time < 100


def test_srt_keeps_its_timestamps_and_hides_its_passphrase(ffmpeg, watch, monkeypatch):
    url = f"srt://127.0.0.1:{free_port()}?passphrase={SECRET}"
    coding = "-c:v mpeg2video -g 5 -timecode 10:00:00:00 -muxdelay 0 -output_ts_offset 5000"
    ffmpeg(f"{coding} -f mpegts {url}&mode=listener")
    try:
        srt.check()
    except PosecastError as error:
        pytest.skip(str(error))
    commands, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda c, **k: commands.append(c) or popen(c, **k))
    for frame in watch(url).more(12)[6:]:
        number, _ = frame_number(frame.stamp.timecode, Fraction(25))
        assert number / 25 - 36_000 == pytest.approx(frame.stamp.timestamp - 5000, abs=0.001)
    assert commands
    assert SECRET not in str(commands)


def test_srt_says_what_to_install(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(PosecastError, match="apt install ffmpeg"):
        feeds.check("srt://127.0.0.1:9")


def test_hls_is_spread_over_its_segments(ffmpeg, watch, web, tmp_path):
    ffmpeg(f"{H264} -f hls -hls_time 0.4 {tmp_path}/live.m3u8")
    until((tmp_path / "live.m3u8").exists)
    watched, began = watch(f"{web}/live.m3u8"), time.monotonic()
    frames = watched.more(25)
    assert frames[-1].time - frames[0].time >= 0.95
    assert time.monotonic() - began >= 0.9


def encoded(path, count, **options):
    rng = np.random.default_rng(0)
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream("mpeg2video", 25, width=64, height=48, gop_size=5)
        for _ in range(count):
            pixels = rng.integers(0, 255, (48, 64, 3), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    return path.read_bytes()


def test_a_finished_recording_plays_once(web, tmp_path):
    encoded(tmp_path / "a.mp4", 8, movflags="faststart")
    times = [frame.time for frame in islice(Feed("cam", f"{web}/a.mp4").frames(), 20)]
    assert times == pytest.approx(np.arange(8) / 25)


def test_a_silent_server_and_then_corrupt_packets(watch, tmp_path, monkeypatch):
    monkeypatch.setattr(feeds, "OPENING", 0.3)
    data = np.frombuffer(encoded(tmp_path / "a.ts", 100), np.uint8).copy()
    with socket.create_server(("127.0.0.1", 0)) as server:
        watched = watch(f"tcp://127.0.0.1:{server.getsockname()[1]}")
        until(lambda: watched.feed.trouble == "no answer in time", 60)
        data[np.random.default_rng(0).integers(5000, len(data), 300)] = 0
        server.settimeout(20)
        for _ in range(20):  # the first connections in the queue have been given up
            with server.accept()[0] as client, suppress(OSError):
                for piece in np.array_split(data, 25):
                    client.sendall(piece)
                    time.sleep(0.04)
            if len(watched.frames) > 20:
                break
    assert len(watched.frames) > 20
    watched.more(0)


def test_a_webcam_that_is_unplugged_and_plugged_in(monkeypatch):
    reads, asked = iter([1, 1, 0, 0, 1]), {}

    class Capture:
        set, release = staticmethod(asked.__setitem__), staticmethod(list)
        get = staticmethod(lambda _: 0.0)
        read = staticmethod(lambda: (next(reads), np.full((4, 6, 3), (255, 0, 0), np.uint8)))

    monkeypatch.setattr(cv2, "VideoCapture", lambda _: Capture)
    frames = list(islice(Feed("cam", "webcam:0", 50, (1920, 1080)).frames(), 3))
    assert frames[2].time - frames[1].time > 0.25
    assert frames[2].rgb()[0, 0].tolist() == [0, 0, 255]
    assert sorted(asked.values()) == [50, 1080, 1920]


@pytest.mark.parametrize("jump", [-95443.7, -3.0, 3.0, 1e6])
def test_a_jump_of_the_timestamps_leaves_no_trace(jump):
    clock, late = FeedClock(), np.random.default_rng(0).uniform(0, 0.02, 60)
    times = [clock.tick(n / 25 + jump * (n > 30), 7 + n / 25 + late[n]) for n in range(60)]
    assert times == pytest.approx(np.arange(60) / 25)


def test_a_stall_keeps_the_timestamps_and_a_new_session_keeps_the_delay():
    clock = FeedClock()
    stalled = [clock.tick(n / 25, max(n / 25, 3 * (n > 10))) for n in range(100)]
    assert stalled == pytest.approx(np.arange(100) / 25)
    assert clock.tick(0.0, 20.01, reconnected=True) == pytest.approx(20)


@given(st.lists(st.tuples(st.none() | st.floats(-1e10, 1e10), st.floats(0, 9), st.booleans())))
def test_a_feeds_times_always_increase(ticks):
    clock, arrivals = FeedClock(), np.cumsum([wait for _, wait, _ in ticks])
    times = [clock.tick(own, at, new) for (own, _, new), at in zip(ticks, arrivals, strict=True)]
    assert all(a < b for a, b in pairwise(times))


@given(st.integers(0, 2_000_000), st.sampled_from([(25, False), (30, True), (60, True)]))
def test_timecodes_count_both_ways(number, kind):
    rate = 1000 * kind[0] / (1000 + kind[1])
    assert frame_number(timecode(number, rate, kind[1]), rate) == (number, kind[1])
    assert timecode(1800, 30000 / 1001, True) == "00:01:00;02"


@pytest.mark.parametrize(
    "text",
    [
        "rtsp://me:{}@host/a",
        "rtsp://me:p@{}/x@host/a",
        "rtsp:/me:{}@host",
        "me:{}@host/a",
        "--source=rtmp://host/live/{}",
        "srt://host:9?passphrase={}",
        "rtps://host/a?token={}",
    ],
)
def test_what_the_user_typed_is_quoted_without_secrets(text):
    told = without_secrets(f"{text.format(SECRET)} is unknown at tcp://127.0.0.1:5555")
    assert SECRET not in told
    assert told.endswith(" is unknown at tcp://127.0.0.1:5555")


@given(st.text("srtp:/${}A_\n'@", max_size=20))
def test_any_url_is_refused_or_one_line(rest):
    with suppress(PosecastError):
        assert "\n" not in expanded(f"srt://{rest}")


def test_a_password_can_come_from_the_environment(monkeypatch):
    with pytest.raises(PosecastError, match="variable GOAL_PASSWORD"):
        expanded("rtsp://me:${GOAL_PASSWORD}@127.0.0.1/a")
    monkeypatch.setenv("GOAL_PASSWORD", SECRET)
    assert expanded("rtsp://me:${GOAL_PASSWORD}@127.0.0.1/a") == f"rtsp://me:{SECRET}@127.0.0.1/a"
