"""How the live cameras are doing, as their links show it."""

import logging
import statistics
import time
from collections.abc import Sequence
from dataclasses import replace

from streamer.inbox import Inbox, Peer
from streamer.messages import CameraStatus, Status

AWAY = 2.0  # seconds without a word from a camera node, which greets twice a second
WINDOW = 2.0  # seconds over which rate and latency are taken
FEWEST = 0.8  # the share of its frames that a camera must get through, not to count as degraded

log = logging.getLogger(__name__)


def with_health(status: Status, inbox: Inbox, expected: Sequence[str]) -> Status:
    cameras = {name: CameraStatus(0, 0.0) for name in (*expected, *inbox.peers)} | status.cameras
    return replace(
        status,
        cameras={name: _camera(camera, inbox.peers.get(name)) for name, camera in cameras.items()},
        invalid_messages=inbox.invalid,
    )


def tell_changes(before: Status, now: Status) -> None:
    """One line for each camera that goes or returns, and for the rig."""
    for name, camera in now.cameras.items():
        was = before.cameras.get(name, camera).state
        if was != camera.state and "away" in (was, camera.state):
            log.warning("camera %s is %s", name, "back" if was == "away" else "away")
    if (before.state, before.trust) != (now.state, now.trust):
        log.info("state: %s, trust: %s", now.state, now.trust)


def _camera(camera: CameraStatus, peer: Peer | None) -> CameraStatus:
    if peer is None or peer.hello is None:
        return replace(camera, state="absent", rate=0.0)
    now = time.monotonic()
    recent = [arrival for arrival in peer.arrivals if now - arrival.moment < WINDOW]
    span = now - recent[0].moment if len(recent) == peer.arrivals.maxlen else WINDOW
    camera = replace(
        camera,
        dropped=peer.dropped,
        rate=round(len(recent) / max(span, 1e-3), 1),
        latency=round(statistics.median(a.latency for a in recent), 4) if recent else None,
    )
    if peer.ended or now - peer.heard > AWAY:
        return replace(camera, state="ended" if peer.ended else "away")
    if peer.hello.trouble or not recent:
        return replace(camera, state="no picture", note=peer.hello.trouble)
    share = len(recent) / (len(recent) + recent[-1].dropped - recent[0].dropped)
    if share < FEWEST:
        return replace(camera, state="degraded", note=f"it keeps up with {share:.0%} of its frames")
    return replace(camera, state="live")
