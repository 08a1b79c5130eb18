"""Says so when a live camera has more people than time."""

import logging

from streamer.messages import Keypoints

WINDOW = 2.0  # seconds of footage over which frames are counted
FEWEST = 0.8  # the share of frames worked on, below which it is worth a word

log = logging.getLogger(__name__)


class Pace:
    """A live node passes over whole frames, so everyone is followed at the same, lower rate."""

    def __init__(self) -> None:
        self._since: tuple[int, float] | None = None
        self._frames = self._people = 0
        self._reported = 1.0

    def note(self, number: int, found: Keypoints) -> None:
        """Count the source's frame `number` as done. Warns again only if the share halves."""
        if self._since is None:
            self._since = number, found.time
            return
        self._frames += 1
        self._people += len(found.points)
        offered, seconds = number - self._since[0], found.time - self._since[1]
        if seconds < WINDOW:
            return
        if self._frames < FEWEST * self._reported * offered:
            self._reported = self._frames / offered / 2
            log.warning(
                f"{found.camera} cannot keep up: everyone in it ({self._people / self._frames:.0f} "
                f"on average) is followed at {self._frames / seconds:.1f} of "
                f"{offered / seconds:.0f} frames a second"
            )
        self._since, self._frames, self._people = (number, found.time), 0, 0
