"""Where fusion's results go: subscribers, recordings, the calibration file and the tally."""

import logging
import math
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import msgspec

from nodes.options import Options
from streamer.avatars import Puppeteer
from streamer.errors import PosecastError
from streamer.keypoints import keypoints_line, keypoints_stem
from streamer.messages import Cameras, Keypoints, Poses, Preview, Status
from streamer.recording import Recorder, to_line
from streamer.sockets import Publisher
from streamer.wire import Message, to_map

if TYPE_CHECKING:
    from calibration.camera import Camera

REPEAT = 1.0  # seconds between `cameras` messages that say the same

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    """What came of a run, or has so far."""

    live: bool = False
    unrepeatable: bool = False  # it had real feeds, or took over from an earlier node
    status: Status = field(default_factory=lambda: Status("waiting", "none"))
    calibrated: bool = False
    instants: int = 0
    with_people: int = 0  # instants
    people: int = 0  # summed over the instants
    invalid_messages: int = 0
    unrecorded: int = 0  # live only: lines that could not be written
    recording_fault: str = ""  # why the last of them could not


class Outlet:
    def __init__(self, options: Options, stack: ExitStack, viewer: str | None = None) -> None:
        """`stack` closes what this opens. `viewer` is as in `FusionJob`."""
        self.outcome = Outcome()
        self._options, self._stack = options, stack
        self._cameras: Cameras | None = None  # as last sent
        self._puppeteer = Puppeteer()
        self._publisher = None
        if options.publish:
            publisher = Publisher(options.publish, options.keys)
            self._publisher = stack.enter_context(closing(publisher))
            log.info("publishing at %s", publisher.endpoint)
            if viewer:
                publisher.also_at(viewer)
        elif viewer:
            self._publisher = stack.enter_context(closing(Publisher(viewer)))
        self._recorders = [stack.enter_context(closing(Recorder(path))) for path in options.out]
        self._keypoints: dict[str, tuple[Recorder, float]] = {}  # with the last time in each

    def wait_for_subscribers(self) -> None:
        if self._publisher:
            self._publisher.wait_for_subscribers()

    def welcome(self) -> None:
        """Repeat the rig and the status if a subscriber has joined."""
        if self._publisher and self._publisher.joined():
            self._publisher.send(to_map(self.outcome.status))
            if self._cameras:
                self._publisher.send(to_map(self._cameras))

    def wanted(self, topic: str) -> bool:
        """Whether a subscriber has asked for a topic that is sent only on request."""
        return self._publisher is not None and self._publisher.wanted(topic)

    def show(self, preview: Preview) -> None:
        if self._publisher:
            self._publisher.send(to_map(preview))

    def send(self, *messages: Message) -> None:
        for message in messages:
            if isinstance(message, Status):
                message = self.outcome.status = self._with_faults(message)
            fields = to_map(message)
            if self._publisher:
                self._publisher.send(fields)
            for recorder in self._recorders:
                self._record(recorder, to_line(fields))
            if isinstance(message, Poses):
                self.outcome.instants += 1
                self.outcome.with_people += len(message.ids) > 0
                self.outcome.people += len(message.ids)
                self._send_cameras(message)
                self._send_avatars(message)

    def keep(self, frame: Keypoints) -> None:
        """Add a frame to its camera's keypoints file, if those were asked for."""
        if not self._options.save_keypoints:
            return
        try:
            recorder, last = self._keypoints.get(frame.camera) or self._open(frame.camera)
        except PosecastError as error:
            return self._failed(error)
        self._keypoints[frame.camera] = recorder, max(last, frame.time)
        if frame.time > last:  # as in every keypoints file
            self._record(recorder, keypoints_line(frame))

    def finish(self, status: Status, cameras: Mapping[str, "Camera"]) -> None:
        from calibration.files import write_calibration

        self.send(status)
        self.outcome.calibrated = bool(cameras)
        if (path := self._options.save_calibration) and cameras:
            offsets = {name: float(camera.offset) for name, camera in status.cameras.items()}
            write_calibration(path, cameras, {"trust": status.trust, "offsets": offsets})

    def _open(self, camera: str) -> tuple[Recorder, float]:
        assert self._options.save_keypoints
        path = self._options.save_keypoints / f"{keypoints_stem(camera)}.jsonl"
        recorder = self._stack.enter_context(closing(Recorder(path)))
        earlier = recorder.last_line
        return recorder, msgspec.json.decode(earlier)["time"] if earlier else -math.inf

    def _record(self, recorder: Recorder, line: bytes) -> None:
        try:
            recorder.write(line)
        except PosecastError as error:
            self._failed(error)

    def _failed(self, error: PosecastError) -> None:
        """A full disk ends a run on files, but must not take live poses off the air."""
        if not self.outcome.live:
            raise error
        if not self.outcome.unrecorded:
            log.warning("%s; going on, and recording again once there is room", error)
        self.outcome.unrecorded += 1
        self.outcome.recording_fault = str(error)

    def _with_faults(self, status: Status) -> Status:
        lost = f"The recordings lack {self.outcome.unrecorded} lines that could not be written."
        return (
            replace(status, reasons=[*status.reasons, lost]) if self.outcome.unrecorded else status
        )

    def _send_avatars(self, poses: Poses) -> None:
        if self._publisher and self.wanted("avatars"):
            self._publisher.send(to_map(self._puppeteer.push(poses)))

    def _send_cameras(self, poses: Poses) -> None:
        """After the poses of every instant at which a camera changed, and now and then besides."""
        last = self._cameras
        fresh = last and last.cameras is poses.cameras and 0 <= poses.time - last.time < REPEAT
        if poses.cameras is not None and not fresh:
            self._cameras = Cameras(poses.time, poses.epoch, poses.cameras, poses.stamps)
            self.send(self._cameras)
