"""Anipose's and Pose2Sim's calibration files."""

import tomllib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from calibration.camera import Camera
from calibration.files import match_cameras, read_calibration, write_calibration
from streamer.errors import PosecastError

AS_POSE2SIM_WRITES = """
[int_cam01_img]
name = "int_cam01_img"
size = [ 1088.0, 1920.0]
matrix = [ [ 1500.0, 0.0, 540.0], [ 0.0, 1510.0, 950.0], [ 0.0, 0.0, 1.0]]
distortions = [ -0.1, 0.02, 0.003, 0.004]
rotation = [ 0.0, 0.0, 1.5707963267948966]
translation = [ 1.0, 2.0, 3.0]
fisheye = false

[metadata]
adjusted = false
error = 0.0
"""


def read(tmp_path, text):
    (tmp_path / "rig.toml").write_bytes(text.encode())
    return read_calibration(tmp_path / "rig.toml")


def camera(rotation=(0, 0, 0)):
    matrix = np.array([[900.0, 0, 320], [0, 901, 240], [0, 0, 1]])
    turned = Rotation.from_rotvec(rotation).as_matrix()
    return Camera((640, 480), matrix, np.arange(5) / 100, turned, np.array([1.0, 2, 3]))


def test_pose2sim_file_saved_on_windows(tmp_path):
    found = read(tmp_path, "\ufeff" + AS_POSE2SIM_WRITES.replace("\n", "\r\n"))["int_cam01_img"]
    assert found.size == (1088, 1920)
    assert found.distortion.tolist() == [-0.1, 0.02, 0.003, 0.004, 0]
    np.testing.assert_allclose(found.rotation @ [1, 0, 0], [0, 1, 0], atol=1e-12)


@given(st.tuples(*[st.floats(-4, 4)] * 3))
@example((np.pi, 0, 0))  # a camera that looks straight down
@example((0, np.pi / 2**0.5, -np.pi / 2**0.5))
def test_round_trip(tmp_path_factory, rotation):
    path, name = tmp_path_factory.getbasetemp() / "rig.toml", 'caméra "1"\\'
    write_calibration(path, {name: camera(rotation)})
    found = read_calibration(path)[name]
    for part in ("size", "matrix", "distortion", "rotation", "translation"):
        np.testing.assert_allclose(getattr(found, part), getattr(camera(rotation), part), atol=3e-5)


def test_tables_sort_as_text_in_the_cameras_order(tmp_path):
    names = ["metadata", *(f"cam{number}" for number in range(11))]
    write_calibration(tmp_path / "rig.toml", dict.fromkeys(names, camera()), {"trust": "good"})
    tables = tomllib.loads((tmp_path / "rig.toml").read_text())
    assert tables.pop("metadata")["trust"] == "good"
    assert [tables[key]["name"] for key in sorted(tables)] == names


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("fisheye = false", "fisheye = true", "only lenses with"),
        ("0.004]", "0.004, 0, 0.1, 0, 0]", "only lenses with"),
        ("1500.0", "nan", r"\$.matrix"),
        ("[ 0.0, 0.0, 1.0]", "[ 540.0, 950.0, 1.0]", "expected matrix"),
        ("translation", "position", "missing required field `translation`"),
        ("1088.0,", "1088.0", "line 4"),
        ("[int_cam01_img]", "", "holds 0 cameras"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, old, new, cause):
    with pytest.raises(PosecastError, match=f"rig.toml.*{cause}"):
        read(tmp_path, AS_POSE2SIM_WRITES.replace(old, new))


@pytest.mark.parametrize(
    ("in_file", "names", "matched"),
    [
        (["cam10", "cam2", "cam1"], ["cam2", "cam10"], ["cam2", "cam10"]),
        (["Right", "Left"], ["left", "right"], ["Left", "Right"]),
        (["int_cam02_img", "01"], ["cam1_json", "cam2_json"], ["01", "int_cam02_img"]),
    ],
)
def test_cameras_match_by_name_never_by_order(in_file, names, matched):
    assert list(match_cameras(dict.fromkeys(in_file), names).values()) == matched


@pytest.mark.parametrize("names", [["cam1", "cam2", "cam3"], ["a", "b"], ["a1", "b1"]])
def test_no_match_is_guessed(names):
    with pytest.raises(PosecastError, match="NAME=SOURCE"):
        match_cameras(dict.fromkeys(["cam_0", "cam_1", "cam_2"]), names)
