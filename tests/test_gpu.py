"""When a card is chosen. PyTorch here is a folder that fails if it is imported."""

import subprocess
import sys

import pytest

from nodes.camera.estimators import Settings
from nodes.camera.gpu import choosing
from streamer.errors import PosecastError


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def fitted(cuda="12.8", cards=1, visible="0"):
        (tmp_path / "torch").mkdir()
        (tmp_path / "torch/__init__.py").write_text("raise SystemExit('imported')")
        (tmp_path / "torch/version.py").write_text(f"cuda = {cuda!r}")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, "torch", raising=False)
        monkeypatch.setattr(choosing, "_cards", lambda: cards)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    return fitted


@pytest.mark.parametrize("visible", ["0", " 1,0", "GPU-8932f937"])
def test_a_card_is_chosen_by_itself_without_starting_pytorch(machine, visible):
    machine(visible=visible)
    assert Settings().on_gpu() and Settings(device="cuda").choice().on_gpu()
    assert not Settings(device="cpu").on_gpu() and not Settings(estimator="parts").on_gpu()


@pytest.mark.parametrize(
    ("fitting", "reason"),
    [
        ({"cuda": None}, "built without CUDA"),
        ({"cards": 0}, "finds no card"),
        ({"visible": ""}, "hides every card"),
        ({"visible": "-1"}, "hides every card"),
    ],
)
def test_without_a_card_only_asking_for_one_fails(machine, fitting, reason):
    machine(**fitting)
    assert not Settings().on_gpu() and Settings().choice().card() is None
    with pytest.raises(PosecastError, match=f"^cannot use --device cuda: .*{reason}"):
        Settings(device="cuda").choice().on_gpu()


def test_without_pytorch_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(PosecastError, match="`cuda` extra"):
        Settings(device="cuda").choice().on_gpu()


def test_what_cannot_run_on_a_card_is_refused(machine, tmp_path):
    machine()
    (tmp_path / "a.ONNX").touch()
    assert not Settings(model=str(tmp_path) + "/a.ONNX").on_gpu()
    for settings in {"model": str(tmp_path / "a.ONNX")}, {"estimator": "parts"}:
        with pytest.raises(PosecastError, match="on the processor only"):
            Settings(device="cuda", **settings).choice().on_gpu()


def test_a_missing_driver_counts_as_no_card(monkeypatch, tmp_path):
    monkeypatch.setattr(choosing, "DRIVER", str(tmp_path / "absent.so"))
    assert choosing._cards.__wrapped__() == 0


def test_a_node_on_the_processor_never_loads_pytorch():
    code = (
        "from nodes.camera.detect import Detector; import os, sys;"
        "os.environ['CUDA_VISIBLE_DEVICES'] = ''; Detector('a'); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "nodes.camera.finder" in loaded and "torch" not in loaded
