"""The viewer as a real process, in a headless browser, and the previews that it asks for."""

import base64
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from http.client import HTTPConnection
from itertools import count, takewhile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock
from urllib.parse import urlsplit

import cv2
import numpy as np
import pytest
import showing
from processes import DEADLINE, until
from scenes import Scene, crowd, ring
from showing import IDS, MARKUP, RATE, RIG, SIZE, STATUS, grey, places

from calibration.files import write_calibration
from nodes.camera import node
from nodes.camera.previews import thumbnail
from nodes.viewer.commands import view
from nodes.viewer.figures import PALETTE
from streamer.errors import PosecastError
from streamer.frame import Frame
from streamer.inbox import Inbox
from streamer.keypoints import write_keypoints
from streamer.messages import Cameras, Preview, Status
from streamer.sockets import ANY_PORT, Publisher
from streamer.wire import to_map

POSECAST = str(Path(sys.executable).with_name("posecast"))
WINDOW = {"width": 1100, "height": 480}
SCENE = {"x": 370, "y": 0, "width": 360, "height": 480}  # between the panels
PATIENCE = 120  # seconds
DIGITS = re.compile(r"^\d+$")
GREEN = Frame.from_rgb(np.full((720, 1280, 3), (20, 120, 20), np.uint8))


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return showing.write_all(tmp_path_factory.mktemp("samples"))


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        options = ["--enable-unsafe-swiftshader"]  # WebGL without a graphics card
        with closing(driver.chromium.launch(executable_path=program, args=options)) as browser:
            yield browser


@pytest.fixture
def page(browser):
    """A tab, whose page must ask only its own server for anything, and open no dialog."""
    context = browser.new_context(viewport=WINDOW)
    page, asked, faults = context.new_page(), [], []
    page.set_default_timeout(1000 * PATIENCE)
    context.on("request", lambda request: asked.append(request.url))
    page.on("websocket", lambda websocket: asked.append(websocket.url))
    page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", faults.append)
    yield page
    context.close()
    assert not faults
    (server,) = {urlsplit(url).netloc for url in asked if not url.startswith(("blob:", "data:"))}
    assert server.startswith("127.0.0.1:")


@pytest.fixture
def serve():
    """Starts a command, and gives it with its viewer's address."""
    started = []

    def serve(*arguments):
        pipes = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        process = subprocess.Popen([POSECAST, *arguments], start_new_session=True, **pipes)
        started.append(process)
        line = process.stderr.readline()
        assert line.startswith("Viewer: http://127.0.0.1:"), line
        return process, line.split()[1]

    yield serve
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def visit(page, url):
    page.goto(url)
    page.add_style_tag(content=".mantine-Notification-root {display: none}")  # of software WebGL


def interrupted(process):
    os.killpg(process.pid, signal.SIGINT)
    errors = process.communicate(timeout=DEADLINE)[1]
    assert "Traceback" not in errors, errors
    return process.returncode


def decoded(data):
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def in_scene(page, people):
    """Each one's pixels in the 3D scene, as the browser has drawn it."""
    picture = decoded(page.screenshot(clip=SCENE))
    return [places(picture, PALETTE[person]) for person in people]


def feeds(page):
    """The feeds' pictures, as the browser holds them."""
    script = """images => images.filter(image => image.naturalWidth).map(image => {
        const canvas = document.createElement("canvas");
        [canvas.width, canvas.height] = [image.naturalWidth, image.naturalHeight];
        canvas.getContext("2d").drawImage(image, 0, 0);
        return canvas.toDataURL();
    })"""
    urls = page.locator("img[src^='blob:']").evaluate_all(script)
    return [decoded(base64.b64decode(url.split(",")[1])) for url in urls]


def shows(picture, people):
    return all(len(places(picture, PALETTE[person])) > 50 for person in people)


