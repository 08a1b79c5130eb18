"""The real networks, on the demo footage. Both are downloaded on first use."""

import itertools

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodes.camera.blazepose import BlazePose, refined
from nodes.camera.boxes import mapped, to_picture, upright
from nodes.camera.detect import Detector
from nodes.camera.estimator import NetworkEstimator
from nodes.camera.estimators import Settings
from nodes.camera.search import OPENING, PER_FRAME, RATE_CALM, RATE_STIRRED, Search
from nodes.camera.track import SURE
from nodes.downloads import demo_videos, models
from streamer.errors import PosecastError
from streamer.skeleton import JOINTS, MIRROR, indices
from streamer.video import Frame, frames

BODY = slice(5, 17)


@pytest.fixture(scope="module")
def man():
    """A picture of one person who faces the camera, 240 by 400, and his joints in it."""
    pixels = next(frames(str(demo_videos()[0]))).rgb()[260:1260, 160:760]
    pixels = cv2.resize(pixels, (240, 400), interpolation=cv2.INTER_AREA)
    (points,) = Detector("a").push(Frame.from_rgb(pixels)).points
    return pixels, points


def scene(*placed):
    """A grey picture, 800 by 480, with each (pixels, left edge) pasted over the last."""
    canvas = np.full((480, 1400, 3), 120, np.uint8)
    for pixels, left in placed:
        canvas[: len(pixels), 300 + left :][:, : pixels.shape[1]] = pixels
    return canvas[:, 300:1100].copy()


def detect(pictures, fps=25):
    detector = Detector("a")
    return [detector.push(Frame.from_rgb(p, i / fps)).points for i, p in enumerate(pictures)]


def error(points, xy):
    return np.median(np.linalg.norm(points[BODY, :2] - xy[BODY], axis=1))


def test_the_joints_are_in_order_and_on_the_right_sides(man):
    _, points = man
    assert points.shape == (len(JOINTS), 3) and points.dtype == np.float32
    down = indices("head_top", "nose", "neck", "left_hip", "left_knee", "left_ankle", "left_toe")
    assert (np.diff(points[down, 1]) > 0).all()
    left, right = points[indices("left_shoulder", "right_shoulder"), 0]
    assert left > right
    assert np.median(points[:, 2]) > 0.8


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_person_is_found_at_any_roll(man, turns):
    pixels, points = man
    xy = points[:, :2]
    for _ in range(turns):
        xy = np.column_stack([xy[:, 1], pixels.shape[1] - 1 - xy[:, 0]])
        pixels = np.rot90(pixels).copy()
    [(found,)] = detect([pixels])
    assert error(found, xy) < 5


def test_a_runner_is_followed_and_the_result_repeats(man):
    pixels, points = man
    lefts = range(0, 500, 45)
    first, second = (detect(scene((pixels, left)) for left in lefts) for _ in range(2))
    for left, (found,), (again,) in zip(lefts, first, second, strict=True):
        assert error(found, points[:, :2] + (left, 0)) < 5
        assert (found == again).all()


def test_a_newcomer_is_found_and_a_leaver_dropped_at_once(man):
    pixels, points = man
    other = pixels[:, ::-1]
    alone = [scene((pixels, 0))] * 20
    both = [scene((pixels, 0), (other, 560 - 15 * i)) for i in range(10)]
    found = detect(alone + both + alone[:1], fps=10)
    assert [len(people) for people in found[:20] + found[25:]] == [1] * 20 + [2] * 5 + [1]
    mirrored = points[MIRROR, :2] * (-1, 1) + (239 + 560 - 15 * 9, 0)
    assert min(error(person, mirrored) for person in found[-2]) < 8


def test_live_the_first_person_is_given_at_once_and_the_others_after_exploring(man):
    pixels, _ = man
    detector, counts = Detector("a"), []
    for i in range(12):
        picture = scene((pixels, 0), *[(pixels[:, ::-1], 520)] * (i > 0))
        counts.append(len(detector.follow(Frame.from_rgb(picture, i / 25)).points))
        if i > 2:
            detector.explore(brief=True)
    assert counts[:4] == [1] * 4 and counts[-1] == 2


def test_joints_beyond_the_edge_or_covered_score_low(man):
    pixels, _ = man
    covered = pixels.copy()
    covered[260:] = 90
    ankles, shoulders = indices("left_ankle", "right_ankle"), [5, 6]
    for picture, most in [(pixels[:260], 0.1), (covered, 0.5)]:
        [(found,)] = detect([picture])
        assert found[ankles, 2].max() < most and found[shoulders, 2].min() > 0.6


def test_a_neighbour_is_painted_out(man):
    pixels, points = man
    frame, box = Frame.from_rgb(pixels), upright(np.array([[0, 0, 240, 400]]))
    estimator = NetworkEstimator(BlazePose(models().landmarks))
    assert estimator(frame, box).confidence > 0.7
    assert estimator(frame, box, np.array([0 * points, points])).confidence < SURE


