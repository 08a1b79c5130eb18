"""The browser's panel of feeds, which appears with the first of them."""

import math

import numpy as np
import viser

from nodes.viewer.health import block, sentence

# CSS pixels. The height is for all the feeds, so that a laptop shows them without scrolling.
NARROWEST, WIDEST, HEIGHT = 230, 360, 620
LEGEND = block(sentence("3D in colour, over 2D in white."))
# viser only stacks its elements, so this makes a grid of whatever holds it.
GRID = """<style class="feeds">
div:has(> div > .feeds) {{display: grid; grid-template-columns: repeat({}, 1fr)}}
div:has(> .feeds) {{grid-column: 1 / -1}}
</style>"""


class Feeds:
    def __init__(self, gui: viser.GuiApi) -> None:
        self._gui = gui
        self._images: dict[str, viser.GuiImageHandle] = {}

    def show(self, name: str, picture: np.ndarray, place: int) -> None:
        if name in self._images:
            self._images[name].image = picture
            return
        if not self._images:
            self._open()
        with self._tab:
            self._images[name] = self._gui.add_image(
                picture, label=name, format="jpeg", jpeg_quality=85, order=place
            )
        self._lay_out()

    def _open(self) -> None:
        self._panel = self._gui.add_panel()
        self._tab = self._panel.add_tab("Feeds")
        self._panel.dock_left()
        with self._tab:
            self._heading = self._gui.add_html(LEGEND, order=-1)

    def _lay_out(self) -> None:
        """One column, or two where that would be too narrow."""
        shapes = [handle.image.shape for handle in self._images.values()]
        count, tallest = len(shapes), max(shape[0] / shape[1] for shape in shapes)
        columns = 1 if count == 1 or HEIGHT / (count * tallest) >= NARROWEST else 2
        width = columns * HEIGHT / (math.ceil(count / columns) * tallest)
        self._panel.set_width(round(min(max(width, NARROWEST), WIDEST)))
        self._heading.content = GRID.format(columns) + LEGEND
