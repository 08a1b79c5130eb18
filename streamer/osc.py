"""A bridge from published messages to Open Sound Control 1.0 over UDP."""

import logging
import re
import socket
import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pythonosc.parsing.osc_types import IMMEDIATELY, write_date, write_int, write_string

from streamer.armature import NAMES
from streamer.client import subscribe_all
from streamer.errors import PosecastError
from streamer.messages import Avatars, Poses, Status
from streamer.skeleton import JOINTS
from streamer.sockets import LOOPBACK
from streamer.wire import Message

PACKET = 1400  # bytes: within one Ethernet frame, so that no bundle is sent in fragments
BUNDLE = write_string("#bundle") + write_date(IMMEDIATELY)
ADDRESSES = 2**14  # whose encoding is kept: those of several teams

_TARGET = re.compile(r"(?:(?:osc\.)?udp://)?(?:([\w.-]*|\[[0-9a-f:]+\]):)?([0-9]{1,5})/?", re.I)

log = logging.getLogger(__name__)


def bridge(endpoint: str, to: str, joints: bool, bones: bool, keys: Path | None = None) -> None:
    """Pass on what is published at `endpoint`, until the run's sources end."""
    family, address = _resolved(to)
    translator, warned = Translator(joints, bones), False
    log.info("sending OSC to %s, port %d", *address[:2])
    with socket.socket(family, socket.SOCK_DGRAM) as sender:
        for message in subscribe_all(endpoint, None, keys, ["avatars"] * bones):
            try:
                for packet in bundles(translator.push(message)):
                    sender.sendto(packet, address)
            except OSError as error:  # the network may come back
                if not warned:
                    log.warning("cannot send to %s: %s; trying on", to, error.strerror)
                warned = True


class Translator:
    """Turns each published message into encoded OSC messages."""

    def __init__(self, joints: bool = True, bones: bool = True) -> None:
        self._joints, self._bones = joints, bones
        self._present: set[tuple[int, int]] = set()  # epochs and ids

    def push(self, message: Message) -> list[bytes]:
        if isinstance(message, Poses):
            return [*self._instant(message), *(_joints(message) if self._joints else ())]
        if isinstance(message, Avatars) and self._bones:
            return list(_bones(message))
        if isinstance(message, Status):
            told = _encoded("status", message.state, message.trust)
            return [told, *self._gone(set()), _encoded("end")] if message.ended else [told]
        return []

    def _instant(self, poses: Poses) -> Iterator[bytes]:
        ids = poses.ids.tolist()
        yield from self._gone({(poses.epoch, identity) for identity in ids})
        yield _encoded("frame", float(poses.time), poses.epoch, poses.frame, len(ids))
        yield _encoded("people", *ids)

    def _gone(self, present: set[tuple[int, int]]) -> list[bytes]:
        gone, self._present = self._present - present, present
        return [_encoded("gone", identity) for _, identity in sorted(gone)]


def bundles(messages: Iterable[bytes]) -> Iterator[bytes]:
    """The messages in order, in as few packets as hold them."""
    packet = BUNDLE
    for message in messages:
        if len(packet) + 4 + len(message) > PACKET and packet != BUNDLE:
            yield packet
            packet = BUNDLE
        packet += write_int(len(message)) + message
    if packet != BUNDLE:
        yield packet


def _joints(poses: Poses) -> Iterator[bytes]:
    values, known = _floats(np.dstack([poses.xyz, poses.score])), np.isfinite(poses.xyz).all(2)
    ids = poses.ids.tolist()
    for person, joint in np.argwhere(known).tolist():
        head = _head(f"person/{ids[person]}/joint/{JOINTS[joint]}", "ffff")
        yield head + values[person, joint].tobytes()


def _bones(avatars: Avatars) -> Iterator[bytes]:
    parts = map(_floats, (avatars.root, avatars.lengths, avatars.rotations))
    for identity, root, lengths, rotations in zip(avatars.ids.tolist(), *parts, strict=True):
        yield _head(f"person/{identity}/root", "fff") + root.tobytes()
        yield _head(f"person/{identity}/lengths", "f" * len(NAMES)) + lengths.tobytes()
        for name, rotation in zip(NAMES, rotations, strict=True):
            yield _head(f"person/{identity}/bone/{name}", "ffff") + rotation.tobytes()


def _floats(values: np.ndarray) -> np.ndarray:
    return values.astype(">f4")


def _encoded(address: str, *values: float | str) -> bytes:
    """python-osc's builders parse all that they build, too slowly for a pitch full of people."""
    tags = "".join(map(_tag, values))
    return _head(address, tags) + b"".join(
        write_string(value) if isinstance(value, str) else struct.pack(f">{code}", value)
        for value, code in zip(values, tags.replace("h", "q"), strict=True)
    )


def _tag(value: float | str) -> str:
    if isinstance(value, int):
        return "i" if abs(value) < 2**31 else "h"
    return "s" if isinstance(value, str) else "f"


@lru_cache(ADDRESSES)
def _head(address: str, tags: str) -> bytes:
    return write_string(f"/posecast/{address}") + write_string(f",{tags}")


def _resolved(to: str) -> tuple[int, Any]:
    """The family and address of [HOST:]PORT. IPv4 comes first, as most receivers know no other."""
    match = _TARGET.fullmatch(to.strip())
    if not match or not 0 < int(match[2]) < 2**16:
        raise PosecastError(f"--to is {to[:60]!r}; expected PORT or HOST:PORT")
    host = (match[1] or LOOPBACK).strip("[]")
    try:
        found = socket.getaddrinfo(host, int(match[2]), type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError):
        raise PosecastError(f"--to is {to[:60]!r}, whose host cannot be found") from None
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, address
