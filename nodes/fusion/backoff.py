"""When to try again at something costly that keeps failing."""

LONGEST = 30.0  # seconds between tries
PATIENCE = 0.25  # of the time that it has been failing, to wait before the next try


class Backoff:
    def __init__(self, least: float) -> None:
        self._least, self._tried = least, -float("inf")
        self._since: float | None = None

    def due(self, now: float) -> bool:
        failing = 0.0 if self._since is None else now - self._since
        return now - self._tried >= min(max(PATIENCE * failing, self._least), LONGEST) - 1e-6

    def note(self, now: float, failed: bool) -> None:
        """Record how things stand; if a try was due, that it was made."""
        if self.due(now):
            self._tried = now
        if not failed:
            self._since = None
        elif self._since is None:
            self._since = now
