"""Published messages as maps of plain types, the same on a socket and in a recording."""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np

from streamer.armature import BONES, PARENTS
from streamer.limits import MAX_CAMERAS, MAX_PEOPLE, Colour, Count, Jpeg, Name, Seconds, Side
from streamer.messages import Avatars, Cameras, Pinhole, Poses, Preview, Stamp, Status
from streamer.skeleton import JOINTS

VERSION = 1
TOPICS = ("poses", "cameras", "status")
# Sent only while someone subscribes by name, and never recorded.
ON_REQUEST = ("avatars", "previews")
METRE_DECIMALS, SCORE_DECIMALS, SECOND_DECIMALS = 4, 3, 6
CAMERA_DECIMALS = 8  # a rotation's last digit is a thousandth of a pixel through the longest lens
QUATERNION_DECIMALS = 6

Message = Poses | Cameras | Status | Avatars | Preview

_EACH_JOINT = msgspec.Meta(min_length=len(JOINTS), max_length=len(JOINTS))
_EACH_BONE = msgspec.Meta(min_length=len(BONES), max_length=len(BONES))
_UNKNOWN = (np.nan, np.nan, np.nan)
_Stamps = Annotated[dict[Name, Stamp], msgspec.Meta(max_length=MAX_CAMERAS)]
_Id = Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)]
_Row = tuple[float, float, float]


class _Person(msgspec.Struct):
    """Joints in metres with z up, null where unknown. `shirt` is sRGB."""

    id: _Id
    xyz: Annotated[list[_Row | None], _EACH_JOINT]
    score: Annotated[list[Annotated[float, msgspec.Meta(ge=0, le=1)]], _EACH_JOINT]
    shirt: Colour | None = None


class _Poses(msgspec.Struct):
    """Everyone's joints at one instant. Times are seconds; `captured` is a Unix time."""

    time: Seconds
    epoch: Count
    frame: Literal["world", "body"]
    people: Annotated[list[_Person], msgspec.Meta(max_length=MAX_PEOPLE)]
    captured: Seconds | None = None
    waited: Seconds | None = None
    stamps: _Stamps | None = None


class _Bone(msgspec.Struct):
    """`parent` is an index, or -1. At rest the bone starts in `direction` from its parent."""

    name: str
    parent: int
    direction: _Row


class _Avatar(msgspec.Struct):
    """Metres with y up. Each rotation is a quaternion x, y, z, w, relative to the bone's parent."""

    id: _Id
    root: _Row
    rotations: Annotated[list[tuple[float, float, float, float]], _EACH_BONE]
    lengths: Annotated[list[float], _EACH_BONE]


class _Avatars(msgspec.Struct):
    """The people of the `poses` of the same time, as rotations of a skeleton's bones."""

    time: Seconds
    epoch: Count
    frame: Literal["world", "body"]
    bones: Annotated[list[_Bone], _EACH_BONE]
    avatars: Annotated[list[_Avatar], msgspec.Meta(max_length=MAX_PEOPLE)]
    captured: Seconds | None = None


class _Camera(msgspec.Struct):
    """As in OpenCV: a world point X is at `rotation @ X + translation` in the camera."""

    size: tuple[Side, Side]
    matrix: tuple[_Row, _Row, _Row]
    distortion: tuple[float, float, float, float, float]
    rotation: tuple[_Row, _Row, _Row]
    translation: _Row


class _Cameras(msgspec.Struct):
    """Where the cameras are, in the world frame of the poses. It holds until the next."""

    time: Seconds
    epoch: Count
    cameras: Annotated[dict[Name, _Camera], msgspec.Meta(max_length=MAX_CAMERAS)]
    stamps: _Stamps | None = None


class _Preview(msgspec.Struct):
    """A small picture from a live camera. `points` are x, y and score, in pixels of `size`."""

    camera: Name
    time: Seconds
    size: tuple[Side, Side]
    jpeg: Jpeg
    points: Annotated[list[Annotated[list[_Row], _EACH_JOINT]], msgspec.Meta(max_length=MAX_PEOPLE)]
    poses_time: Seconds | None = None


