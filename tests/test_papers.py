"""The papers' estimators: their inference against brute force, and both on real pictures."""

import itertools
from dataclasses import replace

import cv2
import numpy as np
import pytest

from nodes.camera.boxes import upright
from nodes.camera.estimators import Choice
from nodes.camera.papers import examples, parts_training, richer, tree, upper_training
from nodes.camera.papers.boosting import gentleboost
from nodes.camera.papers.closeup import Closeup
from nodes.camera.papers.detectors import FOREARM, TURNS
from nodes.camera.papers.graph import Beliefs
from nodes.camera.papers.mixture import PART_JOINTS
from nodes.camera.papers.patch import Patch, turned
from nodes.camera.track import SURE
from nodes.camera.weights import packed
from nodes.labels.coco import Person, read_labels
from nodes.labels.pcp import pcp
from streamer.frame import Frame
from streamer.skeleton import ARMS, JOINTS, LEGS, MIRROR, indices

HEAD = indices("head_top", "neck")


def figure(seed):
    """A stick figure in a 120 x 240 picture, with its sides as seen."""
    random = np.random.default_rng(seed)
    points = np.full((len(JOINTS), 2), np.nan)
    points[HEAD] = (60, 20), (60, 46)
    for limb, half, top, length in ((ARMS, 17, 55, 33), (LEGS[:3], 10, 120, 48)):
        for side, joints in zip((-1, 1), limb.T, strict=True):
            angles = random.uniform(0, 0.5, 2)
            steps = length * np.column_stack([side * np.sin(angles), np.cos(angles)])
            points[joints] = np.vstack([(60 + side * half, top), steps]).cumsum(0)
    pixels = random.normal((60, 130, 50), 4, (240, 120, 3)).astype(np.uint8)
    cv2.rectangle(pixels, (45, 50), (75, 122), (20, 20, 20), cv2.FILLED)
    cv2.circle(pixels, (60, 32), 12, (220, 160, 130), cv2.FILLED)
    for joints in (*ARMS.T, *LEGS[:3].T):
        cv2.polylines(pixels, [points[joints].astype(np.int32)], False, (230, 230, 230), 9)
    return pixels, points


def figures(folder, seeds, bounds):
    people = []
    for seed in seeds:
        pixels, points = figure(seed)
        cv2.imwrite(str(folder / f"{seed}.png"), pixels[..., ::-1])
        people.append(Person(folder / f"{seed}.png", np.array(bounds, float), points))
    return people


def mean_pcp(choice, people):
    proposer = choice.proposer()
    return np.mean([pcp(p, proposer.propose(p.frame(), p.bounds).best) for p in people])


def test_tree_inference_equals_brute_force():
    random, types = np.random.default_rng(0), tree.TYPES
    looks, springs, pairs = (
        random.normal(size=shape).astype(np.float32)
        for shape in ((4, types, 2, 3), (4, types, 2, 2 * tree.REACH + 1), (4, types, types))
    )
    states = np.array(list(itertools.product(range(2), range(3), range(types))))
    y, x, kind = states.T

    def link(part):  # (parent's states, part's states)
        dy, dx = (v - v[:, None] + tree.REACH for v in (y, x))
        bend = springs[part, kind, 0, dy] + springs[part, kind, 1, dx]
        return bend + pairs[part, kind[:, None], kind] + looks[part, kind, y, x]

    root = looks[0, kind, y, x][:, None, None, None]
    total = root + link(1)[:, :, None, None] + link(2)[:, :, None] + link(3)
    want = np.unravel_index(total.argmax(), total.shape)
    parents = np.array([0, 0, 1, 2])
    below = tree.gathered(looks, parents, springs, pairs)
    best = tree.best_pose(below, parents, springs, pairs)
    assert np.array_equal(best, states[list(want)])

    chains = tree.alternatives(looks[1:], below[1:], springs[1:], pairs[1:], best[0], 2, 0)
    moved = (states[:, :2] != best[1, :2]).any(1)[:, None, None] | (
        states[:, :2] != best[3, :2]
    ).any(1)
    rest = np.where(moved, total[want[0]], -np.inf)
    assert np.array_equal(chains[0], best[1:])
    assert np.array_equal(chains[1], states[list(np.unravel_index(rest.argmax(), rest.shape))])


@pytest.mark.parametrize(("loop", "tolerance"), [(False, 1e-5), (True, 0.02)])
def test_beliefs_are_exact_on_a_tree_and_close_on_a_loop(loop, tolerance):
    random = np.random.default_rng(1)
    unary = list(random.normal(size=(3, 4)))
    ab, ac, bc = np.exp(random.normal(0, 0.5, (3, 4, 4)), dtype=np.float32)
    beliefs = Beliefs(unary, {(0, 1): ab, (0, 2): ac} | ({(1, 2): bc} if loop else {}))
    joint = np.einsum("a,b,c,ab,ac,bc->abc", *np.exp(unary), ab, ac, bc**loop)
    assert beliefs.of_both((0, 2)) == pytest.approx(joint.sum(1) / joint.sum(), abs=tolerance)


def test_overlapping_parts_count_once():
    looks, pairs = np.full((1, 25), 3.0), len(richer.LEFT)
    for overlap, want in ((False, 6), (True, 3)):
        joint = richer._exclusion(looks, np.full((1, pairs), overlap))[0, 5 : 5 + pairs]
        assert joint == pytest.approx(want)


