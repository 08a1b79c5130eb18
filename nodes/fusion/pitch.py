"""A fresh solution, moved into the frame of the user's ground points if they bear scrutiny."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from calibration.anatomy import STATURE
from calibration.footage import Clip
from calibration.ground import level
from calibration.ground_points import GroundPoint, Misfit, to_ground
from calibration.solution import Solution, Unsolved
from calibration.steadying import Anchor, mapped

STATURES = 0.8, 2.3  # metres: wide, but feet and centimetres fall outside
TILT = np.radians(20)  # the most that people may lean on average, on the points' ground


def on_pitch(
    solution: Solution, points: Sequence[GroundPoint], clips: Mapping[str, Clip]
) -> Solution:
    """Raises `Unsolved` where the points contradict each other, the cameras or the people."""
    for name in solution.rig.names:
        points = _carried(points, name, clips[name], solution.anchors.get(name))
    try:
        if sum(len(p.pixels.keys() & solution.working.cameras.keys()) >= 2 for p in points) < 3:
            raise Misfit(
                "fewer than 3 ground points are in two cameras that are placed, and that have held "
                "still or been followed by their backgrounds since their first frames"
            )
        change = to_ground(solution.working.cameras, points)
        moved = solution.moved(change)
        height = _stature(moved) if moved.bodies else solution.known.height
    except Misfit as error:
        raise Unsolved(dict.fromkeys(clips, str(error))) from None
    given = {name: camera.moved(change) for name, camera in solution.known.cameras.items()}
    return replace(moved, known=replace(moved.known, cameras=given, height=height, ground=points))


def _carried(
    points: Sequence[GroundPoint], name: str, clip: Clip, anchor: Anchor | None
) -> Sequence[GroundPoint]:
    """The points with one camera's pixels taken from its first frame to the calibrated one."""
    if anchor is None and clip.backgrounds is not None and not clip.shots.any():
        anchor = Anchor(0.0, 0, clip.backgrounds[0])  # it may have turned, and come to rest
    if anchor is None:
        return points
    if anchor.shot or anchor.background is None:
        return [point.seen_at(name, None) for point in points]
    forward = np.linalg.inv(anchor.background)
    return [
        p.seen_at(name, tuple(mapped(forward, np.array([p.pixels[name]]))[0]))
        if name in p.pixels
        else p
        for p in points
    ]


def _stature(solution: Solution) -> float:
    """The people's height in this frame. Raises `Misfit` unless they stand in it as people do."""
    scale, rotation, _ = level(solution.bodies, solution.rig.cameras[solution.rig.names[0]])
    if rotation[2, 2] < -np.cos(TILT):
        raise Misfit("the ground points are mirrored: seen from above, y must point left of x")
    if rotation[2, 2] < np.cos(TILT):
        raise Misfit("the ground points do not lie on the ground that the people stand on")
    if not STATURES[0] < STATURE / scale < STATURES[1]:
        raise Misfit(f"the ground points make the people {STATURE / scale:.2f} m tall; give metres")
    return STATURE / scale
