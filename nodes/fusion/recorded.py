"""Fusion of recorded keypoints, in two passes: solve the rig, then fuse every instant with it."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from calibration.camera import Camera
from calibration.rig import Clock
from calibration.solution import Unsolved
from nodes.fusion import report
from nodes.fusion.body import Body, about_hips, in_pictures, previewed
from nodes.fusion.feed import Feed, sights_at, stamps
from nodes.fusion.foresight import aimed
from nodes.fusion.given import Given
from nodes.fusion.hindsight import Hindsight
from nodes.fusion.survey import Era, Views, Walk, first_solution, offsets_by_motion
from nodes.fusion.world import Mounts, Sights, World
from streamer.errors import PosecastError
from streamer.messages import Keypoints, Poses, Status
from streamer.skeleton import JOINTS

AGREED = 0.5  # of the instants with people in three views, on which they must agree on one body
ENOUGH = 1500  # such instants, to decide that
STILLS = "single pictures give a pose only if three show one person at one instant, and no rig"
NOBODY = np.zeros(0, int), np.zeros((0, len(JOINTS), 3)), np.zeros((0, len(JOINTS)))


class Recorded:
    """`views` reads each camera's keypoints afresh. The first camera's frames are the instants."""

    def __init__(self, views: Views, given: Given) -> None:
        self._views, self._known = views, given.known(next(iter(views)))
        self._origin = given.origin
        self._counts = {name: report.Count() for name in views}
        self._world, self._mounts = World(), Mounts()
        self._walk: Walk | None = None
        self._reasons: Mapping[str, str] = {}
        try:
            self._walk = Walk(views, first_solution(views, self._known))
        except Unsolved as failure:
            self._reasons = dict.fromkeys(views, STILLS) if self._pictures() else failure.args[0]
            framed = self._known.cameras or self._known.ground
            if framed or not (in_pictures(self._pictures()) or self._shows_one_body()):
                raise PosecastError(report.unsolved(self._reasons)) from None

    @property
    def cameras(self) -> dict[str, Camera]:
        """The rig as it stood at the end; empty if there are only body poses."""
        return {**self._walk.solution.rig.cameras, **self._mounts.cameras} if self._walk else {}

    def status(self) -> Status:
        if self._walk is None:
            return report.without_rig(self._counts, self._reasons, True, self._known)
        solution, totals = self._walk.solution, self._world.totals()
        used = {name for name, total in totals.items() if total[0]}
        left_out = {name: why for name, why in solution.left_out.items() if name not in used}
        return report.with_rig(
            self._counts, replace(solution, left_out=left_out), totals, self._mounts.moving
        )

    def poses(self) -> Iterator[Poses]:
        """One message for each frame of the first camera."""
        self._world, self._mounts = World(), Mounts()
        return self._in_world(self._walk) if self._walk else self._about_body()

    def _in_world(self, walk: Walk) -> Iterator[Poses]:
        hindsight = Hindsight()
        for time, sights, cameras in aimed(self._instants(walk.eras()), self._mounts):
            self._world.use(cameras)
            self._world.step(time, sights)
            instant = Poses(time, 0, "world", *NOBODY, cameras=cameras, stamps=stamps(sights))
            yield from hindsight.add(instant, self._world.tracker)
        yield from hindsight.release()

    def _about_body(self) -> Iterator[Poses]:
        if picture := in_pictures(self._pictures()):
            deque(self._instants(), maxlen=0)  # so that the frames are counted
            yield picture
            return
        hindsight, body, epoch = Hindsight(), Body(), 0
        for time, sights in previewed(self._instants(), body):
            if body.restarts != epoch:
                yield from map(about_hips, hindsight.release())
                hindsight, epoch = Hindsight(), body.restarts
            body.step(time, sights)
            instant = Poses(time, epoch, "body", *NOBODY, stamps=stamps(sights))
            yield from map(about_hips, hindsight.add(instant, body.tracker))
        yield from map(about_hips, hindsight.release())

    def _instants(self, eras: Sequence[Era] = ()) -> Iterator[tuple[float, Sights]]:
        """Each instant's time from the first, and what every camera shows then."""
        self._counts = {name: report.Count() for name in self._views}
        sources = {name: self._counted(name) for name in self._views}
        feeds, coming = {name: Feed() for name in sources}, list(reversed(eras))
        clocks = {name: Clock(self._known.offset(name)) for name in sources}
        first, origin = self._known.first, self._origin
        for frame in sources[first]:
            while coming and coming[-1].start <= clocks[first].shared(frame.time):
                era = coming.pop()
                clocks |= era.rig.clocks
                self._mounts.use(era.rig.cameras, era.absent, era.anchors, era.size)
            time = clocks[first].shared(frame.time)
            feeds[first].add(frame, frame.time)
            for name, feed in feeds.items():
                own = clocks[name].own(time)
                while not feed.reaches(own) and (arrived := next(sources[name], None)):
                    feed.add(arrived, own)
            origin = frame.time if origin is None else origin
            yield frame.time - origin, sights_at(feeds, clocks, time)
        for source in sources.values():
            deque(source, maxlen=0)  # so that its frames are counted

    def _counted(self, name: str) -> Iterator[Keypoints]:
        for frame in self._views[name]():
            self._counts[name].add(frame)
            yield frame

    def _shows_one_body(self) -> bool:
        """Whether the views agree on one person, at their likeliest offsets, most of the time."""
        offsets = offsets_by_motion(self._views, self._known)
        self._known = replace(self._known, rough_offsets=offsets)
        body, agreed, shown = Body(), 0, 0
        for time, sights in self._instants():
            body.observe(time, sights)
            agreed += body.proven
            shown += sum(len(sight.points) > 0 for sight in sights.values()) >= 3
            if shown == ENOUGH:
                break
        return agreed > AGREED * shown

    def _pictures(self) -> list[Keypoints]:
        """The views' only frames, if they are single pictures."""
        frames = [list(islice(read(), 2)) for read in self._views.values()]
        return [only[0] for only in frames] if {*map(len, frames)} == {1} else []
