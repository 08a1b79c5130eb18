"""Each picture's own timestamp and timecode."""

import re

import av

from streamer.limits import MAX_SECONDS
from streamer.messages import Stamp

TIMECODE = re.compile(r"([0-9]{2}):([0-9]{2}):([0-9]{2})([:;.])([0-9]{2,3})")
FASTEST = 999  # frames a second that a timecode can count


class Stamper:
    """A source gives its timecode once, with each key frame or with every frame. We count on."""

    def __init__(self, stream: av.VideoStream) -> None:
        self._first, self._stream = tagged(stream), stream
        # A timestamp, with the rate, number and kind of its timecode.
        self._anchor: tuple[float, float, int, bool] | None = None

    def __call__(self, picture: av.VideoFrame, timestamp: float | None) -> Stamp | None:
        if timestamp is None or abs(timestamp) > MAX_SECONDS:
            return None
        if told := picture.metadata.get("timecode"):
            # FFmpeg puts the timecode of an MPEG-2 group on the last picture of the group before.
            early = not picture.key_frame and self._stream.cctx.name == "mpeg2video"
            self._set(told, timestamp, float(self._stream.cctx.framerate or 0), early)
        elif self._first:
            self._set(self._first, timestamp, 0, False)
        self._first = ""
        if self._anchor is None:
            return Stamp(timestamp)
        since, rate, number, drop = self._anchor
        return Stamp(timestamp, timecode(number + round((timestamp - since) * rate), rate, drop))

    def _set(self, text: str, timestamp: float, rate: float, early: bool) -> None:
        rate = rate or float(self._stream.guessed_rate or 0)
        if 1 <= rate <= FASTEST and (counted := frame_number(text, rate)):
            self._anchor = timestamp, rate, counted[0] - early, counted[1]


def tagged(stream: av.VideoStream) -> str:
    """The first frame's timecode as the file's tags have it, or nothing."""
    tags = [stream.container.metadata, *(other.metadata for other in stream.container.streams)]
    return next(
        (text for tag in tags for key, text in tag.items() if key.lower() == "timecode"), ""
    )


def frame_number(text: str, rate: float) -> tuple[int, bool] | None:
    """The frames since midnight that a timecode stands for, and whether it is drop-frame."""
    if not (match := TIMECODE.fullmatch(text)):
        return None
    hours, minutes, seconds, frames = (int(match[i]) for i in (1, 2, 3, 5))
    minutes, drop = minutes + 60 * hours, match[4] != ":"
    skipped = _skipped(rate, drop) * (minutes - minutes // 10)
    return (60 * minutes + seconds) * round(rate) + frames - skipped, drop


def timecode(number: int, rate: float, drop: bool) -> str:
    skipped, minute = _skipped(rate, drop), 60 * round(rate)
    tens, rest = divmod(number, 10 * minute - 9 * skipped)
    number += skipped * (9 * tens + max(0, rest - skipped) // (minute - skipped))
    seconds, frames = divmod(number, round(rate))
    clock = f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}{';' if drop else ':'}{frames:02}"


def _skipped(rate: float, drop: bool) -> int:
    """In drop-frame timecode, each minute but every tenth skips so many of its first numbers."""
    return round(rate / 15) * drop
