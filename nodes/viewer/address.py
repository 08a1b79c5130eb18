"""The viewer's port, and telling the user of it."""

import os
import socket
import sys
import threading
import webbrowser
from contextlib import suppress

from streamer.errors import PosecastError
from streamer.sockets import LOOPBACK

USUAL_PORTS = range(8080, 8090)  # a tab that is still open finds the next viewer by itself


def listening(port: int | None) -> socket.socket:
    """A socket on loopback: at `port`, or else at the first that is free."""
    if port is not None and not 0 <= port < 2**16:
        raise PosecastError(f"port is {port}; expected 0 to 65535")
    for usual in USUAL_PORTS if port is None else ():
        with suppress(OSError):
            return socket.create_server((LOOPBACK, usual))
    try:
        return socket.create_server((LOOPBACK, port or 0))
    except OSError as error:
        raise PosecastError(
            f"cannot serve on port {port}: {os.strerror(error.errno or 0)}"
        ) from None


def announce(listener: socket.socket, ending: str = "") -> None:
    """Print the address, and open it for someone who sits at this machine's screen."""
    url = "http://{}:{}".format(*listener.getsockname())
    print(f"Viewer: {url}{ending}", file=sys.stderr, flush=True)
    # Without a display, Python would start a text browser in this very terminal.
    screen = sys.platform != "linux" or os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")
    if screen and sys.stdin and sys.stdin.isatty() and sys.stderr.isatty():
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
