"""`--start` and `--end`: which part of each source a run reads."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from nodes.options import Options
from streamer.errors import PosecastError
from streamer.sources import Source

MARGIN = 0.5  # seconds beyond the other views' ends, for interpolation and drift


def spanned(
    sources: Sequence[Source], options: Options, rough: Mapping[str, float], live: bool
) -> tuple[list[Source], float | None]:
    """The sources cut to the options' span, and then the time of the first one's first frame.

    `rough` are offsets from audio or timecode. Files that play `live` all start together.
    """
    start, end, first = options.start, options.end, sources[0]
    if start == 0 and end == math.inf:
        return list(sources), None
    if any(source.kind == "live" for source in sources):
        raise PosecastError("--start and --end are for files; a live feed has neither")
    if start >= end:
        raise PosecastError(f"--start is {start:g} s, which is not before --end at {end:g} s")
    origin = next(first.frames()).time
    offsets = {**rough, **options.offset}

    def cut(source: Source) -> Source:
        if source is first or live:
            zero, margin = next(source.frames()).time, 0.0
        else:
            zero = origin + offsets.get(first.name, 0.0) - offsets.get(source.name, 0.0)
            margin = MARGIN + (0.0 if source.name in options.offset else options.max_offset)
        return replace(source, start=zero + start - margin, end=zero + end + margin)

    parts = [cut(source) for source in sources]
    if next(parts[0].frames(), None) is None:
        until = f" to {end:g} s" if end < math.inf else " on"
        raise PosecastError(f"{first.name} has no frame from {start:g} s{until}")
    return parts, origin
