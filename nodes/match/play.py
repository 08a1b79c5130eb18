"""Where the players and the ball go. Everything is sampled at `RATE`, in metres, z up."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

RATE = 100  # samples a second
ROOM = 2.2  # metres at which players start to avoid each other
BALL = 0.11  # radius, metres


def wander(rng: np.random.Generator, samples: int, seconds: float, count: int = 1) -> np.ndarray:
    """(count, samples): smooth noise of deviation 1 that takes about `seconds` to change."""
    edge = int(4 * seconds * RATE)
    noise = gaussian_filter1d(rng.normal(size=(count, samples + 2 * edge)), seconds * RATE)
    return noise[:, edge:-edge] * np.sqrt(2 * np.sqrt(np.pi) * seconds * RATE)


@dataclass(frozen=True)
class Play:
    time: np.ndarray  # (samples,), seconds
    focus: np.ndarray  # (samples, 2): the middle of the action
    paths: np.ndarray  # (players, samples, 2)
    kicks: list[tuple[int, int]]  # sample and player


def improvise(rng: np.random.Generator, time: np.ndarray, players: int) -> Play:
    """A group that surges up and down the pitch, in which everyone makes runs of their own."""
    focus = np.column_stack([9 + 7 * np.sin(0.33 * time - 1.3), 4 * np.sin(0.47 * time + 0.4)])
    turns = 2 * np.pi * np.arange(players)[:, None] / players + 0.12 * time
    places = focus + 3.2 * np.stack([np.cos(turns), np.sin(turns)], -1)
    runs = np.tanh(wander(rng, len(time), 0.8, 2 * players) / 1.5).reshape(players, 2, -1)
    paths = places + 2.3 * runs.mT
    for _ in range(12):
        apart = paths[:, None] - paths
        distance = np.linalg.norm(apart, axis=-1, keepdims=True) + 1e-9
        push = (apart / distance * np.maximum(ROOM - distance, 0)).sum(1)
        paths += 0.4 * gaussian_filter1d(push, 0.35 * RATE, axis=1)
    samples = np.cumsum(rng.uniform(0.9, 1.7, len(time) // RATE + 2) * RATE).astype(int)
    kickers = np.cumsum(rng.integers(1, max(players, 2), len(samples))) % players
    kicks = [(s, k) for s, k in zip(samples, kickers, strict=True) if s < len(time) - RATE]
    return Play(time, focus, paths, kicks)


def ball_flight(samples: int, touches: list[tuple[int, np.ndarray]]) -> np.ndarray:
    """(samples, 3): passes from each touch, a sample and a place, to the next."""
    when, where = zip(*touches, strict=True)
    passes = np.interp(np.arange(samples), when, np.arange(len(when)))
    xyz = np.column_stack([np.interp(passes, range(len(when)), c) for c in np.transpose(where)])
    share = passes % 1
    xyz[:, 2] = np.maximum(xyz[:, 2], BALL) + 4 * share * (1 - share) * (passes.astype(int) % 3)
    return xyz
