import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import Figure, looking, ring

from calibration.anatomy import EXCHANGES, handedness
from calibration.camera import Similarity
from calibration.factorization import reconstruct
from streamer.skeleton import JOINTS, indices


def views_of(pose, count):
    cameras = [looking(c.centre, pose.mean(0), 30_000) for c in ring(count, 150, (20, 45, 30))]
    return np.array([np.column_stack([c.project(pose), np.ones(len(pose))]) for c in cameras])


def shuffled(views, states):
    return np.take_along_axis(views, EXCHANGES[states, :, None], 1)


@given(st.integers(0, 1000), st.lists(st.integers(0, 3), min_size=3, max_size=7))
def test_any_exchange_of_sides_is_undone(seed, states):
    pose = Figure(seed)(np.array([1.0]))[0]
    found = reconstruct(shuffled(views_of(pose, len(states)), states))
    assert set(found.exchanges ^ states) in ({0}, {3})
    assert found.error < 0.003


@given(st.integers(0, 1000))
def test_the_pose_is_metric_and_no_mirror_image(seed):
    pose = Figure(seed)(np.array([2.0]))[0]
    xyz = reconstruct(views_of(pose, 3)).xyz
    change = Similarity.between(xyz, pose)
    assert np.abs(change(xyz) - pose).max() < 0.02
    assert change.scale == pytest.approx(1, abs=0.08)
    assert handedness(xyz) > 0 > handedness(xyz * [1, 1, -1])


def test_a_joint_needs_two_views():
    views = views_of(Figure(0)(np.array([0.0]))[0], 3)
    wrist, nose = indices("left_wrist", "nose")
    views[0, wrist] = views[:2, nose] = 0
    xyz = reconstruct(views).xyz
    assert np.isfinite(xyz[wrist]).all() and np.isnan(xyz[nose]).all()


def test_two_views_are_refused():
    with pytest.raises(ValueError, match="three views"):
        reconstruct(views_of(Figure(0)(np.array([0.0]))[0], 2))


def test_footballers_sides_are_restored(shared):
    labels = json.loads((shared / "data/labels/football/test.json").read_text())
    points = np.reshape([a["keypoints"] for a in labels["annotations"]], (-1, 3, 14, 3))
    instants = np.zeros((len(points), 3, len(JOINTS), 3))
    instants[:, :, indices(*labels["categories"][0]["keypoints"])] = points * [1, 1, 0.5]
    states = np.random.default_rng(0).integers(0, 4, (len(points), 3))
    left = [
        reconstruct(shuffled(v, s)).exchanges ^ s for v, s in zip(instants, states, strict=True)
    ]
    assert np.mean([set(wrong) in ({0}, {3}) for wrong in left]) >= 0.93
