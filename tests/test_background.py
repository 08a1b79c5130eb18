import itertools

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from nodes.camera.background import Background
from nodes.camera.swivel import carried, fit
from streamer.video import Frame, frames

SIZE = (640, 360)
GRID = np.mgrid[0:641:160, 0:361:120].reshape(2, -1).T.astype(float)
NOBODY = np.zeros((0, 23, 3), np.float32)


def texture(seed, size=(1600, 800)):
    rng = np.random.default_rng(seed)
    layers = [rng.normal(size=(size[1] // n, size[0] // n, 1)).astype("f4") for n in (4, 16, 50)]
    grey = sum(cv2.resize(layer, size, interpolation=cv2.INTER_CUBIC) for layer in layers)
    return (16 * grey[..., None] + (100, 120, 90)).clip(0, 255).astype(np.uint8)


WALL, OTHER, SHIRT = texture(0), texture(1), texture(2, (360, 360))


def swivel(pan=0.0, tilt=0.0, zoom=1.0, focal=900.0):
    """From the picture of a camera at rest to that of the moved one."""
    before, after = (
        np.array([[f, 0, 319.5], [0, f, 179.5], [0, 0, 1]]) for f in (focal, zoom * focal)
    )
    return after @ Rotation.from_euler("yx", [pan, tilt]).as_matrix() @ np.linalg.inv(before)


def shot(move=None, wall=WALL):
    centred = np.array([[1, 0, -480], [0, 1, -220], [0, 0, 1.0]])
    pixels = cv2.warpPerspective(wall, centred if move is None else move @ centred, SIZE)
    pixels[12:52, 20:260] = pixels[310:345, 480:620] = 0
    for place in [(24, 44), (484, 340)]:
        cv2.putText(pixels, "63:10 RED 1-1", place, 0, 1, (255, 255, 255), 2)
    return pixels


def follow(pictures, people=None):
    """Each frame's shot, background and whether it follows a cut."""
    background = Background()
    return [
        (*background.push(Frame.from_rgb(pixels, n / 25), points), background.cut)
        for n, (pixels, points) in enumerate(
            zip(pictures, people or itertools.repeat(NOBODY), strict=False)
        )
    ]


def errors(found, moves):
    pairs = zip(found, moves, strict=True)
    return np.array([np.abs(carried(GRID, f[1] @ move) - GRID).max() for f, move in pairs])


def is_fixed(found):
    return all(n == 0 and not cut and (motion == np.eye(3)).all() for n, motion, cut in found)


@given(st.floats(-0.1, 0.1), st.floats(-0.1, 0.1), st.floats(0.85, 1.2), st.floats(500, 5000))
def test_a_strip_of_corners_tells_the_whole_picture(pan, tilt, zoom, focal):
    move = swivel(pan * 900 / focal, tilt * 900 / focal, zoom, focal)
    before = np.random.default_rng(0).uniform(0, (640, 60), (40, 2))
    after = carried(before, move)
    after[:10] += 7
    found, agree = fit(before, after, move, SIZE)
    assert agree.tolist() == [False] * 10 + [True] * 30
    assert np.abs(carried(GRID, found) - carried(GRID, move)).max() < 0.5


def test_pan_tilt_and_zoom_are_followed_past_graphics_without_drift():
    waves = np.sin(np.arange(90)[:, None] * (0.06, 0.11, 0.08))
    moves = [swivel(0.25 * a, 0.04 * b, 1 + 0.2 * c) for a, b, c in waves]
    found = follow(map(shot, moves))
    assert {(n, cut) for n, _, cut in found} == {(0, False)}
    assert errors(found, moves).max() < 0.6
    assert np.linalg.det([motion for _, motion, _ in found]) == pytest.approx(1)


@pytest.mark.parametrize("step", [{"pan": 0.00005}, {"zoom": 0.002}])
def test_a_creeping_camera_is_noticed(step):
    moves = [swivel(n * step.get("pan", 0), 0, 1 + n * step.get("zoom", 0)) for n in range(80)]
    missed = errors(follow(map(shot, moves)), moves)
    assert missed.max() < 1.5  # what a camera at rest may shake
    assert missed[-1] < 0.3


def test_a_camera_that_stops_gives_one_constant():
    moves = [swivel(0.005 * min(n, 10)) for n in range(40)]
    found = follow(map(shot, moves))
    assert errors(found, moves).max() < 0.3
    assert (found[-1][1] == found[-10][1]).all()


@pytest.mark.parametrize("known", [True, False])
def test_a_fixed_camera_stays_fixed_through_flicker_noise_and_a_huge_person(known):
    rng, pictures, people = np.random.default_rng(0), [], []
    for n in range(60):
        pixels, left = shot(), int(140 + 130 * np.sin(n / 12))
        pixels[:, left : left + 360] = SHIRT
        noisy = pixels * rng.uniform(0.75, 1.25) + rng.normal(0, 5, (360, 640, 1))
        pictures.append(noisy.clip(0, 255).astype(np.uint8))
        people.append(np.linspace((left, 0, 1), (left + 360, 360, 1), 23)[None])
    assert is_fixed(follow(pictures, [NOBODY, *people] if known else None))


@pytest.mark.parametrize("size", [(360, 640), (48, 64), (9, 9), (1, 1), (2, 900)])
def test_a_blank_or_tiny_picture_is_fixed(size):
    assert is_fixed(follow([np.full((*size, 3), 90, np.uint8)] * 20))


@pytest.mark.parametrize("speed", [0, 0.004])
def test_a_cut_is_found_at_once_though_graphics_and_colours_stay(speed):
    found = follow(shot(swivel(speed * n), WALL if n < 9 else OTHER) for n in range(18))
    assert [(n, cut) for n, _, cut in found] == [(int(n >= 9), n == 9) for n in range(18)]
    assert (found[9][1] == np.eye(3)).all()


def test_lost_motion_is_a_shot_of_its_own():
    wall = texture(3, (2400, 800))
    wall[:, 900:1700] = 100, 120, 90
    found = follow(
        shot(np.array([[1, 0, -20.0 * n], [0, 1, 0], [0, 0, 1]]), wall) for n in range(60)
    )
    assert not any(cut for *_, cut in found)
    assert found[5][0] < found[25][0] < found[-1][0]
    assert found[25][1] is None
    assert found[-1][1] is not None


@pytest.mark.parametrize("turn", [[[0, -1], [1, 0]], [[0, 1], [-1, 0]], [[-1, 0], [0, 1]]])
def test_turned_frames_are_sampled_upright(turn):
    size = tuple(np.abs(turn) @ SIZE)
    frame = Frame(0.0, size, [shot()], np.array(turn, float))
    upright = frame.grey(np.eye(2, 3), size)
    assert (frame.shrunk_grey(size) == upright).all()
    assert frame.grey_at(frame.stored(np.float32([[[30, 200]]]))) == upright[200, 30]


@pytest.mark.parametrize(
    ("name", "transitions"),
    [
        ("broadcast/cuts-1", [(28, 40), (108, 114)]),
        ("broadcast/cuts-2", [(27, 37), (103, 113)]),
        ("broadcast/close-pan", []),
        ("broadcast/wide-1", []),
        ("scenes/lab-one/cam1", []),
    ],
)
def test_real_footage_is_cut_at_its_wipes_and_dissolves_only(shared, name, transitions):
    background, cuts = Background(), set()
    for n, frame in enumerate(frames(str(shared / "data" / f"{name}.mp4"))):
        background.push(frame, NOBODY)
        cuts |= {n} if background.cut else set()
    during = [cuts & set(range(*span)) for span in transitions]
    assert all(during)
    assert cuts == set().union(*during)
