"""Pose a skeleton as an engine does, and print its left hand: python avatars.py tcp://HOST:PORT

It needs pyzmq, msgpack and SciPy, but not posecast.
"""

import sys

import msgpack
import numpy as np
import zmq
from scipy.spatial.transform import Rotation


def posed(bones, avatar):
    """Where each bone starts, by name. A parent comes before its children."""
    places, turns = {-1: np.array(avatar["root"])}, {-1: Rotation.identity()}
    for n, bone in enumerate(bones):
        parent, offset = bone["parent"], np.multiply(bone["direction"], avatar["lengths"][n])
        places[n] = places[parent] + turns[parent].apply(offset)
        turns[n] = turns[parent] * Rotation.from_quat(avatar["rotations"][n])
    return {bone["name"]: places[n] for n, bone in enumerate(bones)}


socket = zmq.Context().socket(zmq.SUB)
socket.connect(sys.argv[1])
socket.subscribe("avatars")  # by name, or none are computed
socket.subscribe("status")
while not (message := msgpack.unpackb(socket.recv_multipart()[1])).get("ended"):
    for avatar in message.get("avatars", []):
        x, y, z = posed(message["bones"], avatar)["LeftHand"]
        print(
            f"{message['time']:.2f} s, person {avatar['id']}: {x:.3f} {y:.3f} {z:.3f}", flush=True
        )
