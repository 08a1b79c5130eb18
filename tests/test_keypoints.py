"""Keypoints files and OpenPose folders."""

import json
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamer.errors import PosecastError
from streamer.keypoints import read_keypoints, write_keypoints
from streamer.limits import MAX_BYTES, MAX_PEOPLE
from streamer.messages import Keypoints
from streamer.openpose import read_openpose
from streamer.skeleton import JOINTS

# Where each layout keeps these joints, by OpenPose's and Halpe's own numbering.
LANDMARKS = ("right_wrist", "left_knee", "left_ear", "neck", "head_top", "left_heel", "right_toe")
NUMBERING = {
    ("coco17", 17): (10, 13, 3, None, None, None, None),
    ("coco18", 18): (4, 12, 17, 1, None, None, None),
    ("BODY_25", 25): (4, 13, 18, 1, None, 21, 22),
    ("Halpe-26", 26): (10, 13, 3, 18, 17, 24, 21),
}


def numbered(joints=17):
    """A person whose x is 100 plus the joint's number."""
    return {"pose_keypoints_2d": [v for joint in range(joints) for v in (100 + joint, 50, 0.5)]}


def line(**changes):
    fields = {"time": 0, "size": [640, 480], "layout": "coco17", "people": [numbered()]}
    return json.dumps(fields | changes) + "\n"


def read(tmp_path, content):
    path = tmp_path / "cam.jsonl"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_keypoints(path, "cam"))


@pytest.mark.parametrize(("layout", "joints"), NUMBERING)
def test_layouts_land_on_our_joints(tmp_path, layout, joints):
    (tmp_path / "0.json").write_text(json.dumps({"people": [numbered(joints)]}))
    (from_folder,) = read_openpose(tmp_path, "cam", 25, (640, 480))
    (from_file,) = read(tmp_path, line(layout=layout, people=[numbered(joints)]))
    wanted = [[0, 0, 0] if n is None else [100 + n, 50, 0.5] for n in NUMBERING[layout, joints]]
    for frame in (from_folder, from_file):
        assert frame.points[0, [JOINTS.index(name) for name in LANDMARKS]].tolist() == wanted


@given(
    points=arrays(
        np.float32,
        st.tuples(st.integers(0, 3), st.just(len(JOINTS)), st.just(3)),
        elements=st.floats(-5000, 5000, width=32),
    ),
    time=st.floats(-1e6, 1e9),
)
def test_what_is_written_reads_back_bit_for_bit(tmp_path_factory, points, time):
    points[..., 2] = (np.abs(points[..., 2]) + 1) / 5001
    path = tmp_path_factory.getbasetemp() / "round-trip.jsonl"
    write_keypoints(path, [Keypoints("a", time, (640, 480), points)])
    (frame,) = read_keypoints(path, "b")
    assert (frame.camera, frame.time, frame.size) == ("b", time, (640, 480))
    assert frame.points.dtype == np.float32
    np.testing.assert_array_equal(frame.points, points)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_files_as_people_save_them(tmp_path, ending):
    text = "\ufeff\n" + line(size=[640.0, 480.0]) + "  \n" + line(time="0.5").strip()
    first, second = read(tmp_path, text.replace("\n", ending))
    assert (first.time, second.time, first.size) == (0, 0.5, (640, 480))


def test_missing_joints_are_zeros_and_empty_people_are_left_out(tmp_path):
    person = numbered()
    person["pose_keypoints_2d"][:12] = [np.nan, 1, 1, None, None, None, 5, 5, 0, 7, 7, 1.2]
    nobody = [{"pose_keypoints_2d": values} for values in ([np.nan] * 51, [0] * 51, [])]
    (frame,) = read(tmp_path, line(people=[*nobody, person]))
    assert frame.points[:, :4].tolist() == [[[0, 0, 0]] * 3 + [[7, 7, 1]]]


def test_people_stay_with_their_frames(tmp_path):
    nobody = {"pose_keypoints_2d": [0] * 51}
    people = [
        [nobody] * (n % 2) + [{"pose_keypoints_2d": [n, 1, 1] * 17}] * (n % 3) for n in range(40)
    ]
    frames = read(tmp_path, "".join(line(time=n, people=people[n]) for n in range(40)))
    assert [f.points[:, 0, 0].tolist() for f in frames] == [[n] * (n % 3) for n in range(40)]


BAD = {
    "the file is empty": "\n",
    "line 2: time must increase": line() + line(),
    "line 2: .*truncated": line() + line(time=1)[:60],
    "unknown layout 'mpii'": line(layout="mpii"),
    "line 2: .*75 numbers, but coco17 needs 51": line() + line(time=1, people=[numbered(25)]),
    r"\$.size": line(size=[0, 480]),
    "newer posecast": line(layout="posecast23", version=2, people=[]),
    "a recording of poses": '{"topic": "poses", "version": 1, "time": 0, "people": []}',
    "not UTF-8": line().encode("utf-16"),
    "beyond the limit": line(people=[{"pose_keypoints_2d": [1e300, 1, 1] * 17}]),
    f"the limit is {MAX_PEOPLE}": line(people=[numbered()] * (MAX_PEOPLE + 1)),
    "over the limit of 4 MiB": " " * (MAX_BYTES + 1),
    "line 1": '{"extra": ' + "[" * 100_000,
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_files_name_the_cause(tmp_path, cause):
    with pytest.raises(PosecastError, match=f"cam.jsonl.*{cause}"):
        read(tmp_path, BAD[cause])


@given(start=st.integers(0, 400), length=st.integers(0, 9), junk=st.binary(max_size=6))
def test_a_damaged_file_is_refused_or_gives_valid_points(tmp_path_factory, start, length, junk):
    clean = line().encode()
    with suppress(PosecastError):
        damaged = clean[:start] + junk + clean[start + length :]
        for frame in read(tmp_path_factory.getbasetemp(), damaged):
            assert np.isfinite(frame.points).all()


def test_openpose_frames_are_timed_by_their_numbers(tmp_path):
    for number in (8, 9, 12):
        frame = {"version": 1.3, "people": [numbered(25)] * (number - 8)}
        (tmp_path / f"cam2_{number}_keypoints.JSON").write_text(json.dumps(frame))
    (tmp_path / "._cam2_8_keypoints.json").write_bytes(b"\0")
    frames = read_openpose(tmp_path, "cam", 10, (640, 480))
    assert [(frame.time, len(frame.points)) for frame in frames] == [(0, 0), (0.1, 1), (0.4, 4)]


def test_openpose_folder_with_two_cameras_or_an_unknown_model_is_refused(tmp_path):
    (tmp_path / "a_1.json").write_text(json.dumps({"people": [numbered(15)]}))
    with pytest.raises(PosecastError, match=r"a_1\.json: a person has 15 joints"):
        list(read_openpose(tmp_path, "cam", 10, (640, 480)))
    (tmp_path / "b_1.json").touch()
    with pytest.raises(PosecastError, match="same frame number"):
        list(read_openpose(tmp_path, "cam", 10, (640, 480)))
