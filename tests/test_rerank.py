"""The network's ranker, the choice among views, and the pitch."""

import logging
from dataclasses import replace

import cv2
import msgspec
import numpy as np
import pytest

from nodes.camera.estimators import Choice, Settings
from nodes.camera.leads import OPENING, PER_FRAME, Leads
from nodes.camera.pace import Pace
from nodes.camera.pitch import Pitch
from nodes.camera.ranking import Candidates
from nodes.camera.reading import CELLS, Reading
from nodes.camera.rerank.limbs import LIMBS, RECIPES, candidates, heatmaps, modes
from nodes.camera.rerank.perceptron import fit
from nodes.camera.rerank.ranker import Ranked, Reranker
from nodes.camera.rerank.training import train
from nodes.camera.weights import packed
from nodes.labels.coco import read_labels
from nodes.labels.pcp import pcp
from nodes.labels.views import fused, fused_trials
from streamer.errors import PosecastError
from streamer.frame import Frame
from streamer.messages import Keypoints
from streamer.skeleton import ARMS, JOINTS, LEGS, indices

# Somebody in mid-stride: metres to their left, down and ahead.
STRIDE = np.zeros((len(JOINTS), 3)) + np.array([0, -0.7, 0.05])
STRIDE[ARMS[:, 0]] = (0.18, -0.54, 0), (0.24, -0.33, -0.19), (0.22, -0.1, -0.1)
STRIDE[ARMS[:, 1]] = (-0.18, -0.54, 0), (-0.24, -0.29, 0.12), (-0.15, -0.37, 0.34)
STRIDE[LEGS[:, 0]] = (0.09, 0, 0), (0.1, 0.3, 0.25), *[(0.1, 0.73, 0.17)] * 3
STRIDE[LEGS[:, 1]] = (-0.09, 0, 0), (-0.1, 0.38, -0.1), *[(-0.1, 0.62, -0.46)] * 3
WRIST = indices("left_wrist")[0]


def view(degrees, peak=0.9):
    turn = np.radians(degrees)
    xy = STRIDE @ [[np.cos(turn), 0], [0, 1], [np.sin(turn), 0]]
    return np.column_stack([32 + 28 * xy, np.full(len(xy), peak)])


def reading(points, *more):
    rows, columns = np.mgrid[:CELLS, :CELLS]
    heat = np.full((CELLS, CELLS, len(JOINTS)), 1e-4)
    for joint, (x, y, peak) in [*enumerate(points), *more]:
        heat[..., joint] += peak * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 8)
    logits = np.log(heat / (1 - heat)).astype("f4")
    return Reading(points, logits, np.arange(len(JOINTS)), None, 1.0)


def test_a_sure_pose_costs_nothing_unless_it_leaps():
    reranker, pose = Reranker.read(), view(60)
    assert reranker(reading(pose)) is reranker(reading(pose), pose) is None
    last = pose.copy()
    last[WRIST, 0] += 10
    assert reranker(reading(pose), last) is not None


def test_candidates_come_from_modes_exchanges_and_the_last_frame():
    seen = reading(view(60, 0.4), (WRIST, (50, 10, 0.3)))
    own = seen.points[LIMBS]
    found = candidates(heatmaps(seen), modes(heatmaps(seen), own), own, own, own + 2)[..., :2]
    assert (found[:, 0] == own[..., :2]).all() and (found[0, :, 0, 2] == (50, 10)).all(1).any()
    for wanted in own[:, ::-1], own + 2:
        assert (found == wanted[:, None, ..., :2]).all((0, 2, 3, 4)).any()


def test_the_last_frame_speaks_for_the_legs_that_go_on_from_it():
    reranker, pose = Reranker.read(), view(90, 0.4)
    exchanged = pose.copy()
    exchanged[LEGS] = pose[LEGS[:, ::-1]]
    same, other = (reranker(reading(pose), last).scores[1] for last in (pose, exchanged))
    assert other[1] - other[0] > same[1] - same[0] + 0.2  # candidate 1 is the exchange


@pytest.mark.parametrize(("behind", "sent"), [(0.1, True), (1.0, False)])
def test_only_a_close_runner_up_is_kept(behind, sent):
    pose = view(60, 0.4)
    limbs = np.repeat(pose[LIMBS][:, None], 2, axis=1)
    limbs[0, 1, 0, 2] = 60, 5, 0.3
    chosen, second = Ranked(pose, limbs, np.array([[0, -behind]] * 2)).verdict()
    assert chosen == pytest.approx(pose, abs=0.01)
    assert np.flatnonzero(second[:, 2]).tolist() == [WRIST] * sent


