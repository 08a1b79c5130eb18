from fractions import Fraction

import av
import numpy as np
import pytest
from scipy import signal

from nodes.alignment import rough_offsets

RATE = 16000


def ambience(seed, seconds):
    """Kicks, shouts and claps: bursts of coloured noise at random moments."""
    rng = np.random.default_rng(seed)
    sound = np.zeros((seconds + 1) * RATE)
    for start in rng.integers(0, seconds * RATE, 2 * seconds):
        length = rng.integers(RATE // 20, RATE // 2)
        burst = signal.lfilter([1], [1, rng.uniform(-0.9, 0.5)], rng.normal(size=length))
        sound[start : start + length] += burst * np.linspace(rng.uniform(0.01, 0.1), 0, length)
    return sound


def heard(sound, start, seconds, seed, gain=1.0):
    """Part of `sound` through a microphone with an echo and noise of its own."""
    part = sound[round(start * RATE) :][: seconds * RATE]
    noise = np.random.default_rng(seed).normal(0, 0.01, len(part))
    return gain * (part + 0.4 * np.roll(part, 300 + 500 * seed) + noise)


def film(path, sound=None, timecode=None, rate=Fraction(25), codec="pcm_s16le", delay=0, seconds=4):
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4", rate=rate, width=16, height=16)
        if timecode:
            video.metadata["timecode"] = timecode
        audio = None if sound is None else container.add_stream(codec, rate=RATE, layout="mono")
        for _ in range(round(seconds * rate)):
            picture = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
            container.mux(video.encode(picture))
        container.mux(video.encode())
        if audio:
            block = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "flt", "mono")
            block.sample_rate, block.time_base, block.pts = RATE, Fraction(1, RATE), delay * RATE
            container.mux([*audio.encode(block), *audio.encode()])
    return path


def offsets_of(folder, **sounds):
    return rough_offsets({n: film(folder / f"{n}.mov", sound) for n, sound in sounds.items()})


def test_files_started_minutes_apart_are_aligned_by_sound(tmp_path):
    match = ambience(0, 240)
    offsets = offsets_of(
        tmp_path,
        first=heard(match, 20, 200, 1),
        late=heard(match, 187.43, 50, 2, gain=0.1),
        early=heard(match, 0, 45, 3),
    )
    assert offsets == pytest.approx({"late": 167.43, "early": -20}, abs=0.02)


def test_a_file_is_aligned_through_a_neighbour(tmp_path):
    match = ambience(1, 90)
    offsets = offsets_of(
        tmp_path, a=heard(match, 0, 35, 1), c=heard(match, 50, 40, 2), b=heard(match, 15, 55, 3)
    )
    assert offsets == pytest.approx({"b": 15, "c": 50}, abs=0.02)


def test_compressed_sound_that_starts_after_the_picture(tmp_path):
    match = ambience(2, 40)
    a = film(tmp_path / "a.mp4", heard(match, 0, 30, 1), codec="aac")
    b = film(tmp_path / "b.mkv", heard(match, 9, 30, 2), delay=2)
    assert rough_offsets({"a": a, "b": b}) == pytest.approx({"b": 7}, abs=0.02)


def bang(at, seed):
    rng = np.random.default_rng(seed)
    sound = rng.normal(0, 0.001, 30 * RATE)
    sound[at * RATE :][:2000] += rng.normal(0, 0.2, 2000)
    return sound


BEAT = np.tile(ambience(3, 2)[: 2 * RATE], 15)
UNRELATED = {
    "other matches": (ambience(4, 40), ambience(5, 30)),
    "silence": (np.zeros(10 * RATE), np.zeros(10 * RATE)),
    "hiss": (heard(np.zeros(9 * RATE), 0, 9, 1), heard(np.zeros(9 * RATE), 0, 9, 2)),
    "one bang each": (bang(5, 1), bang(20, 2)),
    "a loop": (heard(BEAT, 0, 25, 1), heard(BEAT, 3, 25, 2)),
    "too short": (BEAT[:100], BEAT[:100]),
    "no sound": (BEAT, None),
}


@pytest.mark.parametrize("case", UNRELATED)
def test_no_match_is_made_up(tmp_path, case):
    a, b = UNRELATED[case]
    assert offsets_of(tmp_path, a=a, b=b) == {}


NTSC = Fraction(30000, 1001)


@pytest.mark.parametrize(
    ("a", "b", "rate", "expected"),
    [
        ("14:10:05:00", "14:10:07:10", Fraction(25), {"b": 2.4}),
        ("23:59:59:00", "00:00:01:00", Fraction(25), {"b": 2.0}),
        ("10:00:59;29", "10:01:00;02", NTSC, {"b": float(1 / NTSC)}),  # frames 0 and 1 are dropped
        ("01:00:00:00", "01:00:00:00", Fraction(25), {}),  # never set
        ("14:10:05:00", "09:30:11:00", Fraction(25), {}),  # not set together
    ],
)
def test_timecode(tmp_path, a, b, rate, expected):
    paths = {n: film(tmp_path / f"{n}.mov", None, t, rate) for n, t in {"a": a, "b": b}.items()}
    assert rough_offsets(paths) == pytest.approx(expected)


def test_sound_overrules_timecode(tmp_path):
    match = ambience(6, 40)
    a = film(tmp_path / "a.mov", heard(match, 0, 30, 1), "14:10:05:00")
    b = film(tmp_path / "b.mov", heard(match, 9, 30, 2), "14:10:06:00")
    assert rough_offsets({"a": a, "b": b}) == pytest.approx({"b": 9}, abs=0.02)


def test_other_sources_are_passed_over(tmp_path):
    (tmp_path / "a.jsonl").write_text("{}\n")
    assert rough_offsets({"a": tmp_path / "a.jsonl", "b": tmp_path, "c": tmp_path / "gone"}) == {}
