"""The state of the rig, in words and figures."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from calibration.anatomy import STATURE
from calibration.known import Known
from calibration.reprojection import FOCAL, TURN
from calibration.rig import Clock
from calibration.solution import Solution
from streamer.messages import CameraStatus, Keypoints, Status

# A detector's steady errors do not show in a fit's own deviations. On scenes with a known rig, the
# true errors are up to this many times as large.
UNSEEN = 2.5
FIRM_TURN, FIRM_FOCAL = np.radians(3), 0.1  # the most uncertainty in a rig that is called good


@dataclass
class Count:
    frames: int = 0
    people: int = 0

    def add(self, frame: Keypoints) -> None:
        self.frames += 1
        self.people += len(frame.points)


def unsolved(reasons: Mapping[str, str]) -> str:
    """One line on why no rig was found."""
    by_reason: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        by_reason.setdefault(reason, []).append(name)
    causes = "; ".join(f"{', '.join(names)}: {reason}" for reason, names in by_reason.items())
    return f"the cameras could not be solved ({causes})"


def without_rig(
    counts: Mapping[str, Count], reasons: Mapping[str, str], body: bool, known: Known | None = None
) -> Status:
    cameras = {
        name: _counted(count, reason=reasons.get(name, "")) for name, count in counts.items()
    }
    for name, camera in cameras.items():
        if known and (offset := known.offset(name)):
            given = name in known.offsets
            cameras[name] = replace(camera, offset=offset, clock="given" if given else "estimated")
    why = (
        unsolved(reasons) if reasons else "the cameras have not yet seen enough of the same people"
    )
    sentences = [why[0].upper() + why[1:] + "."]
    if body:
        sentences.append("The views agree on one person, whose shape is known but not their place.")
    return Status("body" if body else "waiting", "rough" if body else "none", sentences, cameras)


def with_rig(
    counts: Mapping[str, Count],
    solution: Solution,
    totals: Mapping[str, np.ndarray],
    moving: Collection[str],
) -> Status:
    cameras = {
        name: replace(_camera(name, count, solution, totals), moving=name in moving)
        for name, count in counts.items()
    }
    trust, reasons = _trust(solution)
    reasons += [f"{name} is left out: {why}." for name, why in solution.left_out.items()]
    if len(solution.working.names) < 2:
        return Status("waiting", "none", ["Fewer than two cameras agree.", *reasons], cameras)
    return Status("world", trust, reasons, cameras)


def _counted(count: Count, reason: str) -> CameraStatus:
    return CameraStatus(count.frames, count.people / max(count.frames, 1), reason=reason)


def _camera(
    name: str, count: Count, solution: Solution, totals: Mapping[str, np.ndarray]
) -> CameraStatus:
    known, placed = solution.known, name in solution.working.cameras
    clock = solution.rig.clocks.get(name, Clock(known.offset(name)))
    first = solution.rig.clocks.get(known.first, Clock(known.offset(known.first)))
    clock = Clock(first.own(clock.offset) + known.offset(known.first), clock.drift - first.drift)
    people, error, repairs = totals.get(name, np.zeros(3))
    camera = solution.rig.cameras.get(name)
    reason = solution.left_out.get(name, "" if placed else "it has not been placed yet")
    return replace(
        _counted(count, reason),
        placed=placed,
        offset=float(clock.offset),
        drift_ppm=float(clock.drift * 1e6),
        clock=_origin(name, clock, solution),
        reprojection_px=float(error / people * camera.focal) if people and camera else None,
        repairs=int(repairs),
    )


def _origin(
    name: str, clock: Clock, solution: Solution
) -> Literal["reference", "given", "assumed", "estimated"]:
    if name in solution.known.offsets:
        return "given"
    if name == solution.known.first:
        return "reference"
    return "assumed" if clock == Clock() else "estimated"


def _trust(solution: Solution) -> tuple[Literal["rough", "good", "given"], list[str]]:
    if all(name in solution.known.cameras for name in solution.rig.names):
        return "given", ["The cameras are as given."]
    error = np.median([verdict.error for verdict in solution.agreements.values()])
    turn, focal = (UNSEEN * solution.deviations[:, unknown].max() for unknown in (TURN, FOCAL))
    reasons = [
        f"The views agree on the joints to {100 * error:.1f} cm.",
        f"The cameras' directions are known to about {np.degrees(turn):.1f}°.",
        f"Their focal lengths and distances are known to about {100 * focal:.0f}%.",
    ]
    if solution.anchors and not solution.deviations[:, FOCAL].any():
        reasons[1:] = ["The cameras move, and are followed by the people alone."]
    if len(solution.working.names) == 2:
        reasons.append("Two cameras cannot check each other's depth.")
    if not solution.timed:
        reasons.append("The people move too little to confirm the clocks.")
    good = len(reasons) == 3 and turn < FIRM_TURN and focal < FIRM_FOCAL
    if solution.known.ground:
        reasons.append("The ground points set the frame and the scale.")
    elif not solution.known.cameras:
        stature = solution.known.height or STATURE
        reasons.append(f"The scale takes the people to be {stature:.2f} m tall on average.")
    return "good" if good else "rough", reasons
