from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import Figure, crowd, looking, ring
from scipy.spatial.transform import Rotation

from calibration import reprojection
from calibration.anatomy import (
    BONES,
    EXCHANGES,
    GIVE,
    KIND,
    LENGTH,
    LIMB_JOINTS,
    LIMB_KIND,
    limb_lengths,
)
from calibration.bones import limit
from calibration.camera import Similarity
from calibration.grouping import group
from calibration.reaiming import reaimed
from calibration.rig import Clock
from calibration.smoothing import smooth
from calibration.steadying import turned
from calibration.triangulation import triangulate

seeds = st.integers(0, 10_000)


def bent(seed):
    rng = np.random.default_rng(seed)
    camera = looking(rng.uniform(4, 9, 3) * rng.choice([-1, 1], 3), focal=rng.uniform(700, 3000))
    return replace(camera, distortion=np.array([rng.uniform(-0.2, 0.1), 0.05, 0, 0, 0.01]))


def shown(camera, xyz):
    return np.concatenate([camera.project(xyz), np.ones((*xyz.shape[:-1], 1))], -1)


@given(seeds)
def test_rays_pass_through_what_was_projected(seed):
    camera, xyz = bent(seed), Figure(seed)(np.zeros(1))
    camera = replace(camera, distortion=camera.distortion + np.array([0, 0, 1e-3, -2e-3, 0]))
    pose = cv2.Rodrigues(camera.rotation)[0], camera.translation
    pixels, _ = cv2.projectPoints(xyz[0], *pose, camera.matrix, camera.distortion)
    assert np.allclose(camera.project(xyz[0]), pixels[:, 0])
    rays = camera.rays(shown(camera, xyz))[..., :3]
    assert np.abs(np.cross(xyz - camera.centre, rays)).max() < 1e-3


@given(seeds)
def test_a_change_of_world_frame_leaves_the_picture_alone(seed):
    rng, camera, xyz = np.random.default_rng(seed), bent(seed), Figure(seed)(np.zeros(1))[0]
    change = Similarity(
        rng.uniform(0.1, 9), Rotation.random(rng=rng).as_matrix(), rng.normal(size=3)
    )
    assert np.allclose(camera.moved(change).project(change(xyz)), camera.project(xyz))
    assert np.allclose(Similarity.between(xyz, change(xyz))(xyz), change(xyz))


@given(seeds)
def test_analytic_derivatives_match_numeric_ones(seed):
    camera, xyz, pivot = bent(seed), Figure(seed)(np.zeros(1))[0], np.array([0.2, -0.1, 1.0])
    held = camera.rotation @ pivot + camera.translation
    pixels, by_point, by_camera = reprojection.reproject(xyz - pivot, camera.packed, held, 1280.0)
    assert np.allclose(pixels, camera.project(xyz))
    for k, step in enumerate(1e-6 * np.eye(3)):
        assert np.allclose(
            (camera.project(xyz + step) - pixels) / 1e-6, by_point[..., k], atol=0.02
        )
    for k, step in enumerate(1e-6 * np.eye(reprojection.UNKNOWNS)):
        moved, _ = reprojection.stepped(camera, Clock(), pivot, 0.0, step)
        assert np.allclose((moved.project(xyz) - pixels) / 1e-6, by_camera[..., k], atol=0.02)


@given(seeds)
def test_one_stray_view_in_four_does_not_move_a_joint(seed):
    cameras, xyz = ring(4), Figure(seed)(np.zeros(1))
    seen = np.concatenate(
        [
            c.rays(shown(c, np.add(xyz, [0, 0, 0.5 * (n == seed % 4)])))
            for n, c in enumerate(cameras)
        ]
    )
    pose, centres = np.empty((23, 4)), np.array([c.centre for c in cameras])
    triangulate(seen, centres, np.zeros((23, 4)), 0.02, pose, np.empty((23, 9)))
    assert np.abs(pose[:, :3] - xyz).max() < 0.01


