"""A card is used only once it has given the processor's results on a made-up frame."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from nodes.camera import finder
from nodes.camera.arrays import Array, fetched
from nodes.camera.blazepose import RECIPE, decoded
from nodes.camera.boxes import to_picture
from nodes.camera.gpu.card import BATCHES, Card
from nodes.camera.neighbours import figures
from nodes.camera.rerank.limbs import LIMBS, heatmaps, modes
from nodes.downloads import Models, is_onnx
from streamer.errors import PosecastError
from streamer.frame import Frame, yuv_to_rgb
from streamer.skeleton import JOINTS

SIDE = 256  # of the frame
BOXES = np.array([[(100.0, 120), (30, -110)], [(170, 140), (-20, -90)]])
# The mean difference that is let pass, over the spread of the right values. Float16 makes
# 0.005, and a crop that is one pixel off makes 0.15.
TOLERANCE = 0.03


def checked(card: Card, models: Models) -> Card:
    """Raises PosecastError for a wrong result, and whatever PyTorch does for no result."""
    for step, off in differences(card, models):
        if not off < TOLERANCE:
            raise PosecastError(f"it is {off:.0%} off the processor in {step}")
    return card


def differences(card: Card, models: Models) -> Iterator[tuple[str, float]]:
    """For each step. Both devices get the same input to it, so that no error is carried on."""
    processor, (frame, known) = Card("cpu"), _scene()
    network = processor.network(models.landmarks, RECIPE)
    side = network.shape[0]
    matrices = to_picture(BOXES, side)
    asked = frame, matrices, side, figures(matrices, side, known)
    pixels = fetched(processor.crops(*asked))
    yield "cropping", _off([card.crops(*asked)], [pixels])
    right = network(pixels)
    for size in BATCHES:
        rows = np.arange(size) % len(pixels)
        outputs = card.network(models.landmarks, RECIPE)(pixels[rows])
        yield f"a batch of {size}", _off(outputs[::2], [each[rows] for each in right[::2]])
    yield "decoding", _off(*(_decoded(right, each, side) for each in (card, processor)))
    if not is_onnx(models.finder):
        both = (
            each.network(models.finder, finder.RECIPE, finder.BATCHES) for each in (card, processor)
        )
        yield (
            "the finder",
            _off(*(n(frame.crop(np.eye(2, 3), (n.shape[0],) * 2)[None]) for n in both)),
        )


def _decoded(outputs: list[Array], card: Card, side: int) -> list[Array]:
    reading = decoded([output.to(card.device) for output in outputs], side)
    maps = heatmaps(reading[np.arange(1)])
    return [reading.points[..., :2], maps, modes(maps, reading.points[:1, LIMBS])[..., 2]]


def _off(found: Sequence[Array], right: Sequence[Array]) -> float:
    pairs = zip(map(fetched, found), map(fetched, right), strict=True)
    return np.max(
        [np.abs(a.astype(float) - b).mean() / (b.std(dtype=float) + 1e-3) for a, b in pairs]
    )


def _scene() -> tuple[Frame, np.ndarray]:
    """Blotches of colour, and two tangles of joints that reach into each other's box."""
    random = np.random.default_rng(0)
    blotches = random.integers(60, 200, (3, 24, 24), np.uint8)
    planes = [
        cv2.resize(b, (n, n)) for b, n in zip(blotches, (SIDE, SIDE // 2, SIDE // 2), strict=True)
    ]
    known = random.normal(0, (25, 40, 0.01), (len(BOXES), len(JOINTS), 3))
    known += np.column_stack([BOXES[:, 0], (0.6, 0.8)])[:, None]
    return Frame(0.0, (SIDE, SIDE), planes, np.eye(2), yuv_to_rgb(1, False)), known
