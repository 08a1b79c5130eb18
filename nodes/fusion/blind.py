"""Calibrating from clips of cameras that may or may not move."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from calibration.footage import Clip, Footage
from calibration.ground import SPOT, runs_on_the_spot, wander
from calibration.known import Known
from calibration.reprojection import FOCAL
from calibration.solution import Solution, Unsolved, solve
from calibration.steadying import by_background
from nodes.fusion.crowd import followed
from nodes.fusion.pitch import on_pitch

Clips = Mapping[str, Clip]

BRIEFEST = 5.5  # seconds: a rig from less moving footage is wrong once the cameras have turned
UNKNOWN_LENS = 0.35  # a standard deviation of a focal length's logarithm that says nothing
SOON = "it may be moving, which takes a few more seconds to tell"


def calibrate(clips: Clips, known: Known, live: bool) -> Solution:
    """Solve a rig, or raise `Unsolved`. If `live`, more footage is on its way."""
    solution = _calibrate(clips, replace(known, ground=()), live)
    return on_pitch(solution, known.ground, clips) if known.ground else solution


def _calibrate(clips: Clips, known: Known, live: bool) -> Solution:
    if live and max((np.ptp(clip.times) for clip in clips.values()), default=0.0) < BRIEFEST:
        return _at_a_glance(clips, known)
    try:
        solution = _by_backgrounds(clips, known)
    except Unsolved:
        if moving := followed(clips, known, None, live):
            return moving
        raise
    if solution.left_out and not solution.anchors:
        return followed(clips, solution.known, solution.rig, live) or solution
    return solution


def fixed_footage(clips: Clips, moving: Collection[str]) -> dict[str, Footage]:
    """The footage of those cameras that held still all through their clips."""
    steadied = {n: by_background(clip) for n, clip in clips.items() if n not in moving}
    return {n: Footage.from_clip(clip) for n, (clip, anchor) in steadied.items() if anchor is None}


def _at_a_glance(clips: Clips, known: Known) -> Solution:
    """A rig from brief footage, only if it is plainly fixed. A slow pair can pass for that."""
    if len(fixed_footage(clips, ())) < len(clips):
        raise Unsolved(dict.fromkeys(clips, SOON))
    solution = _by_backgrounds(clips, known)
    if solution.left_out and len(solution.rig.names) == 2:
        raise Unsolved({**dict.fromkeys(clips, SOON), **solution.left_out})
    return solution


def _by_backgrounds(clips: Clips, known: Known) -> Solution:
    """A rig of cameras that move only as their backgrounds do, and so not at all without one."""
    steadied = {name: by_background(clip) for name, clip in clips.items()}
    anchors = {name: anchor for name, (_, anchor) in steadied.items() if anchor}
    footage = {name: Footage.from_clip(clip) for name, (clip, _) in steadied.items()}
    solution = solve(footage, replace(known, moving=tuple(anchors)))
    unmeasured = all(clip.backgrounds is None for clip in clips.values()) and not known.cameras
    if unmeasured and solution.bodies.alone and _follows(solution):
        raise Unsolved(dict.fromkeys(clips, "it seems to follow one person about"))
    return replace(solution, anchors={n: anchors[n] for n in solution.rig.names if n in anchors})


def _follows(solution: Solution) -> bool:
    """Whether cameras that were taken to be fixed may just as well be following their one person.

    In a brief clip, lenses that nothing pins down can pass off the panning as a change of depth.
    """
    lively = not all(verdict.still for verdict in solution.agreements.values())
    loose = solution.deviations[:, FOCAL].max() > UNKNOWN_LENS
    unplaced = lively and loose and wander(solution.bodies) < 2 * SPOT
    return unplaced or runs_on_the_spot(solution.rig, solution.bodies)
