"""What the nodes tell each other and their subscribers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from streamer.limits import Seconds, Timecode


@dataclass(frozen=True, slots=True)
class Stamp:
    """What a source itself calls one of its frames, for locking graphics to it."""

    timestamp: Seconds  # as the source has it: any origin, and it may jump or wrap
    timecode: Timecode | None = None  # HH:MM:SS:FF, with ; before the frames if some are dropped


@dataclass(frozen=True, slots=True)
class Keypoints:
    """The people in one frame of one camera, in any order."""

    camera: str
    time: float  # seconds on the camera's own clock, increasing
    size: tuple[int, int]  # width and height of the upright picture
    points: np.ndarray  # (people, joints, 3) float32: x and y in pixels, score; zeros if missing
    captured: float | None = None  # live only: Unix time on fusion's clock
    # (people, joints, 3), like `points`: a close second place for a joint; zeros if there is none
    runners_up: np.ndarray | None = None
    shot: int = 0  # changes at every cut, and wherever the background's motion is lost
    # (3, 3), of determinant 1: takes a background pixel to where it was in the shot's first frame
    background: np.ndarray | None = None
    stamp: Stamp | None = None
    shirts: np.ndarray | None = None  # (people, 3) uint8 sRGB, in some frames; zeros if unseen


@dataclass(frozen=True, slots=True)
class Preview:
    """A small picture from a live camera, with the people that it found there."""

    camera: str
    time: float  # seconds on the camera's own clock
    size: tuple[int, int]  # width and height of the full picture
    jpeg: bytes  # empty for a source that has no pixels
    points: np.ndarray  # (people, joints, 3), as in `Keypoints`: in pixels of the full picture
    poses_time: float | None = None  # the same moment as `Poses.time`, once the clock is known


class Pinhole(Protocol):
    """A camera in OpenCV's conventions: a world point X is at `rotation @ X + translation`."""

    @property
    def size(self) -> tuple[int, int]: ...
    @property
    def matrix(self) -> np.ndarray: ...
    @property
    def distortion(self) -> np.ndarray: ...
    @property
    def rotation(self) -> np.ndarray: ...
    @property
    def translation(self) -> np.ndarray: ...


@dataclass(frozen=True, slots=True)
class Poses:
    """Everyone's skeleton at one instant."""

    time: float  # seconds since the first source's first frame
    epoch: int  # changes whenever time, ids or the world frame start afresh
    frame: Literal["world", "body"]
    ids: np.ndarray  # (people,) int
    xyz: np.ndarray  # (people, joints, 3), metres; NaN where unknown
    score: np.ndarray  # (people, joints), 0 to 1; 0 where bridged or unknown
    captured: float | None = None  # live only: when the newest frame used reached its camera node
    waited: float | None = None  # live only: seconds spent waiting for lagging feeds
    # The cameras that gave the poses. They are published as a `Cameras` message of their own.
    cameras: Mapping[str, Pinhole] | None = None
    stamps: Mapping[str, Stamp] | None = None  # of each view's frame that is nearest in time
    shirts: np.ndarray | None = None  # (people, 3) sRGB from 0 to 255; NaN where unknown


@dataclass(frozen=True, slots=True)
class Avatars:
    """The people of a `Poses` on the skeleton of `streamer.armature`: metres, with y up."""

    time: float
    epoch: int
    frame: Literal["world", "body"]
    ids: np.ndarray  # (people,) int
    root: np.ndarray  # (people, 3): where the hips are
    rotations: np.ndarray  # (people, bones, 4): x, y, z, w, each relative to its parent
    lengths: np.ndarray  # (people, bones): from each bone's parent to it
    captured: float | None = None


@dataclass(frozen=True, slots=True)
class Cameras:
    """Where the cameras are at one instant, in the world frame of the poses."""

    time: float
    epoch: int
    cameras: Mapping[str, Pinhole]  # only those whose pose is known
    stamps: Mapping[str, Stamp] | None = None


@dataclass(frozen=True, slots=True)
class CameraStatus:
    """How one camera has fared so far."""

    frames: int
    people: float  # mean per frame
    placed: bool = False
    reason: str = ""  # why it is not placed
    offset: float = 0.0  # seconds to add to its own time
    drift_ppm: float = 0.0
    clock: Literal["reference", "given", "assumed", "estimated"] = "assumed"
    reprojection_px: float | None = None  # typical distance from a joint to its reprojection
    repairs: int = 0  # times that a person's arms or legs had left and right exchanged
    moving: bool = False  # it pans, tilts or zooms, and is followed
    dropped: int = 0  # live only: frames passed over to keep up
    # The rest is live only.
    state: Literal["absent", "live", "degraded", "no picture", "away", "ended"] | None = None
    note: str = ""  # why it has no picture, or is degraded
    rate: float | None = None  # frames a second that reach fusion
    latency: float | None = None  # median seconds from `captured` to fusion


@dataclass(frozen=True, slots=True)
class Status:
    """The state of the rig: how far to trust it, and why."""

    state: Literal["waiting", "body", "world"]
    trust: Literal["none", "rough", "good", "given"]
    reasons: list[str] = field(default_factory=list)  # whole sentences
    cameras: dict[str, CameraStatus] = field(default_factory=dict)
    ended: bool = False  # every source has ended, and no message follows
    invalid_messages: int = 0  # from camera nodes, dropped
