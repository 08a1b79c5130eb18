"""Small players on grass, whom the finder cannot see: where the pitch is, and what stands on it."""

from dataclasses import dataclass

import cv2
import numpy as np

from streamer.frame import Frame
from streamer.skeleton import pairs

GLIMPSE, DETAIL = 64, 640  # pixels along the longer side: to look for grass, and for players
GREEN = (28, 50, 30), (90, 255, 255)  # OpenCV's hue, saturation and value, from straw to teal
FEWEST_GREEN = 0.2  # of the picture, for it to show a pitch
HUE_RANGE = 10  # around the usual hue: takes in mowing stripes and worn patches
PALER = 0.55  # of the usual saturation or value: the least that is still grass
# Players' heights, in DETAIL's pixels. The network can't read less, and the finder sees more.
SHORTEST, TALLEST = 14, 130
SOLID = 0.08  # the least area of a player, over their height squared; lines have less
LIKE_THE_REST = 0.75, 1.35  # heights, over those of others at that depth, that fit one whole player
KNOWN_MARGIN = 0.12  # of a known person's height: what is this near their joints is theirs
RIM = 5  # pixels inside the far edge, where boards and goals would join players up
BROAD = 0.65  # of a height: a wider figure may be two people
TOUCHLINE = 0.4  # of their height: how far beyond the grass a player's feet may be
TRUNK_AND_KNEES = pairs("shoulder", "hip", "knee")


@dataclass(frozen=True, slots=True)
class Pitch:
    cell: float  # the picture's pixels in one of the masks'
    field: np.ndarray  # uint8 mask of the grass, with whatever stands within it
    clutter: np.ndarray  # uint8 mask of what is on the field, and neither grass nor a thin line

    @classmethod
    def of(cls, frame: Frame) -> "Pitch | None":
        """None, at next to no cost, where there is little grass."""
        glimpse = _hsv(frame, max(frame.size) / GLIMPSE)
        green = cv2.inRange(glimpse, *GREEN) > 0
        if green.mean() < FEWEST_GREEN:
            return None
        hue, *rest = np.median(glimpse[green], axis=0)
        low, high = (hue - HUE_RANGE, *(PALER * np.array(rest))), (hue + HUE_RANGE, 255, 255)
        cell = max(max(frame.size) / DETAIL, 1)
        grass = cv2.inRange(_hsv(frame, cell), low, high)
        field = _field(grass)
        if field.mean() < 255 * FEWEST_GREEN:
            return None
        inner = cv2.erode(field, np.ones((2 * RIM + 1, 1), np.uint8))
        clutter = cv2.morphologyEx(
            cv2.subtract(inner, grass), cv2.MORPH_OPEN, np.ones((3, 2), np.uint8)
        )
        return cls(cell, field, clutter)

    def players(self, known: np.ndarray) -> np.ndarray:
        """Where there may be others than `known` (people, joints, 2), the likeliest first.

        (players, 4): left, top, width and height.
        """
        clutter = self.clutter.copy()
        for joints in known / self.cell:
            hull = cv2.convexHull(np.rint(joints).astype(np.int32))
            margin = int(np.clip(2 * KNOWN_MARGIN * np.ptp(joints[:, 1]), 1, DETAIL))
            cv2.fillConvexPoly(clutter, hull, (0,))
            cv2.polylines(clutter, [hull], True, (0,), margin)
        found, everyone = _blobs(clutter, SHORTEST / 2), _blobs(self.clutter, SHORTEST)
        everyone = everyone[everyone[:, 3] > everyone[:, 2]]
        if not len(everyone):
            return np.empty((0, 4))
        usual = _usual_height(everyone, found[:, 1] + found[:, 3])
        likeness = found[:, 3] / usual
        order = np.argsort(np.abs(np.log(likeness)), kind="stable")
        bounds = [box for i in order[likeness[order] > 0.25] for box in _split(found[i], usual[i])]
        return self.cell * np.reshape(bounds, (-1, 4))

    def support(self, joints: np.ndarray) -> float:
        """0 to 1: how much of a small pose (joints, 2) lies on a figure on the grass."""
        sides = joints[TRUNK_AND_KNEES] / self.cell
        places = np.rint([*sides[:2].mean(1), sides[:2].mean((0, 1)), *sides[2]]).astype(int)
        x, y = places.clip(0, np.array(self.field.shape[::-1]) - 1).T
        figure, on_field = self.clutter[y, x] > 0, self.field[np.maximum(y - RIM, 0), x] > 0
        return float(np.mean(figure | ~on_field)) * bool(figure.any())

    def small(self, joints: np.ndarray) -> bool:
        return bool(np.ptp(joints[:, 1]) < TALLEST * self.cell)

    def beyond(self, joints: np.ndarray) -> bool:
        """Whether a person (joints, 2) is above the far edge of the grass, as the crowd is."""
        x, y = (joints / self.cell).T
        column = self.field[:, int(np.clip(x.mean(), 0, self.field.shape[1] - 1))]
        return self.small(joints) and y.max() + TOUCHLINE * np.ptp(y) < column.argmax()


def _hsv(frame: Frame, cell: float) -> np.ndarray:
    width, height = (max(int(side / cell), 1) for side in frame.size)
    matrix = np.array([[cell, 0, (cell - 1) / 2], [0, cell, (cell - 1) / 2]])
    return cv2.cvtColor(frame.crop(matrix, (width, height)), cv2.COLOR_RGB2HSV)


def _field(grass: np.ndarray) -> np.ndarray:
    """The hull of the wide stretches of grass. Green shirts and adverts are too small to count."""
    wide = cv2.morphologyEx(grass, cv2.MORPH_OPEN, np.ones((7, 15), np.uint8))
    outlines, _ = cv2.findContours(wide, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    large = [outline for outline in outlines if cv2.contourArea(outline) > 0.01 * grass.size]
    field = np.zeros_like(grass)
    if large:
        cv2.fillConvexPoly(field, cv2.convexHull(np.vstack(large)), (255,))
    return field


def _blobs(clutter: np.ndarray, shortest: float) -> np.ndarray:
    """(blobs, 4): left, top, width and height. Socks, shorts and shirt are joined up."""
    joined = cv2.morphologyEx(clutter, cv2.MORPH_CLOSE, np.ones((7, 3), np.uint8))
    stats = cv2.connectedComponentsWithStats(joined)[2][1:].astype(float)
    width, height, area = stats[:, 2:].T
    fits = (height >= shortest) & (height <= TALLEST) & (width < 2.5 * height)
    return stats[fits & (area > SOLID * height**2), :4]


def _usual_height(blobs: np.ndarray, feet: np.ndarray) -> np.ndarray:
    """How tall people are whose feet are in these rows: the median of the five nearest in depth."""
    nearest = np.abs(blobs[:, 1] + blobs[:, 3] - feet[:, None]).argsort(1, kind="stable")[:, :5]
    return np.median(blobs[nearest, 3], axis=1)


def _split(blob: np.ndarray, usual: float) -> list[tuple[float, float, float, float]]:
    """Bounds for the people in a figure. A short one is legs, with the rest before the stands."""
    left, top, width, height = blob
    whole = LIKE_THE_REST[0] < height / usual < LIKE_THE_REST[1] or height > 2.2 * usual
    tall = height if whole else usual
    tops = [top + height - tall] + [top] * bool(height > tall)
    lefts = (
        [left, left + width - tall / 2] if width > BROAD * tall else [left + width / 2 - tall / 4]
    )
    return [(x, y, tall / 2, tall) for y in tops for x in lefts]
