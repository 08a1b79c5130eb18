"""The colour of each person's shirt, by which teams are told apart."""

import numpy as np

from streamer.frame import Frame
from streamer.skeleton import pairs

EVERY = 0.19  # seconds between looks; a shirt doesn't change
SHOULDERS, HIPS = pairs("shoulder", "hip")
CHEST = 0.2, 0.7  # the stretch that is looked at, from the shoulders to the hips
BREADTH = 0.25  # of the trunk's length: narrow enough for a person who is seen from the side
SAMPLES = 6  # along each side
VISIBLE = 0.2  # the least mean score of the shoulders and hips


class Shirts:
    def __init__(self) -> None:
        self._looked = -np.inf

    def __call__(self, frame: Frame, points: np.ndarray) -> np.ndarray | None:
        """`Keypoints.shirts` for the people (people, joints, 3) in the next frame."""
        if frame.time < self._looked + EVERY or not len(points):
            return None
        self._looked = frame.time
        shirts = np.array([_colour(frame, person) for person in points], np.uint8)
        return shirts if shirts.any() else None


def _colour(frame: Frame, person: np.ndarray) -> np.ndarray:
    """The median, so that a number, a stripe or an arm doesn't tint it. Never all zeros if seen."""
    top, bottom = person[SHOULDERS].mean(0), person[HIPS].mean(0)
    trunk = (bottom - top)[:2]
    start, end = (top[:2] + share * trunk for share in CHEST)
    inside = ((np.minimum(start, end) >= 0) & (np.maximum(start, end) < frame.size)).all()
    if not (inside and person[[*SHOULDERS, *HIPS], 2].all() and top[2] + bottom[2] > 2 * VISIBLE):
        return np.zeros(3)
    across = BREADTH * np.array([trunk[1], -trunk[0]])
    steps = np.column_stack([across, end - start]) / (SAMPLES - 1)
    patch = frame.crop(np.column_stack([steps, start - across / 2]), (SAMPLES, SAMPLES))
    return np.maximum(np.sort(patch.reshape(-1, 3), axis=0)[SAMPLES**2 // 2], 1)
