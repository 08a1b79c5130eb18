"""Live instants: when they are, and when to stop waiting for the views of one."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from calibration.footage import Clip
from calibration.rig import Clock
from nodes.fusion.feed import Feed, clip, sights_at
from nodes.fusion.report import Count
from streamer.messages import Keypoints

MOST_FRAMES = 4000  # that are kept of one camera: over 30 s at 120 frames a second
SILENT = 0.3  # seconds without a frame, or three of its periods, after which a camera is away
JUMP = 2.0  # seconds by which a camera's time may outrun its frames' arrival before it has jumped
TOGETHER = 0.15  # seconds: feeds that start this close are expected to have no offset


class Instant(NamedTuple):
    time: float  # shared
    sights: dict[str, Keypoints]
    captured: float
    waited: float


class Mark(NamedTuple):
    """Where a camera's time stood."""

    first: float
    shift: float
    time: float
    arrived: float


class Stream:
    """One camera's frames, on a time of its own that never jumps."""

    def __init__(self) -> None:
        self.feed, self.count = Feed(MOST_FRAMES), Count()
        self.past: deque[Keypoints] = deque(maxlen=MOST_FRAMES)
        self.origin = float("inf")  # when its time 0 arrived, going by its promptest frame
        self.first = 0.0  # the time of its first frame
        self.arrived, self._period, self._shift = -float("inf"), 0.04, 0.0
        self.mark: Mark | None = None  # of its last frame, which may be from before a restart

    def resume(self, mark: Mark) -> None:
        self.mark, self.first, self._shift = mark, mark.first, mark.shift

    def add(self, frame: Keypoints, now: float) -> None:
        if self.mark:
            step, elapsed = frame.time + self._shift - self.mark.time, now - self.mark.arrived
            if step <= 0 or abs(step - elapsed) > JUMP:  # it restarted, or wrapped
                self._shift += max(elapsed, 1e-3) - step
            self._period += (min(max(elapsed, 0.0), 1.0) - self._period) / 10
        else:
            self.first = frame.time
        self.mark = Mark(self.first, self._shift, frame.time + self._shift, now)
        if self._shift:
            frame = replace(frame, time=frame.time + self._shift)
        self.origin, self.arrived = min(self.origin, now - frame.time), now
        self.feed.add(frame)
        self.past.append(frame)
        self.count.add(frame)

    def since(self, time: float) -> list[Keypoints]:
        """The frames that arrived after a time, at the picture's present size."""
        newest = takewhile(lambda frame: (frame.captured or 0.0) > time, reversed(self.past))
        return [frame for frame in newest if frame.size == self.past[-1].size][::-1]

    def away(self, now: float) -> bool:
        return now - self.arrived > max(SILENT, 3 * self._period)


class Timeline:
    """The instants are the frames of the first camera, or while it is away, of the next."""

    def __init__(self, names: list[str], max_wait: float) -> None:
        self.streams = {name: Stream() for name in names}
        self.clocks: Mapping[str, Clock] = {}  # of the cameras that an instant waits for
        self._max_wait, self._last = max_wait, -float("inf")
        self._waiting: deque[tuple[str, float, float]] = deque(maxlen=MOST_FRAMES)

    def add(self, frame: Keypoints, now: float) -> Stream:
        if frame.camera not in self.streams:
            self.streams[frame.camera] = Stream()
        self.streams[frame.camera].add(frame, now)
        return self.streams[frame.camera]

    def marks(self) -> dict[str, Mark | None]:
        return {name: stream.mark for name, stream in self.streams.items()}

    def resume(self, names: list[str], marks: Mapping[str, Mark], placed: list[str]) -> None:
        """Go on from the `marks` of an earlier run, with its `placed` cameras among ours."""
        self.streams = {name: Stream() for name in [*names, *placed]}
        for name in marks.keys() & self.streams.keys():
            self.streams[name].resume(marks[name])

    def schedule(self, name: str) -> None:
        """Make an instant of a camera's newest frame, if that camera leads."""
        now, time = self.streams[name].arrived, self.streams[name].past[-1].time
        present = (n for n, s in self.streams.items() if n in self.clocks and not s.away(now))
        if next(present, None) == name:
            self._waiting.append((name, time, now))

    def ready(self, now: float, flush: bool = False) -> Iterator[Instant]:
        """The instants that have all the views that they are going to get."""
        while self._waiting:
            name, own, arrived = self._waiting[0]
            time = self.clocks[name].shared(own) if name in self.clocks else self._last
            if (
                not flush
                and time > self._last
                and any(self._awaited(n, time, arrived, now) for n in self.clocks)
            ):
                return
            self._waiting.popleft()
            if time > self._last + 1e-4:
                self._last = time
                sights = sights_at(
                    {n: self.streams[n].feed for n in self.clocks}, self.clocks, time
                )
                captured = max(
                    (sight.captured or arrived for sight in sights.values()), default=arrived
                )
                yield Instant(time, sights, captured, max(now - arrived, 0.0))

    def _awaited(self, name: str, time: float, arrived: float, now: float) -> bool:
        """Whether a camera's view of an instant is yet to come, and should come in time."""
        stream, own = self.streams[name], self.clocks[name].own(time)
        if stream.feed.reaches(own) or stream.away(now):
            return False
        return max(stream.arrived + own - stream.past[-1].time, now) <= arrived + self._max_wait

    def replay(self, start: float) -> Iterator[tuple[float, dict[str, Keypoints]]]:
        """The instants from a shared time up to the last one given, as the clocks now have them."""
        feeds = {name: Feed() for name in self.clocks}
        for name, feed in feeds.items():
            feed.frames.extend(self.streams[name].past)
        first = next(name for name, feed in feeds.items() if feed.frames)
        for time in [self.clocks[first].shared(frame.time) for frame in feeds[first].frames]:
            if start - 1e-4 <= time <= self._last:
                yield time, sights_at(feeds, self.clocks, time)

    def arrival_offsets(self, first: str) -> dict[str, float]:
        """Each camera's offset from the first, if all frames took equally long to arrive."""
        origins = {name: stream.origin for name, stream in self.streams.items() if stream.past}
        base = origins.get(first, min(origins.values(), default=0.0))
        return {
            n: origin - base if abs(origin - base) > TOGETHER else 0.0
            for n, origin in origins.items()
        }

    def recent(self, seconds: float, now: float) -> dict[str, Clip]:
        """The last `seconds` of each camera; more of those whose view of an instant comes first."""
        ends = {
            n: c.shared(self.streams[n].past[-1].time)
            for n, c in self.clocks.items()
            if not self.streams[n].away(now)
        }
        clips = {}
        for name, stream in self.streams.items():
            lead = min(ends[name] - min(ends.values()), self._max_wait) if name in ends else 0.0
            if frames := stream.since(now - seconds - lead):
                clips[name] = clip(frames)
        return clips
