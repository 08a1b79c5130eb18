"""Live fusion, driven with the times at which frames would arrive."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scenes import Scene, bumped, crowd, play, ring

from calibration.anatomy import LIMB_JOINTS, middle
from calibration.camera import Similarity
from calibration.rig import Clock
from nodes.fusion.given import Given
from nodes.fusion.live import Fusion


def during(poses, start, end=np.inf):
    return [pose for pose in poses if start <= pose.time < end]


def known(scene):
    cameras = {f"cam{n}": camera for n, camera in enumerate(scene.cameras)}
    offsets = {f"cam{n}": scene.clocks.get(n, Clock()).offset for n in range(len(cameras))}
    return Given(cameras, offsets)


def test_body_poses_come_first_and_then_a_world_that_holds_still():
    scene = Scene(ring(3, radius=12), crowd(1), 14)
    views = scene.film()
    fusion = Fusion(Given(), list(views))
    poses = play(fusion, views)
    assert [pose.time for pose in poses] == pytest.approx([f.time for f in views["cam0"]])
    body = [pose for pose in poses if pose.frame == "body" and len(pose.ids)]
    assert body[0].time < 1
    for pose in body:
        xyz, truth = pose.xyz[0, LIMB_JOINTS], scene.truth([pose.time])[0, 0, LIMB_JOINTS]
        change = Similarity.between(xyz, truth)
        assert np.linalg.norm(change(xyz) - truth, axis=1).mean() < 0.07
        assert change.rotation[2, 2] > 0.95 and np.allclose(middle(pose.xyz[0], "hip"), 0)
    world = during(poses, 3)
    assert {(pose.frame, pose.epoch) for pose in world} == {("world", body[0].epoch + 1)}
    figures = scene.score(world)
    assert figures["mm"] < 35 and figures["recall"] > 0.98 and figures["ids"] == 1
    assert fusion.status().state == "world"


def test_nothing_is_published_until_the_clocks_are_found():
    scene = Scene(ring(3), crowd(3), 10, {1: Clock(0.37), 2: Clock(-0.62)}, {2: 50})
    fusion = Fusion(Given(), ["cam0", "cam1", "cam2"])
    assert fusion.status().state == "waiting" and fusion.status().reasons
    poses = play(fusion, scene.film())
    assert not any(len(pose.ids) for pose in poses if pose.frame == "body")
    assert scene.score(during(poses, 4, 9))["recall"] > 0.98
    assert [c.offset for c in fusion.status().cameras.values()] == pytest.approx(
        [0, 0.37, -0.62], abs=0.01
    )
    assert [pose.waited for pose in during(poses, 6, 9)] == pytest.approx([0.62] * 75, abs=0.03)


def test_a_view_later_than_the_longest_wait_is_left_out():
    scene = Scene(ring(3), crowd(2), 5, {2: Clock(-0.62)})
    poses = during(play(Fusion(known(scene), ["cam0", "cam1", "cam2"], 0.2), scene.film()), 0.5, 4)
    assert max(pose.waited for pose in poses) < 0.01 and scene.score(poses)["recall"] > 0.95


def test_the_timeline_outlives_the_first_camera_and_its_restart():
    scene = Scene(ring(3), crowd(2), 9)
    views = scene.film()
    again = [replace(f, time=f.time - 6, captured=1000 + f.time) for f in views["cam0"][150:]]
    views["cam0"] = views["cam0"][:100] + again
    poses = play(Fusion(known(scene), list(views)), views)
    assert (np.diff([pose.time for pose in poses]) > 0).all() and len(poses) > 210
    figures = scene.score(during(poses, 0.5))
    assert figures["mm"] < 30 and figures["recall"] > 0.95 and figures["ids"] == 2


def test_a_bumped_camera_is_solved_again_in_the_same_world():
    scene = Scene(ring(3), crowd(2), 22)
    fusion = Fusion(Given(), ["cam0", "cam1", "cam2"])
    poses = play(fusion, bumped(scene, 1, 4, 11))
    assert len({pose.epoch for pose in during(poses, 3)}) == 1
    assert scene.score(during(poses, 9, 11) + during(poses, 18))["mm"] < 30
    assert all(camera.placed for camera in fusion.status().cameras.values())


@pytest.mark.parametrize(("count", "n", "delay"), [(1, 0, 0.4), (3, 1, 4)])
def test_a_feed_that_returns_with_another_delay_is_timed_afresh(count, n, delay):
    scene = Scene(ring(3), crowd(count), 26 + 2 * delay)
    views = scene.film()
    frames = views[f"cam{n}"]
    views[f"cam{n}"] = frames[:250] + [replace(f, time=f.time + delay) for f in frames[300:]]
    fusion = Fusion(Given(), list(views))
    poses = play(fusion, views)
    before, shift = during(poses, 6, 10), delay * (n == 0)
    after = [
        replace(pose, time=pose.time - shift)
        for pose in during(poses, 20 + 2 * delay, 25 + 2 * delay)
    ]
    figures = scene.score(before + after)
    assert figures["mm"] < 35 and figures["recall"] > 0.97
    offsets = np.array([camera.offset for camera in fusion.status().cameras.values()])
    assert offsets[n] - offsets[n - 1] == pytest.approx(-delay, abs=0.02)
    assert all(camera.placed for camera in fusion.status().cameras.values())


def test_a_camera_that_comes_late_joins():
    scene = Scene(ring(4), crowd(2), 14)
    views = scene.film()
    views["cam3"] = [
        replace(f, time=f.time - 5, captured=1000 + f.time) for f in views["cam3"][125:]
    ]
    fusion = Fusion(Given(), ["cam0", "cam1", "cam2"])
    play(fusion, views)
    late = fusion.status().cameras["cam3"]
    assert late.placed and late.offset == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize("moved", [False, True])
def test_a_restart_goes_on_in_the_same_world_if_that_still_fits(moved):
    scene = Scene(ring(3), crowd(2), 12, {1: Clock(0.3)})
    first = Fusion(Given(), ["cam0", "cam1", "cam2"])
    before = play(first, {name: frames[:150] for name, frames in scene.film().items()})
    snapshot = json.loads(json.dumps(first.snapshot()))
    views = (replace(scene, cameras=ring(3, 9, arc=200)) if moved else scene).film()
    second = Fusion(Given(), list(views), resume=snapshot)
    after = play(second, {name: frames[175:] for name, frames in views.items()})
    start = next(pose for pose in after if len(pose.ids))
    assert start.epoch > before[-1].epoch
    if moved:
        assert start.time > 9 and scene.score(during(after, 11.2))["mm"] < 40
    else:
        assert start.time < 8 and scene.score(during(before, 5) + during(after, 8))["mm"] < 30


def test_a_view_is_told_where_to_look_for_someone_it_has_lost():
    scene = Scene(ring(3), crowd(1), 1)
    views = scene.film()
    seen, views["cam1"] = views["cam1"], [replace(f, points=f.points[:0]) for f in views["cam1"]]
    fusion = Fusion(known(scene), list(views))
    play(fusion, views)
    assert len(fusion.hints("cam0")) == 0
    assert np.abs(fusion.hints("cam1")[0, 0, :2] - seen[-1].points[0, 0, :2]).max() < 15
