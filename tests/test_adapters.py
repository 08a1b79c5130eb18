"""SimCC and YOLOX models, as tiny generated graphs and, where there are any, real weights."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper, save

from nodes.camera.boxes import radius
from nodes.camera.detect import Detector
from nodes.camera.estimators import Choice, Settings
from nodes.camera.simcc import SimCC
from nodes.camera.yolox import Yolox
from streamer.errors import PosecastError
from streamer.skeleton import indices
from streamer.video import Frame, frames

BOX = np.array([[(299.5, 199.5), (0, -128)]])  # a crop of the picture's own pixels
RED = np.zeros((400, 600, 3), np.uint8) + np.uint8([255, 0, 0])


def graph(path, shape, outputs, channel, brightest):
    """Gives `outputs` times the mean of one input channel over `brightest`."""
    arrays = {"channel": np.array([channel]), "brightest": np.float32(brightest)}
    arrays |= {f"{name}0": value[None].astype("f4") for name, value in outputs.items()}
    nodes = [
        helper.make_node("Gather", ["input", "channel"], ["plane"], axis=1),
        helper.make_node("ReduceMean", ["plane"], ["mean"], keepdims=0),
        helper.make_node("Div", ["mean", "brightest"], ["gain"]),
        *(helper.make_node("Mul", [f"{name}0", "gain"], [name]) for name in outputs),
    ]
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
    start = helper.make_tensor_value_info("input", TensorProto.FLOAT, shape)
    constants = [numpy_helper.from_array(np.asarray(a), name) for name, a in arrays.items()]
    made = helper.make_graph(nodes, "tiny", [start], ends, constants)
    save(helper.make_model(made, opset_imports=[helper.make_opsetid("", 13)]), path)
    return path


def simcc(path, xy):
    x, y = (
        0.9 * np.exp(-((np.arange(2 * side) - 2 * xy[:, [i]]) ** 2) / 72)
        for i, side in enumerate((192, 256))
    )
    red = (255 - 123.675) / 58.395
    return graph(path, ["batch", 3, 256, 192], {"simcc_x": x, "simcc_y": y}, 0, red)


@pytest.fixture(autouse=True)
def no_trace(tmp_path, monkeypatch):
    monkeypatch.setattr("nodes.camera.network.cache_folder", lambda: tmp_path)


@pytest.mark.parametrize(("joints", "left_toe"), [(17, None), (26, 20), (133, 17)])
def test_simcc_joints_land_in_the_picture(tmp_path, joints, left_toe):
    xy = np.random.default_rng(0).integers(20, 170, (joints, 2))
    estimator = Choice(model=simcc(tmp_path / "a.ONNX", xy)).estimator()
    (found,) = estimator(Frame.from_rgb(RED), BOX).points
    corner = 300 - 96, 200 - 128
    assert found[:17, :2] == pytest.approx(xy[:17] + corner, abs=0.51) and found[:19, 2].all()
    (toe,) = found[indices("left_toe")]
    assert toe[:2] == pytest.approx(xy[left_toe] + corner, abs=0.51) if left_toe else toe[2] == 0


def test_a_doubtful_simcc_pose_goes_through_the_ranker(tmp_path):
    path = simcc(tmp_path / "a.onnx", np.random.default_rng(0).integers(20, 170, (17, 2)))
    dim = Frame.from_rgb((RED * 0.75).astype(np.uint8))
    candidates = Choice(model=path).proposer().propose(dim, np.array([280, 180, 40, 40.0]))
    assert len(candidates.points) > 100 and np.isfinite(candidates.points).all()


def test_yolox_boxes_are_decoded_and_merged(tmp_path):
    rows = np.zeros((64 + 16 + 4, 7))
    rows[64 + 6] = 0.5, 0.5, 0, np.log(2), 0.9, 0.9, 0  # stride 16, column 2, row 1
    rows[64 + 7] = -0.5, 0.5, 0, np.log(2), 0.8, 0.8, 0  # the same person
    rows[0] = 0, 0, 1, 1, 0.9, 0, 0.9  # no person
    finder = Yolox(graph(tmp_path / "a.onnx", [1, 3, 64, 64], {"output": rows}, 2, 255))
    (box,), _ = finder(Frame.from_rgb(RED), BOX[0])
    assert box[0] == pytest.approx((172 + 160, 72 + 96), abs=2)
    assert radius(box) == pytest.approx(1.25 * 64, rel=0.02)


def test_a_model_of_the_wrong_kind_is_named(tmp_path):
    odd = simcc(tmp_path / "a.onnx", np.ones((5, 2)))
    (tmp_path / "b.onnx").write_bytes(b"not a model")
    for adapter, kind in (SimCC, "SimCC"), (Yolox, "YOLOX"):
        for path in odd, tmp_path / "b.onnx":
            with pytest.raises(PosecastError, match=f"is not a {kind}"):
                adapter(path)


def test_real_yolox_and_heavy_find_both_people(shared):
    paths = (str(shared / "models" / n) for n in ("pose_landmark_heavy.tflite", "yolox_nano.onnx"))
    detector = Detector("a", Settings("network", True, *paths))
    assert (
        len(detector.push(next(frames(str(shared / "data/scenes/lab-two/cam3.mp4")))).points) == 2
    )
