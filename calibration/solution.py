"""A calibration from people: the rig, what it rests on, and how well it fits."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from calibration.agreement import GATE, Agreement, agreement
from calibration.bodies import Bodies, gather
from calibration.bundle import adjust
from calibration.camera import Similarity
from calibration.footage import Footage
from calibration.ground import level
from calibration.known import Known
from calibration.placing import instants
from calibration.reprojection import DRIFT, OFFSET
from calibration.rig import Clock, Rig
from calibration.search import Search

BODIES = 500  # that a solution keeps and is fitted to: more add little but time
SURE = 3.0  # standard deviations at which an offset or a drift counts as shown
# Seconds. An offset under the first, in which a sprinter covers 3 cm, is never worth telling from
# the expected one. One over the second is kept even if it is uncertain.
NEGLIGIBLE = 0.004, 0.5
LEAST_NOISE = 0.003  # metres: no detector is trusted further


class Unsolved(Exception):
    """The footage supports no rig. The argument maps each camera to the reason."""


@dataclass(frozen=True)
class Solution:
    rig: Rig
    known: Known
    bodies: Bodies
    deviations: np.ndarray  # (cameras, unknowns), as `reprojection` numbers them
    agreements: Mapping[str, Agreement] = field(default_factory=dict)  # when each was last fitted
    left_out: Mapping[str, str] = field(default_factory=dict)  # reasons; some may be in the rig

    @property
    def working(self) -> Rig:
        """The cameras that are placed, and still agree."""
        return self.rig.only(name for name in self.rig.names if name not in self.left_out)

    def moved(self, change: Similarity) -> Self:
        bodies = replace(self.bodies, xyz=change(self.bodies.xyz))
        return replace(self, rig=self.rig.moved(change), bodies=bodies)

    def levelling(self) -> Similarity:
        """The change to metres with z up and the ground at 0; none if given cameras set the frame."""
        if self.known.cameras or not self.bodies:
            return Similarity(1.0, np.eye(3), np.zeros(3))
        return level(self.bodies, self.rig.cameras[self.rig.names[0]], self.known.height)


def solve(footage: Mapping[str, Footage], known: Known) -> Solution:
    """Cameras, clocks and the world frame from one stretch of footage, or raise `Unsolved`."""
    failure = None
    for reading in known.readings({name: view.size for name, view in footage.items()}):
        try:
            return _solve(footage, reading)
        except Unsolved as error:
            failure = failure or error
    raise failure or Unsolved({})


def _solve(footage: Mapping[str, Footage], known: Known) -> Solution:
    search = Search(footage, known)
    rig = known.rig(search.names) or search.start()
    while rig and len(rig.names) >= 2:
        rig = _on_known_clocks(rig.only(name for name in footage if name in rig.cameras), known)
        solution = polished(rig, footage, known)
        doubts = {name: verdict for name, verdict in solution.agreements.items() if verdict.doubt}
        if known.rig(rig.names):  # what the user gave whole is only overruled where nothing fits
            doubts = {name: verdict for name, verdict in doubts.items() if verdict.misfit}
        if not doubts:
            left_out = {name: search.reason(name) for name in footage if name not in rig.cameras}
            return replace(solution, left_out=left_out).moved(solution.levelling())
        worst = min(doubts, key=lambda name: doubts[name].support)
        search.reasons[worst] = doubts[worst].doubt
        rig = solution.rig.only(name for name in rig.names if name != worst)
    raise Unsolved({name: search.reason(name) for name in footage})


def _on_known_clocks(rig: Rig, known: Known) -> Rig:
    """The rig on the first camera's time, with the offsets that were given."""
    anchor = next(filter(known.timed, rig.names), rig.names[0])
    change = known.offset(anchor) - rig.clocks[anchor].offset
    clocks = {
        name: Clock(known.offset(name) if known.timed(name) else clock.offset + change)
        for name, clock in rig.clocks.items()
    }
    return Rig(rig.cameras, clocks)


def sample(rig: Rig, footage: Mapping[str, Footage], people: int) -> tuple[Bodies, np.ndarray]:
    """Bodies from all through the footage, about `people` of them, and each view's head count."""
    times = [instants(rig, footage, name, people) for name in rig.names]
    ticks = np.unique(np.round(np.concatenate(times), 2))
    count = min(max(map(len, times)), len(ticks))
    return gather(rig, footage, ticks[np.linspace(0, len(ticks) - 1, count).astype(int)], GATE)


def survey(rig: Rig, footage: Mapping[str, Footage], people: int) -> dict[str, Agreement]:
    """How well each camera agrees with the others, on about so many people."""
    bodies, counts = sample(rig, footage, people)
    return {name: agreement(rig, bodies, counts, name) for name in rig.names}


def polished(rig: Rig, footage: Mapping[str, Footage], known: Known) -> Solution:
    """Everything fitted at once, and again to the people whom the better rig finds."""
    loose = known.unknowns(rig).any()
    for size in (BODIES // 3, BODIES) if loose else (1,):
        solution = refined(rig, sample(rig, footage, size)[0].spread(size), known)
        rig = solution.rig
    return replace(solution, agreements=survey(rig, footage, BODIES // (2 if loose else 8)))


def refined(rig: Rig, bodies: Bodies, known: Known) -> Solution:
    """The best fit to `bodies`. A clock keeps its expected offset and rate unless they show other."""
    free = known.unknowns(rig) & bodies.shown.any(0)[:, None]
    if not free.any():
        return Solution(rig, known, bodies, np.zeros(free.shape))
    noise = max(float(np.median(bodies.error[bodies.shown])) / 1.2, LEAST_NOISE)
    fit = adjust(rig, bodies, free, noise)
    rig, middle = fit.rig, float(bodies.time.mean())
    for c, name in enumerate(rig.names):
        clock, sure = rig.clocks[name], SURE * fit.deviations[c]
        if free[c, DRIFT] and abs(clock.drift) < sure[DRIFT]:
            clock, free[c, DRIFT] = Clock(middle - clock.own(middle)), False
            if abs(clock.offset - known.offset(name)) < np.clip(sure[OFFSET], *NEGLIGIBLE):
                clock, free[c, OFFSET] = Clock(known.offset(name)), False
        rig = rig.with_camera(name, rig.cameras[name], clock)
    fit = adjust(rig, fit.bodies, free, noise, 3)
    return Solution(fit.rig, known, fit.bodies, fit.deviations)
