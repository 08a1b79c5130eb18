"""When to try again at something costly, and when not to try at all."""

from collections.abc import Mapping

from calibration.footage import Clip

LONGEST = 30.0  # seconds between tries
PATIENCE = 0.25  # of the time that it has been failing, to wait before the next try
REPLAY = 30.0  # seconds after a cut in which a view may be showing a replay


class Backoff:
    def __init__(self, least: float) -> None:
        self._least, self._tried = least, -float("inf")
        self._since: float | None = None

    def failing(self, now: float) -> float:
        """For how long."""
        return 0.0 if self._since is None else now - self._since

    def due(self, now: float) -> bool:
        pause = min(max(PATIENCE * self.failing(now), self._least), LONGEST)
        return now - self._tried >= pause - 1e-6

    def note(self, now: float, failed: bool) -> None:
        """Record how things stand; if a try was due, that it was made."""
        if self.due(now):
            self._tried = now
        if not failed:
            self._since = None
        elif self._since is None:
            self._since = now


class Cuts:
    """A replay can pass for a camera that was moved or delayed, so none is mended after a cut."""

    def __init__(self) -> None:
        self._shots: dict[str, int] = {}
        self._last = -float("inf")

    def note(self, now: float, clips: Mapping[str, Clip]) -> None:
        for name, clip in clips.items():
            if (clip.shots != self._shots.get(name, clip.shots[0])).any():
                self._last = now
            self._shots[name] = int(clip.shots[-1])

    def over(self, now: float) -> bool:
        return now - self._last > REPLAY
