"""What names a live feed, and how its password stays out of sight."""

import os
import re
from pathlib import Path

from streamer.errors import PosecastError

URL = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)
WEBCAM = re.compile(r"(?:webcam:|/dev/video)?([0-9]{1,3})")
SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "udp", "rtp", "tcp", "http", "https", "srt")
# Passwords, tokens and stream keys stand in every part of a URL, which may be mistyped too.
_SECRET = re.compile(rf"\b((?:{'|'.join(SCHEMES[:4])}|https?|srt):/*|\w+://(?=\S*[@?]))\S+", re.I)
_LOGIN = re.compile(r"[^\s:]*:\S*@")


def is_live(source: str) -> bool:
    """Whether `source` is a stream URL or a webcam (`0`, `webcam:0` or `/dev/video0`)."""
    return bool(URL.match(source)) or webcam_index(source) is not None


def webcam_index(source: str) -> int | None:
    if source.startswith("/dev/"):
        source = os.path.realpath(source)  # /dev/v4l/by-id names a device for good
    match = WEBCAM.fullmatch(source)
    if not match or Path(source).is_file() or Path(source).is_dir():
        return None
    return int(match[1])


def expanded(url: str) -> str:
    """The URL to open: each ${NAME} is that environment variable, and the scheme is lower case."""
    if missing := [name for name in re.findall(r"\$\{(\w+)}", url) if name not in os.environ]:
        raise PosecastError(f"its URL needs the environment variable {missing[0]}")
    scheme, _, rest = re.sub(r"\$\{(\w+)}", lambda m: os.environ[m[1]], url.strip()).partition(":")
    if scheme.lower() not in SCHEMES:
        raise PosecastError(f"{scheme[:20]}:// is not a feed; expected {', '.join(SCHEMES)}")
    if re.search(r"[\x00-\x1f]", rest):
        raise PosecastError("its URL holds a control character")
    return f"{scheme.lower()}:{rest}"


def without_secrets(text: str) -> str:
    """For text that may quote what the user typed."""
    return " ".join(
        _LOGIN.sub("...@", _SECRET.sub(r"\1...", word)) if len(word) < 4096 else "..."
        for word in text.split(" ")
    )
