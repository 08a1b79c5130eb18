"""Runners-up, shots and background motion take the link and the files alike."""

import json
from dataclasses import replace

import msgpack
import numpy as np
import pytest

from streamer.errors import PosecastError
from streamer.keypoints import read_keypoints, write_keypoints
from streamer.limits import MAX_BYTES, MAX_PEOPLE
from streamer.link import MAX_BATCH, Batch, pack, unpack
from streamer.messages import Keypoints
from streamer.text import PARSE_ERRORS

PAN = np.array([[1, 0, 100 / 3], [0, 1, -0.1], [1e-7, 0, 1]])
BAD_BACKGROUNDS = [[[0] * 3] * 3, [[1, 0], [0, 1]], np.diag([1e300, 1e300, 1]).tolist()]


def frame(people=3, time=0.0):
    points, second = np.random.default_rng(0).uniform(0.1, 1, (2, people, 23, 3)).astype("f4")
    second[:1] = second[:, :9] = 0
    return Keypoints("a", time, (640, 480), points, None, second, 7, PAN)


def test_both_ways_give_the_same_numbers(tmp_path):
    sent = [frame(), Keypoints("a", 1.0, (640, 480), frame().points), frame(0, 2.0)]
    write_keypoints(tmp_path / "a.jsonl", sent)
    linked = unpack(pack(Batch.of(0, sent))).keypoints("a")
    for full, plain, empty in (read_keypoints(tmp_path / "a.jsonl", "a"), linked):
        assert (full.runners_up == sent[0].runners_up).all() and full.runners_up.dtype == "f4"
        assert (full.background == PAN).all() and full.shot == empty.shot == 7
        assert (plain.runners_up, plain.shot, plain.background) == (None, 0, None)
        assert empty.runners_up is None


def test_runners_up_stay_with_their_person_when_an_empty_one_is_dropped(tmp_path):
    sent = frame()
    sent.points[1] = 0
    write_keypoints(tmp_path / "a.jsonl", [sent])
    (read,) = read_keypoints(tmp_path / "a.jsonl", "a")
    assert (read.runners_up == sent.runners_up[[0, 2]]).all()


def test_the_fullest_batch_fits_in_a_message():
    assert len(pack(Batch.of(0, [frame(MAX_PEOPLE)] * MAX_BATCH))) < MAX_BYTES


@pytest.mark.parametrize(
    "change",
    [
        {"shot": -1},
        {"people": [{"pose_keypoints_2d": [1] * 69, "runners_up_2d": [1] * 3}]},
        {"people": [{"pose_keypoints_2d": [1] * 69, "runners_up_2d": [1e9] * 69}]},
        *({"background": rows} for rows in BAD_BACKGROUNDS),
    ],
)
def test_a_bad_line_is_named(tmp_path, change):
    line = {"time": 0, "size": [9, 9], "layout": "posecast23", "people": []}
    (tmp_path / "a.jsonl").write_text(json.dumps(line | change))
    with pytest.raises(PosecastError, match="line 1"):
        list(read_keypoints(tmp_path / "a.jsonl", "a"))


@pytest.mark.parametrize(
    ("place", "value"),
    [(4, b"123"), (4, bytes(276)), (4, b"\xff" * 828), (5, -1), (6, [[np.nan] * 3] * 3)]
    + [(6, rows) for rows in BAD_BACKGROUNDS],
)
def test_a_bad_message_is_refused(place, value):
    message = msgpack.unpackb(pack(Batch.of(0, [replace(frame(), captured=1.0)])))
    message["frames"][0][place] = value
    with pytest.raises(PARSE_ERRORS):
        unpack(msgpack.packb(message))
