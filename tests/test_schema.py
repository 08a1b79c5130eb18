"""The JSON Schema, against messages that fusion really sends."""

import json
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from jsonschema import Draft202012Validator
from scenes import Scene, crowd, recorded, ring
from test_replay import POSECAST

from streamer import Cameras, Stamp
from streamer.avatars import Puppeteer
from streamer.messages import Preview
from streamer.recording import to_line
from streamer.wire import ON_REQUEST, TOPICS, to_map


@pytest.fixture(scope="module")
def schema():
    return json.loads(subprocess.check_output([POSECAST, "schema"]))


@pytest.fixture(scope="module")
def maps():
    cameras = ring(3)
    views = Scene(cameras, crowd(2), seconds=1).film()
    known = {"cameras": dict(zip(views, cameras, strict=True)), "offsets": dict.fromkeys(views, 0)}
    run = recorded(views, **known)
    poses, stamps = list(run.poses())[10], {"cam0": Stamp(1.0, "10:00:01:06"), "cam1": Stamp(2.0)}
    live = replace(poses, captured=1e9, waited=0.01, stamps=stamps, shirts=np.full((2, 3), 90.0))
    live.xyz[0, 0] = np.nan
    messages = [
        *(poses, live, Cameras(0, 0, run.cameras, stamps), run.status(), Puppeteer().push(live)),
        Preview("cam0", 0.0, (1280, 720), b"\xff\xd8", views["cam0"][0].points, 0.0),
    ]
    return [json.loads(to_line(to_map(message))) for message in messages]


def closed(schema):
    """With no room for keys that it does not name."""
    strict = {name: own | {"additionalProperties": False} for name, own in schema["$defs"].items()}
    return Draft202012Validator(schema | {"$defs": strict})


def test_it_names_every_key_of_every_topic(schema, maps):
    Draft202012Validator.check_schema(schema)
    assert {fields["topic"] for fields in maps} == {*TOPICS, *ON_REQUEST}
    for fields in maps:
        closed(schema).validate(fields)
        Draft202012Validator(schema).validate(fields | {"of a later release": 1})


def test_it_refuses_what_is_wrong(schema, maps):
    poses, person = maps[0], maps[0]["people"][0]
    people = [person | change for change in ({"xyz": [None]}, {"id": "a"}, {"shirt": [0, 0, 256]})]
    changes = [{"version": 2}, {"topic": "cameras"}, {"frame": "moon"}]
    for change in (*changes, *({"people": [person]} for person in people)):
        assert not Draft202012Validator(schema).is_valid(poses | change)


def test_its_patterns_are_not_pythons_own(schema):
    assert "\\\\Z" not in json.dumps(schema)
