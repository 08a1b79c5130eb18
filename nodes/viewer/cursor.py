"""Finding the item at a time, in something that is read forwards."""

import math
from collections.abc import Callable, Generator
from typing import Generic, TypeVar

Item = TypeVar("Item")
Timed = Generator[tuple[float, Item], None, None]

JUMP = 3.0  # seconds ahead, beyond which starting afresh is quicker than reading on


class Cursor(Generic[Item]):
    """`read(time)` yields times and items in order, from early enough to be near `time`."""

    def __init__(self, read: Callable[[float], Timed[Item]]) -> None:
        self._read = read
        self._items: Timed[Item] | None = None
        self._earliest = math.inf  # that can be answered without starting afresh
        self.before: tuple[float, Item] | None = None
        self.after: tuple[float, Item] | None = None

    def nearest(self, time: float, within: float = math.inf) -> tuple[float, Item] | None:
        """The very same tuple for as long as the answer is the same item."""
        self._move(time)
        near = [pair for pair in (self.before, self.after) if pair]
        best = min(near, key=lambda pair: abs(pair[0] - time), default=None)
        return best if best and abs(best[0] - time) <= within else None

    def close(self) -> None:
        if self._items:
            self._items.close()

    def _move(self, time: float) -> None:
        if time < self._earliest or (self.after and time > self.after[0] + JUMP):
            self.close()
            self._items, self._earliest = self._read(time), time
            self.before, self.after = None, next(self._items, None)
        while self._items and self.after and self.after[0] <= time:
            self.before, self.after = self.after, next(self._items, None)
            self._earliest = self.before[0]
