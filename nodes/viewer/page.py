"""What the browser shows of any run: the scene, the feeds, the health, and whom to follow."""

import queue
import threading
import time
from collections.abc import Callable, Sequence

import viser

from nodes.viewer.feeds import Feeds
from nodes.viewer.footage import View
from nodes.viewer.health import block, health, sentence
from nodes.viewer.instant import Instant
from nodes.viewer.overlay import fitted, overlaid
from nodes.viewer.scene import Scene
from streamer.messages import Status

SCENE_RATE, FEED_RATE = 30, 15  # the most pictures a second
FEED_BOX = (640, 640)  # pixels: sharp on a dense screen, and when enlarged
PANEL_WIDTH = 360  # CSS pixels
GROUPS = EVERYONE, NOBODY = "everyone", "nobody"


class Page:
    def __init__(self, server: viser.ViserServer, title: str) -> None:
        self.server, gui = server, server.gui
        gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        gui.set_panel_label(title)
        gui.main_panel.dock_right()
        gui.main_panel.set_width(PANEL_WIDTH)
        self._scene = Scene(server)
        self._headline = gui.add_html("")
        self.controls = gui.add_folder(None)
        with gui.add_folder(None):
            self._follow = gui.add_dropdown("Follow", GROUPS, hint="Or click on a person.")
            look = gui.add_button_group("Look at", ["People", "Cameras"])
        look.on_click(lambda _: self._look(look.value == "Cameras"))
        server.scene.on_click()(self._pick)
        with gui.add_folder("Health"):
            self._health = gui.add_html("")
        self._feeds = Feeds(gui)
        self._shown: tuple[Instant | None, str] = None, EVERYONE

    @property
    def watched(self) -> bool:
        return bool(self.server.get_clients())

    @property
    def follow(self) -> int | None:
        return None if (whom := self._follow.value) in GROUPS else int(whom)

    def say(self, *sentences: str) -> None:
        self._headline.content = block(*map(sentence, sentences))

    def show_status(self, status: Status | None) -> None:
        self._health.content = health(status)

    def show(self, instant: Instant) -> None:
        whom, follow = self._follow.value, self.follow
        if instant is not self._shown[0] or whom != self._shown[1]:
            self._shown = instant, whom
            ids = {*instant.figures.ids.tolist(), *([] if follow is None else [follow])}
            options = (*GROUPS, *map(str, sorted(ids)))
            if options != self._follow.options:
                self._follow.options = options
            with self.server.atomic():
                self._scene.show(instant)
                self._scene.aim(instant, follow, whom == EVERYONE)

    def show_view(self, view: View, instant: Instant | None, place: int) -> None:
        picture = overlaid(view, instant, fitted(view.size, FEED_BOX), self.follow)
        self._feeds.show(view.name, picture, place)

    def run(self, scene: Callable[[], None], feeds: Callable[[], None], *more: Callable) -> None:
        """Keep calling each, in a thread of its own, until one fails or Ctrl-C is pressed."""
        failures: queue.SimpleQueue[Exception] = queue.SimpleQueue()
        stop = threading.Event()

        def repeat(step: Callable[[], None], rate: float) -> None:
            try:
                while not stop.is_set():
                    due = time.monotonic() + 1 / rate
                    step()
                    stop.wait(max(due - time.monotonic(), 0.002))
            except Exception as error:  # noqa: BLE001 (raised again below)
                failures.put(error)

        steps: Sequence[tuple[Callable, float]] = [(scene, SCENE_RATE), (feeds, FEED_RATE)]
        jobs = [*steps, *((step, FEED_RATE) for step in more)]
        threads = [threading.Thread(target=repeat, args=job, daemon=True) for job in jobs]
        try:
            for thread in threads:
                thread.start()
            raise failures.get()
        finally:
            stop.set()
            for thread in threads[: len(steps)]:  # they draw, which needs the server
                thread.join()

    def _look(self, cameras_too: bool) -> None:
        self._follow.value = NOBODY if cameras_too else EVERYONE  # type: ignore[misc]
        self._scene.look_at(cameras_too)

    def _pick(self, click: viser.SceneClickEvent) -> None:
        if (whom := str(self._scene.person_at(click))) in self._follow.options:
            self._follow.value = whom  # type: ignore[misc]
