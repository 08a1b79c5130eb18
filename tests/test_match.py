import itertools

import numpy as np
import pytest

from calibration.camera import Camera
from nodes.camera.background import Background
from nodes.camera.boxes import upright
from nodes.camera.estimators import Choice
from nodes.camera.swivel import carried
from nodes.match import Match, render
from streamer.skeleton import ARMS, LEGS, indices
from streamer.video import frames

TIMES = np.arange(0, 12, 0.01)


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    match, folder = Match(seconds=1.2, players=3), tmp_path_factory.mktemp("match")
    return match, render(folder, match)


@pytest.mark.parametrize("seed", range(3))
def test_bodies_keep_their_bones_and_plant_their_feet(seed):
    xyz = Match(seed).joints(TIMES)
    for limb in (ARMS, LEGS[:3]):
        bones = np.linalg.norm(np.diff(xyz[:, :, limb], axis=2), axis=-1)
        assert np.ptp(bones, axis=0).max() < 0.005
    ankles = xyz[:, :, indices("left_ankle", "right_ankle")]
    planted = np.linalg.norm(np.diff(ankles, axis=0), axis=-1) < 1e-6
    assert planted.mean(0).min() > 0.15
    assert ankles[1:][planted][:, 2] == pytest.approx(0.08, abs=0.005)
    assert xyz[..., 2].min() > 0


def test_knees_bend_forwards_and_left_is_left():
    hip, knee, ankle = np.moveaxis(Match().joints(TIMES)[:, :, LEGS[:3]], 2, 0)
    left = hip[:, :, :1] - hip[:, :, 1:]
    assert ((np.cross(knee - hip, ankle - knee) * left).sum(-1) > 0).all()


def test_the_seed_decides_the_match():
    assert (Match(1).joints(3.0) == Match(1).joints(3.0)).all()
    assert not np.allclose(Match(1).joints(3.0), Match(2).joints(3.0), atol=0.1)


def test_tripods_stay_put_and_keep_the_players_in_view():
    match = Match()
    for name in match.feeds:
        cameras = {t: c for t in TIMES[::20] if (c := match.camera(name, t))}
        assert np.ptp([c.centre for c in cameras.values()], axis=0).max() < 1e-9
        assert np.ptp([c.focal for c in cameras.values()]) > 300
        xy = np.array([c.project(match.joints(t)) for t, c in cameras.items()])
        assert ((xy > 0) & (xy < (1280, 720))).all(-1).mean() > 0.97
    assert match.camera("cam1", 0.5) is match.camera("cam2", 7.0) is None


def test_files_and_truth(short):
    _, paths = short
    assert [path.name for path in paths] == ["cam0.mp4", "cam1.mp4", "cam2.mp4"]
    assert [sum(1 for _ in frames(str(path))) for path in paths] == [30, 7, 30]
    truth = np.load(paths[0].with_name("truth.npz"))
    assert truth["xyz"].shape == truth["everyone"].shape == (30, 3, 14, 3)
    assert truth["offsets"].tolist() == [0, 0.93, 0]


def test_the_pitch_lines_are_where_the_camera_says(short):
    match, paths = short
    picture, camera = next(frames(str(paths[1]))).rgb(), match.camera("cam1", 0.93)
    xyz = np.vstack(match.lines)
    xy = np.rint(camera.project(xyz[(xyz - camera.centre) @ camera.rotation[2] > 1])).astype(int)
    x, y = xy[((xy >= 0) & (xy < camera.size)).all(1)].T
    assert len(x) > 100
    assert (picture[y, x, 2] > 110).mean() > 0.9  # grass has about 50 of blue


def test_the_network_sees_the_players(short):
    (match, paths), estimator, errors = short, Choice().estimator(), []
    for frame in itertools.islice(frames(str(paths[0])), 0, None, 6):
        xy = match.camera("cam0", frame.time).project(match.joints(frame.time))
        boxes = upright(np.hstack([xy.min(1), np.ptp(xy, axis=1)]))
        found = estimator(frame, estimator(frame, boxes).boxes).points[..., :2]
        errors += list(np.linalg.norm(found - xy, axis=2)[:, 5:17].mean(1))
    assert np.median(errors) < 4  # pixels, on players about 150 tall


def test_the_background_follows_the_true_camera_and_finds_the_replay(short):
    def to_world(camera: Camera):
        return camera.rotation.T @ np.linalg.inv(camera.matrix)

    (match, paths), background, cuts = short, Background(), []
    corners = np.array([(0, 0), (1280, 0), (0, 720), (1280, 720)], float)
    for frame in frames(str(paths[2])):
        shot, motion = background.push(frame, np.zeros((0, 23, 3)))
        cuts += [frame.time] * background.cut
        if shot == 0:
            first, now = (to_world(match.camera("cam2", t)) for t in (0, frame.time))
            true = carried(corners, np.linalg.solve(first, now))
            assert np.abs(carried(corners, motion) - true).max() < 1.5
    assert cuts == pytest.approx([0.68, 0.84])
