"""Whether a calibration from before a restart still fits."""

from collections import Counter

from nodes.fusion.world import Sights, World

FEWEST = 8  # instants with people in two views, before a calibration is believed
PATIENCE = 1.5  # seconds of those, after which it is given up
FUSED = 0.6  # of the people that a camera could share, which it must
LOOSEST = 0.05  # metres: the most noise in a person whom a right calibration places


class Probation:
    def __init__(self) -> None:
        self._possible: Counter[str] = Counter()
        self._instants, self._seconds, self._last = 0, 0.0, float("inf")

    def verdict(self, time: float, sights: Sights, world: World) -> bool | None:
        """Judge by one more instant that `world` has fused. None while it is too early to say."""
        counts = sorted(len(sight.points) for sight in sights.values())
        step, self._last = max(time - self._last, 0.0), time
        if len(counts) < 2 or counts[-2] == 0:
            return None
        self._instants, self._seconds = (
            self._instants + 1,
            self._seconds + min(step, PATIENCE / FEWEST),
        )
        self._possible.update(
            {n: min(len(sight.points), counts[-2]) for n, sight in sights.items()}
        )
        totals, tracks = world.totals(), world.tracker.tracks
        fitting = [
            n
            for n, count in self._possible.items()
            if n in totals and totals[n][0] >= FUSED * count > 0
        ]
        tight = (tracks["noise"] < LOOSEST).sum() > len(tracks) / 2
        if self._instants >= FEWEST and tight and len(fitting) > len(+self._possible) / 2:
            return True
        return False if self._seconds > PATIENCE else None
