"""Calibrating from clips of cameras that may or may not move."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.interpolate import make_interp_spline

from calibration.camera import Camera
from calibration.footage import Clip, Footage
from calibration.ground import runs_on_the_spot
from calibration.known import Known
from calibration.moments import rig_at_a_moment
from calibration.rig import Rig
from calibration.solution import Solution, Unsolved, polished, solve
from calibration.steadying import Anchor, by_background, by_homographies
from calibration.tripods import smoothed
from nodes.fusion.feed import sights_at, unpacked
from nodes.fusion.steering import Steering
from nodes.fusion.world import SETTLING, Sights, World

Clips = Mapping[str, Clip]
Instants = Sequence[tuple[float, Sights]]

LOOSENESS = 0.04  # of its distance from the people: how far off a centre found in one moment may be
BRIEFEST = 5.5  # seconds: a rig from less moving footage is wrong once the cameras have turned
HELD = 0.1  # metres that a camera's picture may seem to wander, at the people, if it is fixed
FOLLOWED = 0.7  # of the instants, at which a camera's aim must be known for it to be placed


def fixed_footage(clips: Clips, moving: Collection[str]) -> dict[str, Footage]:
    """The footage of those cameras that held still all through their clips."""
    steadied = {n: by_background(clip) for n, clip in clips.items() if n not in moving}
    return {n: Footage.from_clip(clip) for n, (clip, anchor) in steadied.items() if anchor is None}


def calibrate(clips: Clips, known: Known, live: bool) -> Solution:
    """Solve a rig, or raise `Unsolved`. Cameras are first taken to move as their backgrounds do.

    One that has to be followed by the people alone is described as at the clips' first instant,
    or if `live`, their last.
    """
    steadied = {name: by_background(clip) for name, clip in clips.items()}
    anchors = {name: anchor for name, (_, anchor) in steadied.items() if anchor}
    footage = {name: Footage.from_clip(clip) for name, (clip, _) in steadied.items()}
    brief = live and max((np.ptp(clip.times) for clip in clips.values()), default=0.0) < BRIEFEST
    if brief and anchors:
        raise Unsolved(dict.fromkeys(clips, f"moving cameras need {BRIEFEST:g} s of footage"))
    try:
        solution = solve(footage, replace(known, moving=tuple(anchors)))
    except Unsolved:
        if not brief and (followed := _followed(clips, known, None, live)):
            return followed
        raise
    unmeasured = all(clip.backgrounds is None for clip in clips.values()) and not known.cameras
    if unmeasured and runs_on_the_spot(solution.rig, solution.bodies):
        raise Unsolved(dict.fromkeys(clips, "it seems to follow one person about"))
    solution = replace(
        solution, anchors={n: a for n, a in anchors.items() if n in solution.rig.cameras}
    )
    if brief and solution.left_out and len(solution.rig.names) == 2:  # both may be panning
        raise Unsolved(
            dict.fromkeys(clips, "it has not run for long enough") | dict(solution.left_out)
        )
    if solution.left_out and not anchors and not brief:
        return _followed(clips, known, solution, live) or solution
    return solution


def _followed(clips: Clips, known: Known, fixed: Solution | None, live: bool) -> Solution | None:
    """A solution with more cameras than `fixed`, found at one moment and followed from there."""
    footage = {name: Footage.from_clip(clip) for name, clip in clips.items()}
    held = fixed.rig.names if fixed else []
    for moment, rig in rig_at_a_moment(
        footage, fixed.known if fixed else known, fixed.rig if fixed else None
    ):
        instants = _instants(clips, rig)
        loose = [name for name in rig.names if name not in held and name not in known.cameras]
        paths = _paths(rig, loose, instants, moment, known.size)
        with suppress(Unsolved):
            return _solution(clips, rig, instants, paths, fixed, known, live)
    return None


def _instants(clips: Clips, rig: Rig) -> Instants:
    """The first camera's frames, while two views run."""
    feeds, first = {name: unpacked(name, clips[name]) for name in rig.names}, rig.names[0]
    times = rig.clocks[first].shared(clips[first].times).tolist()
    instants = [(time, sights_at(feeds, rig.clocks, time)) for time in times]
    return [instant for instant in instants if len(instant[1]) >= 2]


