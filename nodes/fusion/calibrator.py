"""Live calibration, off the hot path: one job at a time on the recent past."""

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import NamedTuple

from calibration.known import Known
from calibration.solution import Solution, Unsolved
from calibration.upkeep import improved, righting, succeeded, watched
from nodes.fusion.backoff import Backoff, Cuts
from nodes.fusion.blind import Clips, calibrate, fixed_footage

FIRST = 2.5  # seconds of footage before the first try
SEASONED = 8.0  # seconds: a rig found from fewer is looked for afresh, once there are so many
STRETCH = 30.0  # seconds of footage that a fit looks at, at most
WINDOW, WATCH = 4.0, 2.0  # seconds that a check for bumped cameras looks at, and between checks
LONGEST = 120.0  # seconds between improvements, once the run is long
SETTLING, CREEP = 60.0, 0.01  # for so many seconds, a check may level the world by so many metres

Recent = Callable[[float, float], Clips]  # the last so many seconds of each camera, as of a time

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    solution: Solution | None
    fresh: bool = False  # whether its world frame is a new one
    reasons: Mapping[str, str] = {}  # if there is none


class Calibrator:
    """Decides what to calibrate when. Times are on fusion's clock."""

    def __init__(self, executor: Executor | None) -> None:
        self.solution: Solution | None = None
        self.reasons: Mapping[str, str] = {}  # while there is no solution
        self.adrift = False  # set while the aim of the moving cameras is lost
        self.worlds = 0  # how many times the world frame has started afresh
        self._executor = executor
        self._job: Future[Outcome] | None = None
        self._solving, self._mending, self._cuts = Backoff(1.0), Backoff(WATCH), Cuts()
        self._origin: float | None = None
        self._fitted = self._watched = 0.0  # when it was last done
        self._head_start = self._solved = 0.0  # the age before this run, and at the last solving

    def start(self, solution: Solution, seasoned: bool) -> None:
        """Begin with a solution from elsewhere. A `seasoned` one rests on a long run."""
        self.solution, self.worlds = solution, self.worlds + 1
        self._head_start, self._solved = 3 * STRETCH * seasoned, SEASONED

    def poll(self, now: float, recent: Recent, known: Callable[[], Known]) -> bool:
        """Take a finished job or start a due one. Return whether the solution changed."""
        if self._origin is None:
            self._origin = self._fitted = self._watched = now
        if self._job is None and now - self._origin >= FIRST:
            self._choose(now, now - self._origin + self._head_start, recent, known)
        if self._job is None or not self._job.done():
            return False
        outcome, self._job = self._job.result(), None
        self.reasons = outcome.reasons or self.reasons
        if outcome.solution:
            self.solution, self.worlds = outcome.solution, self.worlds + outcome.fresh
        return outcome.solution is not None

    def _choose(self, now: float, age: float, recent: Recent, known: Callable[[], Known]) -> None:
        solution = self.solution
        if solution is None:
            if self._solving.due(now):
                self._head_start = 0.0
                self._solve(now, age, recent(STRETCH, now), known(), True)
            return
        apart = len(solution.working.names) < 2 and self._cuts.over(now)
        rest = min(max(age / 3, WATCH), LONGEST if solution.timed else STRETCH)
        if now - self._watched >= WATCH:
            self._watch(now, age, recent, solution)
        elif apart or self.adrift:
            if self._solving.due(now):
                self._solve(now, age, recent(2 * WINDOW, now), known(), True)
        elif now - self._fitted >= rest:
            self._solving.note(now, failed=False)
            if self._shaky(solution, age):
                self._solve(now, age, recent(STRETCH, now), known(), False)
            else:
                since, self._fitted = now - self._fitted, now
                clips = recent(max(min(since, STRETCH), WINDOW), now)
                self._submit(_improve, clips, solution, known(), since / age)

    def _shaky(self, solution: Solution, age: float) -> bool:
        """Whether solving afresh may well find better than improving can."""
        if solution.anchors:
            return any(name not in solution.rig.cameras for name in solution.left_out)
        return not solution.timed or self._solved < SEASONED < age

    def _solve(self, now: float, age: float, clips: Clips, known: Known, lost: bool) -> None:
        self._solving.note(now, failed=lost)
        self._fitted, self._solved = now, age
        self._submit(_solve, clips, known, self.solution, lost)

    def _watch(self, now: float, age: float, recent: Recent, solution: Solution) -> None:
        self._watched, clips = now, recent(WINDOW, now)
        self._cuts.note(now, clips)
        mend = self._mending.due(now) and self._cuts.over(now)
        if mend and (lost := self._mending.failing(now)):
            # A feed whose delay has changed may share no moment with the others in one window.
            clips = recent(min(WINDOW + lost, WINDOW + 2 * solution.known.reach, STRETCH), now)
        self._mending.note(now, failed=len(solution.working.names) < len(solution.rig.names))
        creep = (age < SETTLING or bool(solution.known.ground)) and not solution.anchors
        self._submit(_watch, clips, solution, mend, creep)

    def _submit(self, job: Callable[..., Outcome], *arguments: object) -> None:
        if self._executor:
            self._job = self._executor.submit(_guarded, job, *arguments)
        else:
            self._job = Future()
            self._job.set_result(job(*arguments))


def _guarded(job: Callable[..., Outcome], *arguments: object) -> Outcome:
    """Degenerate footage can make a system singular. A match goes on with the rig that it has."""
    try:
        return job(*arguments)
    except (ArithmeticError, ValueError) as error:
        log.warning("a calibration step was skipped: %s", error)
        return Outcome(None)


def _solve(clips: Clips, known: Known, old: Solution | None, lost: bool) -> Outcome:
    try:
        new = calibrate(clips, known, live=True)
    except Unsolved as failure:
        return Outcome(None, reasons=failure.args[0])
    if old is None:
        return Outcome(new, True)
    if not old.anchors and not new.anchors:
        return Outcome(*succeeded(old, new, fixed_footage(clips, ())))
    ranks = [(len(one.working.names), len(one.anchors)) for one in (new, old)]
    return Outcome(new, True) if lost or ranks[0] > ranks[1] else Outcome(None)


def _improve(clips: Clips, solution: Solution, known: Known, news: float) -> Outcome:
    rough = {**known.rough_offsets, **solution.known.rough_offsets}  # for cameras that have joined
    solution = replace(solution, known=replace(solution.known, rough_offsets=rough))
    return Outcome(improved(solution, fixed_footage(clips, solution.anchors), news))


def _watch(clips: Clips, solution: Solution, mend: bool, creep: bool) -> Outcome:
    solution = watched(solution, fixed_footage(clips, solution.anchors), mend)
    return Outcome(solution.moved(righting(solution, CREEP)) if creep else solution)
