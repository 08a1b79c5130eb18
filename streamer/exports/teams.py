"""Who plays for whom, from the colours of their shirts."""

import numpy as np

LABELS = "A", "B"  # the darker shirt first
# Distances are in CIELAB, with half its lightness, which sun and shade change the most.
WEIGHTING = np.array([0.5, 1.0, 1.0])
SAME = 12.0  # so near a team's colour, a shirt is always the team's, and half of them must be
OTHER = 30.0  # so far from it, it never is
REACH = 3.0  # between those: times the team's own spread
APART = 6.0  # spreads between two teams; one crowd that is cut in half has about 4
FEWEST = 1.5  # people of a team who are there at once, on average
MOST = 0.6  # of everyone, who must be in a team
RIVAL = 0.8  # of the smaller team: a third colour that is as common leaves the teams in doubt
CANDIDATES = 128  # the longest-seen people, whose shirts are tried as a team's


def teams(shirts: np.ndarray, presence: np.ndarray) -> np.ndarray:
    """0 or 1 for each of (people, 3) sRGB shirts, and -1 for those in neither team.

    `presence` is the share of the time that each person is seen for.
    """
    colours, nobody = _perceived(shirts), np.full(len(shirts), -1)
    centres = _commonest_two(colours, presence)
    for _ in range(3):
        distances = _distances(centres, colours)
        near = (distances == distances.min(0)) & (distances < OTHER)
        if not near.any(1).all():
            return nobody
        centres = np.array([_median(colours[own], presence[own]) for own in near])
    distances = _distances(centres[np.lexsort(centres.T[::-1])], colours)
    side, distance = distances.argmin(0), distances.min(0)
    spread = _median(distance[distance < OTHER], presence[distance < OTHER])
    gap = np.linalg.norm(centres[0] - centres[1])
    reach = np.clip(REACH * spread, SAME, OTHER)
    side[distance > reach] = -1
    smaller, larger = sorted(presence[side == team].sum() for team in (0, 1))
    tried = _longest(colours[side < 0], presence[side < 0])
    third = ((_distances(tried, colours[side < 0]) < reach) @ presence[side < 0]).max(initial=0)
    clear = spread <= SAME and gap > max(APART * spread, SAME) and third < RIVAL * smaller
    manned = smaller >= FEWEST and smaller + larger >= MOST * presence.sum()
    return side if clear and manned else nobody


def _commonest_two(colours: np.ndarray, presence: np.ndarray) -> np.ndarray:
    """The two shirts that most people's are near. An odd one, such as a keeper's, pulls none."""
    tried = _longest(colours, presence)
    costs = np.minimum(_distances(tried, colours), OTHER) * presence
    together = np.array([np.minimum(cost, costs).sum(1) for cost in costs])
    return tried[list(np.unravel_index(together.argmin(), together.shape))]


def _longest(colours: np.ndarray, presence: np.ndarray) -> np.ndarray:
    return colours[np.argsort(-presence, kind="stable")[:CANDIDATES]]


def _distances(few: np.ndarray, colours: np.ndarray) -> np.ndarray:
    return np.linalg.norm(few[:, None] - colours, axis=2)


def _median(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")


def _perceived(shirts: np.ndarray) -> np.ndarray:
    import cv2

    return cv2.cvtColor(shirts[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0] * WEIGHTING
