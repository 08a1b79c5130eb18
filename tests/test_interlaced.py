import av
import numpy as np
import pytest

from streamer.video import frames

WIDTH, HEIGHT, COUNT = 256, 96, 8


def scene(field):
    """A bar that moves 8 pixels a field, beside fine stripes that stay."""
    pixels = np.full((HEIGHT, WIDTH, 3), (30, 110, 40), np.uint8)
    pixels[:, 16 + 8 * field : 48 + 8 * field] = 220
    pixels[np.arange(HEIGHT) % 8 < 3, 224:] = 220
    return pixels


def film(path, codec, order):
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add("buffer", f"video_size={WIDTH}x{HEIGHT}:pix_fmt=yuv422p:time_base=1/25"),
        graph.add("setfield", order),
        graph.add("buffersink"),
    ).configure()
    with av.open(path, "w") as container:
        options = {"flags": "+ildct+ilme", "qmax": "2"}
        stream = container.add_stream(codec, 25, options, width=WIDTH, height=HEIGHT)
        stream.cctx.pix_fmt = "yuv422p"
        for n in range(COUNT):
            woven, later = scene(2 * n), slice(int(order == "tff"), None, 2)
            woven[later] = scene(2 * n + 1)[later]
            picture = av.VideoFrame.from_ndarray(woven).reformat(format="yuv422p")
            picture.pts = n
            graph.vpush(picture)
            container.mux(stream.encode(graph.vpull()))
        container.mux(stream.encode())
    return str(path)


@pytest.mark.parametrize("order", ["tff", "bff"])
@pytest.mark.parametrize(("codec", "name"), [("libx264", "a.mp4"), ("mpeg2video", "a.ts")])
def test_each_frame_shows_its_first_field_without_combing(tmp_path, codec, name, order):
    found = list(frames(film(tmp_path / name, codec, order)))
    assert [frame.time for frame in found] == pytest.approx(np.arange(COUNT) / 25)
    for n, frame in enumerate(found):
        error = np.abs(frame.rgb().astype(int) - scene(2 * n)).mean(2)
        assert error[4:-4, :216].mean(0).max() < 25  # combing would give 75
        assert n == 0 or error[4:-4, 228:].mean() < 4  # what stands still keeps all its lines
