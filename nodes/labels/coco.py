"""COCO keypoint files: labels in, results out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from streamer.frame import Frame
from streamer.limits import MAX_COORDINATE
from streamer.skeleton import JOINTS
from streamer.text import blaming
from streamer.video import PICTURES, frames

MOST_BYTES = 512 * 2**20  # twice COCO's own training file
Number = Annotated[float, msgspec.Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Point = tuple[Number, Number]


class _Image(msgspec.Struct):
    id: int | str
    file_name: str
    instant: int | str | None = None
    view: int | str | None = None


class _Annotation(msgspec.Struct):
    image_id: int | str
    category_id: int | str | None = None
    keypoints: list[Number] = []
    bbox: list[Number] = []
    iscrowd: int | bool = 0
    sticks: list[tuple[Point, Point]] | None = None


class _Category(msgspec.Struct):
    id: int | str | None = None
    keypoints: list[str] = []


class _File(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


@dataclass(frozen=True, slots=True)
class Person:
    """One annotation."""

    picture: Path
    bounds: np.ndarray  # (4,): left, top, width and height
    points: np.ndarray  # (joints, 2), pixels, in the order of JOINTS; NaN where unlabelled
    sticks: np.ndarray | None = None  # (sticks, 2, 2), where these were labelled apart
    image_id: int | str = 0
    instant: int | str | None = None  # pictures of one instant show the same pose
    view: int | str | None = None

    def frame(self) -> Frame:
        return read_picture(self.picture)


@dataclass(frozen=True, slots=True)
class Labels:
    people: list[Person]
    joints: np.ndarray  # for each of the file's joints, its place in JOINTS, or -1
    category: int | str | None

    def results(self, poses: Sequence[np.ndarray]) -> bytes:
        """A COCO results file, from one pose (joints, 3) a person."""
        entries = []
        for person, pose in zip(self.people, poses, strict=True):
            points = np.where(self.joints[:, None] < 0, 0, pose[self.joints].astype(float))
            entries.append(
                {
                    "image_id": person.image_id,
                    "category_id": self.category,
                    "keypoints": points.round(3).ravel().tolist(),
                    "score": round(float(points[:, 2].mean()), 3),
                }
            )
        return msgspec.json.encode(entries) + b"\n"


def read_picture(path: Path) -> Frame:
    return next(iter(frames(str(path))))


def pictures_in(folder: Path) -> list[Path]:
    with blaming(folder):
        found = [p for p in folder.iterdir() if p.suffix.lower() in PICTURES and p.name[0] != "."]
        if not found:
            raise ValueError("holds no pictures")
    return sorted(found)


def read_labels(path: Path) -> Labels:
    """Everyone who has a labelled joint, crowds aside."""
    with blaming(path):
        file = _decoded(path)
        category = next((c for c in file.categories if c.keypoints), _Category())
        joints = np.array([_joint(name) for name in category.keypoints], int)
        if not (joints >= 0).any():
            raise ValueError("no category names keypoints such as left_shoulder")
        images = {image.id: image for image in file.images}
        if len(images) < len(file.images):
            raise ValueError("two images have the same id")
        people = [
            _person(label, number, images, joints, path)
            for number, label in enumerate(file.annotations)
            if label.category_id in (None, category.id) or len(file.categories) == 1
            if any(label.keypoints[2::3]) and not label.iscrowd
        ]
        if not people:
            raise ValueError("no annotation has a labelled keypoint")
    return Labels(people, joints, category.id)


def _decoded(path: Path) -> _File:
    if path.stat().st_size > MOST_BYTES:
        raise ValueError(f"the file is over the limit of {MOST_BYTES >> 20} MiB")
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=_File, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(f"not a COCO keypoints file: {error}") from None


def _joint(name: str) -> int:
    """Takes "Left Shoulder" and "leftShoulder" for left_shoulder."""
    known = [joint.replace("_", "") for joint in JOINTS]
    letters = re.sub(r"[\s_-]", "", name.casefold())
    return known.index(letters) if letters in known else -1


def _person(
    label: _Annotation, number: int, images: dict[int | str, _Image], joints: np.ndarray, path: Path
) -> Person:
    where = f"annotations[{number}]"
    if label.image_id not in images:
        raise ValueError(f"{where} is of image {label.image_id!r}, which is not listed")
    if len(label.keypoints) != 3 * len(joints):
        raise ValueError(
            f"{where} has {len(label.keypoints)} keypoint values; expected {3 * len(joints)}"
        )
    if len(label.bbox) != 4 or min(label.bbox[2:]) < 1:
        raise ValueError(f"{where} needs a bbox in pixels: left, top, width and height")
    if label.sticks is not None and len(label.sticks) not in (6, 10):
        raise ValueError(f"{where} has {len(label.sticks)} sticks; expected 6, or 10 with legs")
    given = np.reshape(label.keypoints, (-1, 3))
    labelled = (joints >= 0) & (given[:, 2] > 0)
    points = np.full((len(JOINTS), 2), np.nan)
    points[joints[labelled]] = given[labelled, :2]
    image = images[label.image_id]
    sticks = None if label.sticks is None else np.array(label.sticks)
    picture = _located(image.file_name, path.parent)
    return Person(
        picture, np.array(label.bbox), points, sticks, image.id, image.instant, image.view
    )


def _located(name: str, folder: Path) -> Path:
    """Labelling tools put pictures beside the file, or in `images` beside it or its folder."""
    name = name.replace("\\", "/")
    for place in (folder, folder / "images", folder / ".." / "images"):
        if (place / name).is_file():
            return place / name
    raise ValueError(f"the picture {name} is not in {folder}, nor in an images folder there")
