"""Pitch coordinates, from places whose pixels and positions the user gives."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import Scene, Tripod, bumped, crowd, play, recorded, ring
from scipy.spatial.transform import Rotation

from calibration.camera import Similarity
from calibration.ground_points import GroundPoint, to_ground
from nodes.fusion.given import Given
from nodes.fusion.live import Fusion
from nodes.options import read_launch
from streamer.errors import PosecastError

PLACES = np.array([[-2.0, -1.5, 0], [2.0, -1.0, 0], [1.5, 2.0, 0], [-1.0, 1.5, 0]])
# The users' frame: far off, turned, and with people who are smaller than the usual.
PITCH = Similarity(0.85, Rotation.from_euler("z", 2.0).as_matrix(), np.array([40.0, -20.0, 0]))


def points(cameras, frame=PITCH):
    return [
        GroundPoint(
            f"p{n}",
            tuple(frame(place)[:2]),
            {f"cam{c}": tuple(camera.project(place)) for c, camera in enumerate(cameras)},
        )
        for n, place in enumerate(PLACES)
    ]


def error(scene, poses):
    """The median distance of the hips from the truth, with no alignment."""
    truth = PITCH(scene.truth([pose.time for pose in poses])[:, :, 11])
    pairs = zip(poses, truth, strict=True)
    misses = [np.linalg.norm(t - hip, axis=1).min() for p, t in pairs for hip in p.xyz[:, 11]]
    assert len(misses) > len(poses)
    return np.median(misses)


@pytest.fixture(scope="module")
def scene():
    return Scene(ring(3), crowd(2), seconds=8)


@given(st.floats(0.01, 100), st.tuples(*[st.floats(-3, 3)] * 3), st.floats(-100, 100))
def test_any_world_is_brought_back_to_the_points(scale, turn, shift):
    lost = Similarity(scale, Rotation.from_rotvec(turn).as_matrix(), np.full(3, shift))
    cameras = {f"cam{n}": camera.moved(lost) for n, camera in enumerate(ring(3))}
    place = np.array([1.0, 2.0, 1.5])
    found = to_ground(cameras, points(ring(3)))(lost(place))
    np.testing.assert_allclose(found, PITCH(place), atol=1e-4)


def test_files_come_out_in_the_points_frame(scene):
    run = recorded(scene.film(), ground=points(scene.cameras))
    assert error(scene, list(run.poses())) < 0.03
    assert "The ground points set the frame and the scale." in run.status().reasons


def test_a_given_rig_is_moved_to_the_points(scene):
    cameras = {f"cam{n}": camera for n, camera in enumerate(scene.cameras)}
    given = {"cameras": cameras, "offsets": dict.fromkeys(cameras, 0.0)}
    run = recorded(scene.film(), ground=points(scene.cameras), **given)
    assert error(scene, list(run.poses())) < 0.03


def test_live_poses_are_in_it_from_the_first(scene):
    views = scene.film()
    poses = play(Fusion(Given(ground=points(scene.cameras)), list(views)), views)
    world = [pose for pose in poses if pose.frame == "world" and len(pose.ids)]
    assert error(scene, world[:10]) < 0.1
    assert error(scene, world[-25:]) < 0.05


def test_a_bumped_cameras_pixels_no_longer_count():
    scene = Scene(ring(4), crowd(2), seconds=40)
    run = recorded(bumped(scene, 1, 3.0, 33.0), ground=points(scene.cameras))
    assert error(scene, list(run.poses())[-50:]) < 0.03


def test_moving_cameras_take_the_pixels_of_their_first_frames():
    people = crowd(2)
    tripods = [Tripod(camera.centre, people[0], 1000) for camera in ring(3)]
    scene = Scene(tripods, people, seconds=8, backgrounds=True)
    run = recorded(scene.film(), ground=points([tripod(0.0) for tripod in tripods]))
    assert error(scene, list(run.poses())) < 0.06


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda p: p._replace(position=p.position[::-1]), "mirrored"),
        (lambda p: p._replace(position=tuple(np.divide(p.position, 0.3048))), "give metres"),
        (lambda p: p._replace(position=(41.0, -20.0)) if p.name == "p2" else p, "don't fit"),
        (lambda p: p.seen_at("cam1", (50.0, 50.0)) if p.name == "p2" else p, "ground point p2"),
    ],
)
def test_wrong_points_give_no_skeletons(scene, change, words):
    views = {name: frames[:100] for name, frames in scene.film().items()}
    with pytest.raises(PosecastError, match=words):
        recorded(views, ground=[*map(change, points(scene.cameras))])


def launch(folder, *tables):
    path = Path(folder) / "pitch.toml"
    path.write_text(
        'sources = ["a.mp4", "b.mp4"]\n' + "".join(f"[[ground]]\n{t}\n" for t in tables)
    )
    return read_launch(path)[1].ground


def test_launch_files_give_the_points_or_name_the_fault(tmp_path):
    pixels = "pixels = { a = [10, 20.5], b = [30, 40] }"
    good = [f"position = {place}\n{pixels}" for place in ([0, 0], [11, 0], [0, -9.15])]
    assert launch(tmp_path, *good)[2] == ("3", (0, -9.15), {"a": (10, 20.5), "b": (30, 40)})
    for table, words in {
        f"position = [22, 0.1]\n{pixels}": "one line",
        f"postion = [0, 5]\n{pixels}": "did you mean 'position'",
        f"position = [0, nan]\n{pixels}": "ground point 3",
        'name = "spot"\nposition = [0, 5]\npixels = { a = [1, 2] }': "spot needs a pixel in two",
    }.items():
        with pytest.raises(PosecastError, match=words):
            launch(tmp_path, *good[:2], table)
    with pytest.raises(PosecastError, match="there are 2"):
        launch(tmp_path, *good[:2])
