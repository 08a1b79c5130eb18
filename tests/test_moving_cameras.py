from dataclasses import replace

import numpy as np
import pytest
from scenes import Figure, Scene, Tripod, crowd, play, recorded, ring

from calibration.anatomy import LIMB_JOINTS
from calibration.camera import Similarity
from calibration.rig import Clock
from nodes.fusion.given import Given
from nodes.fusion.live import Fusion
from streamer.keypoints import read_keypoints


def stadium(count=3):
    return ring(count, 35, (10, 14, 12))


def panning(cameras, focal=2200):
    return [
        Tripod(camera.centre, Figure(90 + n, roam=4), focal) for n, camera in enumerate(cameras)
    ]


def check(scene, poses, mm, recall=0.93):
    figures = scene.score(poses)
    assert figures["mm"] < mm and figures["recall"] > recall and figures["ghosts"] < 0.02
    assert figures["tilt"] < 2 and len({(pose.frame, pose.epoch) for pose in poses}) == 1
    return figures


def test_a_crowd_alone_is_enough():
    scene = Scene(panning(stadium()), crowd(10, 3), 8, {1: Clock(0.3)})
    run = recorded(scene.film())
    poses = list(run.poses())
    change = check(scene, poses, 50)["change"]
    cameras = run.status().cameras
    assert all(c.moving for c in cameras.values()) and cameras["cam1"].offset == pytest.approx(
        0.3, abs=0.01
    )
    ground = np.array([[0, 0, 0], [4, 2, 0], [-3, -3, 0.0]])
    for pose in poses[20::40]:
        found, true = pose.cameras["cam0"].moved(change), scene.cameras[0](pose.time)
        assert np.abs(found.project(ground) - true.project(ground)).max() < 8


def test_fixed_and_moving_cameras_mix():
    cameras = [replace(c, matrix=c.matrix * [1.8, 1.8, 1]) for c in stadium()]
    scene = Scene([*cameras[:2], *panning(cameras)[2:]], crowd(8, 3), 8)
    run = recorded(scene.film())
    check(scene, list(run.poses()), 25)
    assert [(c.placed, c.moving) for c in run.status().cameras.values()] == [(True, False)] * 2 + [
        (True, True)
    ]


def test_live_cameras_are_caught_up_with():
    scene = Scene(panning(stadium()), crowd(10, 3), 10)
    poses = play(Fusion(Given(), ["cam0", "cam1", "cam2"]), scene.film())
    check(scene, [pose for pose in poses if pose.time > 8], 80)


def following(**options):
    player = Figure(5, roam=8)
    return Scene([Tripod(c.centre, player, 6000) for c in stadium()], [player], 10, **options)


def test_one_followed_player_has_a_place_where_backgrounds_are_sent():
    scene = following(backgrounds=True, clocks={2: Clock(-0.5)})
    check(scene, list(recorded(scene.film()).poses()), 50)


@pytest.mark.parametrize(("start", "end"), [(0, 6), (6, 10)])
def test_a_brief_clip_of_him_is_not_taken_for_fixed_cameras(shared, start, end):
    files = sorted((shared / "data/scenes/pitch-follow").glob("cam*.jsonl"))
    views = {p.stem: [f for f in read_keypoints(p, p.stem) if start <= f.time < end] for p in files}
    assert {pose.frame for pose in recorded(views).poses() if len(pose.ids)} == {"body"}


def test_without_them_he_has_a_shape_that_does_not_spin():
    scene = following(clocks={1: Clock(-0.32)})
    run = recorded(scene.film())
    poses = [pose for pose in run.poses() if len(pose.ids)]
    assert run.status().cameras["cam1"].offset == pytest.approx(-0.32)
    assert len(poses) > 240 and {pose.frame for pose in poses} == {"body"}
    truth = scene.truth([pose.time for pose in poses])[:, 0, LIMB_JOINTS]
    fits = [
        Similarity.between(p.xyz[0, LIMB_JOINTS], true)
        for p, true in zip(poses, truth, strict=True)
    ]
    errors = [
        fit(p.xyz[0, LIMB_JOINTS]) - true for fit, p, true in zip(fits, poses, truth, strict=True)
    ]
    assert np.linalg.norm(errors, axis=-1).mean() < 0.03
    assert np.std([fit.rotation for fit in fits], 0).max() < 0.1


def test_a_replay_bends_nothing_and_the_view_rejoins():
    scene = Scene(panning(stadium()), crowd(6, 3), 14, backgrounds=True)
    views = scene.film()
    frames = views["cam2"]
    replay = [
        replace(old, time=f.time, shot=1) for f, old in zip(frames[200:275], frames, strict=False)
    ]
    views["cam2"] = frames[:200] + replay + [replace(f, shot=2) for f in frames[275:]]
    run = recorded(views)
    poses = list(run.poses())
    check(scene, poses, 40)
    assert not any("cam2" in pose.cameras for pose in poses[201:275])
    assert all("cam2" in pose.cameras for pose in poses[300:])
    assert [c.offset for c in run.status().cameras.values()] == [0, 0, 0]


def test_a_fixed_camera_that_starts_to_pan_is_followed():
    fixed = [replace(c, matrix=c.matrix * [1.8, 1.8, 1]) for c in stadium()]
    pan = panning(fixed)[1]
    scene = Scene(
        [fixed[0], lambda t: pan(max(t, 5.0)), fixed[2]], crowd(3, 3), 9, backgrounds=True
    )
    fusion = Fusion(Given(), ["cam0", "cam1", "cam2"])
    poses = play(fusion, scene.film())
    check(scene, [pose for pose in poses if pose.time > 4], 40)
    assert fusion.status().cameras["cam1"].moving and "cam1" in poses[-1].cameras
