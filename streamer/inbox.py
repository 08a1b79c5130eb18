"""Fusion's end of the link: who has joined, and what they send."""

import logging
import math
import time
from collections import deque
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import zmq

from streamer.limits import MAX_CAMERAS, MAX_PEOPLE, MAX_RATE
from streamer.link import (
    VERSION,
    Batch,
    End,
    Hello,
    Hints,
    LinkMessage,
    Picture,
    Refusal,
    Welcome,
    pack,
    unpack,
)
from streamer.messages import Keypoints, Preview
from streamer.sockets import LINGER_MS, close_socket, open_socket, waiting
from streamer.text import PARSE_ERRORS

STALE = 0.5  # seconds behind its camera's newest at which a queued live frame is passed over
ANCIENT = 10.0  # seconds since `captured` after which a live frame is of no use
BURST = 2 * MAX_RATE  # live frames that may come at once, as after a stall
RECENT = 256  # frames whose arrival is remembered
DRAIN = 1024  # messages taken at once

log = logging.getLogger(__name__)


class Arrival(NamedTuple):
    """Of one live frame."""

    moment: float  # on the monotonic clock
    latency: float  # seconds after `captured`
    dropped: int  # its camera's frames so far


@dataclass
class Peer:
    """One camera, as the link knows it."""

    name: str
    identity: bytes
    expected: int | None  # about how many frames it will send
    count: int = 0  # frames that its source has given
    dropped: int = 0
    ended: bool = False
    last_time: float = -math.inf
    hello: Hello | None = None  # its latest
    heard: float = field(default_factory=time.monotonic)
    arrivals: deque[Arrival] = field(default_factory=lambda: deque(maxlen=RECENT))
    allowance: float = BURST

    def hear(self, cost: int) -> None:
        """Note a live message. Raises ValueError where it is over the limit of rate."""
        now = time.monotonic()
        self.allowance = min(BURST, self.allowance + MAX_RATE * (now - self.heard))
        self.heard = now
        if self.allowance < cost:
            raise ValueError(f"{self.name} is over the limit of {MAX_RATE} frames a second")
        self.allowance -= cost


