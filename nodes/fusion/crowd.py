"""Calibrating cameras that move, from keypoints alone: found at one moment, then followed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy

from calibration.camera import Camera
from calibration.footage import Clip, Footage
from calibration.known import Known
from calibration.moments import rig_at_a_moment
from calibration.rig import Clock, Rig
from calibration.solution import Solution, polished
from calibration.steadying import Anchor, by_homographies
from calibration.tripods import smoothed
from nodes.fusion.feed import sights_at, unpacked
from nodes.fusion.steering import Steering
from nodes.fusion.world import SETTLING, Sights, World

Instants = Sequence[tuple[float, Sights]]
Path = list[tuple[float, dict[str, Camera]]]  # shared times, and the cameras whose aim is known

LOOSENESS = 0.04  # of its distance from the people: how far off a centre found in one moment may be
HELD = 0.1  # metres that a camera's picture may seem to wander, at the people, if it is fixed
FOLLOWED = 0.7  # of the instants, at which a camera's aim must be known for it to be placed
ASTRAY = "no tripod camera fits what it shows"


def followed(
    clips: Mapping[str, Clip], known: Known, fixed: Rig | None, live: bool
) -> Solution | None:
    """A solution of three cameras or more, and more than `fixed` has, if the people give one.

    It describes the moving cameras as at the clips' first instant, or if `live`, their last.
    """
    footage = {name: Footage.from_clip(clip) for name, clip in clips.items()}
    held = [*known.cameras, *(fixed.names if fixed else [])]
    for moment, rig in rig_at_a_moment(footage, known, fixed):
        loose = [name for name in rig.names if name not in held]
        path = _path(rig, loose, _instants(clips, rig), moment, known.size)
        names = [n for n in rig.names if np.mean([n in now for _, now in path]) >= FOLLOWED]
        path = [(time, now) for time, now in path if now.keys() >= {*names}]
        enough = len(names) >= max(3, len(fixed.names) + 1 if fixed else 0) and len(path) > 1
        if enough and (solution := _judged(clips, rig.only(names), path, known)):
            return _anchored(solution, clips, path, -1 if live else 0)
    return None


def _instants(clips: Mapping[str, Clip], rig: Rig) -> Instants:
    """The first camera's frames, while two views run."""
    feeds, first = {name: unpacked(name, clips[name]) for name in rig.names}, rig.names[0]
    times = rig.clocks[first].shared(clips[first].times).tolist()
    instants = [(time, sights_at(feeds, rig.clocks, time)) for time in times]
    return [instant for instant in instants if len(instant[1]) >= 2]


def _path(
    rig: Rig, loose: Sequence[str], instants: Instants, moment: float, size: float | None
) -> Path:
    """Follow the `loose` cameras to the end and back, which settles their centres, then anew."""
    steering, anchor = Steering(rig.cameras, size), Anchor(moment, 0, None)
    for name in loose:
        steering.release(name, anchor, LOOSENESS * float(np.linalg.norm(rig.cameras[name].centre)))
    _run(steering, [instant for instant in instants if instant[0] >= moment - 1e-6])
    steering.reverse()
    back = _run(steering, [(-time, sights) for time, sights in reversed(instants)])
    steering = Steering(dict(zip(steering.names, steering.tripods.cameras, strict=True)), size)
    for name in loose:
        if _moves(back, name):
            steering.release(name, anchor, SETTLING)
        else:
            steering.tripods.loosen(steering.names.index(name), SETTLING)
    return _run(steering, instants)


def _run(steering: Steering, instants: Instants) -> Path:
    world, steps, known = World(), [], []
    for time, sights in instants:
        world.steer(steering, time, sights)
        steps.append(steering.tripods.step())
        known.append(list(steering.cameras))
    return [
        (time, {name: cameras[steering.names.index(name)] for name in names})
        for (time, _), cameras, names in zip(instants, smoothed(steps), known, strict=True)
    ]


def _moves(path: Path, name: str) -> bool:
    """Whether a camera's picture wanders or swells, at the people about the world's origin."""
    cameras = [now[name] for _, now in path if name in now]
    if not cameras:
        return True
    aims = np.array([[*camera.rotation[2], np.log(camera.focal) / 4] for camera in cameras])
    wander = np.linalg.norm(aims - np.median(aims, 0), axis=1).mean()
    return bool(wander * np.linalg.norm(cameras[0].centre) >= HELD)


def _judged(clips: Mapping[str, Clip], rig: Rig, path: Path, known: Known) -> Solution | None:
    """Judge followed cameras and fit their clocks, as fixed ones, on steadied footage."""
    middle = {name: path[len(path) // 2][1][name] for name in rig.names}
    footage = {n: _steadied(clips[n], rig.clocks[n], path, n) for n in rig.names}
    solution = polished(Rig(middle, rig.clocks), footage, replace(known, cameras=middle))
    if any(verdict.doubt for verdict in solution.agreements.values()):
        return None
    return replace(
        solution, known=known, left_out=dict.fromkeys(clips.keys() - middle.keys(), ASTRAY)
    )


def _steadied(clip: Clip, clock: Clock, path: Path, name: str) -> Footage:
    """A camera's footage as it would have been, held as in the middle of its path."""
    times, shared = np.array([time for time, _ in path]), clock.shared(clip.times)
    pictures = np.array([now[name].matrix @ now[name].rotation for _, now in path])
    to_middle = pictures[len(path) // 2] @ np.linalg.inv(pictures)
    back = scipy.interpolate.make_interp_spline(times, to_middle, k=1)
    inside = (shared >= times[0]) & (shared <= times[-1])
    return Footage.from_clip(by_homographies(clip.part(inside), back(shared[inside])))


def _anchored(solution: Solution, clips: Mapping[str, Clip], path: Path, end: int) -> Solution:
    """The solution, level, with its cameras as at one `end` of their path."""
    (time, cameras), rig = path[end], solution.rig
    anchors = {
        name: Anchor(rig.clocks[name].own(time), int(clips[name].shots[end]), None)
        for name in rig.names
        if _moves(path, name)
    }
    solution = replace(solution, rig=Rig(cameras, rig.clocks).only(rig.names), anchors=anchors)
    return solution.moved(solution.levelling())