@given(seeds)
def test_people_are_grouped_whatever_their_order_and_sides(seed):
    rng, cameras = np.random.default_rng(seed), ring(4)
    xyz = np.concatenate([figure(np.array([seed / 100])) for figure in crowd(4, roam=0.5)])
    order = np.array([rng.permutation(4) for _ in cameras])
    states = np.zeros((4, 4), int)
    states[rng.integers(4)] = rng.integers(0, 4, 4)
    rays = [
        c.rays(shown(c, xyz[o[:, None], EXCHANGES[s]]))
        for c, o, s in zip(cameras, order, states, strict=True)
    ]
    found = group(
        np.concatenate(rays), np.arange(4).repeat(4), np.array([c.centre for c in cameras]), 0.1
    )
    who = order.ravel()[found.members]
    assert (found.members >= 0).all() and sorted(who.tolist()) == [[n] * 4 for n in range(4)]
    assert np.abs(found.poses[..., :3] - xyz[who[:, 0]]).mean() < 0.005


@given(seeds)
def test_a_homography_gives_back_the_pan_tilt_and_zoom(seed):
    rng, old = np.random.default_rng(seed), looking(np.array([0, -30, 9.0]), focal=2500)
    new = looking(old.centre, rng.normal(0, 2, 3), rng.uniform(2000, 3200))
    found = turned(old, old.matrix @ old.rotation @ np.linalg.inv(new.matrix @ new.rotation))
    assert np.allclose(found.rotation, new.rotation) and found.focal == pytest.approx(new.focal)


@given(seeds)
def test_a_lost_aim_is_found_among_known_people(seed):
    rng, centre = np.random.default_rng(seed), np.array([5, -40, 12.0])
    xyz = np.concatenate([figure(np.array([seed / 100])) for figure in crowd(9, 4)])
    true = looking(centre, rng.normal(0, 2, 3), rng.uniform(1500, 3000))
    poses = np.concatenate([xyz, np.ones((9, 23, 1))], -1)
    lost = looking(centre, (30, 0, 0), 6000)
    found = reaimed(lost, shown(true, xyz[:6]).astype("f4"), poses)
    assert np.abs(found.project(xyz) - true.project(xyz)).max() < 2
    strangers = np.concatenate([Figure(n, rng.normal(0, 5, 2))(np.zeros(1)) for n in range(20, 26)])
    assert reaimed(lost, shown(true, strangers).astype("f4"), poses) is None


def test_smoothing_removes_noise_and_keeps_a_kick():
    times = np.arange(100) / 50
    path = np.zeros((100, 3))
    path[:, 0] = 0.7 * np.tanh((times - 1) / 0.05)  # the foot peaks at 14 m/s
    noisy = path + np.random.default_rng(0).normal(0, 0.02, path.shape)
    poses, evidence, ankle = np.zeros((100, 23, 4)), np.zeros((100, 23, 9)), 15
    poses[:, ankle] = np.column_stack([noisy, np.ones(100)])
    evidence[:, ankle] = np.column_stack([np.tile([1, 0, 0, 1, 0, 1], (100, 1)), noisy]) / 0.02**2
    smooth(times, poses, evidence, LENGTH, poses[..., 3] > 0)
    smoothed = poses[:, ankle, :3]
    assert np.std(smoothed - path) < 0.6 * np.std(noisy - path)
    assert np.diff(smoothed[:, 0]).max() > 0.85 * np.diff(path[:, 0]).max()


@given(st.integers(0, 1000))
def test_no_limb_is_left_far_from_its_length(seed):
    pose = np.ones((23, 4))
    pose[:, :3] = crowd(1)[0](np.array([seed / 10]))[0]
    each = np.linalg.norm(pose[BONES[:, 0]] - pose[BONES[:, 1]], axis=1)
    lengths = np.bincount(KIND, each) / np.bincount(KIND)
    pose[LIMB_JOINTS[seed % 12], :3] += np.random.default_rng(seed).normal(0, 0.1, 3)
    limit(pose, lengths)
    assert (np.abs(limb_lengths(pose[:, :3]) - lengths[LIMB_KIND]) < 2 * GIVE[LIMB_KIND]).all()