class Inbox:
    """Answers the cameras and checks what they send. A bad message is counted and dropped."""

    def __init__(
        self,
        endpoint: str,
        live: bool | None = None,
        names: tuple[str, ...] = (),
        keys: Path | None = None,
    ) -> None:
        """The first camera decides `live` if it is None. Any may join unless `names` are given."""
        self._socket = open_socket(
            zmq.ROUTER, endpoint, True, keys, router_handover=1, linger=LINGER_MS
        )
        self.endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        self.live, self._names = live, names
        self.start: float | None = None  # Unix time of the live run's time 0, when files start
        self.peers: dict[str, Peer] = {}
        self.invalid = 0
        self.watched = False  # whether live cameras are to send previews
        self._previews: dict[str, Preview] = {}
        self._known: dict[bytes, Peer] = {}
        self._held: list[tuple[Peer, Batch]] = []

    def listen(self, timeout: float) -> None:
        """Take in what has come, waiting up to `timeout` seconds for it."""
        for identity, *frames in waiting(self._socket, timeout, DRAIN):
            try:
                answer = self._take(identity, unpack(frames[-1]))
            except PARSE_ERRORS as error:
                self.invalid += 1
                if self.invalid == 1:
                    log.warning("dropped an invalid message (any more are only counted): %s", error)
                continue
            if answer:
                self._socket.send_multipart([identity, pack(answer)])

    def batches(self) -> list[tuple[Peer, Batch]]:
        """All that `listen` took in since the last call."""
        held, self._held = self._held, []
        return held

    def fresh(self) -> list[Keypoints]:
        """The live frames that `listen` took in, oldest first, less those that queued too long."""
        batches, kept = self.batches(), []
        now, moment = time.time(), time.monotonic()
        newest = {peer.name: batch.frames[-1].captured or 0 for peer, batch in batches}
        for peer, batch in batches:
            for frame in batch.keypoints(peer.name):
                captured = frame.captured or 0
                if newest[peer.name] - captured > STALE or now - captured > ANCIENT:
                    peer.dropped += 1
                else:  # one frame from the future would make all that follow look late
                    kept.append(replace(frame, captured=now) if captured > now else frame)
                    peer.arrivals.append(Arrival(moment, max(0.0, now - captured), peer.dropped))
        return sorted(kept, key=lambda frame: frame.captured or 0)

    def previews(self) -> list[Preview]:
        """Each camera's newest since the last call."""
        newest, self._previews = self._previews, {}
        return list(newest.values())

    def hint(self, camera: str, people: np.ndarray) -> None:
        """Tell a camera where to look, given keypoints (people, joints, 3)."""
        seen = (person[person[:, 2] > 0, :2] for person in people[:MAX_PEOPLE])
        boxes = [(*xy.min(0).tolist(), *np.ptp(xy, axis=0).tolist()) for xy in seen if len(xy)]
        if boxes:
            self._socket.send_multipart([self.peers[camera].identity, pack(Hints(boxes))])

    def close(self) -> None:
        close_socket(self._socket)

    def _take(self, identity: bytes, message: LinkMessage) -> LinkMessage | None:
        peer = self._known.get(identity)
        if peer and self.live:
            peer.hear(len(message.frames) if isinstance(message, Batch) else 1)
        if isinstance(message, Hello):
            return self._welcome(identity, message)
        if peer is None:  # a live camera introduces itself again within a second
            recorded = isinstance(message, Batch) and message.frames[0].captured is None
            stranded = recorded or self.live is False
            return Refusal("fusion was restarted, or the name was taken") if stranded else None
        if isinstance(message, Batch):
            return self._accept(peer, message)
        if isinstance(message, Picture):
            self._previews[peer.name] = message.preview(peer.name)
            return None
        if not isinstance(message, End):
            raise ValueError(f"cameras don't send {type(message).__name__}")
        refusal = self._count(peer, message.frames, 0)
        peer.ended = refusal is None
        return refusal or message

    def _welcome(self, identity: bytes, hello: Hello) -> Welcome | Refusal:
        if identity not in self._known:
            if objection := self._objection(hello):
                return Refusal(objection)
            self.live = hello.live
            peer = self.peers.setdefault(hello.camera, Peer(hello.camera, identity, hello.frames))
            self._known.pop(peer.identity, None)
            peer.identity, peer.expected, peer.count, peer.ended = identity, hello.frames, 0, False
            if not hello.new and self.live:  # what it sent before we started is no loss of ours
                peer.count = -1
            self._known[identity], peer.heard = peer, time.monotonic()
            log.info("camera %s joined", peer.name)
        self._known[identity].hello = hello
        if self.start is None:
            self.start = hello.start or (time.time() if hello.feed else None)
        return Welcome(hello.sent, time.time(), self.start, self.watched)

    def _objection(self, hello: Hello) -> str | None:
        if hello.version != VERSION:
            return "it is of another release of posecast"
        if self.live is not None and hello.live != self.live:
            return "live and recorded sources don't mix; give every file --realtime, or none"
        if self._names and hello.camera not in self._names:
            return f"it expects only {', '.join(self._names)}"
        if hello.camera in self.peers:
            return None if hello.new else "a newer node has taken its name"
        return f"the limit is {MAX_CAMERAS} cameras" if len(self.peers) == MAX_CAMERAS else None

    def _accept(self, peer: Peer, batch: Batch) -> Refusal | None:
        if any((frame.captured is None) == self.live for frame in batch.frames):
            raise ValueError("`captured` belongs in every live frame, and in no other")
        if not self.live:
            times = [peer.last_time if batch.first else -math.inf, *(f.time for f in batch.frames)]
            if any(later <= earlier for earlier, later in pairwise(times)):
                return Refusal("its times don't increase")
            peer.last_time = times[-1]
        refusal = self._count(peer, batch.first, len(batch.frames))
        if refusal is None:
            self._held.append((peer, batch))
        return refusal

    def _count(self, peer: Peer, first: int, frames: int) -> Refusal | None:
        if first != peer.count and not self.live:
            return Refusal("frames were lost on the way; start the camera again")
        peer.dropped += max(0, first - peer.count) if peer.count >= 0 else 0
        peer.count = first + frames
        return None
