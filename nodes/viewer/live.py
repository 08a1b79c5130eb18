"""A live run in the page. It is subscribed to only while a browser shows it."""

from collections import deque
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np

from nodes.viewer.footage import View
from nodes.viewer.health import described
from nodes.viewer.instant import Instant, Level
from nodes.viewer.page import Page
from streamer.client import subscribe_all
from streamer.frame import Frame
from streamer.limits import MAX_CAMERAS
from streamer.messages import Cameras, Poses, Preview, Status

SILENCE = 3.0  # seconds; a live run tells its status every second
INSTANTS, PREVIEWS = 600, 60  # kept, of each camera: either may be ten seconds ahead of the other
SAME_MOMENT = 0.1  # seconds between a preview and the poses that are drawn on it


class Live:
    def __init__(self, page: Page, endpoint: str, keys: Path | None) -> None:
        self._page, self._endpoint, self._keys = page, endpoint, keys
        self._past: deque[tuple[Poses, Cameras | None]] = deque(maxlen=INSTANTS)
        self._previews: dict[str, deque[Preview]] = {}
        self._status: Status | None = None
        self._rig: Cameras | None = None
        self._level, self._tried, self._silent = Level(), False, False
        self._newest: tuple[object, Instant] | None = None
        self._drawn: dict[str, Preview] = {}

    def run(self) -> None:
        self._page.run(self._show, self._show_views, self._listen)

    def _listen(self) -> None:
        """Once at the start too, so that a wrong key is told at once."""
        watched = self._page.watched
        if self._tried and not watched:
            return
        self._tried = True
        self._previews = {}
        messages = subscribe_all(self._endpoint, SILENCE, self._keys, ["previews"] * watched)
        with suppress(TimeoutError), closing(messages):  # type: ignore[type-var]
            for message in messages:
                self._take(message)
                if not (watched and self._page.watched):
                    break
            return
        self._silent = True

    def _take(self, message: object) -> None:
        self._silent = False
        if isinstance(message, Poses):
            last = self._past[-1][0] if self._past else message
            if message.epoch != last.epoch or message.time < last.time:
                self._past = deque([(message, self._rig)], INSTANTS)
                self._level = Level()
            else:
                self._past.append((message, self._rig))
        elif isinstance(message, Cameras):
            self._rig = message
            if self._past and self._past[-1][0].time >= message.time:  # it follows its poses
                self._past[-1] = self._past[-1][0], message
        elif isinstance(message, Status):
            self._status = message
        elif isinstance(message, Preview) and len({*self._previews, message.camera}) <= MAX_CAMERAS:
            self._previews.setdefault(message.camera, deque(maxlen=PREVIEWS)).append(message)

    def _show(self) -> None:
        if self._past and (not self._newest or self._newest[0] is not self._past[-1]):
            newest = self._past[-1]
            self._newest = newest, self._level(Instant.of(*newest, self._status))
        if self._newest:
            self._page.show(self._newest[1])
        self._page.say(self._headline())
        self._page.show_status(self._status)

    def _headline(self) -> str:
        if self._status and self._status.ended:
            return "The run has ended."
        if self._silent or not (self._status or self._newest):
            return f"Waiting for a run at {self._endpoint}."
        return f"Live: {described(self._newest[1].poses)}" if self._newest else "Live: no poses yet"

    def _show_views(self) -> None:
        past, previews = list(self._past), dict(self._previews)
        order = dict.fromkeys([*(self._status.cameras if self._status else ()), *previews])
        for place, name in enumerate(order):
            if kept := list(previews.get(name, ())):
                preview, told = _matched(kept, past)
                if preview is not self._drawn.get(name):
                    self._drawn[name] = preview
                    instant = told and Instant.of(*told, self._status)
                    self._page.show_view(_view(preview), instant, place)


def _matched(
    previews: list[Preview], past: list[tuple[Poses, Cameras | None]]
) -> tuple[Preview, tuple[Poses, Cameras | None] | None]:
    """The newest preview whose poses have come, with those; or else the newest, alone."""
    times = np.array([poses.time for poses, _ in past])
    for preview in reversed(previews if past else []):
        if preview.poses_time is None or preview.poses_time < times[0] - SAME_MOMENT:
            break
        if preview.poses_time <= times[-1]:
            nearest = np.abs(times - preview.poses_time).argmin()
            near = abs(times[nearest] - preview.poses_time) <= SAME_MOMENT
            return preview, past[nearest] if near else None
    return previews[-1], None


def _view(preview: Preview) -> View:
    data = np.frombuffer(preview.jpeg, np.uint8)
    pixels = cv2.imdecode(data, cv2.IMREAD_COLOR) if data.size else None
    frame = None if pixels is None else Frame.from_rgb(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
    return View(preview.camera, preview.size, frame, preview.points)
