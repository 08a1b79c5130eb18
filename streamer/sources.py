"""From what the user typed to named sources of a known kind."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Any, Literal

import msgspec

from streamer.errors import PosecastError
from streamer.keypoints import is_recording, read_keypoints
from streamer.limits import MAX_CAMERAS, MAX_NAME, Name
from streamer.messages import Keypoints
from streamer.openpose import frame_files, read_openpose
from streamer.text import blaming, natural, read_lines
from streamer.urls import is_live

VIDEOS = {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
VIDEOS |= {".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"}
KEYPOINTS = {".jsonl", ".ndjson"}

Kind = Literal["video", "images", "live", "keypoints", "openpose"]


@dataclass(frozen=True)
class Request:
    """A source as the user gave it."""

    location: str
    name: str | None = None
    fps: float | None = None
    size: tuple[int, int] | None = None

    @classmethod
    def parse(cls, text: str) -> "Request":
        """SOURCE or NAME=SOURCE. A file whose own name has an equals sign is taken whole."""
        named = re.fullmatch(r"([^=/\\:]+)=(.+)", text, re.DOTALL)
        if named and not os.path.lexists(text):
            return cls(os.path.expanduser(named[2]), named[1].strip())
        return cls(text)


@dataclass(frozen=True)
class Source:
    name: str
    location: str
    kind: Kind
    fps: float | None = None
    size: tuple[int, int] | None = None
    start: float = -math.inf  # the part that is read, on its own clock
    end: float = math.inf

    @property
    def has_pixels(self) -> bool:
        return self.kind not in ("keypoints", "openpose")

    def keypoints(self) -> Iterator[Keypoints]:
        """The frames of a source that has no pixels."""
        if self.kind == "keypoints":
            frames = read_keypoints(self.location, self.name)
        else:
            assert self.fps and self.size  # `_source` saw to it
            frames = read_openpose(Path(self.location), self.name, self.fps, self.size)
        rest = dropwhile(lambda frame: frame.time < self.start, frames)
        return takewhile(lambda frame: frame.time < self.end, rest)

    def frames(self) -> Iterator[Any]:
        """A file's `Frame`s, or its `Keypoints` if it has no pixels."""
        if not self.has_pixels:
            return self.keypoints()
        from streamer import video  # only here: runs on keypoints need no decoder

        return video.frames(self.location, self.fps, self.start, self.end)

    def frame_count(self) -> int | None:
        """About how many frames it will give, where that is quickly told."""
        if self.kind == "live" or not (self.has_pixels or math.isinf(self.end - self.start)):
            return None
        if self.kind == "keypoints":
            return sum(1 for _ in read_lines(Path(self.location)))
        if self.kind == "openpose":
            return len(frame_files(Path(self.location)))
        from streamer import video

        count, seconds = video.frame_count(self.location), video.duration(self.location, self.fps)
        if not (count and seconds):
            return count
        return round(count * max(min(self.end, seconds) - max(self.start, 0), 0) / seconds)


def resolve(requests: Sequence[Request]) -> list[Source]:
    """Sources that exist, each once, with names that differ."""
    if len(requests) > MAX_CAMERAS:
        raise PosecastError(f"{len(requests)} sources; the limit is {MAX_CAMERAS}")
    kinds = [_kind(request.location) for request in requests]
    places = [
        request.location if kind == "live" else os.path.realpath(request.location)
        for request, kind in zip(requests, kinds, strict=True)
    ]
    names = _names(requests, kinds)
    for index, (place, name) in enumerate(zip(places, names, strict=True)):
        if (first := places.index(place)) < index:
            raise PosecastError(f"sources {first + 1} and {index + 1} ({name}) are the same")
        if names.index(name) < index:
            raise PosecastError(f"two sources are named {name}; name them apart with NAME=SOURCE")
    return [_source(*parts) for parts in zip(requests, names, kinds, strict=True)]


def unfold(request: Request) -> list[Request]:
    """What a folder of cameras holds: videos, or else keypoints files, or else folders."""
    folder = Path(request.location)
    if request.name or not os.path.isdir(folder):
        return [request]
    with blaming(folder):
        entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
        found = (
            [path for path in entries if path.suffix.lower() in VIDEOS]
            or [p for p in entries if p.suffix.lower() in KEYPOINTS and _holds_keypoints(p)]
            or [path for path in entries if path.is_dir()]
        )
    found.sort(key=lambda path: (natural(path.stem), path.name))
    return [replace(request, location=str(path)) for path in found] or [request]


def checked_name(name: str) -> str:
    try:
        name.encode()
        return msgspec.convert(name, Name)
    except (UnicodeError, msgspec.ValidationError):
        raise PosecastError(
            f"{name[:40]!r} cannot name a camera, which takes 1 to {MAX_NAME} printable "
            "characters; give another as NAME=SOURCE"
        ) from None


def _holds_keypoints(path: Path) -> bool:
    return path.stat().st_size > 0 and not is_recording(path)


def _kind(location: str) -> Kind:
    path = Path(location)
    if location and os.path.isdir(path):
        with blaming(path):
            suffixes = Counter(entry.suffix.lower() for entry in path.iterdir())
        # A folder of pictures may hold some JSON beside them, and the reverse.
        return "openpose" if 2 * suffixes[".json"] > suffixes.total() else "images"
    if os.path.isfile(path):
        return "keypoints" if path.suffix.lower() in KEYPOINTS | {".json"} else "video"
    if is_live(location):
        return "live"
    fault = "not a regular file" if os.path.exists(location) else "no such file or folder"
    raise PosecastError(f"{location}: {fault}")


def _names(requests: Sequence[Request], kinds: Sequence[Kind]) -> list[str]:
    """Files are named by their stems, with as much of their paths as tells them apart."""
    choices = [
        _choices(index, request, kind)
        for index, (request, kind) in enumerate(zip(requests, kinds, strict=True))
    ]
    for _ in range(max(map(len, choices), default=0)):
        taken = Counter(own[0] for own in choices)
        choices = [own[1:] if taken[own[0]] > 1 and own[1:] else own for own in choices]
    return [own[0] for own in choices]


def _choices(index: int, request: Request, kind: Kind) -> list[str]:
    if request.name is not None:
        return [request.name]
    if kind == "live":
        return [f"cam{index}"]  # a URL may hold a password
    path = Path(os.path.abspath(request.location))
    stem, folders = path.name if path.is_dir() else path.stem, path.parent.parts[1:]
    longer = ["-".join([*folders[-depth:], stem]) for depth in range(1, len(folders) + 1)]
    return [stem, *longer, path.name]


def _source(request: Request, name: str, kind: Kind) -> Source:
    if kind == "openpose":
        if not (request.fps and request.size):
            raise PosecastError(
                f"{request.location}: OpenPose files don't say their frame rate or picture size; "
                "give --fps and --size, as in --fps 30 --size 1920x1080"
            )
        if not frame_files(Path(request.location)):
            raise PosecastError(f"{request.location}: no JSON file has a frame number in its name")
    return Source(checked_name(name), request.location, kind, request.fps, request.size)
