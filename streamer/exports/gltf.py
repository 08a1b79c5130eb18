"""Binary glTF 2.0: everyone as a skinned figure in one animation, in metres with y up.

The libraries that write it hold a whole file in memory, and a match does not fit.
"""

import math
import shutil
import struct
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import msgspec
import numpy as np

from streamer.armature import BONES, DIRECTIONS, PARENTS
from streamer.exports.mannequin import mannequin
from streamer.exports.motion import bone_lengths, postures
from streamer.exports.takes import Part, Spool, Take

COMPONENTS = {"<f4": 5126, "<u2": 5123}
SHAPES = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}
VERTICES, INDICES = 34962, 34963  # what a buffer view is for
MOST_BYTES = 2**32 - 1  # that a file's header can count
AWAY = 0.5  # seconds unseen, or three instants if that is longer, for which a figure is hidden
GREY = np.full(3, 170.0)  # sRGB, for an unknown shirt


class _Document:
    """The lists of a glTF document, and its one buffer, which is on disk."""

    def __init__(self, buffer: IO[bytes]) -> None:
        self.lists: dict[str, list[dict[str, Any]]] = defaultdict(list)
        self.buffer, self.size = buffer, 0

    def add(self, kind: str, **entry: Any) -> int:
        self.lists[kind].append(entry)
        return len(self.lists[kind]) - 1

    def reserve(self, shape: tuple[int, ...], dtype: str = "<f4", **view: int) -> int:
        """An accessor, to `fill` later."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        number = self.add("bufferViews", buffer=0, byteOffset=self.size, byteLength=size, **view)
        self.size += size + -size % 4
        kinds = {"componentType": COMPONENTS[dtype], "type": SHAPES[shape[1:]]}
        return self.add("accessors", bufferView=number, count=shape[0], **kinds)

    def fill(self, accessor: int, first: int, values: np.ndarray, dtype: str = "<f4") -> None:
        values = np.ascontiguousarray(values, dtype)
        start = self.lists["bufferViews"][accessor]["byteOffset"]
        self.buffer.seek(start + first * values[0].nbytes)
        self.buffer.write(values.data)

    def store(self, values: np.ndarray, dtype: str = "<f4", **view: int) -> int:
        """An accessor with its values, and the bounds that times and vertices must state."""
        values = values.astype(dtype)
        self.fill(accessor := self.reserve(values.shape, dtype, **view), 0, values, dtype)
        flat = values.reshape(len(values), -1)
        self.lists["accessors"][accessor].update(min=flat.min(0).tolist(), max=flat.max(0).tolist())
        return accessor

    def animate(self, node: int, path: str, times: int, values: int, how: str = "LINEAR") -> None:
        sampler = self.add("samplers", input=times, output=values, interpolation=how)
        self.add("channels", sampler=sampler, target={"node": node, "path": path})

    def json(self, roots: list[int]) -> bytes:
        lists = dict(self.lists)
        animation = {"name": "posecast", **{k: lists.pop(k) for k in ("samplers", "channels")}}
        whole = {
            "asset": {"version": "2.0", "generator": "posecast"},
            "scene": 0,
            "scenes": [{"nodes": roots}],
            "animations": [animation],
            "buffers": [{"byteLength": self.size}],
        }
        return msgspec.json.encode(whole | lists)


def write(spool: Spool, path: Path) -> None:
    zeros, end = _timeline(spool.parts)
    with TemporaryFile(dir=path.parent) as buffer, path.open("wb") as file:
        document, roots = _Document(buffer), []
        for take in spool.takes:
            roots += _add_person(document, spool, take, zeros[take.part], end)
        json = document.json(roots)
        json += b" " * (-len(json) % 4)
        size = 12 + 8 + len(json) + 8 + document.size
        if size > MOST_BYTES:
            raise ValueError("would be over the 4 GiB that a .glb can hold; export to .bvh")
        file.write(struct.pack("<4sIII4s", b"glTF", 2, size, len(json), b"JSON") + json)
        file.write(struct.pack("<I4s", document.size, b"BIN"))
        buffer.truncate(document.size)
        buffer.seek(0)
        shutil.copyfileobj(buffer, file)


def _timeline(parts: list[Part]) -> tuple[dict[Part, float], float]:
    """Each part's own time at the animation's start, and its last key. Time never goes back."""
    zeros, zero, end = {}, parts[0].times[0], -math.inf
    for part in parts:
        if part.times[0] - zero <= end:
            zero = part.times[0] - end - part.step
        zeros[part], end = zero, part.times[-1] - zero
    return zeros, end


def _add_person(
    document: _Document, spool: Spool, take: Take, zero: float, end: float
) -> list[int]:
    """Returns the scene's new nodes: the armature, and the body, which must stand outside it."""
    lengths, name = bone_lengths(spool, take), spool.name(take)
    joints = [len(document.lists["nodes"]) + number for number in range(len(BONES))]
    for number, bone in enumerate(BONES):
        children = [joints[child] for child, parent in enumerate(PARENTS) if parent == number]
        offset = (DIRECTIONS[number] * lengths[number]).tolist()
        family = {"children": children} if children else {}
        document.add("nodes", name=bone.name, translation=offset, **family)
    extras = {"id": take.id, "epoch": take.part.epoch, "start_time": zero}
    armature = document.add("nodes", name=name, children=joints[:1], extras=extras)
    body = _add_body(document, f"{name}-body", joints, lengths, take.shirt)
    times = np.concatenate([rows["time"] - zero for rows in spool.of(take)])
    _add_motion(document, spool, take, joints, lengths, times)
    _add_absences(document, armature, times, take.part.step, end)
    return [armature, body]