def _paths(
    rig: Rig, loose: Sequence[str], instants: Instants, moment: float, size: float | None
) -> list[dict[str, Camera]]:
    """The cameras whose aim is known at each instant.

    The filter runs to the end and all the way back, which settles the centres, and then once more.
    """
    start = int(np.searchsorted([time for time, _ in instants], moment - 1e-6))
    steering, reach = Steering(rig.cameras, size), np.linalg.norm(rig.centres, axis=1).mean()
    for name in loose:
        steering.release(name, Anchor(moment, 0, None), LOOSENESS * reach)
    _run(steering, instants[start:])
    steering.reverse()
    back = _run(steering, [(-time, sights) for time, sights in reversed(instants)])
    steering = Steering(dict(zip(steering.names, steering.tripods.cameras, strict=True)), size)
    for name in loose:
        if _wander([cameras[name] for cameras in back if name in cameras], reach) < HELD:
            steering.tripods.loosen(steering.names.index(name), SETTLING)
        else:
            steering.release(name, Anchor(moment, 0, None), SETTLING)
    return _run(steering, instants)


def _run(steering: Steering, instants: Instants) -> list[dict[str, Camera]]:
    world, steps, known = World(), [], []
    for time, sights in instants:
        world.steer(steering, time, sights)
        steps.append(steering.tripods.step())
        known.append(list(steering.cameras))
    aims = (dict(zip(steering.names, cameras, strict=True)) for cameras in smoothed(steps))
    return [
        {name: cameras[name] for name in names} for cameras, names in zip(aims, known, strict=True)
    ]


def _wander(path: Sequence[Camera], reach: float) -> float:
    """By how many metres a camera's picture moves and grows at the people, on average."""
    if not path:
        return np.inf
    aims = np.array([[*camera.rotation[2], np.log(camera.focal) / 4] for camera in path])
    return float(reach * np.linalg.norm(aims - np.median(aims, 0), axis=1).mean())


def _solution(
    clips: Clips,
    rig: Rig,
    instants: Instants,
    paths: Sequence[Mapping[str, Camera]],
    fixed: Solution | None,
    known: Known,
    live: bool,
) -> Solution:
    """Judge followed cameras as fixed ones are: on footage that is steadied by their paths."""
    names = [n for n in rig.names if np.mean([n in cameras for cameras in paths]) >= FOLLOWED]
    whole = [t for t, cameras in enumerate(paths) if all(name in cameras for name in names)]
    if len(names) < max(len(fixed.rig.names) + 1 if fixed else 0, 3) or not whole:
        raise Unsolved({})
    times = np.array([instants[t][0] for t in whole])
    middle, end = paths[whole[len(whole) // 2]], whole[-1 if live else 0]
    footage = {}
    for name in names:
        back = np.array(
            [
                middle[name].matrix
                @ middle[name].rotation
                @ np.linalg.inv(paths[t][name].matrix @ paths[t][name].rotation)
                for t in whole
            ]
        )
        shared = rig.clocks[name].shared(clips[name].times)
        inside = (shared >= times[0]) & (shared <= times[-1])
        back = make_interp_spline(times, back, k=1)(shared[inside])
        footage[name] = Footage.from_clip(by_homographies(clips[name].part(inside), back))
    held = replace(known, cameras={name: middle[name] for name in names})
    solution = polished(Rig(held.cameras, rig.clocks).only(names), footage, held)
    if any(verdict.doubt for verdict in solution.agreements.values()):
        raise Unsolved({})
    reach = float(np.linalg.norm(rig.centres, axis=1).mean())
    moving = [n for n in names if _wander([paths[t][n] for t in whole], reach) >= HELD]
    solution = replace(
        solution,
        rig=Rig({name: paths[end][name] for name in names}, solution.rig.clocks),
        known=fixed.known if fixed else known,
        left_out={n: "no tripod camera fits what it shows" for n in clips if n not in names},
        anchors={
            n: Anchor(
                rig.clocks[n].own(instants[end][0]), int(clips[n].shots[-1 if live else 0]), None
            )
            for n in moving
        },
    )
    return solution.moved(solution.levelling())
