"""ZeroMQ endpoints, and the socket that publishes."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack
import zmq

from streamer.errors import PosecastError
from streamer.limits import MAX_BYTES

LOOPBACK = "127.0.0.1"
ANY_PORT = f"tcp://{LOOPBACK}:*"
BACKLOG = 256  # messages that may queue for one peer: a few seconds of a live feed
PATIENCE_MS = 5000  # how long a subscriber that takes nothing may hold up a run on files
LINGER_MS = 1000  # for the last messages of a live run to leave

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


def open_socket(kind: int, address: str, bind: bool, **options: int | bytes) -> zmq.Socket:
    """A bounded socket with a context of its own; `options` are ZeroMQ's, in lower case."""
    address = endpoint(address)
    path = Path(address.removeprefix("ipc://"))
    if bind and address.startswith("ipc://") and path.exists() and not path.is_socket():
        raise PosecastError(f"cannot listen on {address}: it would replace the file {path}")
    socket = zmq.Context().socket(kind)
    bounds = {"sndhwm": BACKLOG, "rcvhwm": BACKLOG, "maxmsgsize": MAX_BYTES, "linger": 0}
    for name, value in (bounds | {"ipv6": "[" in address} | options).items():
        setattr(socket, name, value)
    try:
        (socket.bind if bind else socket.connect)(address)
    except zmq.ZMQError as error:
        close_socket(socket)
        verb = "listen on" if bind else "connect to"
        raise PosecastError(f"cannot {verb} {address}: {zmq.strerror(error.errno or 0)}") from None
    return socket


def close_socket(socket: zmq.Socket) -> None:
    """Close a socket of `open_socket`, after what it still has to send or its linger time."""
    socket.close()
    socket.context.term()


def waiting(socket: zmq.Socket, timeout: float | None, most: int) -> list[list[bytes]]:
    """Up to `most` messages that are here, waiting `timeout` seconds for the first."""
    messages: list[list[bytes]] = []
    if socket.poll(None if timeout is None else max(0, round(1000 * timeout))):
        with suppress(zmq.Again):
            while len(messages) < most:
                messages.append(socket.recv_multipart(zmq.NOBLOCK))
    return messages


class Publisher:
    """Sends topic and msgpack map to every subscriber. A slow one loses messages."""

    def __init__(self, address: str) -> None:
        self._socket = open_socket(zmq.PUB, address, bind=True, linger=LINGER_MS)
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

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

    def close(self) -> None:
        close_socket(self._socket)
