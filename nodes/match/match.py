"""The truth of the simulated match: players, ball and cameras at any time."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline

from calibration.camera import Camera
from nodes.match.gait import Runner
from nodes.match.play import RATE, ball_flight, improvise, wander
from nodes.match.stadium import pitch_lines

SIZE, FPS = (1280, 720), 25
LEAD_IN = 5.0  # seconds of play before and after the match, for replays to draw on
# Each tripod's place, and the pixels that its operator gives to a metre at the players.
TRIPODS = [((3, -25, 5.5), 80), ((35, 7, 4.5), 84), ((-5, 24, 6.0), 78), ((27, -21, 2.2), 125)]


@dataclass(frozen=True)
class Feed:
    """What one video shows. Times are the match's."""

    tripod: int
    start: float = 0.0
    away: tuple[float, float] = (0.0, 0.0)  # when it shows a replay from the spare tripod

    def shows(self, time: float) -> tuple[int, float]:
        """The tripod and the moment on screen."""
        if self.away[0] <= time < self.away[1]:
            return len(TRIPODS) - 1, time - 4.0
        return self.tripod, time


class Match:
    """Metres, z up, the centre spot at the origin. Time is seconds on cam0's clock."""

    def __init__(self, seed: int = 0, seconds: float = 12.0, players: int = 6) -> None:
        self.seed, self.seconds, self.players = seed, seconds, players
        self.lines = pitch_lines()
        self.feeds = {
            "cam0": Feed(0),
            "cam1": Feed(1, start=0.93),
            "cam2": Feed(2, away=(0.55 * seconds, 0.68 * seconds)),
        }
        rng = np.random.default_rng(seed)
        time = np.arange(-LEAD_IN, seconds + LEAD_IN, 1 / RATE)
        play = improvise(rng, time, players)
        runners = [
            Runner(rng, path, [sample for sample, kicker in play.kicks if kicker == n])
            for n, path in enumerate(play.paths)
        ]
        touches = sorted((t for runner in runners for t in runner.touches), key=lambda t: t[0])
        self._joints = make_interp_spline(time, np.stack([r.joints for r in runners], 1), 1)
        self._ball = make_interp_spline(time, ball_flight(len(time), touches), 1)
        # Operators keep the players in the middle, but not exactly, and zoom as they please.
        whims = wander(rng, len(time), 1.0, 4 * len(TRIPODS)).T.reshape(len(time), -1, 4)
        aims = np.column_stack([play.paths.mean(0), np.tile((1.5, 1), (len(time), 1))])
        self._aims = make_interp_spline(time, aims[:, None] + whims * (0.4, 0.4, 0.12, 0.09), 1)

    def joints(self, time: float | np.ndarray) -> np.ndarray:
        """(..., players, joints, 3)."""
        return self._joints(time)

    def ball(self, time: float) -> np.ndarray:
        return self._ball(time)

    def camera(self, name: str, time: float) -> Camera | None:
        """The named feed's camera; None before it starts and while it shows the replay."""
        feed = self.feeds[name]
        live = time >= feed.start and feed.shows(time)[0] == feed.tripod
        return self.tripod(feed.tripod, time) if live else None

    def tripod(self, number: int, time: float) -> Camera:
        (centre, scale), aim = TRIPODS[number], self._aims(time)[number]
        ahead = aim[:3] - centre
        return aimed(np.array(centre), ahead, scale * aim[3] * np.linalg.norm(ahead), SIZE)

    def times(self, name: str) -> np.ndarray:
        """When each of the named feed's frames is taken."""
        start = self.feeds[name].start
        return start + np.arange(round((self.seconds - start) * FPS)) / FPS


def aimed(centre: np.ndarray, ahead: np.ndarray, focal: float, size: tuple[int, int]) -> Camera:
    """A level camera, with its principal point in the middle."""
    right = np.cross(ahead, (0, 0, 1))
    rotation = np.array([right, np.cross(ahead, right), ahead])
    rotation /= np.linalg.norm(rotation, axis=1, keepdims=True)
    matrix = np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]])
    return Camera(size, matrix, np.zeros(5), rotation, -rotation @ centre)
