"""The 3D scene as a picture, for films: drawn with OpenCV, so it needs no GPU and no display."""

import math
from collections import deque

import numpy as np

from calibration.camera import Camera
from nodes.viewer import canvas, figures, framing
from nodes.viewer.figures import BONES, GRID, HEAD, LENS, LIMB, SHADOW, SKULL, Figures
from nodes.viewer.framing import Viewpoint
from nodes.viewer.instant import Instant

FLOOR = (30, 38, 52)  # under the people; it fades to the background, and so do the grid's lines
SHADES = 12  # steps of that fading
REACH = 0.8  # the grid's radius, as a share of the viewing distance
SUN = np.array([0.35, 0.25, 1.0])  # towards it; the shadows show how high the feet are
TRAIL = 2.0  # seconds
# Seconds in which the viewpoint closes most of the gap to where it should be.
PAN, CHASE, ZOOM_OUT, ZOOM_IN = 0.5, 0.2, 0.4, 2.5

_PARTS = np.vstack([BONES, (SKULL, SKULL)])  # a head is a line of no length
_THICKNESS = np.array([*[LIMB] * len(BONES), HEAD])


class Diorama:
    """Takes instants in order, and glides after the people."""

    def __init__(self, size: tuple[int, int], follow: int | None = None) -> None:
        self._size, self._follow, self._backdrop = size, follow, _backdrop(size)
        self._viewpoint: Viewpoint | None = None
        self._past: deque[Instant] = deque()

    def picture(self, instant: Instant) -> np.ndarray:
        viewpoint = self._moved(instant, self._remember(instant))
        camera, picture = viewpoint.camera(self._size), self._backdrop.copy()
        _grid(picture, camera, viewpoint)
        self._trails(picture, camera)
        _footprints(picture, camera, instant.figures)
        for name, lens in instant.cameras.items():
            _lens(picture, camera, name, lens, viewpoint.target)
        _people(picture, camera, instant.figures)
        return picture

    def _remember(self, instant: Instant) -> float:
        """The seconds since the last instant."""
        last = self._past[-1] if self._past else instant
        step = instant.position - last.position
        if last.poses.epoch != instant.poses.epoch or step > TRAIL:
            self._past.clear()
            self._viewpoint = None
        self._past.append(instant)
        while instant.position - self._past[0].position > TRAIL:
            self._past.popleft()
        return step

    def _moved(self, instant: Instant, step: float) -> Viewpoint:
        now, centre = self._viewpoint, instant.centre_of(self._follow)
        bearing = now.bearing if now else framing.bearing(instant)
        points, aspect = instant.figures.points, self._size[0] / self._size[1]
        if centre is None:
            aim = framing.showing(points, bearing, aspect)
        else:
            aim = framing.following(centre, bearing)
        if not len(instant.figures.ids):
            return now or aim
        if now:
            pan = 1 - math.exp(-step / (PAN if centre is None else CHASE))
            aim = aim._replace(target=now.target + pan * (aim.target - now.target))
            aim = framing.holding(points, aim, aspect) if centre is None else aim
            zoom = 1 - math.exp(-step / (ZOOM_OUT if aim.distance > now.distance else ZOOM_IN))
            aim = aim._replace(distance=now.distance * (aim.distance / now.distance) ** zoom)
        self._viewpoint = aim
        return aim

    def _trails(self, picture: np.ndarray, camera: Camera) -> None:
        now = self._past[-1].figures
        paths = np.full((len(now.ids), len(self._past), 3), np.nan)
        for k, instant in enumerate(self._past):
            rows, then = np.nonzero(now.ids[:, None] == instant.figures.ids)
            paths[rows, k] = instant.figures.centres[then] * (1, 1, 0)
        ends = figures.segments(canvas.projected(camera, paths)[0])
        canvas.lines(picture, ends, _mixed(now.colours[:, None], 0.45), len(picture) / 540)


def _mixed(colour: np.ndarray, share: float) -> np.ndarray:
    return FLOOR + share * np.subtract(colour, FLOOR)


def _backdrop(size: tuple[int, int]) -> np.ndarray:
    """A pool of light around the ground that is looked at."""
    y, x = np.ogrid[: size[1], : size[0]]
    spread = ((x - size[0] / 2) / size[1] / 0.9) ** 2 + ((y / size[1] - 0.62) / 0.42) ** 2
    ramp = np.linspace(figures.BACKGROUND, FLOOR, 256).round().astype(np.uint8)
    return ramp[(255 * np.exp(-spread)).astype(np.uint8)]


def _grid(picture: np.ndarray, camera: Camera, viewpoint: Viewpoint) -> None:
    radius, cell = REACH * viewpoint.distance, float(viewpoint.cell)
    steps = np.arange(-math.ceil(radius / cell), math.ceil(radius / cell) + 1)
    nodes = np.stack(np.meshgrid(steps, steps, [0]), -1)[:, :, 0]
    nodes = cell * (nodes + np.round(viewpoint.target / cell) * (1, 1, 0))
    away = np.linalg.norm((nodes - viewpoint.target)[..., :2], axis=-1, keepdims=True) / radius
    drawn = np.concatenate([canvas.projected(camera, nodes)[0], away], -1)
    ends = np.concatenate([figures.segments(drawn), figures.segments(drawn.swapaxes(0, 1))])
    ends = ends.reshape(-1, 2, 3)
    shades = np.ceil(SHADES * (1 - ends[..., 2].mean(-1)))
    order = np.argsort(shades)[(shades < 1).sum() :]
    strength = (shades[order, None] + 1) / SHADES
    colours = figures.BACKGROUND + strength * np.subtract(GRID, figures.BACKGROUND)
    canvas.lines(picture, ends[order, :, :2], colours, 1)


def _footprints(picture: np.ndarray, camera: Camera, people: Figures) -> None:
    shadows, _ = canvas.projected(camera, people.points - people.points[..., 2:] * SUN)
    rings, _ = canvas.projected(camera, people.rings)
    widths = LIMB * canvas.projected(camera, people.centres)[1][:, None]
    canvas.lines(picture, shadows[:, BONES], SHADOW, widths)
    canvas.lines(picture, rings, people.ring_colours[:, None], widths / 3)


def _lens(picture: np.ndarray, camera: Camera, name: str, lens: Camera, aim: np.ndarray) -> None:
    """A camera, unless it stands so near the viewpoint that it would be in the way."""
    at, per_metre = canvas.projected(camera, np.array([lens.centre, aim]))
    if per_metre[0] < 1.5 * per_metre[1]:
        canvas.lines(picture, canvas.projected(camera, figures.frustum(lens, aim))[0], LENS, 1)
        size = len(picture) / 60
        canvas.text(picture, name, at[0] - (0, size), figures.FAINT, size, canvas.ABOVE)


def _people(picture: np.ndarray, camera: Camera, people: Figures) -> None:
    pixels, per_metre = canvas.projected(camera, people.points)
    colours = np.concatenate([people.bone_colours, people.colours[:, None]], 1)
    canvas.solids(picture, pixels[:, _PARTS], per_metre[:, _PARTS].mean(-1), colours, _THICKNESS)
    tags, _ = canvas.projected(camera, people.tags)
    for person, at, colour in zip(people.ids, tags, people.colours, strict=True):
        canvas.text(picture, str(person), at, colour, len(picture) / 50, canvas.ABOVE)
