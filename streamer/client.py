"""Subscribing to a fusion node."""

import logging
import time
from collections import deque
from collections.abc import Collection, Iterator
from pathlib import Path

import msgpack
import zmq

from streamer.messages import Avatars, Cameras, Poses, Status
from streamer.sockets import REDIAL, Socket, close_socket, open_socket, waiting
from streamer.text import PARSE_ERRORS
from streamer.wire import ON_REQUEST, Message, from_map

STALE = 0.5  # seconds behind the newest live poses at which a slow reader skips ahead
READ_AHEAD = 1024  # messages
# A reader that pauses for longer may have filled the queues, which then lack the newest poses.
LONG_PAUSE = 2.0  # seconds
SETTLE = 0.02  # seconds for which the queues must be empty to count as cleared

log = logging.getLogger(__name__)


def subscribe(
    endpoint: str, timeout: float | None = None, keys: Path | str | None = None
) -> Iterator[Poses]:
    """The poses that are published at `endpoint`, until the run's sources end.

    The publisher may start later, or restart. Raises TimeoutError after `timeout` seconds of
    silence. `keys` is a subscriber's folder from `posecast keys`.
    """
    messages = subscribe_all(endpoint, timeout, keys)
    return (message for message in messages if isinstance(message, Poses))


def subscribe_avatars(
    endpoint: str, timeout: float | None = None, keys: Path | str | None = None
) -> Iterator[Avatars]:
    """As `subscribe`, with everyone as a root position and joint rotations."""
    messages = subscribe_all(endpoint, timeout, keys, ["avatars"])
    return (message for message in messages if isinstance(message, Avatars))


def subscribe_all(
    endpoint: str,
    timeout: float | None = None,
    keys: Path | str | None = None,
    also: Collection[str] = (),
) -> Iterator[Message]:
    """As `subscribe`, with the `Cameras` and `Status` messages too.

    `also` names topics that are sent only on request.
    """
    folder = Path(keys).expanduser() if keys else None
    socket = open_socket(zmq.SUB, endpoint, False, folder, subscribe=b"", **REDIAL)
    for topic in also:
        socket.subscribe(topic)
    unasked = {topic.encode() for topic in ON_REQUEST if topic not in also}
    pending: deque[Message] = deque()
    live = False
    try:
        while True:
            arrived = waiting(socket, 0 if pending else timeout, READ_AHEAD - len(pending))
            if not arrived and not pending:
                raise TimeoutError(f"nothing from {endpoint} for {timeout:g} s")
            pending.extend(filter(None, (_decode(f) for f in arrived if f[0] not in unasked)))
            if pending and not _stale(message := pending.popleft(), pending):
                live = message.captured is not None if isinstance(message, Poses) else live
                handed = time.monotonic()
                yield message
                if isinstance(message, Status) and message.ended:
                    return
                if live and time.monotonic() - handed > LONG_PAUSE:
                    pending = _cleared(socket, pending)
    finally:
        close_socket(socket)


def _cleared(socket: Socket, pending: deque[Message]) -> deque[Message]:
    """Empty the queues, and keep only the last that was said of the rig."""
    newest = {type(message): message for message in pending}
    while arrived := waiting(socket, SETTLE, READ_AHEAD):
        others = (frames for frames in arrived if frames[0] in (b"cameras", b"status"))
        newest |= {type(message): message for message in filter(None, map(_decode, others))}
        if sum(frames[0] != b"avatars" for frames in arrived) <= 1:  # as they are published
            break
    return deque(newest[kind] for kind in (Cameras, Status) if kind in newest)


def _decode(frames: list[bytes]) -> Message | None:
    try:
        return from_map(msgpack.unpackb(frames[-1]))
    except PARSE_ERRORS as error:
        log.warning("dropped a message that is not posecast's: %s", error)
        return None


def _stale(message: Message, later: deque[Message]) -> bool:
    if not isinstance(message, Poses | Avatars) or message.captured is None:
        return False
    newest = next((other for other in reversed(later) if isinstance(other, Poses)), message)
    return (newest.captured or 0) - message.captured > STALE
