"""Waiting for things to happen, in tests that start processes and servers."""

import socket
import time

DEADLINE = 300  # seconds; the first run compiles


def until(condition, seconds=DEADLINE):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def free_endpoint():
    return f"tcp://127.0.0.1:{free_port()}"
