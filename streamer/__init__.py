"""Frames in, poses out: the skeleton, messages, sockets, sources and recordings."""

from streamer.client import subscribe, subscribe_all, subscribe_avatars
from streamer.errors import PosecastError
from streamer.messages import Avatars, Cameras, Poses, Stamp, Status
from streamer.recording import read_recording
from streamer.skeleton import JOINTS

__all__ = [
    "JOINTS",
    "Avatars",
    "Cameras",
    "PosecastError",
    "Poses",
    "Stamp",
    "Status",
    "read_recording",
    "subscribe",
    "subscribe_all",
    "subscribe_avatars",
]
