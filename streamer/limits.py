"""The most that posecast takes in. Anything larger is refused before it is worked on."""

from typing import Annotated

from msgspec import Meta

MAX_CAMERAS = 64
MAX_PEOPLE = 256  # in one frame: both teams, the officials and a crowded touchline
MAX_SIDE = 32_768  # pixels
MAX_COORDINATE = 1e6  # pixels; a joint may lie outside the picture, but not this far
MAX_SECONDS = 1e10  # leaves room for Unix times
MAX_NAME = 128  # characters
MAX_RATE = 1000  # live messages a second from one camera, over a few seconds
MAX_JPEG = 2**18  # bytes of one preview
MAX_BYTES = 4 * 2**20  # one line, message or settings file; MAX_PEOPLE with hands and faces fit

Side = Annotated[int, Meta(ge=1, le=MAX_SIDE)]
Seconds = Annotated[float, Meta(ge=-MAX_SECONDS, le=MAX_SECONDS)]
Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME, pattern=r"^[^\x00-\x1f\x7f]+\Z")]
Note = Annotated[str, Meta(max_length=200, pattern=r"^[^\x00-\x1f\x7f-\x9f]*\Z")]
Timecode = Annotated[str, Meta(pattern=r"^[0-9]{2}:[0-9]{2}:[0-9]{2}[:;][0-9]{2,3}\Z")]
Count = Annotated[int, Meta(ge=0, le=2**53)]
Jpeg = Annotated[bytes, Meta(max_length=MAX_JPEG)]
Level = Annotated[int, Meta(ge=0, le=255)]
Colour = tuple[Level, Level, Level]  # sRGB
