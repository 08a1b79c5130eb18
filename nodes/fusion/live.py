"""Live fusion: keypoints in, poses out. It knows no socket and reads no clock."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from calibration.camera import Camera
from calibration.known import Known
from calibration.rig import Clock
from calibration.solution import Solution, as_given
from nodes.fusion import report
from nodes.fusion.body import Body, about_hips
from nodes.fusion.calibrator import Calibrator
from nodes.fusion.feed import stamps
from nodes.fusion.given import Given
from nodes.fusion.present import missed, published, supported
from nodes.fusion.probation import Probation
from nodes.fusion.shirts import shirts
from nodes.fusion.snapshot import from_snapshot, to_snapshot
from nodes.fusion.timeline import Instant, Timeline
from nodes.fusion.tracker import Tracker
from nodes.fusion.warmup import warm_up
from nodes.fusion.world import Mounts, World
from streamer.messages import Keypoints, Poses, Status
from streamer.skeleton import JOINTS

MAX_WAIT = 5.0  # seconds: as far as clocks are searched. Only a feed that lags is waited for
ADRIFT = 5.0  # seconds without anybody in two moving views, after which the rig is solved afresh
LOST = "it has been cut away from, or its aim is lost"
CHECKING = "The saved calibration is being checked against the people."


class Fusion:
    """`cameras` are the expected names, the first of which sets the time; others may join.

    Calibration runs on `executor`, or without one, inside `push` and `poll`. `resume` is an
    earlier `snapshot`: if it still fits the people, the run goes on in its world frame.
    """

    def __init__(
        self,
        given: Given,
        cameras: Sequence[str] = (),
        max_wait: float = MAX_WAIT,
        executor: Executor | None = None,
        resume: Mapping[str, Any] | None = None,
    ) -> None:
        warm_up()
        self._given, self._timeline = given, Timeline(list(cameras), max_wait)
        self._calibrator = Calibrator(executor)
        self._world, self._mounts, self._body = World(), Mounts(), Body()
        self._worlds = self._epoch = 0
        self._now = self._aimed = -np.inf  # the latter: when moving views last shared a person
        self._probation: Probation | None = None
        self._snapshot = dict(resume) if resume else None
        self._saved: Solution | None = None  # what that is of
        if resume and not given.cameras:
            self._resume(resume)

    @property
    def cameras(self) -> dict[str, Camera]:
        solution = self._solution
        return {**solution.rig.cameras, **self._mounts.cameras} if solution else {}

    def status(self) -> Status:
        counts = {name: stream.count for name, stream in self._timeline.streams.items()}
        if self._probation:
            return replace(report.without_rig(counts, {}, False), reasons=[CHECKING])
        if self._solution is None:
            return report.without_rig(counts, self._calibrator.reasons, self._believed)
        moving, usable = self._mounts.moving, self._mounts.cameras
        left_out = {n: why for n, why in self._solution.left_out.items() if n not in moving}
        left_out |= {name: LOST for name in moving if name not in usable}
        solution = replace(self._solution, left_out=left_out)
        return report.with_rig(counts, solution, self._world.totals(), moving)

    def snapshot(self) -> dict[str, Any] | None:
        """What `resume` takes. It is the same object until the calibration changes."""
        solution = self._solution
        if solution and solution is not self._saved:
            self._saved, anchors = solution, self._mounts.anchors
            now = replace(
                solution, rig=replace(solution.rig, cameras=self.cameras), anchors=anchors
            )
            self._snapshot = to_snapshot(now, self._timeline.marks(), self._epoch)
        return self._snapshot

    def hints(self, camera: str) -> np.ndarray:
        """Keypoints (people, joints, 3) where a camera should show people whom it has lost."""
        view = self._mounts.cameras.get(camera) if self._solution else None
        if view is None or camera not in self._world.names:
            return np.zeros((0, len(JOINTS), 3), np.float32)
        return missed(self._world.tracker.tracks, self._world.names.index(camera), view)

    def poses_time(self, camera: str, time: float) -> float | None:
        """The `time` that poses have when a camera's clock shows `time`, if its clock is known."""
        clock, stream = self._timeline.clocks.get(camera), self._timeline.streams.get(camera)
        if clock is None or stream is None or stream.mark is None:
            return None
        return self._told(clock.shared(time + stream.mark.shift))

    def push(self, keypoints: Keypoints) -> list[Poses]:
        """Take one camera's next frame, and return the instants that are ready."""
        if keypoints.captured is None:
            raise ValueError("live keypoints need `captured`")
        if self._timeline.add(keypoints, keypoints.captured).count.frames == 1:
            self._adopt()
        self._timeline.schedule(keypoints.camera)
        return self.poll(keypoints.captured)

    def poll(self, now: float) -> list[Poses]:
        """The instants whose wait is over by `now`, on the clock of `captured`."""
        self._now = now = max(now, self._now)
        if not self._timeline.clocks:
            return []
        poses = [self._fuse(instant) for instant in self._timeline.ready(now)]
        if not self._probation and self._calibrator.poll(now, self._timeline.recent, self._known):
            self._adopt()
        return poses

    def flush(self) -> list[Poses]:
        """Every instant that still waits."""
        return [self._fuse(instant) for instant in self._timeline.ready(self._now, flush=True)]

    @property
    def _solution(self) -> Solution | None:
        return None if self._probation else self._calibrator.solution

    @property
    def _believed(self) -> bool:
        """Whether to publish body poses. Once calibration has failed, likeness is not enough."""
        return self._body.proven if self._calibrator.reasons else self._body.agreed

    def _known(self) -> Known:
        first = next(iter(self._timeline.streams))
        rough = {**self._timeline.arrival_offsets(first), **self._given.rough_offsets}
        return replace(self._given, rough_offsets=rough).known(first)

    def _resume(self, snapshot: Mapping[str, Any]) -> None:
        names = list(self._timeline.streams)
        solution, marks, self._epoch = from_snapshot(snapshot, self._given.known(""))
        if not solution.anchors:  # it may have been saved with other ground points, or none
            solution = solution.moved(solution.levelling())
        names = names or solution.rig.names
        if len(set(names) & set(solution.rig.names)) >= 2:
            self._timeline.resume(names, marks, solution.rig.names)
            self._calibrator.start(
                replace(solution, known=self._given.known(names[0])), seasoned=True
            )
            self._probation = Probation()

    def _adopt(self) -> None:
        """Go on with the newest solution, or while there is none, with the expected clocks."""
        known, streams = self._known(), self._timeline.streams
        if self._calibrator.solution is None and not known.ground:
            reading = next(known.readings({}))
            if rig := reading.rig(list(streams)):
                self._calibrator.start(as_given(rig, reading), seasoned=False)
        solution = self._calibrator.solution
        if solution is None:
            self._timeline.clocks = {
                n: Clock(known.offset(n)) for n, s in streams.items() if s.past
            }
            return
        self._timeline.clocks = {
            known.first: Clock(known.offset(known.first)),
            **solution.rig.clocks,
        }
        fresh = self._worlds != self._calibrator.worlds
        if fresh:
            self._world, self._mounts, self._aimed = World(), Mounts(), np.inf
            self._worlds, self._epoch = self._calibrator.worlds, self._epoch + 1
        size = solution.known.size
        self._mounts.use(solution.rig.cameras, solution.left_out, solution.anchors, size)
        blind = {name: at.time for name, at in solution.anchors.items() if at.background is None}
        if fresh and blind:  # catch up with what such cameras did while they were being solved
            start = min(solution.rig.clocks[name].shared(time) for name, time in blind.items())
            for time, sights in self._timeline.replay(start):
                self._mounts.step(self._world, time, sights)

    def _fuse(self, instant: Instant) -> Poses:
        if self._calibrator.solution:
            return self._in_world(instant)
        restarts = self._body.restarts
        self._body.observe(instant.time, instant.sights)
        self._body.step(instant.time, instant.sights)
        self._epoch += self._body.restarts - restarts
        return about_hips(self._poses(instant, self._body.tracker if self._believed else Tracker()))

    def _in_world(self, instant: Instant) -> Poses:
        self._mounts.step(self._world, instant.time, instant.sights)
        placed = not self._mounts.steering or (self._world.tracker.tracks["views"] >= 2).any()
        self._aimed = self._now if placed else min(self._aimed, self._now)
        self._calibrator.adrift = self._now - self._aimed > ADRIFT
        if self._probation:
            verdict = self._probation.verdict(instant.time, instant.sights, self._world)
            self._probation = self._probation if verdict is None else None
            if verdict is False:
                self._calibrator.solution = None
                self._adopt()
            if not verdict:
                return self._poses(instant, Tracker())
        return replace(self._poses(instant, self._world.tracker), cameras=self._mounts.cameras)

    def _poses(self, instant: Instant, tracker: Tracker) -> Poses:
        rows = supported(tracker.tracks)
        people, live = published(rows), (instant.captured, instant.waited)
        header = self._told(instant.time), self._epoch
        return Poses(*header, "world", *people, *live, None, stamps(instant.sights), shirts(rows))

    def _told(self, shared: float) -> float:
        """A shared time, counted from the first camera's first frame."""
        first, stream = next(iter(self._timeline.streams.items()))
        origin = stream.first if self._given.origin is None else self._given.origin
        return self._timeline.clocks.get(first, Clock()).own(shared) - origin