# What each topic's map holds, besides `topic` and `version`.
SHAPES: dict[str, type] = {
    "poses": _Poses,
    "cameras": _Cameras,
    "status": Status,
    "avatars": _Avatars,
    "previews": _Preview,
}
_SKELETON = [
    {"name": bone.name, "parent": parent, "direction": list(bone.direction)}
    for bone, parent in zip(BONES, PARENTS, strict=True)
]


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
    }
    if isinstance(message, Avatars):
        return {"topic": "avatars", **instant, **_posed(message)}
    if message.stamps:
        instant["stamps"] = msgspec.to_builtins(dict(message.stamps))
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
    return _message(header, partial(msgspec.convert, fields))


def from_json(text: str | bytes) -> Message | None:
    """As `from_map`, for a map in JSON."""
    header = msgspec.json.decode(text, type=_Header)
    return _message(header, partial(msgspec.json.decode, text))


def _message(header: _Header, parse: Callable[..., Any]) -> Message | None:
    if header.topic not in SHAPES:
        return None
    if header.version > VERSION:
        raise ValueError(f"version {header.version} needs a newer posecast")
    wire = parse(type=SHAPES[header.topic])
    if isinstance(wire, _Poses):
        return _poses(wire)
    if isinstance(wire, _Cameras):
        return _cameras(wire)
    if isinstance(wire, _Avatars):
        return _avatars(wire)
    if isinstance(wire, _Preview):
        points = np.array(wire.points, np.float32).reshape(-1, len(JOINTS), 3)
        return Preview(wire.camera, wire.time, wire.size, wire.jpeg, points, wire.poses_time)
    if len(wire.cameras) > MAX_CAMERAS:
        raise ValueError(f"{len(wire.cameras)} cameras; the limit is {MAX_CAMERAS}")
    return wire


def _posed(avatars: Avatars) -> dict[str, Any]:
    columns = (
        avatars.ids.tolist(),
        avatars.root.round(METRE_DECIMALS).tolist(),
        avatars.rotations.round(QUATERNION_DECIMALS).tolist(),
        avatars.lengths.round(METRE_DECIMALS).tolist(),
    )
    keys, rows = _Avatar.__struct_fields__, zip(*columns, strict=True)
    return {
        **({} if avatars.captured is None else {"captured": float(avatars.captured)}),
        "frame": avatars.frame,
        "bones": _SKELETON,
        "avatars": [dict(zip(keys, row, strict=True)) for row in rows],
    }


def _avatars(wire: _Avatars) -> Avatars:
    return Avatars(
        time=wire.time,
        epoch=wire.epoch,
        frame=wire.frame,
        ids=np.array([one.id for one in wire.avatars], np.int64),
        root=np.reshape([one.root for one in wire.avatars], (-1, 3)),
        rotations=np.reshape([one.rotations for one in wire.avatars], (-1, len(BONES), 4)),
        lengths=np.reshape([one.lengths for one in wire.avatars], (-1, len(BONES))),
        captured=wire.captured,
    )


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
    joints = [joint or _UNKNOWN for person in wire.people for joint in person.xyz]
    scores = chain.from_iterable(person.score for person in wire.people)
    shirts = [person.shirt or _UNKNOWN for person in wire.people]
    return Poses(
        time=wire.time,
        epoch=wire.epoch,
        frame=wire.frame,
        ids=np.array([person.id for person in wire.people], np.int64),
        xyz=np.fromiter(chain.from_iterable(joints), float, 3 * len(joints)).reshape(
            -1, len(JOINTS), 3
        ),
        score=np.fromiter(scores, float, len(joints)).reshape(-1, len(JOINTS)),
        captured=wire.captured,
        waited=wire.waited,
        stamps=wire.stamps,
        shirts=np.array(shirts, float) if any(p.shirt for p in wire.people) else None,
    )
