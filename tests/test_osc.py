"""The OSC bridge, read with python-osc's parser."""

import re
import socket
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pythonosc.osc_packet import OscPacket
from recordings import WRIST, instants, same, walkers
from test_publishing import END

from streamer import JOINTS, PosecastError, osc
from streamer.armature import NAMES
from streamer.avatars import Puppeteer


def heard(translator, *messages):
    packets = [p for message in messages for p in osc.bundles(translator.push(message))]
    assert max(map(len, packets)) <= osc.PACKET
    parsed = (timed.message for packet in packets for timed in OscPacket(packet).messages)
    return [(message.address.removeprefix("/posecast/"), message.params) for message in parsed]


@pytest.fixture
def poses():
    xyz = walkers(2)
    xyz[:, 1, WRIST] = np.nan
    return replace(next(instants(xyz, ids=[4, 2**40])), time=1.5)


def test_joints_and_bones(poses):
    avatars = Puppeteer().push(poses)
    said = dict(heard(osc.Translator(), poses, avatars))
    assert (said["frame"], said["people"]) == ([1.5, 0, "world", 2], [4, 2**40])
    same([said[f"person/4/joint/{name}"] for name in JOINTS], np.c_[poses.xyz[0], poses.score[0]])
    same([said[f"person/4/bone/{name}"] for name in NAMES], avatars.rotations[0], 1e-6)
    same(said["person/4/root"] + said["person/4/lengths"], [*avatars.root[0], *avatars.lengths[0]])
    assert sum(f"/{2**40}/joint/" in address for address in said) == len(JOINTS) - 1


@pytest.mark.parametrize(("only", "other"), [("joint", "bone"), ("bone", "joint")])
def test_only(poses, only, other):
    translator = osc.Translator(only == "joint", only == "bone")
    said = " ".join(dict(heard(translator, poses, Puppeteer().push(poses))))
    assert f"/{only}/" in said
    assert f"/{other}/" not in said


def test_people_are_gone_when_they_leave_and_with_their_epoch(poses):
    fewer = replace(poses, ids=poses.ids[:1], xyz=poses.xyz[:1], score=poses.score[:1])
    translator = osc.Translator(False, False)
    heard(translator, poses)
    assert heard(translator, fewer)[0] == ("gone", [2**40])
    assert heard(translator, replace(fewer, epoch=1))[0] == ("gone", [4])
    assert heard(translator, END) == [("status", ["world", "good"]), ("gone", [4]), ("end", [])]


def test_the_documented_addresses_are_those_that_are_sent(poses):
    page = (Path(__file__).parents[1] / "docs" / "subscribers.md").read_text(encoding="utf-8")
    said = dict(heard(osc.Translator(), poses, Puppeteer().push(poses), END))
    general = {re.sub(r"(joint|bone)/\w+", r"\1/NAME", re.sub(r"/\d+", "/ID", a)) for a in said}
    assert set(re.findall(r"^\| `/posecast/(\S+)`", page, re.M)) == general


@pytest.mark.parametrize("to", ["9000", ":9000", " 127.0.0.1:9000", "OSC.UDP://127.0.0.1:9000/"])
def test_a_bare_port_is_on_loopback(to):
    assert osc._resolved(to) == (socket.AF_INET, ("127.0.0.1", 9000))


@pytest.mark.parametrize("to", ["", "0", "70000", "stage", "tcp://stage:9000", "stage:9000"])
def test_a_bad_target(to, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    with pytest.raises(PosecastError, match="--to is"):
        osc._resolved(to)
