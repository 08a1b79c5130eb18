"""`posecast render`, and the reading and drawing that it shares with the viewer."""

import shutil
import tracemalloc
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import showing
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from showing import FRAMES, IDS, RATE, RIG, SIZE, grey, messages, places, poses, record

from calibration.camera import Similarity
from nodes.viewer import canvas, framing
from nodes.viewer.commands import render
from nodes.viewer.figures import PALETTE
from nodes.viewer.film import film_rate
from nodes.viewer.footage import View, gathered
from nodes.viewer.instant import Instant, Level
from nodes.viewer.overlay import overlaid
from nodes.viewer.reel import Reel
from streamer.errors import PosecastError
from streamer.keypoints import write_keypoints
from streamer.messages import Cameras, Poses
from streamer.skeleton import indices
from streamer.sources import Request

SHORT = {"resolution": "360p", "end": "0.1"}


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return showing.write_all(tmp_path_factory.mktemp("samples"))


@pytest.fixture
def here(samples, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(samples, tmp_path / "é a:b"))


def pictures(path):
    with av.open(f"file:{path}") as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_a_film_shows_each_view_in_step_beside_the_scene(here):
    render("poses.jsonl", "new/Film.MP4", ["videos"], "1", "1.4", resolution="360p")
    film = pictures("new/Film.MP4")
    assert np.shape(film) == (11, 360, 640, 3)
    for number, picture in enumerate(film):
        time = 1 + number / RATE
        assert np.median(picture[5:30, 5:300]) == pytest.approx(grey(time), abs=2.5)
        assert np.median(picture[185:210, 5:300]) == pytest.approx(grey(time - 0.4), abs=2.5)
    for part in film[5][:180, :320], film[5][180:, :320], film[5][:, 320:]:
        assert all(len(places(np.ascontiguousarray(part), PALETTE[n])) > 20 for n in IDS)


def test_a_film_keeps_the_person_who_is_followed_in_the_middle(here):
    for person in IDS:  # the second film replaces the first
        render("poses.jsonl", "film.mp4", follow=person, **SHORT)
        across = np.median(places(pictures("film.mp4")[0], PALETTE[person])[:, 0])
        assert across == pytest.approx(320, abs=15)


def test_nobody_and_half_known_people_can_be_filmed(here):
    whole = poses(0.0)
    nobody = replace(whole, ids=IDS[:0], xyz=whole.xyz[:0], score=whole.score[:0])
    parts = np.full_like(whole.xyz, np.nan)
    parts[0, 9] = whole.xyz[0, 9]
    told = [nobody, replace(whole, xyz=parts), replace(whole, xyz=whole.xyz * 1e9)]
    told += [replace(whole, frame="body", epoch=1), replace(whole, xyz=0 * whole.xyz, epoch=2)]
    told = [replace(one, time=number / RATE) for number, one in enumerate(told)]
    record(Path("odd.jsonl"), [told[0], Cameras(0, 0, RIG), *told[1:], showing.STATUS])
    render("odd.jsonl", "film.mp4", ["videos"], resolution="360p")
    assert [len(places(p, PALETTE[2])) > 0 for p in pictures("film.mp4")[::3]] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"out": "videos/cam0.mp4", "sources": ["videos"]}, "is an input"),
        ({"out": "link.mp4", "sources": ["videos"]}, "is an input"),
        ({"out": "videos/cam0.mp4", "sources": ["videos/cam1.mp4"]}, "not a film of posecast's"),
        ({"out": "poses.jsonl"}, "ends in .mp4"),
        ({"out": "poses.jsonl/film.mp4"}, "poses.jsonl/film.mp4"),
        ({"target": "absent.jsonl"}, "No such file"),
        ({"target": "keypoints/cam0.jsonl"}, "not a recording"),
        ({"target": "videos/cam0.mp4"}, "not a recording"),
        ({"sources": ["cam0=square.png"]}, "is 8x8, but cam0 of poses.jsonl was 320x180"),
        ({"target": "damaged.jsonl"}, "damaged.jsonl"),
        ({"sources": ["side=videos/cam0.mp4"]}, "no camera named side"),
        ({"sources": ["cam0=poses.jsonl"]}, "not keypoints"),
        ({"start": "9", "end": "10"}, "runs from 0 to 1.96 s"),
        ({"start": "soon"}, "soon"),
        ({"follow": 7}, "it shows 1, 2"),
    ],
)
def test_bad_input_is_refused_and_changes_no_file(here, arguments, words):
    Path("link.mp4").symlink_to("videos/cam1.mp4")
    cv2.imwrite("square.png", np.zeros((8, 8, 3), np.uint8))
    lines = Path("poses.jsonl").read_bytes().splitlines(keepends=True)
    Path("damaged.jsonl").write_bytes(b"".join([*lines[:3], b"{oops\n", *lines[3:]]))
    before = files()
    with pytest.raises(PosecastError, match=words):
        render(**{"target": "poses.jsonl", "out": "film.mp4"} | SHORT | arguments)
    assert files() == before


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n\r\n"),
        lambda text: text.rstrip(),
        lambda text: text + b'{"topic":"poses","version":1,"ti',
        lambda text: text + b'{"topic":"newer","version":1,"time":99}\n',
    ],
)
def test_recordings_open_as_they_were_saved_or_cut_short(samples, tmp_path, saved):
    (path := tmp_path / "saved.jsonl").write_bytes(saved((samples / "poses.jsonl").read_bytes()))
    with closing(Reel(path)) as reel:
        assert (reel.start, reel.end, reel.rate) == pytest.approx((0, (FRAMES - 1) / RATE, RATE))
        assert reel.at(1.0).poses.xyz == pytest.approx(poses(1.0).xyz, abs=1e-4)


