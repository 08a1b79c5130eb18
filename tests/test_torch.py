"""The code for a CUDA card, on PyTorch's processor backend, against OpenVINO and OpenCV."""

# ruff: noqa: E402

import itertools
import logging
from contextlib import nullcontext
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch, of which the CPU build will do")

from nodes.camera import blazepose, finder
from nodes.camera.arrays import fetched
from nodes.camera.boxes import to_picture
from nodes.camera.detect import Detector
from nodes.camera.engines import graph
from nodes.camera.engines.vino import Vino, ov
from nodes.camera.estimators import Choice
from nodes.camera.gpu import card as cards
from nodes.camera.gpu import checking, choosing
from nodes.camera.gpu.card import Card, Recorded
from nodes.camera.gpu.layers import Layers
from nodes.camera.neighbours import crops, figures
from nodes.downloads import demo_videos, models
from streamer.errors import PosecastError
from streamer.video import Frame, frames

torch.set_num_threads(1)
BOXES = np.array([[(460.0, 760), (40, -600)], [(100, 1800), (300, 100)]])  # a man, and a corner


@pytest.fixture(scope="module")
def card():
    return Card("cpu")


@pytest.fixture(scope="module")
def frame():
    return next(frames(str(demo_videos()[0])))


@pytest.fixture
def few_batches(monkeypatch):
    monkeypatch.setattr(checking, "BATCHES", (1,))


def assert_as_openvino(card, frame, path, recipe):
    ours, theirs = card.network(path, recipe), Vino(path, recipe, 1)
    side = ours.shape[0]
    pixels = crops(frame, to_picture(BOXES[:1], side), side, None)
    exact = "BF16" not in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    for found, right in zip(map(fetched, ours(pixels)), theirs(pixels), strict=True):
        assert found.shape == right.shape
        assert np.abs(found - right).mean() < (1e-4 if exact else 0.05) * np.abs(right).mean()


def test_both_networks_give_what_openvino_does(card, frame):
    assert_as_openvino(card, frame, models().landmarks, blazepose.RECIPE)
    assert_as_openvino(card, frame, models().finder, finder.RECIPE)


def test_so_does_the_heavy_one(card, frame, shared):
    assert_as_openvino(card, frame, shared / "models/pose_landmark_heavy.tflite", blazepose.RECIPE)


@pytest.mark.parametrize("stored", ["yuv420p", "yuv422p", "yuvj444p", "rgb24"])
@pytest.mark.parametrize("turn", [np.eye(2), np.array([[0, -1.5], [1, 0]])])
def test_crops_are_those_of_opencv(card, stored, turn):
    pixels = cv2.resize(np.random.default_rng(0).integers(0, 255, (9, 9, 3), np.uint8), (91, 60))
    frame = Frame.from_av(av.VideoFrame.from_ndarray(pixels).reformat(format=stored), 0, turn)
    asked = frame, to_picture(np.array([[(40, 30), (9, -20)], [(5, 9), (70, 3.0)]]), 32), 32, None
    assert np.abs(fetched(card.crops(*asked)).astype(int) - crops(*asked)).max() <= 3


def test_the_same_neighbours_are_painted_out(card, frame):
    (pose,) = Detector("a").push(frame).points[:1]
    known = np.array([pose, pose * (1, 1, 0.9) + (150, 0, 0), pose * (1, 1, 1.1) - (130, 90, 0)])
    asked = frame, to_picture(BOXES, 256), 256
    painted = [fetched(f(*asked, figures(*asked[1:], known))) for f in (card.crops, crops)]
    ours, theirs = (
        (p != fetched(f(*asked, None))).any(3)
        for p, f in zip(painted, (card.crops, crops), strict=True)
    )
    assert theirs[0].mean() > 0.1 and (ours & theirs).sum() > 0.85 * (ours | theirs).sum()
    assert np.abs(painted[0].astype(int) - painted[1])[ours & theirs].mean() < 20
    assert not ours[1].any()


def test_a_whole_detector_finds_the_same_people(card, monkeypatch):
    clip = list(itertools.islice(frames(str(demo_videos()[0])), 3))
    monkeypatch.setenv("POSECAST_ENGINE", "openvino")
    expected = [found.points for found in map(Detector("a").push, clip)]
    monkeypatch.setattr(Choice, "card", lambda _: card)
    for found, right in zip(map(Detector("a").push, clip), expected, strict=True):
        assert found.points.shape == right.shape and len(right)
        assert np.median(np.linalg.norm(found.points - right, axis=2)) < 0.01 * clip[0].size[0]
    assert card.crops._frame is clip[-1]


