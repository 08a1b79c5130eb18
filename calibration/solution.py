"""A calibration from people: the rig, what it rests on, and how well it fits."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from calibration.agreement import FEWEST, GATE, TIGHT, Agreement, agreement, support, timed
from calibration.bodies import Bodies, gather
from calibration.bundle import adjust, unstuck
from calibration.camera import Similarity
from calibration.footage import Footage
from calibration.ground import level
from calibration.ground_points import Misfit, to_ground
from calibration.known import Known
from calibration.placing import evenly, instants
from calibration.reprojection import DRIFT, OFFSET, UNKNOWNS
from calibration.rig import Clock, Rig
from calibration.search import Search
from calibration.steadying import Anchor
from streamer.skeleton import JOINTS

BODIES = 500  # that a solution keeps and is fitted to: more add little but time
SIGHTINGS = 3000  # bodies times cameras: a large rig needs fewer bodies
SURE = 3.0  # standard deviations at which an offset or a drift counts as shown
# Seconds. An offset under the first, in which a sprinter covers 3 cm, is never worth telling from
# the expected one. One over the second is kept even if it is uncertain.
NEGLIGIBLE = 0.004, 0.5
UNSTEADY = 1.15  # times the support that half the footage gains from a rig of its own
BRIEFEST = 2.0  # seconds of footage that are worth solving alone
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
    anchors: Mapping[str, Anchor] = field(default_factory=dict)  # of the cameras that move

    @property
    def working(self) -> Rig:
        """The cameras that are placed, and still agree."""
        return self.rig.only(name for name in self.rig.names if name not in self.left_out)

    @property
    def timed(self) -> bool:
        """Whether motion has confirmed every clock that was not given."""
        return all(v.timed or self.known.timed(name) for name, v in self.agreements.items())

    def moved(self, change: Similarity) -> Self:
        bodies = replace(self.bodies, xyz=change(self.bodies.xyz))
        return replace(self, rig=self.rig.moved(change), bodies=bodies)

    def levelling(self) -> Similarity:
        """The change to metres, z up and the ground at 0; none if given cameras set the frame."""
        if self.known.ground and not self.known.cameras:
            with suppress(Misfit):
                return to_ground(self.working.cameras, self.known.ground)
        if self.known.cameras or self.known.ground or not self.bodies:
            return Similarity(1.0, np.eye(3), np.zeros(3))
        return level(self.bodies, self.rig.cameras[self.rig.names[0]], self.known.height)


def solve(footage: Mapping[str, Footage], known: Known) -> Solution:
    """Cameras, clocks and the world frame from one stretch of footage, or raise `Unsolved`."""
    failure = None
    for reading in known.readings({name: view.size for name, view in footage.items()}):
        try:
            return _steady(_solve(footage, reading), footage)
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
        if not doubts and _unprovable(solution):
            raise Unsolved(
                dict.fromkeys(footage, "one person who stands still proves nothing to two views")
            )
        if not doubts:
            left_out = {name: search.reason(name) for name in footage if name not in rig.cameras}
            return replace(solution, left_out=left_out).moved(solution.levelling())
        worst = min(doubts, key=lambda name: doubts[name].support)
        search.reasons[worst] = doubts[worst].doubt
        rig = solution.rig.only(name for name in rig.names if name != worst)
    raise Unsolved({name: search.reason(name) for name in footage})


def as_given(rig: Rig, known: Known) -> Solution:
    """A solution that rests on the user's word alone. It expects a fair fit of most people."""
    shape = (0, len(rig.names), len(JOINTS))
    parts = (
        shape[:1],
        shape[:1],
        (0, len(JOINTS), 3),
        (*shape, 3),
        (*shape, 2),
        shape[:2],
        shape[:2],
    )
    nobody = Bodies(*(np.zeros(part, int if n == 1 else float) for n, part in enumerate(parts)))
    fair = Agreement(bodies=2, people=5, error=TIGHT, support=0.0)
    free = np.zeros((len(rig.names), UNKNOWNS))
    return Solution(rig, known, nobody, free, dict.fromkeys(rig.names, fair))


