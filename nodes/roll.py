"""The roll call of the cameras."""

import time
from collections.abc import Sequence

from streamer.inbox import Inbox

# Where no names are given: the seconds of quiet after which no more cameras are expected.
LIVE_QUIET, FILES_QUIET = 1.0, 3.0
THIRD_CAMERA_PATIENCE = 6  # times as long, since few rigs have only two


class Roll:
    def __init__(self, names: Sequence[str], inbox: Inbox) -> None:
        self._names, self._peers = names, inbox.peers
        self._quiet = LIVE_QUIET if inbox.live else FILES_QUIET
        self._seen, self._since = (0, 0), time.monotonic()

    def complete(self) -> bool:
        """Whether those named are here, or else two or more, and none has come or gone lately."""
        if self._names:
            return len(self._peers) == len(self._names)
        seen = len(self._peers), sum(peer.ended for peer in self._peers.values())
        if seen != self._seen:
            self._seen, self._since = seen, time.monotonic()
        quiet = self._quiet * (THIRD_CAMERA_PATIENCE if len(self._peers) == 2 else 1)
        return len(self._peers) >= 2 and time.monotonic() - self._since >= quiet

    def ended(self) -> bool:
        return sum(peer.ended for peer in self._peers.values()) == len(self._names or self._peers)