def test_the_perceptron_learns_what_no_line_can():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (500, 2)).astype("f4")
    y = x[:, :1] * x[:, 1:]
    batches = random.choice(500, (600, 32))
    net = fit((2, 16, 16, 1), lambda rows: (x[rows], lambda out: out - y[rows]), batches, random)
    assert np.abs(net(x) - y).mean() < 0.05


def test_trained_weights_load_and_fit_their_pictures(shared, tmp_path):
    people = read_labels(shared / "data/labels/football/train.json").people[:24]
    with pytest.raises(PosecastError, match="needs 20 people"):
        train(people[:3], [], 0)
    (tmp_path / "w.npz").write_bytes(packed("network", train(people, [], 0)))
    proposer = Choice(weights=tmp_path / "w.npz").proposer()
    found = [(person, proposer.propose(person.frame(), person.bounds)) for person in people]
    assert sum(pcp(p, c.best) - pcp(p, c.points[0]) for p, c in found) > 0
    assert max(len(c.points) for _, c in found) <= len(RECIPES) ** 2


def test_other_views_undo_an_exchange_and_pick_a_runner_up():
    truth = [view(degrees) for degrees in (20, 80, 150)]
    exchanged, astray = truth[1].copy(), truth[2].copy()
    exchanged[LEGS] = exchanged[LEGS[:, ::-1]]
    astray[WRIST, 1] -= 14
    views = [[truth[0]], [exchanged, truth[1]], [astray, truth[2]]]
    found = fused([Candidates(np.array(v), -0.1 * np.arange(len(v))) for v in views])
    assert np.array(found) == pytest.approx(np.array(truth), abs=0.5)


def test_views_need_instants(shared):
    people = read_labels(shared / "data/labels/football/train.json").people[:3]
    with pytest.raises(PosecastError, match="instant"):
        fused_trials(None, [replace(person, instant=None) for person in people])


def stadium(players, time=0.0):
    picture = np.zeros((360, 640, 3), np.uint8) + np.uint8([70, 130, 50])
    picture[:100] = np.random.default_rng(0).integers(0, 255, (100, 640, 3))
    cv2.line(picture, (0, 200), (639, 300), (255, 255, 255))
    for x, y in players:
        picture[y - 20 : y + 20, x - 6 : x + 6] = 200, 30, 30
    return Frame.from_rgb(picture, time)


def test_figures_on_grass_are_leads_and_the_stands_are_beyond():
    pitch = Pitch.of(stadium([(100, 200), (400, 300)]))
    known = np.array([[(395, 282), (405, 318), (395, 318), (405, 282)]], float)
    ((left, top, width, height),) = pitch.players(known)
    assert (left + width / 2, top, height) == pytest.approx((100, 180, 40), abs=2)
    assert pitch.beyond(known[0] - (0, 260)) and not pitch.beyond(known[0])
    assert Pitch.of(Frame.from_rgb(np.full((90, 160, 3), 120, np.uint8))) is None


def test_leads_are_bounded_and_fruitless_ones_fade():
    posts, leads, counts = (
        [(x, y) for x in range(30, 620, 35) for y in (140, 220, 300)],
        Leads(),
        [],
    )
    for i in range(125):
        frame, nobody = stadium(posts, i / 10), np.empty((0, 2, 2))
        leads.survey(frame, nobody)
        counts.append(len(leads.boxes(frame, nobody, nobody)))
    assert counts[0] == OPENING and max(counts[1:]) <= PER_FRAME
    assert sum(counts[100:]) <= len(posts)


@pytest.mark.parametrize(("step", "warnings"), [(1, 0), (5, 1)])
def test_a_slow_camera_says_so_once(caplog, step, warnings):
    pace = Pace()
    with caplog.at_level(logging.WARNING):
        for number in range(0, 500, step):
            pace.note(number, Keypoints("a", number / 25, (9, 9), np.ones((22, 23, 3))))
    assert caplog.text.count("(22 on average) is followed at 5.0 of 25") == warnings


def test_settings_travel_as_plain_types():
    settings = Settings("parts", False, "heavy", "a.onnx", "w.npz")
    assert msgspec.json.decode(msgspec.json.encode(settings), type=Settings) == settings
