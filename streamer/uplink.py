"""A camera node's end of the link to fusion: must-arrive for files, lossy for live feeds."""

import logging
import time
import uuid
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import zmq

from streamer.errors import PosecastError
from streamer.link import (
    MAX_BATCH,
    VERSION,
    Batch,
    Box,
    End,
    Hello,
    Hints,
    LinkMessage,
    Picture,
    Refusal,
    Welcome,
    pack,
    unpack,
)
from streamer.messages import Keypoints
from streamer.sockets import BACKLOG, REDIAL, close_socket, open_socket, waiting
from streamer.text import PARSE_ERRORS

HELLO_EVERY = 0.5  # seconds; also how soon a restarted fusion node learns of a live camera
ASK_EVERY = 0.02  # seconds between asking whether the other nodes are ready
CLOCK_SAMPLES = 16  # recent round trips, of which the quickest sets the clock
QUICK_ANSWER = 0.002  # seconds that a live camera pauses for an answer, to time it well
BATCH_WAIT = 0.2  # seconds that a file's frames wait for company; the progress bar's step
END_WAIT = 3.0  # seconds that a live camera waits for fusion to confirm the end
QUEUE = 8  # messages on their way out
GIVE_UP_MS = 3000  # that sent frames may go unacknowledged before a live camera dials again

log = logging.getLogger(__name__)


class _Uplink:
    live: bool
    feed, trouble = False, ""  # as in `Hello`
    watched = False  # as in `Welcome`

    def __init__(
        self, endpoint: str, camera: str, frames: int | None = None, keys: Path | None = None
    ) -> None:
        # An identity of its own lets fusion know this node again after a reconnection.
        identity = uuid.uuid4().hex.encode()
        redial = {**REDIAL, "tcp_maxrt": GIVE_UP_MS} if self.live else {}
        self._socket = open_socket(
            zmq.DEALER,
            endpoint,
            False,
            keys,
            routing_id=identity,
            immediate=1,
            sndhwm=QUEUE,
            **redial,
        )
        self._camera, self._frames = camera, frames
        self._trips: deque[tuple[float, float]] = deque(maxlen=CLOCK_SAMPLES)  # time taken, skew
        self._start: float | None = None
        self._greeted = 0.0
        self._confirmed = False
        self._hints: list[Box] = []

    def close(self) -> None:
        close_socket(self._socket)

    def _greet(self, patience: float) -> bool:
        """Say hello, and tell whether an answer came in time."""
        self._greeted = time.monotonic()
        who = VERSION, self._camera, self.live, not self._trips, self._frames
        hello = Hello(*who, time.time(), self.feed, self._start, self.trouble)
        return self._listen(patience if self._offer(hello, patience) else 0)

    def _offer(self, message: LinkMessage, patience: float = 0.0) -> bool:
        if not self._socket.poll(round(1000 * patience), zmq.POLLOUT):
            return False
        with suppress(zmq.Again):
            self._socket.send(pack(message), zmq.NOBLOCK)
            return True
        return False

    def _listen(self, patience: float) -> bool:
        answers = waiting(self._socket, patience, BACKLOG)
        for frames in answers:
            with suppress(*PARSE_ERRORS):
                self._take(unpack(frames[-1]))
        return bool(answers)

    def _take(self, answer: LinkMessage) -> None:
        if isinstance(answer, Refusal):
            raise PosecastError(f"fusion refuses camera {self._camera}: {answer.reason}")
        self._confirmed |= isinstance(answer, End)
        if isinstance(answer, Hints):
            self._hints = answer.boxes
        if isinstance(answer, Welcome):
            now = time.time()
            trip, skew = abs(now - answer.sent), answer.now - (answer.sent + now) / 2
            if any(abs(skew - s) > trip + t + QUICK_ANSWER for t, s in self._trips):
                self._trips.clear()  # one of the two clocks has been set
            self._trips.append((trip, skew))
            self._start, self.watched = answer.start or self._start, answer.watched

    def _join(self) -> None:
        if not self._greet(HELLO_EVERY):
            log.info("waiting for fusion")
            while not self._greet(HELLO_EVERY):
                pass


class FileUplink(_Uplink):
    """Every frame arrives, in order, or the run fails: sending waits while fusion is busy."""

    live = False

    def send_all(self, frames: Iterable[Keypoints]) -> None:
        self._join()
        batch: list[Keypoints] = []
        sent, since = 0, time.monotonic()
        for frame in frames:
            batch.append(frame)
            if len(batch) == MAX_BATCH or time.monotonic() - since > BATCH_WAIT:
                self._deliver(Batch.of(sent, batch))
                sent, since, batch = sent + len(batch), time.monotonic(), []
        if batch:
            self._deliver(Batch.of(sent, batch))
        while not self._confirmed:
            self._deliver(End(sent + len(batch)))
            self._listen(HELLO_EVERY)

    def _deliver(self, message: LinkMessage) -> None:
        while not self._offer(message, HELLO_EVERY):
            self._listen(0)
        self._listen(0)


class LiveUplink(_Uplink):
    """Never holds up the camera: a frame that cannot leave now is dropped."""

    live = True

    def join(self) -> float:
        """Wait for fusion, and a file for the other cameras. The run's time 0, as a Unix time."""
        self._join()
        if self._start is None:
            log.info("waiting for the other cameras")
        while self._start is None:
            time.sleep(ASK_EVERY)
            self._greet(HELLO_EVERY)
        for _ in range(3):  # the first answer may have queued while fusion was starting
            self._greet(ASK_EVERY)
        return self._start - self._skew()

    def send(self, number: int, frame: Keypoints, arrived: float) -> None:
        """Send the source's frame `number`, which reached this host at Unix time `arrived`."""
        self._offer(Batch.of(number, [replace(frame, captured=arrived + self._skew())]))

    def show(self, frame: Keypoints, jpeg: bytes) -> None:
        self._offer(Picture.of(frame, jpeg))

    def hints(self) -> list[Box]:
        """The newest since the last call."""
        self._listen(0)
        hints, self._hints = self._hints, []
        return hints

    def keep_in_touch(self) -> None:
        """Call this between frames, and while none come."""
        self._listen(0)
        if time.monotonic() - self._greeted > HELLO_EVERY:
            self._greet(QUICK_ANSWER)

    def end(self, frames: int) -> None:
        deadline = time.monotonic() + END_WAIT
        while not self._confirmed and time.monotonic() < deadline:
            self._offer(End(frames), HELLO_EVERY)
            self._listen(HELLO_EVERY)
            self.keep_in_touch()

    def _skew(self) -> float:
        """Fusion's clock minus ours, as NTP has it; 0 where a round trip can't tell."""
        trip, skew = min(self._trips, default=(0.0, 0.0))
        return skew if abs(skew) > trip / 2 else 0.0
