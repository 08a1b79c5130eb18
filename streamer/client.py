"""Subscribing to a fusion node."""

import logging
from collections import deque
from collections.abc import Iterator

import msgpack
import zmq

from streamer.messages import Poses, Status
from streamer.sockets import close_socket, open_socket, waiting
from streamer.text import PARSE_ERRORS
from streamer.wire import Message, from_map

STALE = 1.0  # seconds behind the newest live poses at which a slow reader skips ahead
READ_AHEAD = 1024  # messages

log = logging.getLogger(__name__)


def subscribe(endpoint: str, timeout: float | None = None) -> Iterator[Poses]:
    """The poses that are published at `endpoint`, until the run's sources end.

    The publisher may start later. Raises TimeoutError after `timeout` seconds of silence.
    """
    return (message for message in subscribe_all(endpoint, timeout) if isinstance(message, Poses))


def subscribe_all(endpoint: str, timeout: float | None = None) -> Iterator[Message]:
    """As `subscribe`, with the `Cameras` and `Status` messages too."""
    socket = open_socket(zmq.SUB, endpoint, bind=False, subscribe=b"")
    pending: deque[Message] = deque()
    try:
        while True:
            arrived = waiting(socket, 0 if pending else timeout, READ_AHEAD - len(pending))
            if not arrived and not pending:
                raise TimeoutError(f"nothing from {endpoint} for {timeout:g} s")
            pending.extend(filter(None, map(_decode, arrived)))
            if pending and not _stale(message := pending.popleft(), pending):
                yield message
                if isinstance(message, Status) and message.ended:
                    return
    finally:
        close_socket(socket)


def _decode(frames: list[bytes]) -> Message | None:
    try:
        return from_map(msgpack.unpackb(frames[-1]))
    except PARSE_ERRORS as error:
        log.warning("dropped a message that is not posecast's: %s", error)
        return None


def _stale(message: Message, later: deque[Message]) -> bool:
    if not isinstance(message, Poses) or message.captured is None:
        return False
    newest = next((other for other in reversed(later) if isinstance(other, Poses)), message)
    return (newest.captured or 0) - message.captured > STALE
