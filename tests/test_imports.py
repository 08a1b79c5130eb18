"""Which package may import which, and what stays light."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
OURS = ("streamer", "calibration", "nodes")
MAY_IMPORT = {
    "streamer": ("streamer",),
    "calibration": (
        "calibration",
        "streamer.skeleton",
        # For calibration files, which are read and refused as all users' files are.
        "streamer.errors",
        "streamer.limits",
        "streamer.text",
    ),
}
SOCKETS_THREADS_CLOCKS = {"zmq", "socket", "threading", "multiprocessing", "time", "datetime"}


def imports(package):
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_packages_import_only_what_they_may(package):
    ours = [(file, name) for file, name in imports(package) if name.split(".")[0] in OURS]
    assert ours
    assert [pair for pair in ours if not pair[1].startswith(MAY_IMPORT[package])] == []


def test_geometry_has_no_socket_thread_or_clock():
    assert not {name.split(".")[0] for _, name in imports("calibration")} & SOCKETS_THREADS_CLOCKS


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("from streamer import subscribe", {"openvino", "numba", "cv2", "av", "scipy", "nodes"}),
        ("import nodes.commands", {"openvino", "numba", "cv2", "av", "scipy"}),
        ("import nodes.cli", {"numpy", "zmq"}),
    ],
)
def test_light_entry_points_stay_light(code, heavy):
    listing = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert not heavy & set(loaded)