def test_no_step_mixes_devices(frame, monkeypatch):
    """Tensors on `meta` hold no numbers, and refuse NumPy's and the processor's as CUDA's do."""
    monkeypatch.setattr(torch.Tensor, "cpu", lambda t: torch.full(t.shape, 0.3, dtype=t.dtype))
    card = Card("meta", half=True)
    monkeypatch.setattr(Choice, "card", lambda _: card)
    _, known = checking._scene()
    found = Choice().estimator()(frame, checking.BOXES, known)
    assert np.isfinite(found.points).all() and found.points.shape == known.shape
    assert not len(Choice().finder()(frame, BOXES[0])[0])


def test_a_recording_takes_fewer_pictures_and_keeps_earlier_results(monkeypatch):
    """A stand-in for a CUDA graph, which reads and writes the tensors that it was recorded with."""
    stream = SimpleNamespace(wait_stream=lambda _: None)
    for name in "Stream", "current_stream", "CUDAGraph":
        monkeypatch.setattr(torch.cuda, name, lambda: stream)
    for name in "stream", "graph":
        monkeypatch.setattr(torch.cuda, name, nullcontext)
    picture = graph.Layer("picture", (2, 2, 3))
    twice = graph.Layer("add", picture.shape, (picture, picture))
    layers = Layers([twice], blazepose.RECIPE, torch.device("cpu"), torch.float32)
    run = Recorded(layers, 4, torch.device("cpu"))
    stream.replay = lambda: run._outputs[0].copy_(layers(run._pixels)[0])
    (first,), (second,) = (run(torch.full((n, 2, 2, 3), 51 * n, dtype=torch.uint8)) for n in (3, 1))
    assert first.numpy() == pytest.approx(np.full((3, 2, 2, 3), 1.2))
    assert second.numpy() == pytest.approx(np.full((1, 2, 2, 3), 0.4))


def test_a_crowd_is_split_into_batches_in_order(frame):
    network = Card("cpu").network(models().landmarks, blazepose.RECIPE, (1, 2))
    pixels = crops(frame, to_picture(BOXES[[0, 1, 1]], 256), 256, None)
    man, corner, again = fetched(network(pixels)[1])[:, 0]
    assert man > 0.9 > corner == pytest.approx(again, abs=1e-3)


@pytest.mark.usefixtures("few_batches")
@pytest.mark.parametrize("fault", [None, 0.9, np.nan])
def test_the_check_passes_a_sound_card_only(fault):
    card = Card("cpu")
    if fault is None:
        assert checking.checked(card, models()) is card
        return
    runs = card.network(models().landmarks, blazepose.RECIPE)._runs
    runs[1] = lambda pixels: [fault * output for output in runs[4](pixels)]
    with pytest.raises(PosecastError, match="off the processor in a batch of 1"):
        checking.checked(card, models())


def test_a_card_that_fails_is_left_or_refused_in_one_line(monkeypatch, caplog):
    def broken():
        raise RuntimeError("CUDA error: no kernel image is available.\nFor debugging consider")

    monkeypatch.setattr(choosing, "obstacle", lambda: None)
    monkeypatch.setattr(choosing, "opened", cache(choosing.opened.__wrapped__))
    monkeypatch.setattr(cards, "Card", broken)
    with caplog.at_level(logging.WARNING):
        assert Choice().estimator().cropper.func is crops and Choice().finder()
    assert caplog.messages == [
        "the graphics card failed its check, so the processor is used: "
        "CUDA error: no kernel image is available"
    ]
    with pytest.raises(PosecastError, match=r"^cannot use --device cuda: CUDA error.*available$"):
        replace(Choice(), device="cuda").estimator()


def test_a_file_that_is_no_model_is_named(card, tmp_path):
    (tmp_path / "a.tflite").write_bytes(b"not a model" * 9)
    with pytest.raises(PosecastError, match=r"a\.tflite is not a BlazePose model"):
        card.network(tmp_path / "a.tflite", blazepose.RECIPE)
