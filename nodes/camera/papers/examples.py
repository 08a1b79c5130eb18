"""Labelled people as both models train on them: cut out, shrunk, and with sides as seen."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nodes.camera.papers.patch import Patch
from nodes.labels.coco import Person, read_picture
from nodes.progress import progress
from streamer.errors import PosecastError
from streamer.frame import Frame
from streamer.skeleton import ARMS, JOINTS, LEGS, MIRROR, indices

FEWEST = 12  # people: each fold needs a few
MOST = 2000  # people that are used, spread over the file, which bounds time and memory
RUNS = 4  # in each fold
HEAD_TOP, NECK, NOSE = indices("head_top", "neck", "nose")
# Where labels have neither, as in COCO's own, they lie this far from mid-shoulder towards the nose.
NECK_SHARE, HEAD_TOP_SHARE = 0.35, 1.6


@dataclass(frozen=True, slots=True)
class Example:
    frame: Frame  # the person's surroundings
    centre: np.ndarray  # (2,), of the label's box
    size: np.ndarray  # (2,): its width and height
    points: np.ndarray  # (joints, 2)

    def labels(self, mirrored: bool) -> np.ndarray:
        """The joints as they are named in a mirror, or not; their places stay."""
        return self.points[MIRROR] if mirrored else self.points


def examples(
    people: Sequence[Person], needed: np.ndarray, reach: float, side: int
) -> list[Example]:
    """Those with all the `needed` joints, each with `reach` box sizes of the picture around it.

    A box whose longer side is over `side` pixels is shrunk to that.
    """
    usable = [(p, _as_seen(_with_head(p.points))) for p in people]
    usable = [(p, points) for p, points in usable if not np.isnan(points[needed]).any()]
    if len(usable) < FEWEST:
        names = sorted({JOINTS[i].removeprefix("left_").removeprefix("right_") for i in needed})
        raise PosecastError(
            f"training needs {FEWEST} or more people with all of {', '.join(names)} labelled "
            f"(the nose can stand in for head_top and neck), and found {len(usable)}"
        )
    found = []
    with progress("Reading", "pictures", min(len(usable), MOST)) as bar:
        for i in _spread(len(usable), MOST):
            person, points = usable[i]
            found.append(_cut(person.frame(), person.bounds, points, reach, side))
            bar.update()
    return found


def nobodies(
    pictures: Sequence[Path], like: Sequence[Example], random: np.random.Generator, most: int
) -> list[Example]:
    """Boxes with nobody in them. Without such pictures, people upside down stand in."""
    if not pictures:
        return [_upside_down(like[i]) for i in _spread(len(like), most)]
    found = []
    for i in _spread(len(pictures), most):
        frame, other = read_picture(pictures[i]), any_of(like, random)
        size = other.size * (frame.size / other.size).min() * random.uniform(0.4, 0.9)
        bounds = np.concatenate([random.uniform(0, frame.size - size), size])
        found.append(_cut(frame, bounds, other.points, 1.3, int(other.size.max()) + 1))
    return found


def any_of(among: Sequence[Example], random: np.random.Generator) -> Example:
    return among[int(random.integers(len(among)))]


def folds(count: int, number: int) -> list[np.ndarray]:
    """Masks of runs of examples. Neighbours in a file are often alike, so they stay together."""
    return [np.arange(count) * RUNS * number // count % number == fold for fold in range(number)]


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _with_head(points: np.ndarray) -> np.ndarray:
    points, middle = points.copy(), points[ARMS[0]].mean(0)
    for joint, share in ((NECK, NECK_SHARE), (HEAD_TOP, HEAD_TOP_SHARE)):
        if np.isnan(points[joint, 0]):
            points[joint] = middle + share * (points[NOSE] - middle)
    return points


def _as_seen(points: np.ndarray) -> np.ndarray:
    """The left arm is the one whose shoulder is further left, and so for legs and hips."""
    for limb in (ARMS, LEGS):
        if points[limb[0, 0], 0] > points[limb[0, 1], 0]:
            points[limb] = points[limb[:, ::-1]]
    return points


def _cut(frame: Frame, bounds: np.ndarray, points: np.ndarray, reach: float, side: int) -> Example:
    size = bounds[2:]
    centre, step = bounds[:2] + size / 2, max(size.max() / side, 1)
    low = np.floor(np.maximum(centre - size / 2 - reach * size.max(), 0))
    high = np.minimum(centre + size / 2 + reach * size.max(), frame.size)
    width, height = np.maximum((high - low) // step, 1).astype(int).tolist()
    middle = low + step * np.array([width, height]) / 2 - 0.5
    patch = Patch.of(frame, middle, step * np.eye(2), (width, height))
    return Example(
        Frame.from_rgb(patch.pixels), patch.inside(centre), size / step, patch.inside(points)
    )


def _upside_down(example: Example) -> Example:
    frame = Frame.from_rgb(example.frame.planes[0][::-1, ::-1].copy())
    return Example(frame, np.subtract(frame.size, example.centre), example.size, example.points)
