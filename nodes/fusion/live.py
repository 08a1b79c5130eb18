"""Live fusion: keypoints in, poses out. It knows no socket and reads no clock."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from calibration.camera import Camera
from calibration.compiled import kernel
from calibration.known import Known
from calibration.rig import Clock
from nodes.fusion import report
from nodes.fusion.calibrator import Calibrator
from nodes.fusion.given import Given
from nodes.fusion.body import Body, about_hips
from nodes.fusion.world import Mounts, World
from nodes.fusion.timeline import Instant, Timeline
from nodes.fusion.tracker import CONFIRMED, Tracker
from nodes.fusion.warmup import warm_up
from streamer.messages import Keypoints, Poses, Status
from streamer.skeleton import JOINTS

MAX_WAIT = 5.0  # seconds: as far as clocks are searched. Only a feed that lags is waited for
ALONE = 0.5  # seconds for which one view may carry a person
HIDDEN = 0.2  # seconds for which a person whom no view shows is carried on
UNSEEN = 0.5  # seconds for which a joint that no view shows is carried on
ADRIFT = 5.0  # seconds without anybody in two moving views, after which the rig is solved afresh
LOST = "it has been cut away from, or its aim is lost"
_JOINTS = len(JOINTS)


class Fusion:
    """`cameras` are the expected names, the first of which sets the time; others may join.

    Calibration runs on `executor`, or without one, inside `push` and `poll`.
    """

    def __init__(
        self,
        given: Given,
        cameras: Sequence[str] = (),
        max_wait: float = MAX_WAIT,
        executor: Executor | None = None,
    ) -> None:
        warm_up()
        _published(Tracker().tracks)
        self._given, self._timeline = given, Timeline(list(cameras), max_wait)
        self._calibrator = Calibrator(executor)
        self._world, self._mounts, self._body = World(), Mounts(), Body()
        self._aimed = -np.inf  # when two cameras last had a known aim
        self._worlds, self._epoch, self._restarts = 0, 0, 0
        self._now = -np.inf

    @property
    def cameras(self) -> dict[str, Camera]:
        solution = self._calibrator.solution
        return {**solution.rig.cameras, **self._mounts.cameras} if solution else {}

    def status(self) -> Status:
        counts = {name: stream.count for name, stream in self._timeline.streams.items()}
        if solution := self._calibrator.solution:
            lost = {n: LOST for n in self._mounts.moving if n not in self._mounts.cameras}
            left_out = {
                n: why for n, why in solution.left_out.items() if n not in self._mounts.moving
            }
            solution = replace(solution, left_out=left_out | lost)
            return report.with_rig(counts, solution, self._world.totals(), self._mounts.moving)
        return report.without_rig(counts, self._calibrator.reasons, self._believed)

    def push(self, keypoints: Keypoints) -> list[Poses]:
        """Take one camera's next frame, and return the instants that are ready."""
        if keypoints.captured is None:
            raise ValueError("live keypoints need `captured`")
        stream = self._timeline.add(keypoints, keypoints.captured)
        if stream.count.frames == 1:
            self._adopt()
        self._timeline.schedule(keypoints.camera)
        return self.poll(keypoints.captured)

    def poll(self, now: float) -> list[Poses]:
        """The instants whose wait is over by `now`, on the clock of `captured`."""
        self._now = now = max(now, self._now)
        if not self._timeline.clocks:
            return []
        poses = [self._fuse(instant) for instant in self._timeline.ready(now)]
        if self._calibrator.poll(
            now, lambda seconds: self._timeline.recent(seconds, now), self._known
        ):
            self._adopt()
        return poses

    def flush(self) -> list[Poses]:
        """Every instant that still waits."""
        return [self._fuse(instant) for instant in self._timeline.ready(self._now, flush=True)]

    @property
    def _believed(self) -> bool:
        """Whether to publish body poses. Once calibration has failed, likeness is not enough."""
        return self._body.proven if self._calibrator.reasons else self._body.agreed

    def _known(self) -> Known:
        first = next(iter(self._timeline.streams))
        rough = {**self._timeline.arrival_offsets(first), **self._given.rough_offsets}
        return replace(self._given, rough_offsets=rough).known(first)

    def _adopt(self) -> None:
        """Go on with the newest solution, or while there is none, with the expected clocks."""
        known, streams = self._known(), self._timeline.streams
        clocks = {
            name: Clock(known.offset(name)) for name, stream in streams.items() if stream.past
        }
        solution = self._calibrator.solution
        if solution is None:
            self._timeline.clocks = clocks
            return
        self._timeline.clocks = {
            known.first: clocks.get(known.first, Clock()),
            **solution.rig.clocks,
        }
        fresh = self._worlds != self._calibrator.worlds
        if fresh:
            self._world, self._mounts, self._aimed = World(), Mounts(), self._now
            self._worlds, self._epoch = self._calibrator.worlds, self._epoch + 1
        self._mounts.use(
            solution.rig.cameras, solution.left_out, solution.anchors, not known.cameras
        )
        blind = [
            solution.rig.clocks[n].shared(a.time)
            for n, a in solution.anchors.items()
            if a.background is None
        ]
        if fresh and blind:  # catch up with what such cameras did while they were being solved
            for time, sights in self._timeline.replay(min(blind)):
                self._mounts.step(self._world, time, sights)

    def _fuse(self, instant: Instant) -> Poses:
        if self._calibrator.solution:
            self._mounts.step(self._world, instant.time, instant.sights)
            if not self._mounts.steering or (self._world.tracker.tracks["views"] >= 2).any():
                self._aimed = self._now
            self._calibrator.adrift = self._now - self._aimed > ADRIFT
            return replace(self._poses(instant, self._world.tracker), cameras=self._mounts.cameras)
        self._body.observe(instant.time, instant.sights)
        self._body.step(instant.time, instant.sights)
        self._epoch += self._body.restarts - self._restarts
        self._restarts = self._body.restarts
        return about_hips(self._poses(instant, self._body.tracker if self._believed else Tracker()))

    def _poses(self, instant: Instant, tracker: Tracker) -> Poses:
        first, stream = next(iter(self._timeline.streams.items()))
        time = self._timeline.clocks.get(first, Clock()).own(instant.time) - stream.first
        people = _published(tracker.tracks)
        return Poses(time, self._epoch, "world", *people, instant.captured, instant.waited)


@kernel
def _supported(track: np.void) -> bool:
    return track["hits"] >= CONFIRMED and track["unplaced"] <= ALONE and track["hidden"] <= HIDDEN


@kernel
def _published(tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ids, joints and scores of the people whom the views support."""
    shown = [n for n in range(len(tracks)) if _supported(tracks[n])]
    ids, score = np.empty(len(shown), np.int64), np.empty((len(shown), _JOINTS))
    xyz = np.full((len(shown), _JOINTS, 3), np.nan)
    for n, row in enumerate(shown):
        track = tracks[row]
        ids[n] = track["id"]
        for j in range(_JOINTS):
            score[n, j] = track["score"][j]
            for k in range(3 * (track["unseen"][j] <= UNSEEN)):
                xyz[n, j, k] = track["pose"][j, k]
    return ids, xyz, score