def test_empty_pictures_of_any_size_give_nobody():
    noise = np.random.default_rng(0).integers(0, 255, (200, 300, 3), np.uint8)
    room = next(frames(str(demo_videos()[0]))).rgb()[1200:]
    found = detect([noise, 0 * noise, room, noise[:1, :1], noise[:2]])
    assert [people.shape for people in found] == [(0, len(JOINTS), 3)] * 5


def test_real_scenes_without_people_give_nobody(shared):
    paths = sorted((shared / "data/labels/no-people").glob("*.jpg"))[::40]
    assert not any(len(Detector("a").push(next(frames(str(path)))).points) for path in paths)


def test_both_people_are_found_once_each(shared):
    clip = itertools.islice(frames(str(shared / "data/scenes/lab-two/cam3.mp4")), 20)
    detector = Detector("a")
    assert {len(detector.push(frame).points) for frame in clip} == {2}


def test_a_cut_ends_all_tracks_and_starts_a_shot(man):
    pixels, _ = man
    other = cv2.resize(np.random.default_rng(0).integers(0, 255, (30, 50, 3), np.uint8), (800, 480))
    detector = Detector("a")
    pictures = [scene((pixels, 280))] * 3 + [other]
    *_, before, after = (detector.push(Frame.from_rgb(p, i / 25)) for i, p in enumerate(pictures))
    assert (len(before.points), len(after.points)) == (1, 0) and after.shot != before.shot


def test_a_hint_finds_somebody_too_small_for_the_finder(man):
    picture = np.full((1080, 1920, 3), 120, np.uint8)
    picture[500:600, 900:960] = cv2.resize(man[0], (60, 100), interpolation=cv2.INTER_AREA)
    detector = Detector("a")
    assert not len(detector.push(Frame.from_rgb(picture)).points)
    detector.hint([[np.nan] * 4, [-90, 0, 40, 80], [0, 0, 0, 0], [910, 505, 40, 90]])
    (found,) = detector.push(Frame.from_rgb(picture, 0.04)).points
    assert error(found, man[1][:, :2] / 4 + (900, 500)) < 5


def test_the_players_of_a_wide_shot_are_found_and_not_the_crowd(shared):
    found = Detector("a").push(next(frames(str(shared / "data/broadcast/wide-2.mp4")))).points
    assert 10 <= len(found) <= 14 and found[:, indices("left_ankle"), 1].min() > 240


def test_a_file_that_is_no_landmark_model(tmp_path):
    (tmp_path / "a.tflite").write_bytes(b"not a model" * 9)
    for path in tmp_path / "a.tflite", models().finder:
        with pytest.raises(PosecastError, match="not a BlazePose model"):
            Detector("a", Settings(model=str(path)))


def test_a_damaged_compiled_model_is_made_again(tmp_path, monkeypatch):
    path = models().landmarks
    monkeypatch.setenv("POSECAST_CACHE", str(tmp_path))
    BlazePose(path)
    (cached,) = (tmp_path / "compiled").iterdir()
    size = cached.stat().st_size
    cached.write_bytes(b"damaged")
    BlazePose(path)
    assert cached.stat().st_size == pytest.approx(size, rel=0.01)


@pytest.mark.parametrize(("moving", "rate"), [(False, RATE_CALM), (True, RATE_STIRRED)])
def test_the_search_keeps_to_its_budget(moving, rate):
    search, rng = Search((640, 360)), np.random.default_rng(0)
    person, looks = rng.uniform(100, 200, (1, len(JOINTS), 2)), []
    for i in range(300):
        search.begin(
            Frame.from_rgb(np.full((360, 640, 3), moving * 7 * i % 256, np.uint8), i / 25), person
        )
        looks.append(0)
        while search.next_tile() is not None:
            looks[-1] += 1
    assert looks[0] <= OPENING and max(looks[1:]) <= PER_FRAME
    assert sum(looks[50:]) == pytest.approx(10 * rate, abs=1)


@given(st.floats(8, 55), st.floats(8, 55), st.floats(-2, 2))
def test_a_joint_moves_onto_its_peak(x, y, off):
    rows, columns = np.mgrid[:64, :64]
    heat = 0.9 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 8) + 1e-9
    cells, peaks = refined(np.array([[x + off, y - off]]), np.log(heat / (1 - heat))[..., None])
    assert cells[0] == pytest.approx((x, y), abs=0.1) and 0.8 < peaks[0] < 0.91


@given(st.lists(st.floats(-500, 500), min_size=4, max_size=4))
def test_a_crop_has_its_box_in_the_middle_and_its_top_up(numbers):
    box = np.reshape(numbers, (2, 2))
    middle, top = mapped(np.array([(127.5, 127.5), (127.5, -0.5)]), to_picture(box, 256))
    assert np.allclose([middle, top - middle], box, atol=1e-6)
