"""A viser server that only its own page, on this machine, can use.

As it comes, viser takes a websocket from any web page that the user has open, opens a public
tunnel for whoever asks over one, and its page connects to any server named in its address.
"""

import contextlib
import io
import re
import socket
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
import websockets.asyncio.server
from websockets.http11 import Request, Response

from streamer.errors import PosecastError
from streamer.sockets import LOOPBACK

# Any port, so that an SSH tunnel works; no other name, which could be rebound to this machine.
LOCAL = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
POLICY = (
    "default-src 'self' blob: data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'; "
    "script-src 'self' blob: data: 'unsafe-inline' 'unsafe-eval'; form-action 'none'"
)


class _Unshared(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        return None


@contextlib.contextmanager
def serving(listener: socket.socket) -> Iterator[viser.ViserServer]:
    """Serve on a socket that is listening already."""
    plain, guarded = websockets.asyncio.server.serve, []

    def serve(handler: Any, *_: object, process_request: Any, **options: Any) -> Any:
        guarded.append(True)
        return plain(handler, sock=listener, process_request=_guard(process_request), **options)

    # viser has no setting for either the socket or the requests, and prints a banner regardless.
    with patch.object(websockets.asyncio.server, "serve", serve), _quietly():
        server = _Unshared(LOOPBACK, listener.getsockname()[1], verbose=False)
    try:
        if not guarded:
            raise PosecastError(f"viser {viser.__version__} cannot be kept to its own page")
        yield server
    finally:
        with _quietly():
            server.stop()


def _quietly() -> contextlib.AbstractContextManager[object]:
    return contextlib.redirect_stdout(io.StringIO())


def _guard(answer: Callable[[Any, Request], Response | None]) -> Callable[..., Response | None]:
    def guarded(connection: Any, request: Request) -> Response | None:
        response = answer(connection, request)  # None for a websocket
        host = ",".join(request.headers.get_all("Host"))
        origins = request.headers.get_all("Origin")
        if not LOCAL.fullmatch(host) or origins not in ([], [f"http://{host}"]):
            return connection.respond(HTTPStatus.FORBIDDEN, "Only the viewer's own page.\n")
        if response:
            response.headers["Content-Security-Policy"] = POLICY
        return response

    return guarded
