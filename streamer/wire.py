"""Published messages as maps of plain types, the same on a socket and in a recording."""

import math
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from streamer.limits import MAX_CAMERAS, MAX_PEOPLE, Colour, Count, Jpeg, Name, Seconds, Side
from streamer.messages import Cameras, Pinhole, Poses, Preview, Stamp, Status
from streamer.skeleton import JOINTS

VERSION = 1
TOPICS = ("poses", "cameras", "status")
ON_REQUEST = ("previews",)  # sent only while someone subscribes by name, and never recorded
METRE_DECIMALS, SCORE_DECIMALS, SECOND_DECIMALS = 4, 3, 6
CAMERA_DECIMALS = 8  # a rotation's last digit is a thousandth of a pixel through the longest lens

Message = Poses | Cameras | Status | Preview

_EACH_JOINT = msgspec.Meta(min_length=len(JOINTS), max_length=len(JOINTS))
_UNKNOWN = (np.nan, np.nan, np.nan)
_Stamps = Annotated[dict[Name, Stamp], msgspec.Meta(max_length=MAX_CAMERAS)]


class _Person(msgspec.Struct):
    id: Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
    xyz: Annotated[list[tuple[float, float, float] | None], _EACH_JOINT]
    score: Annotated[list[Annotated[float, msgspec.Meta(ge=0, le=1)]], _EACH_JOINT]
    shirt: Colour | None = None


class _Poses(msgspec.Struct):
    time: Seconds
    epoch: Count
    frame: Literal["world", "body"]
    people: Annotated[list[_Person], msgspec.Meta(max_length=MAX_PEOPLE)]
    captured: Seconds | None = None
    waited: Seconds | None = None
    stamps: _Stamps | None = None


_Row = tuple[float, float, float]


class _Camera(msgspec.Struct):
    size: tuple[Side, Side]
    matrix: tuple[_Row, _Row, _Row]
    distortion: tuple[float, float, float, float, float]
    rotation: tuple[_Row, _Row, _Row]
    translation: _Row


class _Cameras(msgspec.Struct):
    time: Seconds
    epoch: Count
    cameras: Annotated[dict[Name, _Camera], msgspec.Meta(max_length=MAX_CAMERAS)]
    stamps: _Stamps | None = None


class _Preview(msgspec.Struct):
    camera: Name
    time: Seconds
    size: tuple[Side, Side]
    jpeg: Jpeg
    points: Annotated[list[Annotated[list[_Row], _EACH_JOINT]], msgspec.Meta(max_length=MAX_PEOPLE)]
    poses_time: Seconds | None = None


class _Received(NamedTuple):
    size: tuple[int, int]
    matrix: np.ndarray
    distortion: np.ndarray
    rotation: np.ndarray
    translation: np.ndarray


class _Header(msgspec.Struct):
    topic: str
    version: int


def to_map(message: Message) -> dict[str, Any]:
    """The map that is published and recorded."""
    if isinstance(message, Status):
        fields = msgspec.to_builtins(message, enc_hook=lambda scalar: scalar.item())
        return {"topic": "status", "version": VERSION, **fields}
    if isinstance(message, Preview):
        fields = {key: getattr(message, key) for key in _Preview.__struct_fields__}
        points = message.points.astype(np.float64).round(SCORE_DECIMALS).tolist()
        return {"topic": "previews", "version": VERSION, **fields, "points": points}
    instant = {
        "version": VERSION,
        "time": round(float(message.time), SECOND_DECIMALS),
        "epoch": int(message.epoch),
        **({"stamps": msgspec.to_builtins(dict(message.stamps))} if message.stamps else {}),
    }
    if isinstance(message, Cameras):
        cameras = {name: _camera(camera) for name, camera in message.cameras.items()}
        return {"topic": "cameras", **instant, "cameras": cameras}
    live = {"captured": message.captured, "waited": message.waited}
    return {
        "topic": "poses",
        **instant,
        **{key: float(value) for key, value in live.items() if value is not None},
        "frame": message.frame,
        "people": _people(message),
    }


def from_map(fields: object) -> Message | None:
    """The message in a map, or None for a topic added after this release.

    Raises ValueError or one of msgspec's errors where the map is not a valid message.
    """
    header = msgspec.convert(fields, _Header)
    if header.topic not in TOPICS + ON_REQUEST:
        return None
    if header.version > VERSION:
        raise ValueError(f"version {header.version} needs a newer posecast")
    if header.topic == "poses":
        return _poses(msgspec.convert(fields, _Poses))
    if header.topic == "cameras":
        return _cameras(msgspec.convert(fields, _Cameras))
    if header.topic == "previews":
        seen = msgspec.convert(fields, _Preview)
        points = np.array(seen.points, np.float32).reshape(-1, len(JOINTS), 3)
        return Preview(seen.camera, seen.time, seen.size, seen.jpeg, points, seen.poses_time)
    status = msgspec.convert(fields, Status)
    if len(status.cameras) > MAX_CAMERAS:
        raise ValueError(f"{len(status.cameras)} cameras; the limit is {MAX_CAMERAS}")
    return status


def _camera(camera: Pinhole) -> dict[str, Any]:
    arrays = {key: getattr(camera, key).round(CAMERA_DECIMALS) for key in _Received._fields[1:]}
    return {"size": [*map(int, camera.size)], **{key: a.tolist() for key, a in arrays.items()}}


def _cameras(wire: _Cameras) -> Cameras:
    cameras = {
        name: _Received(camera.size, *map(np.array, msgspec.structs.astuple(camera)[1:]))
        for name, camera in wire.cameras.items()
    }
    return Cameras(wire.time, wire.epoch, cameras, wire.stamps)


def _people(poses: Poses) -> list[dict[str, Any]]:
    xyz = poses.xyz.astype(np.float64, copy=False).round(METRE_DECIMALS).tolist()
    people, joints = np.nonzero(~np.isfinite(poses.xyz.sum(axis=2)))
    for person, joint in zip(people.tolist(), joints.tolist(), strict=True):
        xyz[person][joint] = None
    scores = poses.score.astype(np.float64, copy=False).round(SCORE_DECIMALS).tolist()
    listed = [
        {"id": identity, "xyz": points, "score": score}
        for identity, points, score in zip(poses.ids.tolist(), xyz, scores, strict=True)
    ]
    if poses.shirts is not None:
        for fields, shirt in zip(listed, poses.shirts.tolist(), strict=True):
            if not math.isnan(shirt[0]):
                fields["shirt"] = [*map(round, shirt)]
    return listed


def _poses(wire: _Poses) -> Poses:
    xyz = [[joint or _UNKNOWN for joint in person.xyz] for person in wire.people]
    shirts = [person.shirt or _UNKNOWN for person in wire.people]
    return Poses(
        time=wire.time,
        epoch=wire.epoch,
        frame=wire.frame,
        ids=np.array([person.id for person in wire.people], np.int64),
        xyz=np.array(xyz, np.float64).reshape(-1, len(JOINTS), 3),
        score=np.array([p.score for p in wire.people], np.float64).reshape(-1, len(JOINTS)),
        captured=wire.captured,
        waited=wire.waited,
        stamps=wire.stamps,
        shirts=np.array(shirts, float) if any(p.shirt for p in wire.people) else None,
    )
