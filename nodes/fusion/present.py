"""What is told of live tracks, knowing only the past."""

import numpy as np

from calibration.camera import Camera
from nodes.fusion.tracker import CONFIRMED
from streamer.skeleton import JOINTS

ALONE = 0.5  # seconds for which one view may carry a person
HIDDEN = 0.2  # seconds for which a person whom no view shows is carried on
UNSEEN = 0.5  # seconds for which a joint that no view shows is carried on
_JOINTS = len(JOINTS)


def missed(tracks: np.ndarray, c: int, camera: Camera) -> np.ndarray:
    """Keypoints (people, joints, 3) of those who are placed, and in camera `c`'s picture unseen."""
    lost = tracks[(tracks["views"] >= 2) & ((tracks["shown"] >> np.uint64(c)) & np.uint64(1) == 0)]
    _, xyz, score = published(supported(lost))
    if not len(xyz):
        return np.zeros((0, _JOINTS, 3), np.float32)
    xy = camera.project(np.nan_to_num(xyz))
    inside = ((xy >= 0) & (xy < camera.size)).all(-1) & (
        (xyz - camera.centre) @ camera.rotation[2] > 0
    )
    points = np.concatenate([xy, score[..., None]], -1) * inside[..., None]
    return points[inside.sum(1) > np.isfinite(xyz[..., 0]).sum(1) / 2].astype(np.float32)


def supported(tracks: np.ndarray) -> np.ndarray:
    """The tracks that the views bear out."""
    recent = (tracks["unplaced"] <= ALONE) & (tracks["hidden"] <= HIDDEN)
    return tracks[recent & (tracks["hits"] >= CONFIRMED)]


def published(tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tracks' ids, joints and scores."""
    xyz = np.where(tracks["unseen"][..., None] <= UNSEEN, tracks["pose"][..., :3], np.nan)
    return tracks["id"].copy(), xyz, tracks["score"].copy()
