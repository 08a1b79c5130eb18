"""Publishing a recording again, at its own pace."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from nodes import processes
from nodes.options import Options
from streamer.avatars import Puppeteer
from streamer.errors import PosecastError
from streamer.keypoints import is_recording
from streamer.lines import Line, Lines
from streamer.messages import Cameras, Poses, Status
from streamer.recording import read_recording
from streamer.sockets import Publisher
from streamer.text import PARSE_ERRORS
from streamer.wire import Message, from_json, to_map

TICK = 0.02  # seconds between looks for new subscribers and for Ctrl-C
LEAD = 0.3  # seconds in which subscribers who are already dialling get through
RUN_UP = 2.0  # seconds before the start in which the cameras and a live status are told
GAP = 2.0  # seconds without an instant; a longer wait is cut to this
LATE = 0.5  # seconds behind at which the pace is taken up afresh, rather than in a burst
SEAM = 0.04  # seconds between one lap and the next
STATUS_EVERY = 1.0  # seconds, as when live
UNTOLD = Status("waiting", "none", ["The recording holds no status."])

log = logging.getLogger(__name__)


def play(recording: Path, options: Options, speed: float, loop: bool, wait: bool) -> None:
    """From `options.start` to the end, or to Ctrl-C."""
    assert options.publish
    tape = _Tape(recording, options.start)
    with ExitStack() as stack:
        publisher = stack.enter_context(closing(Publisher(options.publish, options.keys)))
        stop = stack.enter_context(processes.stopping_gently())
        log.info("publishing at %s%s", publisher.endpoint, ", once somebody subscribes" * wait)
        while wait and not (stop.asked or publisher.joined()):
            time.sleep(TICK)
        if not tape.live:
            publisher.wait_for_subscribers()
        _Player(publisher, tape.status, stop).play(tape.laps(loop), speed)


class _Tape:
    """A recording from some time on, which is the time that the viewer shows."""

    def __init__(self, path: Path, start: float) -> None:
        if not is_recording(path):
            raise PosecastError(f"{path}: not a recording; `posecast run --out` writes one")
        next(read_recording(path), None)  # for its words on a file that is wrong from the start
        self._lines = lines = Lines(path)
        self._start = max(start, lines.start) if start else lines.start
        if self._start > lines.end:
            raise PosecastError(f"--start is {start:g} s, but {path} ends at {lines.end:g} s")
        last = {line.topic: self._parsed(line) for _, line in lines.since(lines.end)}
        poses, status = last.get("poses"), last.get("status")
        self.live = isinstance(poses, Poses) and poses.captured is not None
        # A run on files tells its status only at the end, and it holds from the start.
        self.status = status if isinstance(status, Status) and not self.live else None

    def laps(self, loop: bool) -> Iterator[tuple[float, Message]]:
        """Each message with the seconds since the one before. Each lap has new epochs."""
        shift, fresh = 0, 0
        while True:
            last = None
            for position, message in self._lap():
                if isinstance(message, Poses | Cameras):
                    message = replace(message, epoch=message.epoch + shift)
                    fresh = max(fresh, message.epoch + 1)
                yield SEAM if last is None else min(position - last, GAP), message
                last = position
            if not loop or last is None:
                return
            shift = fresh

    def _lap(self) -> Iterator[tuple[float, Message]]:
        """It opens with the last status and cameras from before its start."""
        earlier: dict[str | None, Line] = {}
        for position, line in self._lines.since(self._start - RUN_UP):
            if position < self._start:
                earlier[line.topic] = line
                continue
            opening = [earlier.pop(topic) for topic in ("status", "cameras") if topic in earlier]
            yield from ((position, self._parsed(own)) for own in (*opening, line))

    def _parsed(self, line: Line) -> Message:
        try:
            if (message := from_json(line.text)) is None:
                raise ValueError("its topic is not one of posecast's")
        except PARSE_ERRORS as error:
            raise self._lines.damaged(line, error) from None
        return message


class _Player:
    def __init__(self, publisher: Publisher, status: Status | None, stop: processes.Stop) -> None:
        self._publisher, self._stop, self._puppeteer = publisher, stop, Puppeteer()
        self._status = status
        self._cameras: Cameras | None = None
        self._told = -math.inf  # when the status was last sent

    def play(self, messages: Iterator[tuple[float, Message]], speed: float) -> None:
        """As with a run, subscribers outlast one that is stopped, and go on when another starts."""
        due = time.monotonic() + LEAD
        for pause, message in messages:
            due += pause / speed
            due = time.monotonic() if time.monotonic() > due + LATE else due
            self._idle(due)
            if self._stop.asked:
                return
            self._send(message)
        self._publisher.send(to_map(replace(self._status or UNTOLD, ended=True)))

    def _idle(self, until: float) -> None:
        while not self._stop.asked:
            joined = self._publisher.joined()
            if joined or time.monotonic() > self._told + STATUS_EVERY:
                self._tell()
            if joined and self._cameras:
                self._publisher.send(to_map(self._cameras))
            if (left := until - time.monotonic()) <= 0:
                return
            time.sleep(min(left, TICK))

    def _send(self, message: Message) -> None:
        if isinstance(message, Status):
            self._status = message
            return None if message.ended else self._tell()
        if isinstance(message, Cameras):
            self._cameras = message
        if isinstance(message, Poses) and message.captured is not None:
            message = replace(message, captured=time.time())
        self._publisher.send(to_map(message))
        if isinstance(message, Poses) and self._publisher.wanted("avatars"):
            self._publisher.send(to_map(self._puppeteer.push(message)))

    def _tell(self) -> None:
        self._told = time.monotonic()
        if self._status:
            self._publisher.send(to_map(replace(self._status, ended=False)))
