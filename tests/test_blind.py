"""Starting blind on recordings: one test for each way to fail."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import Figure, Scene, bumped, crowd, looking, recorded, ring

from calibration.anatomy import limb_lengths
from calibration.camera import Similarity
from calibration.rig import Clock
from streamer.errors import PosecastError


def solved(scene, views=None, mm=25, **given):
    """Fuse a scene, check what every scene must show, and return the run and its figures."""
    run = recorded(views or scene.film(), **given)
    figures = scene.score(list(run.poses()))
    assert figures["mm"] < mm and figures["recall"] > 0.95 and figures["ghosts"] < 0.02
    return run, figures


def offsets(run):
    return [camera.offset for camera in run.status().cameras.values()]


def strangers(count, seed, **options):
    return [Figure(seed + n, figure.home, 1.2, **options) for n, figure in enumerate(crowd(count))]


def test_unknown_offsets_and_mixed_rates():
    scene = Scene(ring(3), crowd(3), 12, {1: Clock(0.73), 2: Clock(-4.3)}, {1: 30, 2: 50})
    run, figures = solved(scene)
    assert offsets(run) == pytest.approx([0, 0.73, -4.3], abs=0.006)
    assert [c.clock for c in run.status().cameras.values()] == ["reference", *["estimated"] * 2]
    assert figures["ids"] == 3 and figures["tilt"] < 1 and abs(figures["ground"]) < 0.03
    assert figures["scale"] == pytest.approx(1, abs=0.04)
    assert run.status().trust == "good" and run.status().cameras["cam0"].repairs > 0
    assert [c.focal for c in run.cameras.values()] == pytest.approx(
        [c.focal for c in scene.cameras], rel=0.03
    )


def test_cameras_all_at_one_height():
    run, _ = solved(Scene(ring(3, heights=(1.2,)), crowd(3), 6))
    assert offsets(run) == [0, 0, 0] and run.status().cameras["cam1"].clock == "assumed"


def test_a_narrow_baseline():
    solved(Scene(ring(3, arc=30), crowd(3), 6), mm=60)


def test_no_baseline_is_refused():
    with pytest.raises(PosecastError, match="could not be solved"):
        recorded(Scene(ring(3, arc=3, heights=(2,)), crowd(2), 4).film())


def test_one_view_three_times_is_refused():
    view = Scene(ring(3), crowd(1), 4).view(0)
    with pytest.raises(PosecastError, match="could not be solved"):
        recorded(dict.fromkeys("abc", view))


def test_two_cameras_with_a_known_stature():
    run, figures = solved(Scene(ring(3)[:2], crowd(2), 10, {1: Clock(0.3)}), mm=30, height=1.925)
    assert offsets(run) == pytest.approx([0, 0.3], abs=0.01) and run.status().trust == "rough"
    assert 1 / figures["scale"] == pytest.approx(1.1, abs=0.05)


def test_a_chain_of_cameras():
    centres = [np.array([4.0 * n + 3 * (-1) ** (n // 2), 6 * (-1) ** n, 3]) for n in range(4)]
    cameras = [looking(centre, (4 * n, 0, 1)) for n, centre in enumerate(centres)]
    figures = [Figure(n, (2 + 4 * n, 0), 1.2) for n in range(3)]
    run, _ = solved(Scene(cameras, figures, 10, {2: Clock(0.5), 3: Clock(-0.8)}), mm=100)
    assert offsets(run) == pytest.approx([0, 0, 0.5, -0.8], abs=0.01)


def test_sixteen_cameras():
    clocks = {n: Clock(0.05 * n) for n in range(16)}
    run, _ = solved(Scene(ring(16, arc=360), crowd(1), 5, clocks), mm=15)
    assert len(run.cameras) == 16
    assert offsets(run) == pytest.approx([c.offset for c in clocks.values()], abs=0.015)


def test_a_drifting_clock():
    run, _ = solved(Scene(ring(3), crowd(1), 100, {1: Clock(0.2, 1e-3)}))
    drifts = [camera.drift_ppm for camera in run.status().cameras.values()]
    assert drifts == pytest.approx([0, 1000, 0], abs=100)


@pytest.mark.parametrize(("degrees", "at", "seconds"), [(1, 9, 20), (5, 37, 50)])
def test_a_bumped_camera(degrees, at, seconds):
    scene = Scene(ring(3), crowd(2), seconds)
    solved(scene, bumped(scene, 1, degrees, at))


def test_a_camera_on_another_scene_or_on_nobody_is_left_out():
    scene = Scene(ring(5), crowd(2), 6)
    views = scene.film() | {"cam1": replace(scene, figures=strangers(2, 50)).view(1)}
    views["cam3"] = [replace(frame, points=frame.points[:0]) for frame in views["cam3"]]
    status = solved(scene, views)[0].status()
    assert [c.placed for c in status.cameras.values()] == [True, False, True, False, True]
    assert "nobody" in status.cameras["cam3"].reason and status.cameras["cam1"].reason
    assert any(reason.startswith("cam1 is left out") for reason in status.reasons)


@pytest.mark.parametrize("energy", [1, 0])
def test_three_different_scenes_are_refused(energy):
    scenes = [Scene(ring(3), strangers(1, 100 + 10 * n, energy=energy), 5) for n in range(3)]
    with pytest.raises(PosecastError, match="could not be solved"):
        recorded({f"cam{n}": scene.view(n) for n, scene in enumerate(scenes)})


def test_offsets_that_fit_equally_well_give_no_wrong_poses():
    loop = Figure(3)
    scene = Scene(ring(3), [lambda t: loop(t % 2.0)], 8, {1: Clock(0.6), 2: Clock(1.3)})
    try:
        poses = [pose for pose in recorded(scene.film()).poses() if pose.time > 4]
    except PosecastError as refusal:
        assert "several time offsets" in str(refusal)
    else:
        assert scene.score(poses)["mm"] < 30


@pytest.mark.parametrize("energy", [0, 0.1])
def test_people_who_stand_still_or_nearly(energy):
    run, _ = solved(Scene(ring(3), crowd(3, energy=energy), 6))
    assert offsets(run) == [0, 0, 0]
    assert any("too little" in reason for reason in run.status().reasons)


def test_an_offset_beyond_the_search_needs_a_wider_one():
    scene = Scene(ring(3), crowd(2), 20, {2: Clock(-12.0)})
    assert not recorded(scene.film(), max_offset=2).status().cameras["cam2"].placed
    assert offsets(solved(scene, max_offset=15)[0]) == pytest.approx([0, 0, -12], abs=0.01)


@pytest.mark.parametrize("unit", [1, 1000])
def test_a_given_pair_keeps_its_frame_and_finds_its_clock(unit):
    scene = Scene(ring(3)[:2], crowd(2), 6, {1: Clock(-0.41)})
    change = Similarity(unit, np.eye(3), np.zeros(3))
    cameras = {
        f"cam{n}": c.moved(change).resized((2560, 1440)) for n, c in enumerate(scene.cameras)
    }
    run, figures = solved(scene, cameras=cameras)
    assert offsets(run) == pytest.approx([0, -0.41], abs=0.008) and run.status().trust == "given"
    assert figures["scale"] == pytest.approx(1, abs=0.005) and abs(figures["ground"]) < 0.01


def test_short_gaps_are_bridged_and_long_ones_left_empty():
    scene = Scene(ring(3), crowd(1), 10)
    views, wrist = scene.film(), 9
    for frames in views.values():
        for frame in frames[200:210] + frames[100:140]:
            frame.points[:] = 0
        for frame in frames[20:28] + frames[40:90]:
            frame.points[:, 9:11] = 0
    cameras = {f"cam{n}": camera for n, camera in enumerate(scene.cameras)}
    poses = list(recorded(views, cameras=cameras, offsets=dict.fromkeys(views, 0.0)).poses())
    assert [pose.time for pose in poses] == [frame.time for frame in views["cam0"]]
    assert np.isfinite(poses[24].xyz[0, wrist]).all() and poses[24].score[0, wrist] == 0
    assert np.isnan(poses[65].xyz[0, wrist]).all() and poses[65].score[0, 0] > 0.5
    assert len(poses[120].ids) == 0
    assert len(poses[205].ids) == 1 and not poses[205].score.any()
    assert len({int(i) for pose in poses[145:] for i in pose.ids}) == 1
    assert limb_lengths(np.concatenate([p.xyz for p in poses[150:195]])).std(0).max() < 0.015


def test_a_runner_up_that_the_other_views_agree_with_is_taken():
    scene = Scene(ring(3)[:2], crowd(1), 3)
    views, cameras = scene.film(), {f"cam{n}": c for n, c in enumerate(scene.cameras)}
    for n, frame in enumerate(views["cam1"][25:50], 25):
        second = np.zeros_like(frame.points)
        second[:, 9:11] = frame.points[:, 9:11]
        frame.points[:, 9:11, 1] += 40
        views["cam1"][n] = replace(frame, runners_up=second)

    def error(views):
        poses = list(recorded(views, cameras=cameras, offsets={"cam1": 0.0}).poses())[30:45]
        xyz = np.concatenate([pose.xyz for pose in poses])
        return np.linalg.norm(xyz - scene.truth([p.time for p in poses])[:, 0], axis=-1)[
            :, 9:11
        ].mean()

    without = views | {"cam1": [replace(frame, runners_up=None) for frame in views["cam1"]]}
    assert error(views) < 0.03 < error(without)