def test_a_recording_is_drawn_scrubbed_stepped_and_followed(samples, serve, page):
    sources = samples / "poses.jsonl", samples / "videos", "--keypoints", samples / "keypoints"
    process, url = serve("view", *sources, "--port", "0")
    visit(page, url)
    page.get_by_text(re.compile(r"^1\.\d\d s, 2 people")).wait_for()  # it plays by itself
    page.get_by_role("button", name="Pause").dispatch_event("click")
    page.get_by_role("button", name="Play", exact=True).wait_for()
    page.locator("input.mantine-NumberInput-input:visible").fill("0.6")
    page.get_by_text("0.60 s, 2 people").wait_for()
    page.get_by_role("button", name="Forward").click()
    page.get_by_text("0.64 s, 2 people").wait_for()
    greys = pytest.approx([grey(0.64), grey(0.24)], abs=2.5)  # cam1 started late
    until(lambda: [np.median(feed) for feed in feeds(page)] == greys, PATIENCE)
    assert all(shows(feed, IDS) and (feed.min(2) > 230).any() for feed in feeds(page))
    assert MARKUP in page.inner_text("body") and STATUS.reasons[0] in page.inner_text("body")

    def in_the_middle(person):
        (pixels,) = in_scene(page, [person])
        return len(pixels) > 100 and abs(np.median(pixels[:, 0]) - SCENE["width"] / 2) < 20

    until(lambda: all(len(pixels) > 100 for pixels in in_scene(page, IDS)), PATIENCE)
    assert not in_the_middle(1)
    (pixels,) = in_scene(page, [1])
    page.mouse.click(*(pixels[len(pixels) // 2] + (SCENE["x"], 0)).tolist())
    until(lambda: in_the_middle(1), PATIENCE)
    page.get_by_label("Follow", exact=True).first.click()
    page.get_by_role("option", name="2", exact=True).click()
    until(lambda: in_the_middle(2), PATIENCE)
    assert interrupted(process) == 0


def test_a_live_run_is_drawn_and_ends_with_its_viewer(tmp_path, serve, page):
    scene = Scene(ring(3), crowd(2), seconds=120, rates=dict.fromkeys(range(3), 10))
    views = scene.film()
    for name, frames in views.items():
        write_keypoints(tmp_path / f"{name}.jsonl", frames)
    write_calibration(tmp_path / "rig.toml", dict(zip(views, scene.cameras, strict=True)))
    known = ["--calibration", tmp_path / "rig.toml", *(f"--offset={name}=0" for name in views)]
    process, url = serve("run", tmp_path, "--realtime", "--view", *known)
    visit(page, url)
    page.get_by_text(re.compile(r"Live: [\d.]+ s, 2 people")).wait_for()
    page.get_by_text("Trust: given").wait_for()

    def people():
        return map(int, page.locator("[role=option]").filter(has_text=DIGITS).all_text_contents())

    until(lambda: all(len(pixels) > 100 for pixels in in_scene(page, people())), PATIENCE)
    until(lambda: [shows(feed, people()) for feed in feeds(page)] == [True] * 3, PATIENCE)
    assert len(list(people())) == 2
    page.close()
    assert interrupted(process) == 130
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))


def test_the_viewer_asks_for_previews_only_while_a_page_is_open(serve, page):
    status = Status("world", "good", [], STATUS.cameras)
    points = showing.keypoints(MARKUP, 0.0).points
    preview = Preview(MARKUP, 0.0, SIZE, thumbnail(GREEN), points, poses_time=0.0)
    with closing(Publisher(ANY_PORT)) as run:

        def wanted():
            run.send(to_map(status))
            return run.wanted("previews")

        _, url = serve("view", run.endpoint, "--port", "0")
        until(run.joined)
        assert not wanted()
        visit(page, url)
        until(wanted, PATIENCE)
        for message in showing.poses(0.0), Cameras(0.0, 0, RIG), preview:
            run.send(to_map(message))
        until(lambda: wanted() and feeds(page), PATIENCE)
        assert np.median(feeds(page)[0], (0, 1)) == pytest.approx((20, 120, 20), abs=4)
        assert shows(feeds(page)[0], IDS)
        assert page.get_by_text(MARKUP, exact=True).count() >= 2  # the feed's name, and its health
        page.close()
        until(lambda: not wanted(), PATIENCE)


def test_a_live_camera_sends_previews_only_while_it_is_watched(monkeypatch):
    """The source and the detector are stand-ins; the node and its link are real."""
    over = threading.Event()
    times = takewhile(lambda _: not over.is_set(), count(0, 1 / RATE))
    frames = (replace(GREEN, time=seconds) for seconds in times)
    source = SimpleNamespace(name="cam0", kind="video", has_pixels=True, frames=lambda: frames)
    detector = Mock(follow=lambda frame, *_: showing.keypoints("cam0", frame.time))
    monkeypatch.setattr(node, "_detector", lambda _: detector)

    def previews_during(number):
        """Those that come with the next so many frames."""
        previews, deadline = [], time.monotonic() + PATIENCE
        while number > 0:
            assert time.monotonic() < deadline and not camera.done(), camera.exception(0)
            inbox.listen(0.05)
            number -= len(inbox.fresh())
            previews += inbox.previews()
        return previews

    with closing(Inbox(ANY_PORT, live=True)) as inbox, ThreadPoolExecutor(1) as pool:
        inbox.start = time.time()
        camera = pool.submit(node.run_camera, node.CameraJob(source, True), inbox.endpoint)
        try:
            assert not previews_during(RATE)
            inbox.watched = True
            until(lambda: previews_during(1), PATIENCE)
            previews = previews_during(RATE)
            assert np.diff([preview.time for preview in previews]).mean() > 2 / RATE
            assert decoded(previews[0].jpeg).shape == (216, 384, 3)
            assert previews[0].points.shape == (2, 23, 3)
            inbox.watched = False
            until(lambda: not previews_during(RATE), PATIENCE)
        finally:
            over.set()
            until(lambda: inbox.listen(0.05) or camera.done())


def test_only_the_viewers_own_page_is_served(samples, serve):
    _, url = serve("view", samples / "poses.jsonl", "--port", "0")

    def answer(**headers):
        with closing(HTTPConnection(urlsplit(url).netloc, timeout=DEADLINE)) as connection:
            connection.request("GET", "/", headers=headers)
            return connection.getresponse().status

    assert answer() == answer(Origin=url) == answer(Host="localhost:9") == 200
    assert answer(Host="rebound.invalid") == 403
    assert answer(Origin="http://other.invalid", Upgrade="websocket") == 403


def test_what_cannot_be_viewed_is_told(samples):
    recording = str(samples / "poses.jsonl")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for words, target, options in [
            ("cannot serve on port", recording, {"port": port}),
            ("expected 0 to 65535", recording, {"port": 70000}),
            ("No such file", "absent.jsonl", {}),
            ("only a recording takes sources", str(port), {"sources": ["cam0.mp4"]}),
        ]:
            with pytest.raises(PosecastError, match=words):
                view(target, **options)
