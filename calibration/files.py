"""Calibration files: the TOML of Anipose and Pose2Sim."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import cv2
import msgspec
import numpy as np
import tomli_w

from calibration.camera import Camera
from streamer.errors import PosecastError
from streamer.limits import MAX_CAMERAS, MAX_SIDE
from streamer.text import blaming, read_text

VERSION = 1
_NOT_CAMERAS = {"metadata", "capture_volume", "charuco", "checkerboard"}  # as Pose2Sim has it
_LARGEST = 1e12  # any bound refuses nan and inf, which TOML allows

_Number = Annotated[float, msgspec.Meta(ge=-_LARGEST, le=_LARGEST)]
_Side = Annotated[float, msgspec.Meta(ge=1, le=MAX_SIDE)]
_Triple = tuple[_Number, _Number, _Number]


class _Table(msgspec.Struct):
    size: tuple[_Side, _Side]
    matrix: tuple[_Triple, _Triple, _Triple]
    distortions: list[_Number]
    rotation: _Triple  # a Rodrigues vector
    translation: _Triple
    name: str | int | None = None
    fisheye: bool = False


def read_calibration(path: Path | str) -> dict[str, Camera]:
    """The cameras of a calibration file, by name, in the file's order."""
    cameras: dict[str, Camera] = {}
    with blaming(Path(path)):
        for key, table in tomllib.loads(read_text(Path(path))).items():
            if isinstance(table, dict) and key.lower() not in _NOT_CAMERAS:
                name, camera = _from_table(key, table)
                if cameras.setdefault(name, camera) is not camera:
                    raise ValueError(f"two cameras are named {name!r}")
        if not 0 < len(cameras) <= MAX_CAMERAS:
            raise ValueError(f"holds {len(cameras)} cameras; expected 1 to {MAX_CAMERAS}")
    return cameras


def write_calibration(
    path: Path | str, cameras: Mapping[str, Camera], metadata: Mapping[str, Any] | None = None
) -> None:
    """Write a file that aniposelib and Pose2Sim load."""
    digits = len(str(len(cameras) - 1))  # aniposelib orders the tables by their keys, as text
    tables = {
        f"cam_{index:0{digits}}": _to_table(name, camera)
        for index, (name, camera) in enumerate(cameras.items())
    }
    tables["metadata"] = {"posecast_version": VERSION, **(metadata or {})}
    with blaming(Path(path)):
        Path(path).write_text(tomli_w.dumps(tables), encoding="utf-8")


def match_cameras(cameras: Mapping[str, Camera], names: Sequence[str]) -> dict[str, str]:
    """For each of `names`, the name of its camera in a calibration. Order never counts.

    Other tools decorate names: cam01.mp4 may be Pose2Sim's "int_cam01_img" or Anipose's "01".
    The strictest reading that gives every name a camera of its own is taken.
    """
    readings: list[Callable[[str], object]] = [str, _letters_and_digits, _only_number]
    for reading in readings:
        found = [[key for key in cameras if reading(key) == reading(name)] for name in names]
        matches = {name: keys[0] for name, keys in zip(names, found, strict=True) if len(keys) == 1}
        if len(set(matches.values())) == len(names):
            return matches
    raise PosecastError(
        f"the calibration has no camera named {', '.join(n for n in names if n not in cameras)}; "
        f"it has {', '.join(cameras)}. Name each source after its camera, as NAME=SOURCE"
    )


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _only_number(name: str) -> int | str:
    numbers = re.findall(r"\d{1,9}", name)
    return int(numbers[0]) if len(numbers) == 1 else name


def _from_table(key: str, fields: dict[str, Any]) -> tuple[str, Camera]:
    try:
        table = msgspec.convert({k.lower(): v for k, v in fields.items()}, _Table, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"camera [{key}]: {error}") from None
    matrix = np.array(table.matrix)
    if table.fisheye or any(table.distortions[5:]):
        raise ValueError(f"camera [{key}]: only lenses with k1, k2, p1, p2 and k3 are supported")
    if min(matrix[0, 0], matrix[1, 1]) <= 0 or not np.allclose(matrix[2], (0, 0, 1)):
        raise ValueError(f"camera [{key}]: expected matrix = [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]")
    return key if table.name is None else str(table.name), Camera(
        size=(round(table.size[0]), round(table.size[1])),
        matrix=matrix,
        distortion=np.array((table.distortions + [0.0] * 5)[:5]),
        rotation=cv2.Rodrigues(np.array(table.rotation))[0],
        translation=np.array(table.translation),
    )


def _to_table(name: str, camera: Camera) -> dict[str, Any]:
    return {
        "name": name,
        "size": [int(side) for side in camera.size],
        "matrix": camera.matrix.astype(float).tolist(),
        "distortions": camera.distortion.astype(float).tolist(),
        "rotation": cv2.Rodrigues(camera.rotation.astype(float))[0].ravel().tolist(),
        "translation": camera.translation.astype(float).tolist(),
        "fisheye": False,
    }
