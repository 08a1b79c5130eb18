"""Folders of OpenPose JSON: one numbered file for each frame of one camera."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec

from streamer.errors import PosecastError
from streamer.layouts import LAYOUTS, Person, nan_as_null, to_points
from streamer.messages import Keypoints
from streamer.text import blaming, read_text

# The files don't name their layout, but each has a length of its own.
_BY_LENGTH = {3 * len(LAYOUTS[name]): name for name in ("coco17", "coco18", "body25", "halpe26")}


class _Frame(msgspec.Struct):
    people: list[Person]


_decode = msgspec.json.Decoder(_Frame, strict=False).decode


def frame_files(folder: Path) -> dict[int, Path]:
    """The folder's JSON files by frame number, which is the last number in each name."""
    files: dict[int, Path] = {}
    for path in folder.iterdir():
        numbers = re.findall(r"\d+", path.stem)
        if path.suffix.lower() != ".json" or path.name.startswith(".") or not numbers:
            continue
        other = files.setdefault(int(numbers[-1]), path)
        if other != path:
            raise PosecastError(
                f"{folder}: {other.name} and {path.name} have the same frame number; "
                "keep each camera in a folder of its own"
            )
    return dict(sorted(files.items()))


def read_openpose(
    folder: Path, camera: str, fps: float, size: tuple[int, int]
) -> Iterator[Keypoints]:
    """The frames of a folder, timed by their numbers, so that a missing file leaves a gap."""
    files = frame_files(folder)
    first = next(iter(files), 0)
    for number, path in files.items():
        with blaming(path):
            people = _decode(nan_as_null(read_text(path))).people
            (points,) = to_points([people], _layout(people))
        yield Keypoints(camera, (number - first) / fps, size, points)


def _layout(people: list[Person]) -> str:
    length = max((len(person.pose_keypoints_2d) for person in people), default=0)
    if length and length not in _BY_LENGTH:
        raise ValueError(
            f"a person has {length / 3:g} joints; "
            "expected COCO (17 or 18), BODY_25 (25) or Halpe (26)"
        )
    return _BY_LENGTH.get(length, "coco17")
