"""The live status as a table in the terminal."""

import shutil
import sys
import textwrap
from contextlib import suppress

from nodes.summary import aligned
from streamer.messages import Status

_COLUMNS = ("camera", "state", "fps", "dropped", "latency ms", "offset s", "error px")
_ERASE = "\r\x1b[J"  # from the cursor's line down


def table(status: Status, width: int = 100) -> list[str]:
    rows = [_COLUMNS] + [
        (
            name,
            camera.state or "-",
            "-" if camera.rate is None else f"{camera.rate:.1f}",
            str(camera.dropped),
            "-" if camera.latency is None else f"{1000 * camera.latency:.0f}",
            f"{camera.offset:+.3f}",
            "-" if camera.reprojection_px is None else f"{camera.reprojection_px:.1f}",
        )
        for name, camera in status.cameras.items()
    ]
    notes = [f"{name}: {camera.note}" for name, camera in status.cameras.items() if camera.note]
    if status.invalid_messages:
        notes.append(f"Dropped {status.invalid_messages} invalid messages.")
    sentences = [f"Frame: {status.state}. Trust in the rig: {status.trust}.", *status.reasons]
    wrapped = [line for text in (*sentences, *notes) for line in textwrap.wrap(text, width)]
    return ["".join(filter(str.isprintable, line)) for line in (*aligned(rows), "", *wrapped)]


class Board:
    """Draws where standard error is a terminal. The cursor stays above, for messages to go."""

    def show(self, status: Status) -> None:
        width, height = shutil.get_terminal_size()
        lines = table(status, max(20, width - 1))[: height - 1]
        unwrapped = "\x1b[?7l" + "\n".join(lines) + "\x1b[?7h"
        self._write(f"{_ERASE}{unwrapped}\x1b[{max(1, len(lines) - 1)}A\r")

    def close(self) -> None:
        self._write(_ERASE)

    def _write(self, text: str) -> None:
        with suppress(OSError):  # the terminal is gone, which need not end a match
            if sys.stderr.isatty():
                print(text, end="", file=sys.stderr, flush=True)