def test_a_long_recording_opens_anywhere_in_little_memory(tmp_path):
    line = record(tmp_path / "long.jsonl", [poses(0.0)]).read_bytes()
    with (tmp_path / "long.jsonl").open("wb") as file:
        file.writelines(line.replace(b'"time":0.0', b'"time":%f' % (n / 25)) for n in range(20_000))
    tracemalloc.start()
    with closing(Reel(tmp_path / "long.jsonl")) as reel:
        times = [reel.at(time).poses.time for time in (700.01, 3.0, 3.03, 2.99, -5, 1e6)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert times == [700, 3, 3.04, 3, 0, 799.96]
    assert peak < 20_000 * len(line) / 10


@pytest.mark.parametrize("later", [0, 600])
def test_takes_play_one_after_the_other(tmp_path, later):
    """As when a run is started again, and its time with it, or all cameras were away."""
    second = [replace(m, epoch=1) for m in showing.shifted(messages(), later)[:-1]]
    with closing(Reel(record(tmp_path / "takes.jsonl", [*messages(), *second]))) as reel:
        epochs = [instant.poses.epoch for instant in reel.played(reel.start, reel.end, RATE)]
    assert epochs == sorted(epochs)
    assert (epochs.count(0), epochs.count(1)) == pytest.approx((FRAMES, FRAMES), abs=1)


@pytest.mark.parametrize(("own_start", "skipped"), [(0, 0), (100, 0), (0, 1), (100, 1)])
@pytest.mark.parametrize("trimmed", [False, True])
def test_keypoints_match_the_instant_wherever_they_start(tmp_path, own_start, skipped, trimmed):
    told = [m for m in messages() if not isinstance(m, Poses | Cameras) or m.time >= skipped]
    for name in ("cam0", "cam1"):
        numbers = range(RATE * skipped * trimmed, FRAMES)
        frames = (showing.keypoints(name, number / RATE) for number in numbers)
        write_keypoints(tmp_path / f"{name}.jsonl", showing.shifted(frames, own_start))
    with closing(Reel(record(tmp_path / "poses.jsonl", told))) as reel:
        for camera in gathered(reel, [], Request(str(tmp_path)), False):
            with closing(camera):
                expected = RIG[camera.name].project(poses(1.6).xyz)
                assert camera.at(reel.at(1.6)).points[..., :2] == pytest.approx(expected, abs=0.01)


def test_a_smaller_copy_of_a_video_will_do(here):
    cv2.imwrite("cam0.png", np.full((90, 160, 3), 70, np.uint8))
    with closing(Reel(Path("poses.jsonl"))) as reel:
        views = []
        for requests in [], [Request("cam0.png")]:
            (camera,) = gathered(reel, requests, Request("keypoints/cam0.jsonl"), False)
            with closing(camera):
                views.append(overlaid(camera.at(reel.at(0)), reel.at(0), SIZE))
    assert np.median(views[1]) == 70
    assert (views[1][views[0].min(2) > 235] > 200).all()


def test_overlays_lie_on_the_joints_at_any_size():
    instant, size = Instant(poses(1.0), RIG), (2 * SIZE[0], 2 * SIZE[1])
    limbs = indices("right_wrist", "right_elbow", "right_knee", "right_ankle")
    expected = 2 * RIG["cam0"].project(instant.poses.xyz[:, limbs]) + 0.5
    coloured = overlaid(View("cam0", SIZE), instant, size)
    for person, joints in zip(IDS, expected, strict=True):
        assert cdist(joints, places(coloured, PALETTE[person])).min(1).max() < 2
    white = overlaid(View("cam0", SIZE, None, showing.keypoints("cam0", 1.0).points), None, size)
    drawn = np.argwhere(white.min(2) > 200)[:, ::-1]
    assert cdist(expected.reshape(-1, 2), drawn).min(1).max() < 1.5


def test_nothing_behind_a_camera_is_drawn():
    camera = RIG["cam0"]
    pixels, _ = canvas.projected(camera, camera.centre + np.outer([3, -3], camera.rotation[2]))
    assert np.isfinite(pixels).all(1).tolist() == [True, False]


@given(st.integers(0, 999), st.floats(-4, 4), st.floats(0.5, 2), st.floats(0.1, 60))
def test_the_viewpoint_holds_everyone(seed, bearing, aspect, spread):
    points = np.random.default_rng(seed).random((30, 3)) * (spread, spread, 2)
    size = round(500 * aspect), 500
    pixels, _ = canvas.projected(framing.showing(points, bearing, aspect).camera(size), points)
    assert ((pixels > 0) & (pixels < size)).all()


@pytest.mark.parametrize(("scale", "turn"), [(1, 0), (1, -90), (1000, 180), (0.01, 90)])
def test_people_stand_on_the_ground_whatever_the_calibrations_frame(scale, turn):
    rotation = Rotation.from_euler("x", turn, degrees=True).as_matrix()
    instant = Instant(poses(1.0), RIG).moved(Similarity(scale, rotation, np.full(3, 2 * scale)))
    assert Level()(instant).poses.xyz[..., 2] == pytest.approx(poses(1.0).xyz[..., 2], abs=0.15)


@pytest.mark.parametrize(
    ("rate", "exact"), [(25.0001, 25), (29.97, Fraction(30000, 1001)), (120, 60), (0.2, 1)]
)
def test_films_have_rates_that_players_take(rate, exact):
    assert film_rate(rate) == exact
