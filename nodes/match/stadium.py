"""A small ground: grass, lines, advertising boards and four stands. Its centre is the origin."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from calibration.camera import Camera

LENGTH, WIDTH, SURROUND, LINE = 60.0, 40.0, 6.0, 0.12  # metres
TEXELS = 32  # to a metre
STAND_DEPTH, STAND_RISE, BOARD_HEIGHT = 6.0, 10.0, 1.0
SKY = (170, 195, 225)
WORDS = ("POSECAST", "SIMULATED", "TRIPOD", "PAN + TILT", "ZOOM", "KICK OFF", "OFFSIDE")


def pitch_lines() -> list[np.ndarray]:
    """The middles of the painted lines, each (points, 3) in metres, at most 0.25 m apart."""
    x, y, turn = LENGTH / 2, WIDTH / 2, np.linspace(0, 2 * np.pi, 161)
    circle = np.column_stack([np.cos(turn), np.sin(turn)])
    box, goal = ([(x, w), (x - d, w), (x - d, -w), (x, -w)] for d, w in [(11, 12), (4, 6)])
    arc = (x - 8, 0) - 6 * np.roll(circle[:-1], 26, axis=0)[:53]
    half = [np.array(line) for line in ([(0, y), (x, y), (x, -y), (0, -y)], box, goal, arc)]
    lines = [*half, *(-line for line in half), np.array([(0, -y), (0, y)]), 6 * circle]
    return [_filled_in(line) for line in lines]


def _filled_in(corners: np.ndarray) -> np.ndarray:
    steps = np.ceil(np.linalg.norm(np.diff(corners, axis=0), axis=1) / 0.25)
    known = np.append(0, np.cumsum(steps))
    x, y = (np.interp(np.arange(known[-1] + 1), known, c) for c in corners.T)
    return np.column_stack([x, y, 0 * x])


class Stadium:
    """Textured rectangles, each with its top left corner and the ways across and down."""

    def __init__(self, rng: np.random.Generator) -> None:
        x, y = LENGTH / 2 + SURROUND, WIDTH / 2 + SURROUND
        self._ground = (
            _grass(rng, 2 * x, 2 * y),
            np.array([(-x, y, 0), (2 * x, 0, 0), (0, -2 * y, 0)]),
        )
        self._walls = list(_walls(rng, x, y))

    def photograph(self, camera: Camera) -> np.ndarray:
        """The empty ground as an RGB picture, for a camera inside the boards."""
        width, height = camera.size
        tall = np.array([[1, 0, 0], [0, 2, 0.5], [0, 0, 1]])  # the ground is foreshortened
        camera = replace(camera, size=(width, 2 * height), matrix=tall @ camera.matrix)
        picture = np.full((2 * height, width, 3), SKY, np.uint8)
        _paste(picture, camera, *self._ground)
        for line in pitch_lines():
            _paint(picture, camera, line)
        for wall in self._walls:
            _paste(picture, camera, *wall)
        small = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
        return cv2.GaussianBlur(small, (3, 3), 0.6)


def _paste(picture: np.ndarray, camera: Camera, texture: np.ndarray, frame: np.ndarray) -> None:
    corner, across, down = frame @ camera.rotation.T
    columns = across / texture.shape[1], down / texture.shape[0], corner + camera.translation
    to_texture = np.linalg.inv(camera.matrix @ np.column_stack(columns))
    flags, border = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, cv2.BORDER_TRANSPARENT
    painted = cv2.warpPerspective(texture, to_texture, camera.size, picture.copy(), flags, border)
    a, b, c = to_texture[2]
    ahead = a * np.arange(camera.size[0]) > -(b * np.arange(camera.size[1]) + c)[:, None]
    cv2.copyTo(painted, ahead.view(np.uint8), picture)


def _paint(picture: np.ndarray, camera: Camera, line: np.ndarray) -> None:
    along = np.diff(line, axis=0)
    side = np.cross(along, (0, 0, LINE / 2)) / np.linalg.norm(along, axis=1, keepdims=True)
    quads = np.stack([line[:-1] + side, line[1:] + side, line[1:] - side, line[:-1] - side], 1)
    quads = quads[((quads - camera.centre) @ camera.rotation[2] > 2).all(1)]
    for quad in camera.project(quads) if len(quads) else []:
        cv2.fillConvexPoly(
            picture, np.rint(16 * quad).astype("i4"), (228, 234, 225), cv2.LINE_AA, 4
        )


def _grass(rng: np.random.Generator, length: float, width: float) -> np.ndarray:
    size = int(length * TEXELS), int(width * TEXELS)
    shade = np.zeros(size[::-1], np.float32)
    shade += 1 + 0.06 * np.sign(np.sin(np.pi * np.arange(size[0]) / (4 * TEXELS)))  # mown stripes
    for grain, depth in [(2, 0.05), (7, 0.035), (24, 0.02), (90, 0.025)]:
        noise = rng.standard_normal((size[1] // grain, size[0] // grain), np.float32)
        shade += depth * cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)
    return cv2.merge([cv2.convertScaleAbs(shade, alpha=level) for level in (78, 128, 52)])


def _walls(rng: np.random.Generator, x: float, y: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    corners = np.array([(-x, y, 0), (x, y, 0), (x, -y, 0), (-x, -y, 0)])
    sides = list(zip(corners, np.roll(corners, -1, axis=0) - corners, strict=True))
    for start, across in sides:
        ahead = across / np.linalg.norm(across) * STAND_DEPTH  # longer, to close the corners
        slope = np.cross((0, 0, 1), ahead) + np.array([0, 0, STAND_RISE])
        frame = np.array([start - ahead + slope, across + 2 * ahead, -slope])
        yield _crowd(rng, *np.linalg.norm(frame[1:], axis=1)), frame
    for start, across in sides:
        up = np.array([0, 0, BOARD_HEIGHT])
        yield _boards(rng, float(np.linalg.norm(across))), np.array([start + up, across, -up])


def _crowd(rng: np.random.Generator, length: float, depth: float) -> np.ndarray:
    texture = np.full((int(depth * TEXELS), int(length * TEXELS), 3), (52, 54, 62), np.uint8)
    for y in range(0, texture.shape[0], 30):
        cv2.line(texture, (0, y + 24), (texture.shape[1], y + 24), (92, 92, 96), 3)
        seats = np.arange(0, texture.shape[1], 18)
        for seat in seats[(seats % 450 > 40) & (rng.random(len(seats)) < 0.85)]:
            x, top = (np.array([seat, y]) + rng.integers(-3, 4, 2)).tolist()
            coat = rng.uniform(20, 150) + rng.uniform(0, 70, 3)
            skin = rng.uniform(0.45, 1) * np.array([225, 175, 145])
            cv2.ellipse(texture, (x, top + 15), (7, 12), 0, 0, 360, coat.tolist(), -1)
            cv2.ellipse(texture, (x, top), (4, 5), 0, 0, 360, skin.tolist(), -1)
    return cv2.GaussianBlur(texture, (0, 0), 1.0)


def _boards(rng: np.random.Generator, length: float) -> np.ndarray:
    boards = []
    for word in rng.choice(WORDS, int(length / 6)):
        board = np.full((64, 384, 3), rng.integers(10, 170, 3), np.uint8)
        cv2.putText(board, word, (30, 48), cv2.FONT_HERSHEY_DUPLEX, 1.5, (240,) * 3, 3, cv2.LINE_AA)
        boards.append(board)
    return np.hstack(boards)
