"""What the user tells fusion. All of it is optional."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from calibration.camera import Camera
from calibration.known import Known


@dataclass(frozen=True)
class Given:
    cameras: Mapping[str, Camera] = field(default_factory=dict)  # a known rig, at any resolution
    offsets: Mapping[str, float] = field(default_factory=dict)  # seconds to add to a camera's time
    rough_offsets: Mapping[str, float] = field(default_factory=dict)  # from audio or timecode
    max_offset: float = 5.0  # seconds to search on either side of a rough offset, or of 0
    height: float | None = None  # the people's mean stature, metres

    def known(self, first: str) -> Known:
        """The same, for a run whose time is that of the camera `first`."""
        return Known(
            first, self.cameras, self.offsets, self.rough_offsets, self.max_offset, self.height
        )
