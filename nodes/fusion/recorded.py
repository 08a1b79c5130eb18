"""Fusion of recorded keypoints, in two passes: solve the rig, then fuse every instant with it."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from calibration.affine import LOOSEST, ODDEST, shared_joints, upright
from calibration.anatomy import LIMB_JOINTS
from calibration.camera import Camera
from calibration.factorization import FEWEST_JOINTS, reconstruct
from calibration.rig import Clock
from calibration.solution import Unsolved
from nodes.fusion import report
from nodes.fusion.feed import Feed
from nodes.fusion.given import Given
from nodes.fusion.hindsight import Hindsight
from nodes.fusion.stage import Body, Sights, World, about_hips, main_person
from nodes.fusion.survey import Era, Views, Walk, first_solution
from streamer.errors import PosecastError
from streamer.messages import Keypoints, Poses, Status

AGREED = (
    0.5  # of the instants with people in three views, on which views must agree to give body poses
)
ENOUGH = 1500  # such instants, to decide that


class Recorded:
    """`views` reads each camera's keypoints afresh. The first camera's frames are the instants."""

    def __init__(self, views: Views, given: Given) -> None:
        self._views, self._known = views, given.known(next(iter(views)))
        self._counts = {name: report.Count() for name in views}
        self._world = World()
        self._walk: Walk | None = None
        self._reasons: Mapping[str, str] = {}
        try:
            self._walk = Walk(views, first_solution(views, self._known))
        except Unsolved as failure:
            self._reasons = failure.args[0]
            if not self._shows_one_body():
                raise PosecastError(report.unsolved(self._reasons)) from None

    @property
    def cameras(self) -> dict[str, Camera]:
        """The rig as it stood at the end; empty if there are only body poses."""
        return dict(self._walk.solution.rig.cameras) if self._walk else {}

    def status(self) -> Status:
        if self._walk is None:
            return report.without_rig(self._counts, self._reasons, body=True)
        solution, totals = self._walk.solution, self._world.totals()
        used = {name for name, total in totals.items() if total[0]}
        left_out = {name: why for name, why in solution.left_out.items() if name not in used}
        return report.with_rig(self._counts, replace(solution, left_out=left_out), totals)

    def poses(self) -> Iterator[Poses]:
        """One message for each frame of the first camera."""
        self._world = World()
        return self._in_world(self._walk) if self._walk else self._about_body()

    def _in_world(self, walk: Walk) -> Iterator[Poses]:
        hindsight = Hindsight()
        for time, sights in self._instants(walk.eras()):
            self._world.step(time, sights)
            yield from hindsight.add(time, self._world.tracker)
        yield from hindsight.release()

    def _about_body(self) -> Iterator[Poses]:
        if picture := self._picture():
            yield picture
            return
        hindsight, body, epochs = Hindsight(), Body(), 0
        for time, sights in self._instants():
            body.step(time, sights)
            if body.restarts != epochs:
                yield from (replace(about_hips(p), epoch=epochs) for p in hindsight.release())
                hindsight, epochs = Hindsight(), body.restarts
            yield from (
                replace(about_hips(p), epoch=epochs) for p in hindsight.add(time, body.tracker)
            )
        yield from (replace(about_hips(p), epoch=epochs) for p in hindsight.release())

    def _instants(self, eras: Sequence[Era] = ()) -> Iterator[tuple[float, Sights]]:
        """Each instant's time from the first, and what every camera shows then."""
        self._counts = {name: report.Count() for name in self._views}
        sources = {name: self._counted(name) for name in self._views}
        feeds, coming = {name: Feed() for name in sources}, list(reversed(eras))
        clocks = {name: Clock(self._known.offset(name)) for name in sources}
        first, origin = self._known.first, None
        for frame in self._views[first]():
            while coming and coming[-1].start <= clocks[first].shared(frame.time):
                rig = coming.pop().rig
                clocks |= rig.clocks
                self._world.use(rig.cameras)
            time, sights = clocks[first].shared(frame.time), {}
            for name, feed in feeds.items():
                own = clocks[name].own(time)
                while not feed.reaches(own) and (arrived := next(sources[name], None)):
                    feed.add(arrived, own)
                if sight := feed.at(own):
                    sights[name] = sight
            origin = frame.time if origin is None else origin
            yield frame.time - origin, sights
        for source in sources.values():
            deque(source, maxlen=0)  # so that its frames are counted

    def _counted(self, name: str) -> Iterator[Keypoints]:
        for frame in self._views[name]():
            self._counts[name].add(frame)
            yield frame

    def _shows_one_body(self) -> bool:
        """Whether the views agree on one person, for most of the time that they show one."""
        if self._known.cameras:
            return False
        if self._picture():
            return True
        body, agreed, shown = Body(), 0, 0
        for time, sights in self._instants():
            body.step(time, sights)
            agreed += body.proven
            shown += sum(len(sight.points) > 0 for sight in sights.values()) >= 3
            if shown == ENOUGH:
                break
        return agreed > AGREED * shown

    def _picture(self) -> Poses | None:
        """The pose in single pictures of one instant, if that is what the views are."""
        frames = [list(islice(read(), 2)) for read in self._views.values()]
        people = [main_person(only[0].points) for only in frames if len(only) == 1]
        views = np.array([person for person in people if person is not None])
        if (
            len(frames[0]) > 1
            or len(views) < 3
            or shared_joints(views)[LIMB_JOINTS].sum() < FEWEST_JOINTS
        ):
            return None
        pose = reconstruct(views)
        if pose.error > 1.5 * LOOSEST or pose.implausibility > ODDEST:
            return None
        deque(self._instants(), maxlen=0)
        xyz = pose.xyz[None] @ upright(pose.xyz[None]).T
        score = np.isfinite(xyz[..., 0]) * np.minimum(views[..., 2], 1).mean(0)
        return Poses(0.0, 0, "body", np.zeros(1, int), xyz, score)
