"""Live calibration, off the hot path: one job at a time on the recent past."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from dataclasses import replace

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

Outcome = tuple[
    Solution | Mapping[str, str], bool
]  # or the reasons; whether the world is a new one


class Calibrator:
    """Decides what to calibrate when. Times are on fusion's clock."""

    def __init__(self, executor: Executor | None, solution: Solution | None = None) -> None:
        self.solution = solution
        self.reasons: Mapping[str, str] = {}  # while there is no solution
        self.adrift = False  # set while the aim of the moving cameras is lost
        self.worlds = 0  # how many times the world frame has started afresh
        self._executor = executor
        self._job: Future[Outcome] | None = None
        self._solving, self._mending = Backoff(1.0), Backoff(WATCH)
        self._cuts = Cuts()
        self._origin: float | None = None
        self._fitted = self._watched = self._solved = 0.0

    def poll(
        self, now: float, recent: Callable[[float], Clips], known: Callable[[], Known]
    ) -> bool:
        """Take a finished job or start a due one. Return whether the solution changed.

        `recent` gives the last so many seconds of each camera.
        """
        if self._origin is None:
            self._origin = self._fitted = self._watched = now
        if self._job is None and now - self._origin >= FIRST:
            self._start(now, now - self._origin, recent, known)
        if self._job is None or not self._job.done():
            return False
        (result, fresh), self._job = self._job.result(), None
        if not isinstance(result, Solution):
            self.reasons = result
            return False
        self.solution, self.worlds = result, self.worlds + fresh
        return True

    def _start(
        self, now: float, age: float, recent: Callable[[float], Clips], known: Callable[[], Known]
    ) -> None:
        solution = self.solution
        lost = solution is None or self.adrift or len(solution.working.names) < 2
        if lost and self._solving.due(now) and (solution is None or now - self._watched < WATCH):
            self._solving.note(now, failed=True)
            self._fitted, self._solved = now, age
            self._submit(
                _solve, recent(STRETCH if solution is None else 2 * WINDOW), known(), solution
            )
        elif solution is None:
            return
        elif not lost and now - self._fitted >= min(
            max(age / 3, WATCH), LONGEST if solution.timed else STRETCH
        ):
            self._solving.note(now, failed=False)
            since, self._fitted = now - self._fitted, now
            if not solution.anchors and (not solution.timed or self._solved < SEASONED < age):
                self._solved = age
                self._submit(_solve, recent(STRETCH), known(), solution)
            else:
                stretch = max(min(since, STRETCH), WINDOW)
                self._submit(_improve, recent(stretch), solution, known(), since / age)
        elif now - self._watched >= WATCH:
            self._watched, clips = now, recent(WINDOW)
            self._cuts.note(now, clips)
            mend = self._mending.due(now) and self._cuts.over(now)
            self._mending.note(now, failed=len(solution.working.names) < len(solution.rig.names))
            self._submit(_watch, clips, solution, mend, CREEP * (age < SETTLING))

    def _submit(self, job: Callable[..., Outcome], *arguments: object) -> None:
        if self._executor:
            self._job = self._executor.submit(job, *arguments)
        else:
            self._job = Future()
            self._job.set_result(job(*arguments))


def _solve(clips: Clips, known: Known, old: Solution | None) -> Outcome:
    try:
        new = calibrate(clips, known, newest=True)
    except Unsolved as failure:
        return failure.args[0], False
    if old is None or old.anchors or new.anchors:
        return new, True
    return succeeded(old, new, fixed_footage(clips, ()))


def _improve(clips: Clips, solution: Solution, known: Known, news: float) -> Outcome:
    rough = {**known.rough_offsets, **solution.known.rough_offsets}  # for cameras that have joined
    solution = replace(solution, known=replace(solution.known, rough_offsets=rough))
    return improved(solution, fixed_footage(clips, solution.anchors), news), False


def _watch(clips: Clips, solution: Solution, mend: bool, creep: float) -> Outcome:
    solution = watched(solution, fixed_footage(clips, solution.anchors), mend)
    return solution.moved(
        righting(solution, creep)
    ) if creep and not solution.anchors else solution, False
