"""Where fusion's results go: subscribers, recordings, the calibration file and the tally."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nodes.options import Options
from streamer.messages import Cameras, Poses, Status
from streamer.recording import Recorder
from streamer.sockets import Publisher
from streamer.wire import Message, to_map

if TYPE_CHECKING:
    from calibration.camera import Camera

REPEAT = 1.0  # seconds between `cameras` messages that say the same, for subscribers who come late

log = logging.getLogger(__name__)


@dataclass
class Outcome:
    """What came of a run."""

    live: bool = False
    status: Status = field(default_factory=lambda: Status("waiting", "none"))
    calibrated: bool = False
    instants: int = 0
    with_people: int = 0  # instants
    people: int = 0  # summed over the instants
    invalid_messages: int = 0


class Outlet:
    def __init__(self, options: Options, stack: ExitStack) -> None:
        """`stack` closes what this opens."""
        self.outcome = Outcome()
        self._rig_file = options.save_calibration
        self._cameras: Cameras | None = None  # as last sent
        self._publisher = None
        if options.publish:
            self._publisher = stack.enter_context(closing(Publisher(options.publish)))
            log.info("publishing at %s", self._publisher.endpoint)
        self._recorders = [stack.enter_context(closing(Recorder(path))) for path in options.out]

    def wait_for_subscribers(self) -> None:
        if self._publisher:
            self._publisher.wait_for_subscribers()

    def send(self, *messages: Message) -> None:
        for message in messages:
            fields = to_map(message)
            if self._publisher:
                self._publisher.send(fields)
            for recorder in self._recorders:
                recorder.send(fields)
            if isinstance(message, Poses):
                self.outcome.instants += 1
                self.outcome.with_people += len(message.ids) > 0
                self.outcome.people += len(message.ids)
                self._send_cameras(message)

    def _send_cameras(self, poses: Poses) -> None:
        """After the poses of every instant at which a camera changed, and now and then besides."""
        last = self._cameras
        fresh = last and last.cameras is poses.cameras and 0 <= poses.time - last.time < REPEAT
        if poses.cameras is not None and not fresh:
            self._cameras = Cameras(poses.time, poses.epoch, poses.cameras, poses.stamps)
            self.send(self._cameras)

    def finish(self, status: Status, cameras: Mapping[str, "Camera"]) -> None:
        from calibration.files import write_calibration

        self.send(status)
        self.outcome.status, self.outcome.calibrated = status, bool(cameras)
        if self._rig_file and cameras:
            offsets = {name: float(camera.offset) for name, camera in status.cameras.items()}
            write_calibration(self._rig_file, cameras, {"trust": status.trust, "offsets": offsets})
