import hashlib
import importlib.util
import os
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from nodes import downloads
from nodes import models as command
from nodes.downloads import FINDER, LANDMARKS, Bundle, Model, Models, fetch, models
from streamer.errors import PosecastError

WEIGHTS = b"weights"
BUNDLE = Bundle("a model", "sample==1", "kept", {"in/a.bin": hashlib.sha256(WEIGHTS).hexdigest()})


@pytest.fixture
def index(tmp_path, monkeypatch):
    """A folder that pip is set up to use in place of any index."""
    folder = tmp_path / "index"
    folder.mkdir()
    monkeypatch.setenv("POSECAST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", folder.as_uri())
    return folder


def publish(index, data=WEIGHTS):
    path = index / "sample-1-cp311-cp311-manylinux2014_x86_64.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("in/a.bin", data)
        wheel.writestr("sample-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
        wheel.writestr(
            "sample-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: sample\nVersion: 1\n"
        )
    return path


def test_two_runs_at_once_fill_the_cache_and_later_ones_need_no_index(index, capfd):
    wheel = publish(index)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(fetch, [BUNDLE] * 2)
    wheel.unlink()
    assert first == second == fetch(BUNDLE) == list(first[0].parent.iterdir())
    assert first[0].read_bytes() == WEIGHTS
    assert capfd.readouterr().out == ""


def test_a_damaged_file_is_replaced_also_without_pip_installed(index, monkeypatch):
    publish(index)
    downloads.store(downloads.cache_folder() / "kept/a.bin", b"wei")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert fetch(BUNDLE)[0].read_bytes() == WEIGHTS


def test_a_wrong_hash_is_refused(index):
    publish(index, b"other weights")
    with pytest.raises(PosecastError, match="SHA-256"):
        fetch(BUNDLE)
    assert not list((downloads.cache_folder() / "kept").iterdir())


def test_offline_the_error_says_which_file_to_put_where(index):
    with pytest.raises(PosecastError) as error:
        fetch(BUNDLE)
    folder, text = downloads.cache_folder() / "kept", str(error.value)
    assert "in/a.bin" in text and "sample==1" in text and str(folder) in text and "\n" not in text
    (folder / "a.bin").write_bytes(WEIGHTS)
    assert fetch(BUNDLE) == [folder / "a.bin"]


def test_a_cache_that_cannot_be_written(index):
    downloads.cache_folder().write_text("a file in the way")
    with pytest.raises(PosecastError, match="POSECAST_CACHE"):
        fetch(BUNDLE)


def test_a_chosen_file_or_folder_needs_no_download(index, tmp_path):
    heavy, finder = tmp_path / "pose_landmark_heavy.tflite", tmp_path / FINDER
    heavy.touch()
    finder.touch()
    assert models(tmp_path) == models(heavy) == Models(heavy, finder)
    (tmp_path / LANDMARKS).touch()
    with pytest.raises(PosecastError, match="name the file"):
        models(tmp_path)
    with pytest.raises(PosecastError, match="no model file"):
        models(tmp_path / "gone")


def test_a_model_on_the_web_is_listed_fetched_and_checked(index, monkeypatch, capsys):
    source = index / "net.onnx"
    bundle = Bundle("a model", None, "models", {source.as_uri(): BUNDLE.members["in/a.bin"]})
    monkeypatch.setattr(downloads, "CATALOGUE", {"net": Model("--model", "a net", bundle)})
    command.models()
    assert "not downloaded" in capsys.readouterr().out
    with pytest.raises(PosecastError, match="put the files directly in"):
        command.models(["net"])
    source.write_bytes(b"other weights")
    with pytest.raises(PosecastError, match="SHA-256"):
        command.models(["net"])
    source.write_bytes(WEIGHTS)
    command.models(["NET"])
    assert "Apache-2.0  downloaded" in capsys.readouterr().out
    assert models("net", source) == Models(downloads.cache_folder() / "models/net.onnx", source)
    with pytest.raises(PosecastError, match="choose from net"):
        command.models(["gross"])
