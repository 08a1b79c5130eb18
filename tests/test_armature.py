"""Rotations on the fixed skeleton, checked with SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import Figure
from scipy.spatial.transform import Rotation

from streamer import JOINTS
from streamer.armature import DIRECTIONS, NAMES, PARENTS, at_rest, completed, measured, solve, y_up
from streamer.quaternions import arc, euler_zxy

LIMBS = {"Arm": "shoulder", "ForeArm": "elbow", "Hand": "wrist"}
LIMBS |= {"UpLeg": "hip", "Leg": "knee", "Foot": "ankle", "ToeBase": "toe"}
BONES = [NAMES.index(side + bone) for bone in LIMBS for side in ("Left", "Right")]
MARKS = [JOINTS.index(f"{side}_{joint}") for joint in LIMBS.values() for side in ("left", "right")]
TIMES = np.arange(100) / 25


def forward(root, rotations, offsets, parents=PARENTS):
    """(times, bones, 3) from (times, 3) roots, (times, bones, 4) rotations and their offsets."""
    places, turns = {-1: root}, {-1: Rotation.identity()}
    for bone, parent in enumerate(parents):
        places[bone] = places[parent] + turns[parent].apply(offsets[..., bone, :].copy())
        turns[bone] = turns[parent] * Rotation.from_quat(rotations[:, bone].copy())
    return np.stack([places[bone] for bone in range(len(parents))], 1)


def misses(places, xyz):
    """Metres from each limb's bones to the joints of poses that have z up."""
    x, y, z = np.moveaxis(xyz[:, MARKS], -1, 0)
    return np.linalg.norm(places[:, BONES] - np.stack([x, z, -y], -1), axis=-1)


def solved(xyz, lengths=None):
    lengths = completed(np.median(measured(xyz), 0)) if lengths is None else lengths
    root, rotations = (part[:, 0] for part in solve(xyz[:, None], lengths[None], at_rest(1)))
    return rotations, forward(root, rotations, DIRECTIONS * lengths[:, None])


@given(st.integers(0, 10_000))
def test_anybody_any_way_up_is_matched(seed):
    turn = Rotation.random(random_state=seed).as_matrix()
    xyz = Figure(seed)(TIMES[::10]) @ turn
    assert misses(solved(xyz)[1], xyz).max() < 0.01


def test_a_t_pose_facing_minus_y_has_no_rotations():
    half = {"eye": (0.03, -0.1, 1.68), "ear": (0.07, 0, 1.66), "shoulder": (0.2, 0, 1.45)}
    half |= {"elbow": (0.5, 0, 1.45), "wrist": (0.75, 0, 1.45), "hip": (0.1, 0, 0.9)}
    half |= {"knee": (0.1, 0, 0.5), "ankle": (0.1, 0, 0.1), "toe": (0.1, -0.192, 0.044)}
    joints = {f"left_{name}": point for name, point in half.items()} | {"nose": (0, -0.1, 1.64)}
    joints |= {f"right_{name}": (-x, y, z) for name, (x, y, z) in half.items()}
    xyz = np.array([[joints.get(name, [np.nan] * 3) for name in JOINTS]])
    assert np.abs(solved(xyz)[0][..., :3]).max() < 1e-6


def test_noise_spins_no_limb_and_no_quaternion_changes_sign():
    xyz = Figure(1)(TIMES) + np.random.default_rng(0).normal(0, 0.004, (len(TIMES), 23, 3))
    rotations, places = solved(xyz)
    assert misses(places, xyz).max() < 0.03
    assert (rotations[1:] * rotations[:-1]).sum(-1).min() > np.cos(np.radians(30) / 2)


@given(st.sets(st.integers(0, 22), max_size=22))
def test_any_joints_may_be_missing(lost):
    xyz = Figure(2)(TIMES[:3])
    xyz[:, list(lost)] = np.nan
    rotations, places = solved(xyz)
    assert np.isfinite(places).all()
    assert np.linalg.norm(rotations, axis=-1) == pytest.approx(1)


def test_a_lost_limb_stays_as_it_was():
    xyz = Figure(3)(TIMES)
    lengths = completed(measured(xyz[0]))
    xyz[50:, JOINTS.index("left_wrist")] = np.nan
    forearm = solved(xyz, lengths)[0][:, NAMES.index("LeftForeArm")]
    assert np.ptp(forearm[49:], axis=0).max() == 0 < np.ptp(forearm[:49], axis=0).max()


def test_joints_in_one_place_give_rotations_all_the_same():
    assert np.isfinite(solved(np.ones((2, 23, 3)))[1]).all()


@given(
    st.floats(-4, 4), st.floats(-2, 2) | st.sampled_from([-np.pi / 2, np.pi / 2]), st.floats(-4, 4)
)
def test_euler_angles_give_the_rotation_back(z, x, y):
    turn = Rotation.from_euler("ZXY", [z, x, y])
    assert (Rotation.from_euler("ZXY", euler_zxy(turn.as_quat())) * turn.inv()).magnitude() < 1e-6


def test_a_half_turn_has_an_axis():
    up, ahead = np.array([0.0, 1, 0]), np.array([0.0, 0, 1])
    assert Rotation.from_quat(arc(up, -up, ahead)).apply(up) == pytest.approx(-up)


def test_y_up_keeps_hands_right():
    assert np.linalg.det(y_up(np.eye(3))) == 1
