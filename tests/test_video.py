from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from streamer.errors import PosecastError
from streamer.urls import is_live
from streamer.video import Frame, frame_count, frames

COLOURS = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (220, 220, 220)]], np.uint8)


def quarters(width=64, height=48):
    return cv2.resize(COLOURS, (width, height), interpolation=cv2.INTER_NEAREST)


def corners(frame):
    width, height = frame.size
    return frame.rgb()[height // 4 :: height // 2, width // 4 :: width // 2].astype(int)


def film(path, stamps=range(0, 400, 40), codec="libx264", size=(64, 48), setup=None, **settings):
    """A video of four coloured quarters with frames at `stamps`, in milliseconds."""
    with av.open(f"file:{path}", "w") as container:
        stream = container.add_stream(codec, rate=25, width=size[0], height=size[1], **settings)
        stream.codec_context.time_base = Fraction(1, 25 if path.suffix == ".avi" else 1000)
        if setup:
            setup(stream)
        for stamp in stamps:
            picture = av.VideoFrame.from_ndarray(quarters(*size))
            picture.pts, picture.time_base = stamp, Fraction(1, 1000)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return str(path)


def times(source, fps=None):
    return [frame.time for frame in frames(source, fps)]


def test_times_are_timestamps_from_the_first_frame(tmp_path):
    source = film(tmp_path / "a.mkv", [5000, 5020, 5100, 5133, 6000])
    assert times(source) == pytest.approx([0, 0.02, 0.1, 0.133, 1.0])


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.ts", "a.h264", "10:30 é #1%d?.MOV"])
def test_containers_with_reordered_frames(tmp_path, name):
    source = film(tmp_path / name, options={"x264-params": "fps=25:force-cfr=1"})
    assert times(source) == pytest.approx(np.arange(10) / 25)
    assert frame_count(source) in (10, None)


def test_time_goes_on_when_timestamps_start_afresh(tmp_path):
    film(tmp_path / "a.ts", range(0, 2000, 40))
    (tmp_path / "twice.ts").write_bytes(2 * (tmp_path / "a.ts").read_bytes())
    assert times(str(tmp_path / "twice.ts")) == pytest.approx(np.arange(100) / 25)


@pytest.mark.parametrize(
    ("codec", "pixels", "size"),
    [
        ("libx264", "yuv420p", (64, 48)),
        ("libx264", "yuv444p", (65, 49)),
        ("libx265", "yuv420p10le", (64, 48)),
        ("libvpx-vp9", "yuv420p", (65, 49)),
        ("mjpeg", "yuvj422p", (64, 48)),
        ("ffv1", "bgr0", (65, 49)),
    ],
)
def test_codecs_depths_and_odd_sizes(tmp_path, codec, pixels, size):
    frame = next(frames(film(tmp_path / "a.mkv", codec=codec, size=size, pix_fmt=pixels)))
    assert frame.size == size
    assert np.abs(corners(frame) - COLOURS).max() < 8


@pytest.mark.parametrize("space", ["ITU601", "ITU709"])
@pytest.mark.parametrize("levels", ["MPEG", "JPEG"])
def test_colours_follow_the_tags(space, levels):
    picture = av.VideoFrame.from_ndarray(quarters()).reformat(
        format="yuv420p", dst_colorspace=space, dst_color_range=levels
    )
    assert np.abs(corners(Frame.from_av(picture, 0, np.eye(2))) - COLOURS).max() <= 2


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_rotation_metadata(tmp_path, turns, mirrored):
    def tag(stream):
        stream.set_display_rotation(90 * turns, hflip=mirrored)

    frame = next(frames(film(tmp_path / "a.mp4", [0], setup=tag)))
    expected = np.rot90(COLOURS, turns)[:, :: -1 if mirrored else 1]
    assert frame.size == ((48, 64) if turns % 2 else (64, 48))
    assert np.abs(corners(frame) - expected).max() < 8


def test_pixels_are_made_square(tmp_path):
    def tag(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    frame = next(frames(film(tmp_path / "a.mp4", setup=tag)))
    assert frame.size == (96, 48)
    assert np.abs(corners(frame) - COLOURS).max() < 8


def test_a_crop_is_exact_and_black_outside():
    pixels = np.random.default_rng(0).integers(0, 255, (20, 30, 3), np.uint8)
    crop = Frame.from_rgb(pixels).crop(np.array([[1.0, 0, 25], [0, 1, 2]]), (10, 4))
    assert (crop[:, :5] == pixels[2:6, 25:]).all() and not crop[:, 5:].any()


def test_a_file_cut_short_gives_what_it_has(tmp_path, caplog):
    path = tmp_path / "a.avi"
    film(path, range(0, 4000, 40), "mjpeg", pix_fmt="yuvj420p")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 30 < len(times(str(path))) < 60
    assert "cut short" in caplog.text


def test_a_folder_is_read_in_natural_order(tmp_path):
    for level, name in enumerate(["f1.png", "F2.PNG", "f10.png"]):
        cv2.imwrite(str(tmp_path / name), np.full((4, 6, 3), level, np.uint8))
    (tmp_path / "._f1.png").write_bytes(b"left by macOS")
    (tmp_path / "notes.txt").write_text("x")
    read = [(frame.time, frame.rgb().max()) for frame in frames(str(tmp_path), fps=10)]
    assert read == [(0, 0), (0.1, 1), (0.2, 2)]
    assert frame_count(str(tmp_path)) == 3
    assert times(str(tmp_path / "f1.png")) == [0]
    for fps, cause in [(None, "--fps"), (0, "above 0"), (float("nan"), "above 0")]:
        with pytest.raises(PosecastError, match=cause):
            times(str(tmp_path), fps)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.mp4", None, "No such file"),
        ("gone.jpg", None, "No such file"),
        ("empty.mp4", b"", "not a video"),
        ("text.mp4", b"hello " * 99, "not a video"),
        ("notes.txt", b"hello\n" * 999, "not a video"),
        ("empty.png", b"", "not a picture"),
        ("", None, "no pictures"),
    ],
)
def test_bad_sources_name_the_cause(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(PosecastError, match=cause):
        times(str(tmp_path / name))


def test_what_is_live(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "1").mkdir()
    assert all(map(is_live, ["0", "webcam:1", "/dev/video2", "rtsp://localhost/a"]))
    assert not any(map(is_live, ["1", "0.mp4", "C:/films/a.mp4"]))