def _unprovable(solution: Solution) -> bool:
    """Whether two strangers, one before each camera, would have fitted as well."""
    alone, verdicts = solution.bodies.alone, solution.agreements.values()
    return (
        len(verdicts) == 2
        and alone
        and not solution.known.cameras
        and all(v.still for v in verdicts)
    )


def _steady(solution: Solution, footage: Mapping[str, Footage]) -> Solution:
    """`solution`, or if a camera moved during the footage, that of a half in which none did."""
    rig, times = solution.rig, solution.bodies.time
    free = solution.known.unknowns(rig) & (np.arange(UNKNOWNS) < OFFSET)
    if not free.any() or np.ptp(times) < 2 * BRIEFEST:
        return solution
    middle = float(np.median(times))
    halves = [during(rig, footage, *span) for span in ((-np.inf, middle), (middle, np.inf))]
    if not any(
        _slack(rig.only(half), half, free) > UNSTEADY for half in halves if len(half) == len(free)
    ):
        return solution
    for half in halves:
        with suppress(Unsolved):
            found = solve(half | {n: footage[n] for n in solution.left_out}, solution.known)
            if len(found.rig.names) >= len(rig.names):
                return found
    raise Unsolved(dict.fromkeys(footage, "the cameras do not hold still"))


def during(
    rig: Rig, footage: Mapping[str, Footage], start: float, end: float
) -> dict[str, Footage]:
    """What the rig's cameras show between two shared times."""
    parts = {
        n: footage[n].between(clock.own(start), clock.own(end)) for n, clock in rig.clocks.items()
    }
    return {name: part for name, part in parts.items() if part}


def _slack(rig: Rig, footage: Mapping[str, Footage], free: np.ndarray) -> float:
    """The factor by which some camera's support grows when fitted to this footage alone."""
    times = instants(rig, footage, max(footage, key=lambda n: len(footage[n].points)), BODIES // 5)
    bodies, _ = gather(rig, footage, times, 2 * GATE)
    if len(bodies) < FEWEST:
        return 1.0
    rigs = (
        rig,
        adjust(
            rig, bodies.limbs(), free & np.any(bodies.shown, 0, keepdims=True).T, GATE / 4, 5
        ).rig,
    )
    before, after = (support(gather(one, footage, times, GATE)[0]) for one in rigs)
    return float(np.max((after + FEWEST) / (before + FEWEST)))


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
    return gather(rig, footage, evenly(ticks, max(map(len, times))), GATE)


def survey(rig: Rig, footage: Mapping[str, Footage], people: int) -> dict[str, Agreement]:
    """How well each camera agrees with the others, on about so many people."""
    bodies, counts = sample(rig, footage, people)
    return {name: agreement(rig, bodies, counts, name) for name in rig.names}


def polished(rig: Rig, footage: Mapping[str, Footage], known: Known) -> Solution:
    """Everything fitted at once, and again to the people whom the better rig finds."""
    loose = known.unknowns(rig).any()
    if loose:
        few = sample(rig, footage, BODIES // 3)[0].limbs().spread(BODIES // 3)
        lenses = known.unknowns(rig) & (np.arange(UNKNOWNS) < OFFSET)
        if lenses.any() and few.shown.sum(0).min() > 0:
            rig, few = unstuck(rig, few, lenses, GATE / 6)
        rig = refined(rig, few, known).rig
    size = min(BODIES, SIGHTINGS // len(rig.names)) if loose else 1
    solution = refined(rig, sample(rig, footage, size)[0].spread(size), known)
    rig = solution.rig
    return replace(solution, agreements=survey(rig, footage, BODIES // (2 if loose else 8)))


def refined(rig: Rig, bodies: Bodies, known: Known) -> Solution:
    """The best fit to `bodies`. Clocks stay as expected unless these show otherwise."""
    free = known.unknowns(rig) & np.any(bodies.shown, 0, keepdims=True).T
    free[:, [OFFSET, DRIFT]] &= timed(rig, bodies)[:, None]
    if not free.any():
        return Solution(rig, known, bodies, np.zeros(free.shape))
    noise = max(float(np.median(bodies.error[bodies.shown])) / 1.6, LEAST_NOISE)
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
