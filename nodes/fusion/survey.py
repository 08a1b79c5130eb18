"""The first pass over recorded keypoints: which rig holds at which time."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from calibration.camera import Camera
from calibration.footage import Clip, Footage
from calibration.known import Known
from calibration.motion import likeliest_offsets
from calibration.rig import Clock, Rig
from calibration.solution import Solution, Unsolved
from calibration.steadying import Anchor
from calibration.upkeep import change_time, improved, righting, watched
from nodes.fusion.backoff import Backoff, Cuts
from nodes.fusion.blind import calibrate, fixed_footage
from nodes.fusion.feed import clip
from streamer.messages import Keypoints

Views = Mapping[str, Callable[[], Iterable[Keypoints]]]

STRETCH = 30.0  # seconds of footage that are solved at once
WINDOW = 6.0  # seconds between checks for a bumped camera
LONGEST = 120.0  # seconds between improvements, once the run is long
ELSEWHEN = "it does not run at the same time as the others"


@dataclass(frozen=True)
class Era:
    """From `start`, in shared time, until the next era."""

    start: float
    rig: Rig
    absent: set[str]  # cameras that do not agree with the others then
    anchors: Mapping[str, Anchor]  # of those that move
    size: float | None  # as in `Known`


class Reel:
    """Reads all views forwards, holding little more than the stretch that was last asked for."""

    def __init__(self, views: Views) -> None:
        self._sources = {name: iter(read()) for name, read in views.items()}
        self._frames: dict[str, deque[Keypoints]] = {name: deque() for name in views}

    def next_time(self, name: str, time: float) -> float:
        """The time of a view's first frame from `time` on; infinite after its last."""
        self._fill(name, time, time - 2 * STRETCH)
        return next((frame.time for frame in self._frames[name] if frame.time >= time), np.inf)

    def clips(self, spans: Mapping[str, tuple[float, float]]) -> dict[str, Clip]:
        """Each view between two of its own times, which may go back by up to `STRETCH`."""
        found = {}
        for name, (start, end) in spans.items():
            self._fill(name, end, start - 2 * STRETCH)
            if frames := [frame for frame in self._frames[name] if start <= frame.time <= end]:
                found[name] = clip(frames)
        return found

    def _fill(self, name: str, end: float, start: float) -> None:
        frames = self._frames[name]
        while True:
            while frames and frames[0].time < start:
                frames.popleft()
            if (frames and frames[-1].time >= end) or (
                frame := next(self._sources[name], None)
            ) is None:
                return
            frames.append(frame)


def first_solution(views: Views, known: Known) -> Solution:
    """The solution from the first stretch that gives one, or raise the likeliest `Unsolved`.

    One whose people move too little to confirm the clocks is only taken if no later one does.
    After each try on footage with people, twice as much is skipped as after the last.
    """
    reel, reasons, most, skip = Reel(views), dict.fromkeys(views, "it shows nobody"), 0, 0.0
    start, untimed = reel.next_time(known.first, -np.inf), None
    while np.isfinite(start):
        time = start + known.offset(known.first)
        clips = reel.clips(_spans(views, known, {}, time, time + STRETCH))
        people = sorted([0, 0, *(len(view.points) for view in clips.values())])[-2:]
        try:
            if (solution := calibrate(clips, known, live=False)).timed:
                return solution
            untimed = untimed or solution
        except Unsolved as failure:
            if sum(people) > most:
                most, reasons = sum(people), dict.fromkeys(views, ELSEWHEN) | failure.args[0]
        start = reel.next_time(known.first, start + STRETCH + skip * all(people))
        skip = 2 * skip + STRETCH if all(people) else skip
    if untimed is None:
        raise Unsolved(reasons)
    return untimed


def offsets_by_motion(views: Views, known: Known) -> dict[str, float]:
    """The likeliest offsets in the first stretch, for views that give no rig to refine them by."""
    reel = Reel(views)
    time = reel.next_time(known.first, -np.inf) + known.offset(known.first)
    clips = reel.clips(_spans(views, known, {}, time, time + STRETCH))
    return likeliest_offsets({n: Footage.from_clip(c) for n, c in clips.items()}, known, None)


def _spans(
    names: Iterable[str], known: Known, clocks: Mapping[str, Clock], start: float, end: float
) -> dict[str, tuple[float, float]]:
    """Each view's own times for a stretch of shared time; wider where its clock is not known."""
    spans = {}
    for name in names:
        clock = clocks.get(name, Clock(known.offset(name)))
        margin = 0.1 if name in clocks or known.timed(name) else known.reach
        spans[name] = clock.own(start) - margin, clock.own(end) + margin
    return spans


class Walk:
    """Goes through a whole recording, improving a solution and noting where a camera changes."""

    def __init__(self, views: Views, solution: Solution) -> None:
        self.solution = solution
        self._names, self._reel = list(views), Reel(views)
        self._absences: list[tuple[float, set[str]]] = [(-np.inf, set())]  # from when, and who
        self._past: list[tuple[float, str, Camera, Clock]] = []  # until when a camera was other
        self._mending, self._cuts = Backoff(WINDOW), Cuts()
        origin = time = self._next(-np.inf)
        fitted = origin + STRETCH
        while np.isfinite(time):
            end = time + WINDOW
            self._watch(time, end)
            if end - fitted >= min((fitted - origin) / 2, LONGEST):
                footage = self._footage(max(fitted, end - STRETCH), end)
                self.solution = improved(self.solution, footage, (end - fitted) / (end - origin))
                fitted = end
            time = self._next(end)
        self._change = righting(self.solution)
        self.solution = self.solution.moved(self._change)

    def eras(self) -> list[Era]:
        """The final rig, except for cameras that were elsewhere or did not agree at the time."""
        eras, absences = [], dict(self._absences)
        for start in sorted({*absences, *(until for until, *_ in self._past)}):
            rig = self.solution.rig
            for until, name, camera, clock in reversed(self._past):
                if start < until:
                    rig = rig.with_camera(name, camera.moved(self._change), clock)
            absent = absences[max(time for time in absences if time <= start)]
            eras.append(Era(start, rig, absent, self.solution.anchors, self.solution.known.size))
        return eras

    def _next(self, time: float) -> float:
        first = self.solution.known.first
        offset = self.solution.known.offset(first)
        return self._reel.next_time(first, time - offset) + offset

    def _footage(self, start: float, end: float) -> dict[str, Footage]:
        clocks = self.solution.working.clocks
        clips = self._reel.clips(_spans(self._names, self.solution.known, clocks, start, end))
        self._cuts.note(end, clips)
        return fixed_footage(clips, self.solution.anchors)

    def _watch(self, start: float, end: float) -> None:
        old = self.solution.rig
        footage = self._footage(start, end)
        self.solution = watched(
            self.solution, footage, self._mending.due(end) and self._cuts.over(end)
        )
        new = self.solution.rig
        absent = {name for name in new.names if name in self.solution.left_out}
        self._mending.note(end, failed=bool(absent))
        for name in new.names:
            if new.cameras[name] is not old.cameras[name]:
                since = change_time(old, new, name, self._footage(start - 2 * WINDOW, end))
                self._past.append((since, name, old.cameras[name], old.clocks[name]))
                self._absences = [
                    (t, who - {name} if t > start - 2.5 * WINDOW else who)
                    for t, who in self._absences
                ]
        if absent != self._absences[-1][1]:
            self._absences.append((start, absent))