def test_gentleboost_learns_what_no_one_feature_tells():
    random = np.random.default_rng(0)
    table = random.integers(256, size=(100, 4000), dtype=np.uint8)
    positive = table[3].astype(int) + table[50] > 255
    forest = gentleboost(table[:, :3000].copy(), positive[:3000], 40, random)
    scores = forest.scores(table.ravel(), np.arange(100)[None] * 4000 + 3000, 1000)[0]
    assert ((scores > 0) == positive[3000:]).mean() > 0.93


def test_a_patch_knows_where_its_pixels_came_from():
    pixels = np.zeros((300, 200, 3), np.uint8)
    pixels[96:105, 146:155] = 255
    axes = 3 * turned(0.7, mirrored=True)
    patch = Patch.of(Frame.from_rgb(pixels), np.array([160.0, 90]), axes, (60, 50))
    spot = np.average(np.indices((50, 60)).reshape(2, -1), 1, patch.pixels[..., 0].ravel())
    assert patch.outside(spot[::-1]) == pytest.approx([150, 100], abs=0.3)
    assert 0.5 < patch.real.mean() < 0.8


def test_a_turned_template_sees_a_turned_arm_alike():
    seen = []
    for turn in (2, 7, 17):
        window = (2 * TURNS + turn) * FOREARM.places + FOREARM.places // 2
        pixels = np.zeros((400, 400, 3), np.uint8)
        ends = (100 * FOREARM.sticks[window] + (200, 80)).astype(int).tolist()
        cv2.line(pixels, *ends, (255, 255, 255), 14)
        closeup = Closeup.of(Frame.from_rgb(pixels), np.array([200, 80]), 100 * np.eye(2))
        features = FOREARM.features(FOREARM.strips(closeup.channels), np.array([window]))
        seen.append(features[0, : 12 * 70])
    assert np.corrcoef(seen).min() > 0.8


def test_training_takes_coco_labels_with_own_sides_and_no_head(tmp_path):
    people = figures(tmp_path, range(12), (0, 0, 120, 240))
    points = people[0].points[MIRROR]
    points[0], points[HEAD] = (60, 33), np.nan
    first = examples.examples([replace(people[0], points=points), *people[1:]], PART_JOINTS, 1, 240)
    assert first[0].points[PART_JOINTS] == pytest.approx(people[0].points[PART_JOINTS], abs=2)


def test_parts_learns_figures_and_repeats_with_its_seed(tmp_path, monkeypatch):
    for name, value in {"FOLDS": 2, "FOLD_STEPS": 2, "STEPS": 8, "VIEWS": 6}.items():
        monkeypatch.setattr(parts_training, name, value)
    people = figures(tmp_path, range(16), (0, 0, 120, 240))
    first, second = (parts_training.train(people[:12], [], 5) for _ in range(2))
    assert all(np.array_equal(first[name], second[name]) for name in first)
    (tmp_path / "w.npz").write_bytes(packed("parts", first))
    assert mean_pcp(Choice("parts", weights=tmp_path / "w.npz"), people[12:]) >= 0.9


def test_upper_body_learns_figures(tmp_path, monkeypatch):
    for name, value in {"FOLDS": 2, "MININGS": 1, "MOST_EMPTY": 3}.items():
        monkeypatch.setattr(upper_training, name, value)
    monkeypatch.setattr(upper_training, "TREES", dict.fromkeys(upper_training.TREES, 30))
    people = figures(tmp_path, range(15), (28, 19, 64, 58))
    for person in people:
        person.points[LEGS[1:]] = np.nan
    arrays = upper_training.train(people[:12], [], 0)
    (tmp_path / "w.npz").write_bytes(packed("upper-body", arrays))
    assert mean_pcp(Choice("upper-body", weights=tmp_path / "w.npz"), people[12:]) >= 0.9


@pytest.mark.parametrize(
    ("name", "labels", "papers"),
    [("parts", "football/test-as-seen.json", 0.917), ("upper-body", "upper-body/test.json", 0.864)],
)
def test_shipped_weights_reach_the_papers_figures(shared, name, labels, papers):
    people = read_labels(shared / "data/labels" / labels).people[::15]
    assert mean_pcp(Choice(name), people) >= papers


def test_parts_follows_a_turned_box_and_scores_only_its_own_joints(shared):
    person = read_labels(shared / "data/labels/football/train-as-seen.json").people[0]
    frame = Frame.from_rgb(np.rot90(person.frame().rgb()).copy())  # the head is now on the left
    turn, shift = np.array([[0, -1], [1, 0]]), np.array([[0, frame.size[1] - 1], [0, 0]])
    found = Choice("parts").estimator()(frame, upright(person.bounds)[None] @ turn + shift)
    assert pcp(replace(person, points=person.points @ turn + shift[0]), found.points[0]) >= 0.9
    assert set(np.flatnonzero(found.points[0, :, 2])) == set(PART_JOINTS)
    assert found.confidence[0] >= SURE


@pytest.mark.parametrize("name", ["parts", "upper-body"])
@pytest.mark.parametrize("bounds", [(0, 0, 1, 1), (-900, -900, 50, 90), (0, 0, 4000, 2)])
def test_odd_boxes_in_a_blank_picture_still_give_a_pose(name, bounds):
    frame = Frame.from_rgb(np.zeros((40, 30, 3), np.uint8))
    pose = Choice(name).proposer().propose(frame, np.array(bounds, float)).best
    assert np.isfinite(pose).all()
