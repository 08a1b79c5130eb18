"""A run's settings, from the command line and from launch files, checked in one place."""

import difflib
import math
import os
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec

from calibration.ground_points import GroundPoint, Misfit, check
from nodes.camera.estimators import ESTIMATORS, Device, Settings
from nodes.downloads import CATALOGUE
from streamer.errors import PosecastError
from streamer.limits import MAX_COORDINATE, MAX_SECONDS, MAX_SIDE, Name
from streamer.sockets import endpoint, is_local
from streamer.sources import Request
from streamer.text import blaming, read_text

VERSION = 1
RANGES = {  # least, most and unit; wide, but they catch a height in centimetres
    "fps": (0.01, 10_000, "frames a second"),
    "height": (0.5, 2.5, "metres"),
    "max_offset": (0, 600, "seconds"),
    "max_wait": (0, 10, "seconds"),
    "offset": (-MAX_SECONDS, MAX_SECONDS, "seconds"),
    "start": (0, MAX_SECONDS, "seconds"),
    "end": (0, MAX_SECONDS, "seconds"),
}
CHOICES = {"estimator": tuple(ESTIMATORS), "device": get_args(Device)}
MOST_POINTS = 1000  # on the ground
PATHS = {"calibration", "save_calibration", "save_keypoints", "report", "state", "keys"}

_Coordinate = Annotated[float, msgspec.Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]


class _GroundTable(msgspec.Struct):
    name: Name
    position: tuple[_Coordinate, _Coordinate]
    pixels: dict[Name, tuple[_Coordinate, _Coordinate]]


@dataclass(frozen=True)
class Options:
    """Each field is the command-line option, and the launch file's key, of that name."""

    out: tuple[Path, ...] = ()
    publish: str | None = None
    save_calibration: Path | None = None
    save_keypoints: Path | None = None
    report: Path | None = None
    metrics: str | None = None
    state: Path | None = None
    keys: Path | None = None
    calibration: Path | None = None
    offset: Mapping[str, float] = field(default_factory=dict)
    max_offset: float = 5.0
    max_wait: float | None = None
    height: float | None = None
    fps: float | None = None
    size: tuple[int, int] | None = None
    estimator: str = "network"
    no_rerank: bool = False
    model: str | None = None
    detector: str | None = None
    weights: str | None = None
    device: str = "auto"
    cluster: str | None = None
    realtime: bool = False
    view: bool = False
    start: float = 0.0
    end: float = math.inf
    ground: tuple[GroundPoint, ...] = ()

    def updated(self, values: Mapping[str, Any], folder: Path = Path()) -> "Options":
        """With `values` as the user wrote them, their paths taken from `folder`."""
        changes = {key: _checked(key, value, folder) for key, value in values.items()}
        changes["offset"] = {**self.offset, **changes.get("offset", {})}
        return replace(self, **changes)

    def settings(self) -> Settings:
        keys = "estimator", "model", "detector", "weights", "device"
        return Settings(rerank=not self.no_rerank, **{key: getattr(self, key) for key in keys})

    def completed(self, request: Request) -> Request:
        """The request with these options where it has none of its own."""
        return replace(request, fps=request.fps or self.fps, size=request.size or self.size)


def read_launch(path: Path) -> tuple[list[Request], Options]:
    """The sources and options of a launch file, whose paths start from its own folder."""
    with blaming(path):
        tables = tomllib.loads(read_text(path))
    try:
        values = _known_keys(tables, ["version", "sources", "cameras", *Options.__annotations__])
        if _typed("version", values.pop("version", VERSION), int) > VERSION:
            raise PosecastError("its version needs a newer posecast")
        listed = _several("sources", values.pop("sources", []))
        cameras = _typed("cameras", values.pop("cameras", {}), dict)
        options = Options().updated(values, path.parent)
        requests = [Request.parse(text) for text in listed]
        for name, table in cameras.items():
            request, offset = _camera(name, table)
            requests.append(request)
            options = options.updated({"offset": offset})
        if not requests:
            raise PosecastError("a launch file needs `sources`, or a [cameras.NAME] for each")
    except PosecastError as error:
        raise PosecastError(f"{path}: {error}") from None
    return [replace(r, location=_located(r.location, path.parent)) for r in requests], options


def _camera(name: str, table: object) -> tuple[Request, dict[str, Any]]:
    table = table if isinstance(table, dict) else {"source": table}
    values = _known_keys(table, ["source", "offset", "fps", "size"], f" in [cameras.{name}]")
    if "source" not in values:
        raise PosecastError(f"[cameras.{name}] needs a source")
    location = str(_typed(f"cameras.{name}.source", values.pop("source"), str | int))
    offset = {name: values.pop("offset")} if "offset" in values else {}
    return Options().updated(values).completed(Request(location, name)), offset


