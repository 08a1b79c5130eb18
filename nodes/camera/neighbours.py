"""Paints other people out of a crop. BlazePose goes for the clearest face, whoever's it is."""

import cv2
import numpy as np

from nodes.camera.boxes import mapped
from streamer.skeleton import ARMS, LEGS, indices

HEAD = indices("nose", "left_ear", "right_ear")
TRUNK = indices("left_shoulder", "right_shoulder", "right_hip", "left_hip")
LIMBS = np.vstack([ARMS.T, LEGS[:3].T])
HEAD_RADIUS, LIMB_WIDTH = 0.275, 0.25  # of a clothed adult, in trunk lengths
SPARED = 1.2  # the crop's own person is drawn this much stouter, to keep all of them
PAINT_SIDE = 32  # pixels: the paint is a blur of what lies around, as a flat shape looks human


def paint_out(pixels: np.ndarray, to_picture: np.ndarray, known: np.ndarray, own: int) -> None:
    """Cover all of `known` (people, joints, 3) but row `own`, in a crop made by `to_picture`.

    Where two overlap, the one with the higher scores counts as being in front.
    """
    poses = mapped(known[..., :2], cv2.invertAffineTransform(to_picture))
    scores = known[..., 2].mean(1)
    shown = np.flatnonzero(((poses >= 0) & (poses < len(pixels))).all(-1).any(-1) & (scores > 0))
    if (shown == own).all():
        return
    mask = np.zeros(pixels.shape[:2], np.uint8)
    for person in shown[np.argsort(scores[shown], kind="stable")]:
        _draw(mask, poses[person], *((0, SPARED) if person == own else (255, 1.0)))
    small, holes = (
        cv2.resize(image, (PAINT_SIDE,) * 2, interpolation=cv2.INTER_AREA)
        for image in (pixels, mask)
    )
    paint = cv2.inpaint(small, holes, 2, cv2.INPAINT_TELEA)
    cv2.copyTo(cv2.resize(paint, mask.shape), mask, pixels)


def _draw(mask: np.ndarray, pose: np.ndarray, value: int, girth: float) -> None:
    spine = np.linalg.norm(pose[TRUNK[:2]].mean(0) - pose[TRUNK[2:]].mean(0))
    trunk = girth * float(np.clip(spine, 4, 4 * len(mask)))  # within the widths OpenCV can draw
    at = np.rint(pose).astype(np.int32)
    cv2.circle(mask, at[HEAD].mean(0).astype(int).tolist(), round(HEAD_RADIUS * trunk), value, -1)
    cv2.fillConvexPoly(mask, cv2.convexHull(at[TRUNK]), value)
    outline = at[[*TRUNK, TRUNK[0]]]
    cv2.polylines(mask, [outline, *at[LIMBS]], False, value, round(LIMB_WIDTH * trunk))
