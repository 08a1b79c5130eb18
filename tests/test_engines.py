"""Our own AVX2 code, against plain NumPy and against OpenVINO."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodes.camera import blazepose, finder
from nodes.camera.boxes import to_picture
from nodes.camera.engines import avx2, compiler, graph
from nodes.camera.engines.graph import Layer
from nodes.camera.engines.vino import Vino
from nodes.camera.neighbours import crops
from nodes.camera.network import AVX2, Recipe, load_network
from nodes.downloads import demo_videos, models
from streamer.errors import PosecastError
from streamer.video import frames

needs_avx2 = pytest.mark.skipif(not cv2.checkHardwareSupport(AVX2), reason="needs AVX2")
BOXES = np.array([[(460.0, 760), (40, -600)], [(460, 700), (-90, -650)], [(470, 760), (0, -700)]])


def run(layer, pixels):
    program = compiler.compiled([layer], (0,), (1,))
    return avx2._Workspace(program, avx2._Loaded(program), Recipe("", (layer.shape,)))(pixels)[0]


def convolved(source, weights, stride=1, padding=(0, 0), op="convolution"):
    window, channels = weights.shape[1], weights.shape[0 if op == "convolution" else 3]
    side = (source.shape[0] + sum(padding) - window) // stride + 1
    terms = weights.astype("f4"), np.linspace(-1, 1, channels, dtype="f4")
    return Layer(
        op, (side, side, channels), (source,), graph.UNLIMITED, window, stride, padding, *terms
    )


def plainly(layer, pixels):
    if layer.op == "picture":
        return pixels.astype(float)
    padded = np.pad(plainly(layer.inputs[0], pixels), [layer.padding, layer.padding, (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (layer.window,) * 2, (0, 1))
    rule = "yxcij,oijc->yxo" if layer.op == "convolution" else "yxcij,oijc->yxc"
    return np.einsum(rule, windows[:: layer.stride, :: layer.stride], layer.weights) + layer.bias


def pictures(side):
    return crops(next(frames(str(demo_videos()[0]))), to_picture(BOXES, side), side, None)


@needs_avx2
@settings(max_examples=15)
@given(
    st.sampled_from(["convolution", "depthwise"]),
    st.integers(3, 21),
    st.tuples(st.integers(1, 20), st.integers(1, 30)),
    st.integers(1, 3),
    st.integers(1, 2),
    st.tuples(st.integers(0, 2), st.integers(0, 2)),
)
def test_windows_of_any_shape(op, side, channels, window, stride, padding):
    random, (inputs, outputs) = np.random.default_rng(side), channels
    first = convolved(Layer("picture", (side, side, 3)), random.normal(size=(inputs, 1, 1, 3)))
    weights = random.normal(size=(outputs if op == "convolution" else 1, window, window, inputs))
    layer = convolved(first, weights, stride, padding, op)
    pixels = random.integers(0, 256, (side, side, 3), np.uint8)
    right = plainly(layer, pixels)
    assert run(layer, pixels) == pytest.approx(right, abs=1e-3 * np.abs(right).max())


@needs_avx2
@pytest.mark.parametrize("level", [0, 255])
@pytest.mark.parametrize("channels", [2, 16, 1200])
def test_the_largest_sums_do_not_overflow(channels, level):
    first = convolved(Layer("picture", (2, 2, 3)), np.full((channels, 1, 1, 3), 99))
    layer = convolved(first, np.ones((3, 1, 1, channels)) * np.reshape([7, -7, 0], (3, 1, 1, 1)))
    pixels = np.full((2, 2, 3), level, np.uint8)
    assert run(layer, pixels) == pytest.approx(plainly(layer, pixels), rel=2e-3, abs=0.01)


def assert_as_openvino(path, recipe):
    ours = avx2.Avx2(path, recipe, 1)
    pixels = pictures(ours.shape[0])
    for found, right in zip(ours(pixels), Vino(path, recipe, 1)(pixels), strict=True):
        assert np.abs(found - right).mean() < 0.03 * np.abs(right).mean()  # bfloat16 is the rougher


@needs_avx2
def test_both_networks_give_what_openvino_does():
    assert_as_openvino(models().landmarks, blazepose.RECIPE)
    assert_as_openvino(models().finder, finder.RECIPE)


@needs_avx2
def test_so_does_the_heavy_one(shared):
    assert_as_openvino(shared / "models/pose_landmark_heavy.tflite", blazepose.RECIPE)


@pytest.mark.parametrize("engine", [pytest.param(avx2.Avx2, marks=needs_avx2), Vino])
def test_neither_threads_nor_earlier_pictures_change_a_result(engine):
    one, two = (engine(models().landmarks, blazepose.RECIPE, threads) for threads in (1, 2))
    pixels = pictures(256)
    for forwards, backwards in zip(one(pixels), two(pixels[::-1]), strict=True):
        assert (forwards == backwards[::-1]).all()


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.booleans())
def test_a_damaged_file_is_read_or_refused(seed, cut):
    random, data = np.random.default_rng(seed), np.fromfile(models().landmarks, np.uint8)
    data[random.integers(len(data) - 80_000, len(data), 8)] ^= 0x55  # where the layers are listed
    try:
        outputs = graph.read(data[: -20_000 if cut else None].tobytes(), blazepose.RECIPE.outputs)
    except ValueError:
        return
    assert not cut and tuple(output.shape for output in outputs) == blazepose.RECIPE.outputs


def test_the_engine_can_be_chosen(monkeypatch):
    monkeypatch.setenv("POSECAST_ENGINE", "OpenVINO")
    assert isinstance(load_network(models().landmarks, blazepose.RECIPE, 1), Vino)
    monkeypatch.setenv("POSECAST_ENGINE", "fast")
    with pytest.raises(PosecastError, match="avx2 or openvino"):
        load_network(models().landmarks, blazepose.RECIPE, 1)


@needs_avx2
def test_only_other_models_need_openvino(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert isinstance(load_network(models().finder, finder.RECIPE, 1), avx2.Avx2)
    with pytest.raises(PosecastError, match="needs OpenVINO"):
        load_network(tmp_path / "a.onnx", Recipe("SimCC"), 1)


def test_openvino_loads_no_telemetry():
    code = (
        "import sys, nodes.camera.engines.vino; print([m for m in sys.modules if sys.modules[m]])"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "'openvino'" in loaded and "openvino_telemetry" not in loaded
