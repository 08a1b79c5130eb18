"""The simulated match as pictures and as video files."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import av
import cv2
import numpy as np

from calibration.camera import Camera
from nodes.match.figure import SUN, Look, Solid, dressed
from nodes.match.match import FPS, SIZE, Match, aimed
from nodes.match.play import BALL
from nodes.match.stadium import Stadium
from streamer.skeleton import indices, pairs

KITS = [
    ((215, 40, 45), (240, 240, 240), (215, 40, 45)),
    ((235, 238, 245), (30, 50, 130), (60, 110, 220)),
]
SKINS = [(235, 180, 150), (150, 100, 72), (215, 160, 120), (115, 76, 56), (240, 190, 165)]
HAIRS = [(60, 40, 28), (22, 20, 20), (35, 28, 24), (22, 20, 20), (140, 100, 55)]
SHADOWED = indices(
    "left_toe", "left_knee", "left_hip", "neck", "right_hip", "right_knee", "right_toe"
)


def render(folder: Path, match: Match | None = None) -> list[Path]:
    """Write `cam0.mp4` to `cam2.mp4`, which it returns, and then `truth.npz`."""
    match = match or Match()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "truth.npz").unlink(missing_ok=True)  # its presence says that the rest is whole
    paths = [folder / f"{name}.mp4" for name in match.feeds]
    for path in paths:
        _encode(path, pictures(match, path.stem))
    time = match.times("cam0")
    xyz = _as_scored(match.joints(time))
    offsets = [feed.start for feed in match.feeds.values()]
    np.savez_compressed(folder / "truth.npz", time=time, xyz=xyz, everyone=xyz, offsets=offsets)
    return paths


def pictures(match: Match, name: str) -> Iterator[np.ndarray]:
    """The named feed's frames, in RGB."""
    stadium = Stadium(np.random.default_rng(match.seed))
    shown = [match.feeds[name].shows(time) for time in match.times(name)]
    backdrops = {
        number: Backdrop(stadium, [match.tripod(n, time) for n, time in shown if n == number])
        for number in {number for number, _ in shown}
    }
    for (number, moment), time in zip(shown, match.times(name), strict=True):
        camera = match.tripod(number, moment)
        picture = backdrops[number].seen_by(camera)
        _draw_play(picture, camera, match, moment)
        _draw_graphics(picture, time, replay=moment != time)
        yield picture


class Backdrop:
    """All that one tripod sees of the empty ground, as one wide picture."""

    def __init__(self, stadium: Stadium, cameras: list[Camera]) -> None:
        ahead = np.mean([camera.rotation[2] for camera in cameras], axis=0)
        wide = aimed(cameras[0].centre, ahead, float(np.mean([c.focal for c in cameras])), SIZE)
        corners = np.array([[(0, 0), (0, 1), (1, 0), (1, 1)]], float) * SIZE
        seen = np.vstack([cv2.perspectiveTransform(corners, _between(c, wide))[0] for c in cameras])
        low, high = seen.min(0) - 4, seen.max(0) + 4
        matrix = wide.matrix - np.outer((*low, 0), (0, 0, 1))
        self._camera = replace(wide, size=tuple((high - low).astype(int).tolist()), matrix=matrix)
        self._picture = stadium.photograph(self._camera)

    def seen_by(self, camera: Camera) -> np.ndarray:
        return cv2.warpPerspective(self._picture, _between(self._camera, camera), camera.size)


def _between(source: Camera, target: Camera) -> np.ndarray:
    """The homography between two cameras on one tripod."""
    return target.matrix @ target.rotation @ source.rotation.T @ np.linalg.inv(source.matrix)


def _draw_play(picture: np.ndarray, camera: Camera, match: Match, time: float) -> None:
    players, ball = match.joints(time), Solid()
    ball.blob(match.ball(time), BALL * np.eye(3), (250, 245, 200))
    solids = [(match.ball(time), ball)]
    for n, xyz in enumerate(players):
        _draw_shadow(picture, camera, xyz[SHADOWED])
        look = Look(*KITS[n % 2], SKINS[n % len(SKINS)], HAIRS[n % len(HAIRS)])
        solids.append((xyz.mean(0), dressed(xyz, look)))
    for _, solid in sorted(solids, key=lambda pair: -pair[0] @ camera.rotation[2]):
        solid.draw(picture, camera)


def _draw_shadow(picture: np.ndarray, camera: Camera, xyz: np.ndarray) -> None:
    xy = camera.project(xyz - xyz[:, 2:] * SUN / SUN[2])
    low = (xy.min(0) - 12).astype(int).clip(0, camera.size)
    high = (xy.max(0) + 12).astype(int).clip(0, camera.size)
    grass = picture[low[1] : high[1], low[0] : high[0]]
    if grass.size:
        shade = np.zeros(grass.shape[:2], np.uint8)
        cv2.polylines(shade, [np.rint(16 * (xy - low)).astype("i4")], False, 80, 6, cv2.LINE_AA, 4)
        grass[:] = grass * (1 - cv2.blur(shade, (11, 5))[..., None] / np.float32(255))


def _draw_graphics(picture: np.ndarray, time: float, replay: bool) -> None:
    score = "REPLAY" if replay else f"63:{int(time) % 60:02}  RED 1 - 1 WHI"
    for text, (x, y) in [(score, (48, 56)), ("SIMULATED MATCH", (1000, 680))]:
        (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_DUPLEX, 0.8, 2)
        cv2.rectangle(picture, (x - 10, y - height - 8), (x + width + 10, y + 10), (16, 20, 48), -1)
        cv2.putText(picture, text, (x, y), cv2.FONT_HERSHEY_DUPLEX, 0.8, (255,) * 3, 2, cv2.LINE_AA)


def _encode(path: Path, frames: Iterable[np.ndarray]) -> None:
    with av.open(f"file:{path}", "w") as container:
        options = {"crf": "20", "preset": "superfast", "threads": "1"}
        stream = container.add_stream("libx264", FPS, options, width=SIZE[0], height=SIZE[1])
        for picture in frames:
            planes = np.asarray(cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())


def _as_scored(xyz: np.ndarray) -> np.ndarray:
    """The 14 joints of the Campus and Shelf labels; the head's two are built from the ears."""
    legs, arms = pairs("hip", "knee", "ankle"), pairs("shoulder", "elbow", "wrist")
    limbs = np.concatenate([legs[::-1, 1], legs[:, 0], arms[::-1, 1], arms[:, 0]])
    shoulder, head = (xyz[..., pairs(name), :].mean(-2) for name in ("shoulder", "ear"))
    ends = [shoulder + share * (head - shoulder) for share in (0.5, 1.5)]
    return np.concatenate([xyz[..., limbs, :], *ends], axis=-2).astype(np.float32)
