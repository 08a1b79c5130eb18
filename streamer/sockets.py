"""ZeroMQ endpoints, and the socket that publishes."""

import ipaddress
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack
import zmq
from zmq.utils.monitor import recv_monitor_message

from streamer.errors import PosecastError
from streamer.keys import client_options, guard, server_options
from streamer.limits import MAX_BYTES

LOOPBACK = "127.0.0.1"
ANY_PORT = f"tcp://{LOOPBACK}:*"
BACKLOG = 256  # messages that may queue for one peer: a few seconds of a live feed
PATIENCE_MS = 5000  # how long a subscriber that takes nothing may hold up a run on files
LINGER_MS = 1000  # for the last messages of a live run to leave
# TCP waits twice as long after each loss, so a peer that was cut off for ten seconds would stay
# away for up to ten more. With these, three seconds of silence start a fresh connection.
REDIAL = {
    "connect_timeout": 1000,
    "tcp_keepalive": 1,
    "tcp_keepalive_idle": 1,
    "tcp_keepalive_intvl": 1,
    "tcp_keepalive_cnt": 3,
}
REFUSALS: dict[int, str] = {
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "refuses this key; add it there with `posecast keys`",
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "does not answer in kind; give --keys to both or neither",
}

_TCP = re.compile(r"(?:tcp://)?(?:([\w.*-]*|\[[0-9a-f:]+\]):)?([0-9]{1,5}|\*)/?", re.IGNORECASE)


def endpoint(text: str) -> str:
    """A full endpoint. A bare port, as in 5555 or :5555, is on loopback."""
    text = text.strip()
    if text.startswith("ipc://"):
        return text
    match = _TCP.fullmatch(text)
    if not match or (match[2] != "*" and not 0 < int(match[2]) < 2**16):
        raise PosecastError(
            f"{text!r} is not an endpoint; expected PORT, tcp://HOST:PORT or ipc://PATH"
        )
    host = (match[1] or "localhost").lower()
    return f"tcp://{LOOPBACK if host == 'localhost' else host}:{match[2]}"


def is_local(address: str) -> bool:
    """Whether only this machine can reach a full endpoint."""
    with suppress(ValueError):
        host = address.removeprefix("tcp://").rpartition(":")[0].strip("[]")
        return address.startswith("ipc://") or ipaddress.ip_address(host).is_loopback
    return False


class Socket(zmq.Socket):
    refusals: zmq.Socket | None = None  # ZeroMQ tells of a failed handshake only here


def open_socket(
    kind: int, address: str, bind: bool, keys: Path | None = None, **options: int | bytes
) -> Socket:
    """A bounded socket with a context of its own; `options` are ZeroMQ's, in lower case."""
    address = endpoint(address)
    if bind:
        _check_listening(address, keys)
    curve = (server_options if bind else client_options)(keys) if keys else {}
    socket = Socket(zmq.Context(), kind)
    bounds = {"sndhwm": BACKLOG, "rcvhwm": BACKLOG, "maxmsgsize": MAX_BYTES, "linger": 0}
    for name, value in {**bounds, "ipv6": "[" in address, **curve, **options}.items():
        setattr(socket, name, value)
    if not bind:
        socket.refusals = socket.get_monitor_socket(sum(REFUSALS))
    elif keys:
        guard(socket.context, keys / ("cameras" if kind == zmq.ROUTER else "subscribers"))
    try:
        (socket.bind if bind else socket.connect)(address)
    except zmq.ZMQError as error:
        close_socket(socket)
        verb = "listen on" if bind else "connect to"
        raise PosecastError(f"cannot {verb} {address}: {zmq.strerror(error.errno or 0)}") from None
    return socket


def _check_listening(address: str, keys: Path | None) -> None:
    path = Path(address.removeprefix("ipc://"))
    if address.startswith("ipc://") and path.exists() and not path.is_socket():
        raise PosecastError(f"cannot listen on {address}: it would replace the file {path}")
    if not keys and not is_local(address):
        raise PosecastError(
            f"listening on {address}, beyond loopback, needs keys: "
            "make them with `posecast keys FOLDER`, and give --keys FOLDER/fusion"
        )


def close_socket(socket: Socket) -> None:
    """Close a socket of `open_socket`, after what it still has to send or its linger time."""
    if socket.refusals and not socket.closed:
        socket.monitor(None, 0)
        socket.refusals.close()
    socket.close()
    socket.context.term()


def waiting(socket: Socket, timeout: float | None, most: int) -> list[list[bytes]]:
    """Up to `most` messages that are here, waiting `timeout` seconds for the first."""
    messages: list[list[bytes]] = []
    watched = [socket, socket.refusals] if socket.refusals else [socket]
    ready, _, _ = zmq.select(watched, [], [], None if timeout is None else max(0.0, timeout))
    if socket.refusals and socket.refusals in ready:
        event = recv_monitor_message(socket.refusals)
        raise PosecastError(f"{event['endpoint'].decode()} {REFUSALS[event['event']]}")
    with suppress(zmq.Again):
        while ready and len(messages) < most:
            messages.append(socket.recv_multipart(zmq.NOBLOCK))
    return messages


class Publisher:
    """Sends topic and msgpack map to every subscriber. A slow one loses messages."""

    def __init__(self, address: str, keys: Path | None = None) -> None:
        self._socket = open_socket(zmq.XPUB, address, True, keys, linger=LINGER_MS, xpub_verbose=1)
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self._topics: set[bytes] = set()  # that somebody subscribes to
        self._joined = False

    def joined(self) -> bool:
        """Whether anyone has subscribed since the last call."""
        self._hear()
        joined, self._joined = self._joined, False
        return joined

    def wanted(self, topic: str) -> bool:
        """Whether anyone subscribes to `topic` by its whole name."""
        self._hear()
        return topic.encode() in self._topics

    def wait_for_subscribers(self) -> None:
        """From now on keep to the slowest subscriber's pace, as long as it reads at all."""
        self._socket.set(zmq.XPUB_NODROP, 1)
        self._socket.set(zmq.SNDTIMEO, PATIENCE_MS)
        self._socket.set(zmq.LINGER, PATIENCE_MS)

    def send(self, fields: Mapping[str, Any]) -> None:
        frames = fields["topic"].encode(), msgpack.packb(fields)
        try:
            self._socket.send_multipart(frames)
        except zmq.Again:
            self._socket.set(zmq.XPUB_NODROP, 0)
            self._socket.set(zmq.LINGER, LINGER_MS)
            self._socket.send_multipart(frames)

    def also_at(self, private: str) -> None:
        """Publish without keys too, at an ipc endpoint in a folder that only this user can read."""
        self._socket.curve_server = False  # an option holds for the endpoints that are bound later
        self._socket.bind(private)

    def close(self) -> None:
        close_socket(self._socket)

    def _hear(self) -> None:
        """ZeroMQ tells of each subscription, and of the end of a topic's last one."""
        for news, *_ in waiting(self._socket, 0, BACKLOG):
            if news[:1] == b"\x01":
                self._joined = True
                self._topics.add(news[1:])
            elif news[:1] == b"\x00":
                self._topics.discard(news[1:])
