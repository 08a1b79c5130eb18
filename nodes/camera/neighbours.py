"""Crops with other people painted out. BlazePose goes for the clearest face, whoever's it is."""

from dataclasses import dataclass

import cv2
import numpy as np

from nodes.camera.boxes import inverted, mapped
from nodes.camera.threads import share_out
from streamer.frame import Frame
from streamer.skeleton import ARMS, JOINTS, LEGS, indices

HEAD = indices("nose", "left_ear", "right_ear")
HEAD_RADIUS, LIMB_WIDTH = 0.275, 0.25  # of a clothed adult, in trunk lengths
SPARED = 1.2  # the crop's own person is drawn this much stouter, to keep all of them
PAINT_SIDE = 32  # pixels: the paint is a blur of what lies around, as a flat shape looks human
TRUNK_STROKES = 5  # from the shoulders to the hips, side by side: enough to overlap
SPINE = 1 + TRUNK_STROKES // 2  # the middle one, after the head


def _strokes() -> np.ndarray:
    """(strokes, 2, joints): the shares of the joints in both ends of each. The head is first."""
    joint, leftwards = np.eye(len(JOINTS)), np.linspace(0, 1, TRUNK_STROKES)[:, None, None]
    left, right = joint[np.array([ARMS[0], LEGS[0]]).T]
    limbs = [limb[i : i + 2] for limb in (*ARMS.T, *LEGS[:3].T) for i in range(2)]
    trunk = leftwards * left + (1 - leftwards) * right
    return np.vstack([[[joint[HEAD].mean(0)] * 2], trunk, joint[[ARMS[0], LEGS[0], *limbs]]])


STROKES = _strokes()
RADII = np.array([HEAD_RADIUS] + [LIMB_WIDTH / 2] * (len(STROKES) - 1))


@dataclass(frozen=True, slots=True)
class Figures:
    """The people in the crops that need paint, as thick lines; each crop's from back to front."""

    crops: np.ndarray  # (figures,): which crop each is in, in rising order
    own: np.ndarray  # (figures,): whether it is that crop's own person, who is kept
    ends: np.ndarray  # (figures, strokes, 2, 2), in the crop's pixels
    radii: np.ndarray  # (figures, strokes)


def figures(to_picture: np.ndarray, side: int, known: np.ndarray) -> Figures | None:
    """Row i of `known` (people, joints, 3) belongs to crop i. None if no crop shows another.

    Where two overlap, the one with the higher scores counts as being in front.
    """
    scores = known[..., 2].mean(1)
    people = np.argsort(scores, kind="stable")[np.count_nonzero(scores <= 0) :]
    own = np.arange(len(to_picture))[:, None] == people
    if own.all():
        return None
    poses = mapped(known[people, :, :2].reshape(-1, 2), inverted(to_picture))
    poses = poses.reshape(*own.shape, len(JOINTS), 2)
    inside = (poses >= 0) & (poses < side)
    shown = (inside[..., 0] & inside[..., 1]).any(-1)
    shown &= (shown & ~own).any(1, keepdims=True)
    if not shown.any():
        return None
    ends = STROKES @ poses[shown, None]
    spine = np.linalg.norm(ends[:, SPINE, 0] - ends[:, SPINE, 1], axis=1)
    trunk = spine.clip(4, 4 * side) * np.where(own[shown], SPARED, 1)  # as OpenCV can draw
    return Figures(shown.nonzero()[0], own[shown], ends, trunk[:, None] * RADII)


def crops(
    frame: Frame, to_picture: np.ndarray, side: int, others: Figures | None, threads: int = 1
) -> np.ndarray:
    """(crops, side, side, 3) uint8, by the maps `to_picture` (crops, 2, 3)."""
    pixels = np.empty((len(to_picture), side, side, 3), np.uint8)

    def crop(_: int, i: int) -> None:
        pixels[i] = frame.crop(to_picture[i], (side, side))
        if others and i in others.crops:
            _paint(pixels[i], _mask(others, i, side))

    share_out(crop, len(pixels), threads)
    return pixels


def _mask(others: Figures, crop: int, side: int) -> np.ndarray:
    mask = np.zeros((side, side), np.uint8)
    for i in np.flatnonzero(others.crops == crop):
        (head, *body), radii = np.rint(others.ends[i]).astype(np.int32), others.radii[i]
        value = 0 if others.own[i] else 255
        cv2.circle(mask, head[0].tolist(), round(radii[0]), value, cv2.FILLED)
        cv2.polylines(mask, body, False, value, round(2 * radii[1]))
    return mask


def _paint(pixels: np.ndarray, mask: np.ndarray) -> None:
    small, holes = (
        cv2.resize(image, (PAINT_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        for image in (pixels, mask)
    )
    paint = cv2.inpaint(small, holes, 2, cv2.INPAINT_TELEA)
    cv2.copyTo(cv2.resize(paint, mask.shape), mask, pixels)
