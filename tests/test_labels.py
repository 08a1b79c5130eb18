"""COCO files, PCP, `evaluate`, weights files, SVM-Rank and the colour models."""

import json
import runpy

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nodes.camera import colour, weights
from nodes.camera.estimators import Choice
from nodes.camera.ranking import Candidates, svm_rank
from nodes.labels import commands
from nodes.labels.coco import Person, read_labels
from nodes.labels.pcp import errors, pcp, pcp_any_side
from streamer.errors import PosecastError
from streamer.skeleton import ARMS, JOINTS

POSE = np.random.default_rng(0).uniform(0, 100, (len(JOINTS), 2)).round()
SCORED = np.column_stack([POSE, np.ones(len(POSE))])


def labels_file(folder, change=lambda file: None, encoding="utf-8"):
    """One person, with the joints named backwards and one that posecast lacks."""
    cv2.imwrite(str(folder / "a.png"), np.zeros((100, 100, 3), np.uint8))
    label = {"image_id": 7, "category_id": 1, "bbox": [0, 0, 100, 100]}
    file = {
        "images": [{"id": 7, "file_name": "a.png"}],
        "annotations": [label | {"keypoints": [*SCORED[::-1].ravel(), 5, 5, 2]}],
        "categories": [{"id": 1, "keypoints": [*(j.title() for j in JOINTS[::-1]), "tail"]}],
    }
    change(file)
    (folder / "labels.json").write_text(json.dumps(file), encoding=encoding)
    return folder / "labels.json"


def test_joints_are_matched_by_name_both_ways(tmp_path):
    labels = read_labels(labels_file(tmp_path, encoding="utf-8-sig"))
    assert np.array_equal(labels.people[0].points, POSE)
    (result,) = json.loads(labels.results([SCORED]))
    assert (result["image_id"], result["keypoints"]) == (7, [*SCORED[::-1].ravel(), 0, 0, 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.pop("images"), "not a COCO keypoints file"),
        (lambda f: f["images"][0].update(file_name="b.png"), "picture b.png is not in"),
        (lambda f: f["images"].append(f["images"][0]), "same id"),
        (lambda f: f["annotations"][0].update(image_id=8), "not listed"),
        (lambda f: f["annotations"][0].update(bbox=[0, 0, 0, 9]), "needs a bbox"),
        (lambda f: f["annotations"][0]["keypoints"].pop(), "expected 72"),
        (lambda f: f["annotations"][0].update(iscrowd=1), "no annotation"),
        (lambda f: f["categories"][0].update(keypoints=["tail"]), "no category names"),
    ],
)
def test_bad_labels_name_their_fault(tmp_path, change, message):
    with pytest.raises(PosecastError, match=message):
        read_labels(labels_file(tmp_path, change))


@given(st.floats(0, 6.3), st.floats(0.1, 100), st.floats(0, 0.45), st.floats(0, 0.45))
def test_a_sticks_error_is_in_its_own_lengths(angle, length, along, across):
    axis = length * np.array([np.cos(angle), np.sin(angle)])
    want = np.array([(3, 4), axis + np.array([3, 4])])
    got = want + along * axis + across * axis[::-1] * (1, -1)
    assert errors(want, np.array([got, got[::-1]])) == pytest.approx(max(along, across), abs=1e-6)


def test_pcp_skips_what_has_no_label_and_fails_what_has_no_score():
    unlabelled, unscored, exchanged = POSE.copy(), SCORED.copy(), SCORED.copy()
    unlabelled[ARMS[2]], unscored[ARMS[2], 2] = np.nan, 0
    exchanged[ARMS] = SCORED[ARMS[:, ::-1]]
    assert pcp(Person(None, None, unlabelled), unscored) == 1
    whole = Person(None, None, POSE)
    assert pcp(whole, unscored) == 0.8
    assert pcp(whole, exchanged) < pcp_any_side(whole, exchanged) == 1


def test_pcp_agrees_with_the_outside_scorer(shared, tmp_path):
    score = runpy.run_path(str(shared / "tools/score2d.py"))["score"]
    for name in ("football/train.json", "upper-body/train.json"):
        labels, random = read_labels(shared / "data/labels" / name), np.random.default_rng(0)
        noisy = [np.nan_to_num(p.points) + random.normal(0, 15, POSE.shape) for p in labels.people]
        poses = [np.column_stack([xy, np.ones(len(xy))]) for xy in noisy]
        (tmp_path / "out.json").write_bytes(labels.results(poses))
        theirs = score(shared / "data/labels" / name, tmp_path / "out.json")
        for key, rule in (("pcp", pcp), ("pcp_any_side", pcp_any_side)):
            ours = np.mean([rule(*pair) for pair in zip(labels.people, poses, strict=True)])
            assert ours == pytest.approx(theirs[key], abs=1e-3)


