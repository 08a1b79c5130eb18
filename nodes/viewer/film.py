"""An MP4 of the views with their overlays, beside the 3D scene."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from pathlib import Path

import av
import cv2
import numpy as np

from nodes.viewer import canvas
from nodes.viewer.diorama import Diorama
from nodes.viewer.figures import FAINT, INK, SHADOW
from nodes.viewer.footage import Footage
from nodes.viewer.instant import Instant
from nodes.viewer.overlay import fitted, overlaid
from streamer.errors import PosecastError
from streamer.text import blaming

SIGNATURE = "Made by posecast render"  # the comment by which an earlier film is known
VIEWS_SHARE = 0.5  # of the width, at most
SEAM = 2  # pixels between views
SLOWEST, FASTEST = 1, 60  # frames a second that ordinary players take
# OpenCV converts to BT.601 in the limited range; untagged, players take HD for BT.709.
BT601, BT709, LIMITED = 6, 1, 1
# Without these four tools x264 takes 30% less time, for a somewhat larger file.
_LEFT_OUT = "bframes=0:partitions=none:aq-mode=0:weightp=0"
ENCODING = {"preset": "superfast", "crf": "22", "x264-params": _LEFT_OUT}

_Place = tuple[int, int, tuple[int, int]]  # left, top and size


class Montage:
    """Lays out each instant as one RGB picture of `size`."""

    def __init__(self, footage: Sequence[Footage], size: tuple[int, int], follow: int | None):
        self._footage, self._follow = footage, follow
        self._places, self._left = _laid_out([camera.size for camera in footage], size)
        self._diorama = Diorama((size[0] - self._left, size[1]), follow)
        self._picture = np.full((size[1], size[0], 3), SHADOW, np.uint8)
        self._lettering = size[1] / 60
        self._pool = ThreadPoolExecutor()  # decoding and OpenCV leave the interpreter free

    def picture(self, instant: Instant) -> np.ndarray:
        """It holds until the next call."""
        views = self._pool.map(partial(self._add_view, instant), self._footage, self._places)
        scene = self._diorama.picture(instant)
        corner = np.subtract(scene.shape[1::-1], self._lettering)
        canvas.text(scene, _caption(instant), corner, FAINT, self._lettering, (1, 1))
        self._picture[:, self._left :] = scene
        list(views)
        return self._picture

    def close(self) -> None:
        self._pool.shutdown()

    def _add_view(self, instant: Instant, camera: Footage, place: _Place) -> None:
        (left, top, size), margin = place, self._lettering / 2
        view = overlaid(camera.at(instant), instant, size, self._follow)
        canvas.text(view, camera.name, (margin, size[1] - margin), INK, self._lettering, (0, 1))
        self._picture[top : top + size[1], left : left + size[0]] = view


def _caption(instant: Instant) -> str:
    minutes, seconds = divmod(round(abs(instant.poses.time), 1), 60)
    clock = f"{'-' * (instant.poses.time < 0)}{minutes:.0f}:{seconds:04.1f}"
    return f"shape only, place unknown   {clock}" if instant.poses.frame == "body" else clock


def _laid_out(views: Sequence[tuple[int, int]], size: tuple[int, int]) -> tuple[list[_Place], int]:
    """Each view's place in the grid that shows them largest, and the grid's width."""
    if not views:
        return [], 0

    def sizes(columns: int) -> list[tuple[int, int]]:
        rows = math.ceil(len(views) / columns)
        box = VIEWS_SHARE * size[0] // columns - SEAM, (size[1] + SEAM) // rows - SEAM
        return [fitted(view, box) for view in views]

    columns = max(range(1, len(views) + 1), key=lambda n: sum(map(math.prod, sizes(n))))
    cell = np.max(sizes(columns), 0) + SEAM
    top = (size[1] + SEAM - cell[1] * math.ceil(len(views) / columns)) // 2
    places = []
    for index, own in enumerate(sizes(columns)):
        x, y = cell * (index % columns, index // columns) + (cell - SEAM - own) // 2
        places.append((int(x), int(top + y), own))
    return places, int(cell[0] * columns)


def featuring(instants: Iterable[Instant], person: int | None) -> Iterator[Instant]:
    """The instants, and then an error if the person to follow was in none."""
    seen: set[int] = set()
    for instant in instants:
        seen.update(instant.figures.ids.tolist())
        yield instant
    if person is not None and person not in seen:
        ids = ", ".join(map(str, sorted(seen)[:40])) or "nobody"
        raise PosecastError(f"nobody in the film has the id {person}; it shows {ids}")


def film_rate(rate: float) -> Fraction:
    """The recording's rate, or a whole part of it. Those of television come out exact."""
    rate = max(SLOWEST, rate)
    rate /= math.ceil(rate / FASTEST - 0.01)
    usual = Fraction(round(rate)), Fraction(round(rate * 1.001) * 1000, 1001)
    nearest = min(usual, key=lambda exact: abs(exact - rate))
    return nearest if abs(nearest - rate) < 0.01 else Fraction(rate).limit_denominator(100)


def write(
    path: Path,
    pictures: Iterable[np.ndarray],
    size: tuple[int, int],
    rate: Fraction,
    tick: Callable[[], object],
) -> None:
    """H.264 in 4:2:0 with its index first, which browsers and phones play too."""
    with av.open(f"file:{path}", "w", "mp4", options={"movflags": "+faststart"}) as container:
        container.metadata["comment"] = SIGNATURE
        stream = container.add_stream("libx264", rate, ENCODING)
        assert isinstance(stream, av.VideoStream)
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = *size, "yuv420p"
        codec.colorspace, codec.color_range, codec.thread_type = BT601, LIMITED, "FRAME"
        codec.color_primaries = codec.color_trc = BT709
        for picture in pictures:
            planes = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420).view(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_numpy_buffer(planes, "yuv420p")))
            tick()
        container.mux(stream.encode())


@contextmanager
def replacing(path: Path, inputs: Iterable[Path]) -> Iterator[Path]:
    """A draft that becomes `path` if all goes well. Of what exists, only a film is replaced."""
    with blaming(path):
        target = Path(os.path.realpath(path))
        if path.suffix.lower() != ".mp4" or (target.exists() and not target.is_file()):
            raise ValueError("expected a file whose name ends in .mp4")
        if target.exists():
            _check_existing(target, inputs)
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".posecast-", dir=target.parent) as scratch:
            yield (draft := Path(scratch, "film.mp4"))
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def _check_existing(target: Path, inputs: Iterable[Path]) -> None:
    if any(map(target.samefile, inputs)):
        raise ValueError("is an input of this film; choose another file to write")
    if not os.access(target, os.W_OK):
        raise ValueError("is read-only; choose another file to write")
    # As in `render poses.jsonl --out cam0.mp4 cam1.mp4`, where the film's name is missing.
    if target.stat().st_size and not _is_film(target):
        raise ValueError("exists, and is not a film of posecast's; choose another file to write")


def _is_film(path: Path) -> bool:
    try:
        with av.open(f"file:{path}") as container:
            return container.metadata.get("comment") == SIGNATURE
    except (av.FFmpegError, UnicodeError):
        return False
