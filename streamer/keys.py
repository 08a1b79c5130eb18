"""CURVE keys: making them, and letting in only those that fusion knows.

Each party has a folder of its own, which is all that its host needs:

    fusion/own.key_secret   fusion/cameras/NAME.key   fusion/subscribers/NAME.key
    NAME/own.key_secret     NAME/fusion.key
"""

import logging
import re
import shutil
import struct
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

import zmq
from zmq.utils import z85

from streamer.errors import PosecastError
from streamer.text import blaming, read_text

Role = Literal["cameras", "subscribers"]
FUSION, SECRET, PUBLIC = "fusion", "own.key_secret", "own.key"
ZAP = "inproc://zeromq.zap.01"  # where ZeroMQ asks whom to let in (its RFC 27)

log = logging.getLogger(__name__)


def make_keys(folder: Path, clients: Mapping[Role, Sequence[str]]) -> list[Path]:
    """The folders of fusion and of each client. Keys that exist are kept."""
    names = [name for group in clients.values() for name in group]
    for name in names:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name) or name.lower() == FUSION:
            raise PosecastError(f"{name[:40]!r} cannot name a key; use letters, digits, - and _")
    with blaming(folder):
        server = _party(folder / FUSION)
        for role, group in clients.items():
            (server / role).mkdir(exist_ok=True)
            for name in group:
                client = _party(folder / name)
                shutil.copyfile(server / PUBLIC, client / f"{FUSION}.key")
                shutil.copyfile(client / PUBLIC, server / role / f"{name}.key")
    return [server, *(folder / name for name in names)]


def client_options(folder: Path) -> dict[str, bytes]:
    """The socket options with which to connect."""
    secret, server = _key(folder / SECRET, "secret"), _key(folder / f"{FUSION}.key", "public")
    public = zmq.curve_public(secret)
    return {"curve_secretkey": secret, "curve_publickey": public, "curve_serverkey": server}


def server_options(folder: Path) -> dict[str, bytes | int]:
    """The socket options with which to listen. They let in anyone unless there is a `guard`."""
    if (folder / f"{FUSION}.key").exists():
        raise PosecastError(f"{folder} holds a client's keys; give the folder named {FUSION}")
    return {"curve_secretkey": _key(folder / SECRET, "secret"), "curve_server": 1}


def guard(context: zmq.Context, allowed: Path) -> None:
    """Until the context ends, admit only the keys that are in the folder when they connect."""
    socket = context.socket(zmq.REP)
    socket.bind(ZAP)

    def answer() -> None:
        told = False
        with socket, suppress(zmq.ContextTerminated):
            while True:
                version, request, _, address, *_, credentials = socket.recv_multipart()
                known = credentials in _public_keys(allowed)
                if not (known or told):
                    log.warning(
                        "refused a key from %s that is not in %s", address.decode(), allowed
                    )
                    told = True
                socket.send_multipart([version, request, b"200" if known else b"400", *[b""] * 3])

    threading.Thread(target=answer, daemon=True).start()


def _public_keys(folder: Path) -> list[bytes]:
    keys = []
    for path in folder.glob("*.key"):
        with suppress(PosecastError):
            keys.append(z85.decode(_key(path, "public")))
    return keys


def _party(folder: Path) -> Path:
    from zmq.auth import create_certificates

    folder.mkdir(0o700, parents=True, exist_ok=True)
    if not (folder / SECRET).exists():
        (folder / SECRET).touch(0o600)
        create_certificates(folder, "own")
    return folder


def _key(path: Path, kind: str) -> bytes:
    if not path.exists():
        raise PosecastError(
            f"{path.parent} has no {path.name}; give one of the folders that `posecast keys` made"
        )
    with blaming(path):
        found = re.search(rf'{kind}-key\s*=\s*"(.{{40}})"', read_text(path))
        with suppress(KeyError, ValueError, struct.error):
            if found and z85.decode(found[1]):
                return found[1].encode()
        raise ValueError(f"holds no {kind} key")