class SecondIsRight:
    def propose(self, frame, bounds):
        return Candidates(np.array([SCORED + np.array([500, 0, 0]), SCORED]), np.array([0, 1.0]))


def test_evaluate_tells_result_from_unranked_and_writes_both_files(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Choice, "proposer", lambda self: SecondIsRight())
    out, plot = tmp_path / "new/out.json", tmp_path / "plot.PNG"
    commands.evaluate(labels_file(tmp_path), out=out, plot=plot)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["PCP", "1.000", "0.000", "1.000"] in rows
    assert json.loads(out.read_text())[0]["keypoints"][:3] == SCORED[-1].tolist()
    assert cv2.imread(str(plot)).std() > 0


@pytest.mark.parametrize(
    ("option", "name", "message"),
    [
        ("out", "labels.json", "is an input"),
        ("out", "other.json", "not a results file"),
        ("out", "out.txt", "ends in .json"),
        ("plot", "a.png", "is an input"),
    ],
)
def test_evaluate_overwrites_no_labels_or_pictures(tmp_path, option, name, message):
    (tmp_path / "other.json").write_text('{"images": []}')
    with pytest.raises(PosecastError, match=message):
        commands.evaluate(labels_file(tmp_path), **{option: tmp_path / name})


def test_training_says_when_there_are_too_few_people(tmp_path):
    with pytest.raises(PosecastError, match=r"needs 12 or more people .* found 1"):
        commands.train(labels_file(tmp_path), "parts", tmp_path / "w.npz")
    assert not (tmp_path / "w.npz").exists()


def test_weights_are_checked_when_read(tmp_path):
    path = tmp_path / "w.npz"
    path.write_bytes(weights.packed("parts", {"a": np.ones((2, 3))}))
    assert weights.read_weights(path, "parts", {"a": (None, 3)})["a"].sum() == 6
    with pytest.raises(PosecastError, match="for --estimator parts"):
        weights.read_weights(path, "upper-body", {})
    with pytest.raises(PosecastError, match="a is missing or malformed"):
        weights.read_weights(path, "parts", {"a": (2, 4)})
    np.savez(path, version=2, estimator="parts")
    with pytest.raises(PosecastError, match="upgrade posecast"):
        weights.read_weights(path, "parts", {})
    np.savez(path, version=1, estimator="parts", a=np.array([{}]))  # pickled
    with pytest.raises(PosecastError, match="not a weights file"):
        weights.read_weights(path, "parts", {"a": (1,)})


def test_svm_rank_compares_candidates_of_one_person_only():
    random = np.random.default_rng(0)
    features = [random.normal(size=(30, 3)) + random.normal(0, 50, 3) for _ in range(60)]
    truth = [rows @ (1, -2, 0) for rows in features]
    ranker = svm_rank(features, [each == each.max() for each in truth])
    assert ranker.weights / ranker.weights[0] == pytest.approx([1, -2, 0], abs=0.3)


def test_foreground_spreads_from_a_seed_to_all_of_its_colour():
    pixels = np.random.default_rng(0).normal((40, 150, 40), 8, (40, 40, 3)).astype(np.uint8)
    pixels[5:35, 15:25] = pixels[10:13, 25:38] = (200, 30, 30)
    inside, outside = np.zeros((2, 40, 40), bool)
    inside[15:25, 18:22], outside[:, :8] = True, True
    assert np.array_equal(colour.foreground(pixels, inside, outside) > 0.5, pixels[..., 0] == 200)
    assert (colour.foreground(pixels, inside, outside & False) == 0.5).all()


def test_colour_likeness_ignores_brightness():
    patches = np.array([[(200, 60, 40)], [(100, 30, 20)], [(40, 60, 200)]], np.uint8)
    counts = colour.histograms(colour.chroma_bins(patches))
    _, dimmer, blue = colour.unlikeness(counts[:1], counts, counts.mean(0))[0]
    assert dimmer < 1e-4 < 1 < blue
