"""Rough offsets between files that were started far apart, from their sound or their timecode."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import av
import av.filter
import numpy as np
import scipy
from av.container import InputContainer

from streamer.stamps import frame_number, tagged

SAMPLE_RATE, HOP = 8000, 80  # loudness is measured every 10 ms
STEP = HOP / SAMPLE_RATE
WINDOW = np.hanning(4 * HOP).astype(np.float32)
BANDS = np.geomspace(4, 2 * HOP, 9).astype(int)  # edges, in spectrum bins: 100 Hz to 4 kHz
QUIET = 1e-5  # band power at about -75 dB of full scale, below which a codec's own noise rules
LONGEST = 4 * 3600.0  # seconds of each file that are listened to, which bounds the memory

SHORTEST_OVERLAP = 3.0  # seconds of shared sound below which chance matches are common
PEAK_WIDTH = round(0.25 / STEP)  # echoes, clock drift and moving sources smear a peak this far
STANDS_OUT = 8.0  # standard deviations; chance reaches about 5.5 among a million shifts
LEAD = 1.5  # times the next best shift: a beat or a loop fits at many
# A match must not rest on one or two bangs, since any two bangs match.
MOMENT, SPARED_MOMENTS, STANDS_OUT_WITHOUT = round(0.5 / STEP), 2, 5.0

DAY = 86400.0


@dataclass(frozen=True)
class Clip:
    """What a file says about when it was filmed."""

    onsets: np.ndarray  # (steps, bands): sudden changes in loudness, standardized; may be empty
    sound_start: float = 0.0  # when `onsets` begin, in seconds from the first frame
    timecode: float | None = None  # of the first frame, in seconds since midnight
    duration: float = 0.0


def rough_offsets(paths: Mapping[str, Path]) -> dict[str, float]:
    """Seconds to add to each file's own time to reach the first file's, where that is sure.

    The first file is not listed. A file that overlaps only a later one is aligned through it.
    Sound takes 3 ms a metre, so an offset may be off by that much of the cameras' distance.
    """
    clips = {name: _read(path) for name, path in paths.items()}
    offsets = dict.fromkeys(list(clips)[:1], 0.0)
    for method in (_by_sound, _by_timecode):  # sound first: a camera's clock may be set wrongly
        anchors = list(offsets)
        for anchor in anchors:  # grows as files are placed
            for name in [name for name in clips if name not in offsets]:
                if (offset := method(clips[anchor], clips[name])) is not None:
                    offsets[name] = offsets[anchor] + offset
                    anchors.append(name)
    return dict(list(offsets.items())[1:])


def _read(path: Path) -> Clip:
    """A file that is no video says nothing. Reporting it is for whoever reads its frames."""
    try:
        with av.open(f"file:{path}") as container:
            video = container.streams.video[0]
            first_frame = float((video.start_time or 0) * (video.time_base or 0))
            duration = (container.duration or 0) / av.time_base
            onsets, start = _listen(container)
            return Clip(onsets, start - first_frame, _timecode(video), duration)
    except (av.FFmpegError, IndexError):
        return Clip(np.empty((0, len(BANDS) - 1)))


def _listen(container: InputContainer) -> tuple[np.ndarray, float]:
    """The onsets of the first sound track, and the timestamp of its start."""
    sound = _sound(container)
    first = next(sound, None)
    levels, rest = [np.empty((0, len(BANDS) - 1), np.float32)], np.zeros(len(WINDOW), np.float32)
    if first is None:
        return levels[0], 0.0
    for block in itertools.islice(itertools.chain([first], sound), round(LONGEST)):
        samples = np.concatenate([rest, block.to_ndarray()[0]])
        windows = np.lib.stride_tricks.sliding_window_view(samples, len(WINDOW))[HOP::HOP]
        power = np.abs(np.fft.rfft(windows * WINDOW)) ** 2
        levels.append(np.log(np.add.reduceat(power, BANDS[:-1], axis=1) + QUIET))
        rest = samples[-len(WINDOW) :]
    # Changes only, and evened out, so that gain, distance and microphones don't matter.
    rises = np.diff(np.nan_to_num(np.vstack(levels)), axis=0).clip(0)
    rises -= scipy.ndimage.uniform_filter1d(rises, PEAK_WIDTH, axis=0)
    rises[:PEAK_WIDTH] = rises[-PEAK_WIDTH:] = 0  # every recording starts with a jump
    return rises / np.sqrt((rises**2).sum(0) / max(len(rises), 1) + 1e-6), first.time or 0.0


def _sound(container: InputContainer) -> Iterator[av.AudioFrame]:
    """Mono sound in blocks of a second, with silence where the track has gaps."""
    if not container.streams.audio or container.streams.audio[0].cctx is None:
        return
    stream = container.streams.audio[0]
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_abuffer(template=stream),
        graph.add("aresample", f"{SAMPLE_RATE}:async=1"),
        graph.add("aformat", "sample_fmts=flt:channel_layouts=mono"),
        graph.add("asetnsamples", str(SAMPLE_RATE)),
        graph.add("abuffersink"),
    ).configure()
    try:
        for frame in container.decode(stream):
            graph.push(frame)
            while True:
                try:
                    yield cast(av.AudioFrame, graph.pull())
                except av.BlockingIOError:
                    break
    except av.FFmpegError:
        return  # what came before the damage still counts


def _by_sound(a: Clip, b: Clip) -> float | None:
    shifts = np.arange(1 - len(b.onsets), len(a.onsets))  # b's step 0 is a's step `shift`
    overlaps = np.minimum(len(a.onsets), shifts + len(b.onsets)) - shifts.clip(0)
    usable = overlaps * STEP >= SHORTEST_OVERLAP
    if not usable.any():
        return None
    fft = scipy.fft
    size = fft.next_fast_len(len(shifts), real=True)
    bands = zip(a.onsets.T, b.onsets.T, strict=True)
    spectrum = sum(fft.rfft(x, size) * fft.rfft(y, size).conj() for x, y in bands)
    shifts = shifts[usable]
    fits = fft.irfft(spectrum, size)[shifts] / np.sqrt(overlaps[usable])
    best, chance = fits.argmax(), fits.std()
    rival = fits[np.abs(shifts - shifts[best]) > PEAK_WIDTH].max(initial=0)
    if fits[best] <= max(STANDS_OUT * chance, LEAD * rival):
        return None
    if _fit_without_best_moments(a.onsets, b.onsets, shifts[best]) <= STANDS_OUT_WITHOUT * chance:
        return None
    return float(shifts[best] * STEP + a.sound_start - b.sound_start)


def _fit_without_best_moments(a: np.ndarray, b: np.ndarray, shift: int) -> float:
    a, b = a[max(shift, 0) :], b[max(-shift, 0) :]
    agreement = (a[: len(b)] * b[: len(a)]).sum(1)
    for _ in range(SPARED_MOMENTS):
        loudest = agreement.argmax()
        agreement[max(loudest - MOMENT, 0) : loudest + MOMENT] = 0
    return float(agreement.sum() / np.sqrt(len(agreement)))


def _timecode(video: av.VideoStream) -> float | None:
    text, rate = tagged(video), float(video.guessed_rate or 0)
    if not (rate and (counted := frame_number(text, rate))):
        return None
    # Cameras and editors start at a whole hour when nobody has set a time.
    return counted[0] / rate if text[3:].strip("0:;.") else None


def _by_timecode(a: Clip, b: Clip) -> float | None:
    if a.timecode is None or b.timecode is None:
        return None
    offset = (b.timecode - a.timecode + DAY / 2) % DAY - DAY / 2
    # Clocks by which the files don't even overlap were not set together.
    return offset if -b.duration < offset < a.duration else None