def _add_body(
    document: _Document, name: str, joints: list[int], lengths: np.ndarray, shirt: np.ndarray | None
) -> int:
    mesh, alone = mannequin(lengths), np.array([1, 0, 0, 0])
    unbind = np.tile(np.eye(4), (len(BONES), 1, 1))
    unbind[:, 3, :3] = -mesh.origins  # column by column
    skin = document.add("skins", joints=joints, inverseBindMatrices=document.store(unbind))
    srgb = (GREY if shirt is None else shirt) / 255
    linear = np.where(srgb > 0.04045, ((srgb + 0.055) / 1.055) ** 2.4, srgb / 12.92)
    surface = {"baseColorFactor": [*linear.clip(0, 1).tolist(), 1], "metallicFactor": 0}
    primitive = {
        "attributes": {
            "POSITION": document.store(mesh.vertices, target=VERTICES),
            "JOINTS_0": document.store(mesh.bones[:, None] * alone, "<u2", target=VERTICES),
            "WEIGHTS_0": document.store(np.tile(alone, (len(mesh.bones), 1)), target=VERTICES),
        },
        "indices": document.store(mesh.triangles.ravel(), "<u2", target=INDICES),
        "material": document.add("materials", name=name, pbrMetallicRoughness=surface),
    }
    shape = document.add("meshes", name=name, primitives=[primitive])
    return document.add("nodes", name=name, mesh=shape, skin=skin)


def _add_motion(
    document: _Document,
    spool: Spool,
    take: Take,
    joints: list[int],
    lengths: np.ndarray,
    times: np.ndarray,
) -> None:
    keys = document.store(_increasing(times))
    targets = [(joints[0], "translation", 3), *((joint, "rotation", 4) for joint in joints)]
    tracks = [document.reserve((len(times), width)) for *_, width in targets]
    for (node, path, _), track in zip(targets, tracks, strict=True):
        document.animate(node, path, keys, track)
    done = 0
    for root, rotations in postures(spool, take, lengths, (rows["xyz"] for rows in spool.of(take))):
        for track, values in zip(tracks, [root, *rotations.swapaxes(0, 1)], strict=True):
            document.fill(track, done, values)
        done += len(root)


def _add_absences(
    document: _Document, armature: int, times: np.ndarray, step: float, end: float
) -> None:
    """Core glTF cannot hide a node, so it is scaled to nothing while its person is away."""
    gaps = np.flatnonzero(np.diff(times) > max(AWAY, 3 * step))
    arrivals, departures = times[[0, *gaps + 1]] - step / 2, times[[*gaps, -1]] + step / 2
    changes = np.column_stack([arrivals, departures]).ravel()
    keys = np.array([0, *changes[(changes > 0) & (changes < end)]])
    shown = np.searchsorted(changes, keys, "right") % 2
    if not shown.all():
        values = document.store(np.tile(shown[:, None], 3))
        document.animate(armature, "scale", document.store(_increasing(keys)), values, "STEP")


def _increasing(times: np.ndarray) -> np.ndarray:
    """As float32, with any that it cannot tell apart moved on by its least step."""
    bits, count = times.astype(np.float32).view(np.int32), np.arange(len(times), dtype=np.int32)
    return (np.maximum.accumulate(bits - count) + count).view(np.float32)
