"""The programs in examples/, each against `posecast replay`."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from processes import free_endpoint
from recordings import EXAMPLES, TIMES, WRIST, instants, record, same, walkers
from test_replay import POSECAST, replaying, running

COUNT = 10  # instants: so few that no packet is lost, however late the receiver reads
XYZ = walkers(2)[:COUNT]


@pytest.fixture
def endpoint(tmp_path):
    recording = record(tmp_path / "poses.jsonl", instants(XYZ, TIMES[:COUNT]))
    with replaying(recording, endpoint := free_endpoint()):
        yield endpoint


def points(text):
    found = re.findall(r"person (\d+): (\S+) (\S+) (\S+)", text)
    assert [int(person) for person, *_ in found] == [0, 1] * COUNT
    return np.array(found, float)[:, 1:].reshape(COUNT, 2, 3)


def printed(program, example, endpoint):
    command = [program, EXAMPLES / example, endpoint]
    return points(subprocess.check_output(command, text=True, timeout=120))


def test_python(endpoint):
    same(printed(sys.executable, "poses.py", endpoint), XYZ[:, :, 0])


def test_avatars(endpoint):
    x, y, z = XYZ[:, :, WRIST].T
    same(printed(sys.executable, "avatars.py", endpoint), np.array([x, z, -y]).T, 0.01)


@pytest.mark.skipif(
    not (shutil.which("node") and (EXAMPLES / "node_modules" / "zeromq").is_dir()),
    reason="needs Node.js, and `npm install --prefix examples`",
)
def test_node(endpoint):
    same(printed("node", "poses.mjs", endpoint), XYZ[:, :, 0])


def test_osc(endpoint):
    with running(
        sys.executable, EXAMPLES / "osc_receiver.py", 0, stdout=subprocess.PIPE
    ) as receiver:
        port = receiver.stdout.readline().split()[-1]
        subprocess.run([POSECAST, "osc", endpoint, "--to", port], check=True, timeout=120)
        same(points(receiver.communicate(timeout=120)[0]), XYZ[:, :, 0])
