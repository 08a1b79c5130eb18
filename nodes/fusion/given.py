"""What the user tells fusion. All of it is optional."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from calibration.camera import Camera
from calibration.ground_points import GroundPoint
from calibration.known import Known


@dataclass(frozen=True)
class Given:
    cameras: Mapping[str, Camera] = field(default_factory=dict)  # a known rig, at any resolution
    offsets: Mapping[str, float] = field(default_factory=dict)  # seconds to add to a camera's time
    rough_offsets: Mapping[str, float] = field(default_factory=dict)  # from audio or timecode
    max_offset: float = 5.0  # seconds to search on either side of a rough offset, or of 0
    height: float | None = None  # the people's mean stature, metres
    ground: Sequence[GroundPoint] = ()  # places on the ground that set the world frame
    origin: float | None = None  # the first camera's time 0, if its first frames are left out

    def known(self, first: str) -> Known:
        """The same, for a run whose time is that of the camera `first`."""
        clocks = self.offsets, self.rough_offsets, self.max_offset
        return Known(first, self.cameras, *clocks, self.height, ground=self.ground)
