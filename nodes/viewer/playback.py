"""A recording in the page: play, pause, scrub and slow down."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import viser

from nodes.viewer.footage import Footage
from nodes.viewer.health import described
from nodes.viewer.instant import Instant
from nodes.viewer.page import Page
from nodes.viewer.reel import Reel

SPEEDS = {f"{speed:g}x": speed for speed in (0.1, 0.25, 0.5, 1.0, 2.0, 4.0)}
LONGEST_STEP = 0.5  # seconds that playback catches up after a stall
NO_FEEDS = "To see the feeds too: posecast view RECORDING VIDEO..."


class Playback:
    def __init__(self, page: Page, reel: Reel, footage: Sequence[Footage]) -> None:
        self._page, self._reel, self._footage = page, reel, footage
        self._position, self._ticked = reel.start, time.monotonic()
        self._wanted: float | None = None  # where the user has asked to be
        self._instant = reel.at(reel.start)
        self._drawn: tuple[Instant | None, int | None] = None, None
        gui, end = page.server.gui, max(reel.end, reel.start + 0.01)
        with page.controls:
            self._button = gui.add_button("Pause", icon=viser.Icon.PLAYER_PAUSE)
            self._slider = gui.add_slider("Time", float(reel.start), end, 0.01, float(reel.start))
            steps = gui.add_button_group("Step", ["Back", "Forward"])
            self._speed = gui.add_dropdown("Speed", list(SPEEDS), initial_value="1x")
        self._playing = True
        self._button.on_click(lambda _: self._play(not self._playing))
        self._slider.on_update(self._scrubbed)
        steps.on_click(lambda _: self._step(1 if steps.value == "Forward" else -1))
        gui.add_command("Play or pause", hotkey="space").on_trigger(
            lambda _: self._play(not self._playing)
        )
        self._show()

    def run(self) -> None:
        with ThreadPoolExecutor() as pool:  # after a jump, each video is decoded from a key frame
            self._page.run(self._advance, partial(self._show_views, pool))

    def _play(self, playing: bool) -> None:
        self._playing = playing
        self._button.label = "Pause" if playing else "Play"
        self._button.icon = viser.Icon.PLAYER_PAUSE if playing else viser.Icon.PLAYER_PLAY

    async def _scrubbed(self, event: viser.GuiEvent) -> None:
        """Async, so that viser calls it in order and before the slider is moved on."""
        if event.client is not None:
            self._wanted = self._slider.value
            self._play(False)

    def _step(self, instants: int) -> None:
        self._play(False)
        self._wanted = self._instant.position + instants / self._reel.rate

    def _advance(self) -> None:
        reel, before, self._ticked = self._reel, self._ticked, time.monotonic()
        wanted, self._wanted = self._wanted, None
        if wanted is not None:
            self._position = min(max(wanted, reel.start), reel.end)
        elif self._playing and self._page.watched:
            step = min(self._ticked - before, LONGEST_STEP) * SPEEDS[self._speed.value]
            over = self._position >= reel.end
            self._position = reel.start if over else reel.past_gap(self._position + step)
        if wanted is not None or (self._playing and self._wanted is None):
            self._slider.value = round(min(self._position, reel.end), 2)  # type: ignore[misc]
        self._instant = reel.at(self._position)
        self._show()

    def _show(self) -> None:
        poses = self._instant.poses
        self._page.say(described(poses), *([] if self._footage else [NO_FEEDS]))
        self._page.show_status(self._instant.status)
        self._page.show(self._instant)

    def _show_views(self, pool: ThreadPoolExecutor) -> None:
        instant, follow = self._instant, self._page.follow
        if instant is not self._drawn[0] or follow != self._drawn[1]:
            self._drawn = instant, follow
            for place, view in enumerate(pool.map(lambda own: own.at(instant), self._footage)):
                self._page.show_view(view, instant, place)
