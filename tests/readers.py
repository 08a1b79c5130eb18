"""Each export as arrays, by a reader that is not posecast's."""

import csv

import c3d
import numpy as np
import pygltflib
from pyarrow import parquet
from test_armature import forward
from trc import TRCData

from streamer import JOINTS
from streamer.armature import NAMES


def read_table(path):
    if path.suffix == ".parquet":
        columns = parquet.read_table(path).to_pydict()
    else:
        with path.open(newline="") as file:
            columns = {n: [v or None for v in vs] for n, *vs in zip(*csv.reader(file), strict=True)}
    words = "frame", "team", "joint"
    return {name: np.array(v, object if name in words else float) for name, v in columns.items()}


def read_trc(path):
    """Times, and metres with z up."""
    (data := TRCData()).load(path)
    assert (data["Units"], data["NumFrames"]) == ("mm", len(data["Time"]))
    x, y, z = np.array([data[joint] for joint in JOINTS]).T / 1000
    return np.array(data["Time"]), np.stack([x, -z, y], -1)


def read_c3d(path):
    """The rate, metres, and residuals."""
    with path.open("rb") as file:
        reader = c3d.Reader(file)
        assert tuple(label.strip() for label in reader.point_labels) == JOINTS
        assert reader.get("POINT:UNITS").string_value == "mm"
        points = np.array([points for _, points, _ in reader.read_frames()])
    xyz = np.where(points[..., 3:4] < 0, np.nan, points[..., :3] / 1000)
    return reader.point_rate, xyz, points[..., 3]


def read_glb(path):
    """For each person: their name, key times, (times, bones, 3) places, and any keys of scale."""
    document = pygltflib.GLTF2().load(path)
    nodes, (animation,), tracks = document.nodes, document.animations, {}

    def values(number):
        accessor = document.accessors[number]
        view = document.bufferViews[accessor.bufferView]
        data = document.binary_blob()[view.byteOffset :][: view.byteLength]
        return np.frombuffer(data, "<f4").reshape(accessor.count, -1)

    for channel in animation.channels:
        sampler, target = animation.samplers[channel.sampler], channel.target
        tracks[target.node, target.path] = values(sampler.input)[:, 0], values(sampler.output)
    above = {child: number for number, node in enumerate(nodes) for child in node.children}
    for joints in (skin.joints for skin in document.skins):
        assert tuple(nodes[joint].name for joint in joints) == NAMES
        times, root = tracks[joints[0], "translation"]
        rotations = np.stack([tracks[joint, "rotation"][1] for joint in joints], 1)
        offsets = np.array([nodes[joint].translation for joint in joints])
        parents = [-1, *(joints.index(above[joint]) for joint in joints[1:])]
        places, armature = forward(root, rotations, offsets, parents), above[joints[0]]
        yield nodes[armature].name, times, places, tracks.get((armature, "scale"))