def _known_keys(table: dict[str, Any], known: list[str], where: str = "") -> dict[str, Any]:
    values = {}
    for written, value in table.items():
        key = written.lower().replace("-", "_")
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"expected {', '.join(known)}"
            raise PosecastError(f"unknown key {written!r}{where}; {hint}")
        if key in values:
            raise PosecastError(f"{key!r} is given twice{where}")
        values[key] = value
    return values


def _located(location: str, folder: Path) -> str:
    path = folder / os.path.expanduser(location)
    feed = re.match(r"[\w+.-]+://|(webcam:)?\d+\Z", location)
    return location if feed and not os.path.exists(path) else str(path)


def _checked(key: str, value: object, folder: Path) -> Any:
    if key == "out":
        return tuple(folder / os.path.expanduser(text) for text in _several(key, value))
    if key in PATHS:
        return folder / os.path.expanduser(_typed(key, value, str))
    if key in ("model", "detector", "weights"):
        text = os.path.expanduser(_typed(key, value, str))
        return text if text.lower() in CATALOGUE else os.path.join(folder, text)
    if key == "publish":
        return endpoint(str(_typed(key, value, str | int)))
    if key == "metrics":
        return _metrics(endpoint(str(_typed(key, value, str | int))))
    if key in CHOICES:
        return _choice(key, _typed(key, value, str))
    if key == "cluster":
        return _typed(key, value, str).strip()
    if key == "ground":
        return _ground(value)
    if key in ("start", "end"):
        return _moment(key, value)
    if key in ("realtime", "no_rerank", "view"):
        return _typed(key, value, bool)
    if key == "offset":
        return _offsets(value)
    return _size(value) if key == "size" else _number(key, value)


def _metrics(address: str) -> str:
    if not (is_local(address) and re.fullmatch(r"tcp://.*:\d+", address)):
        raise PosecastError(
            f"metrics is {address}; expected a PORT on loopback, since HTTP takes no keys"
        )
    return address


def _choice(key: str, name: str) -> str:
    if name.lower() not in CHOICES[key]:
        raise PosecastError(f"{key} is {name[:40]!r}; expected {', '.join(CHOICES[key])}")
    return name.lower()


def _ground(value: object) -> tuple[GroundPoint, ...]:
    """From [[ground]] tables, each with a `position`, its `pixels` by camera and maybe a `name`."""
    tables = _typed("ground", value, Annotated[list[dict], msgspec.Meta(max_length=MOST_POINTS)])
    points = []
    for number, table in enumerate(tables, 1):
        values = _known_keys(table, list(GroundPoint._fields), f" in ground point {number}")
        given = _typed(f"ground point {number}", {"name": str(number)} | values, _GroundTable)
        if len(given.pixels) < 2:
            raise PosecastError(f"ground point {given.name} needs a pixel in two cameras or more")
        points.append(GroundPoint(*msgspec.structs.astuple(given)))
    try:
        check(points)
    except Misfit as error:
        raise PosecastError(str(error)) from None
    return tuple(points)


def _moment(key: str, value: object) -> float:
    """Seconds, or as a player shows them: 1:30, or 1:02:03.5."""
    if clock := re.fullmatch(r"(?:(\d{1,5}):)?(\d{1,5}):(\d\d(?:\.\d+)?)", str(value).strip()):
        value = 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
    return _number(key, value)


def _typed(key: str, value: object, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise PosecastError(f"{key}: {error}") from None


def _several(key: str, value: object) -> list[str]:
    return _typed(key, [value] if isinstance(value, str) else value, list[str])


def _number(key: str, value: object) -> float:
    least, most, unit = RANGES[key]
    numerator, _, denominator = str(value).partition("/")
    with suppress(ValueError, ZeroDivisionError):
        if least <= (number := float(numerator) / float(denominator or 1)) <= most:
            return number
    raise PosecastError(
        f"{key.replace('_', '-')} is {str(value)[:40]!r}; expected {least:g} to {most:g} {unit}"
    )


def _offsets(value: object) -> dict[str, float]:
    if isinstance(value, dict):
        return {name: _number("offset", seconds) for name, seconds in value.items()}
    offsets = {}
    for text in _several("offset", value):
        name, _, seconds = (part.strip() for part in text.rpartition("="))
        if not name or name in offsets:
            raise PosecastError(f"offset is {text!r}; expected NAME=SECONDS, once for a camera")
        offsets[name] = _number("offset", seconds)
    return offsets


def _size(value: object) -> tuple[int, int]:
    sides = re.fullmatch(r"\[?\s*(\d{1,5})\s*[xX\u00d7,]\s*(\d{1,5})\s*\]?", str(value))
    if not sides or not all(0 < int(side) <= MAX_SIDE for side in sides.groups()):
        raise PosecastError(f"size is {str(value)[:40]!r}; expected WIDTHxHEIGHT, as in 1920x1080")
    return int(sides[1]), int(sides[2])
