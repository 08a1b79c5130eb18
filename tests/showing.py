"""A small recording with its videos and keypoints, for the tests of the viewer and of films."""

from dataclasses import replace

import av
import cv2
import numpy as np
from scenes import Figure, ring

from streamer.keypoints import write_keypoints
from streamer.messages import Cameras, CameraStatus, Keypoints, Poses, Status
from streamer.recording import to_line
from streamer.wire import to_map

RATE, FRAMES, SIZE = 25, 50, (320, 180)
MARKUP = "<img src=x onerror=alert(1)>"
NAMES = ["cam0", "cam1", MARKUP]
OFFSETS = {"cam0": 0.0, "cam1": 0.4, MARKUP: 0.0}
RIG = {name: camera.resized(SIZE) for name, camera in zip(NAMES, ring(3), strict=True)}
IDS = np.array([1, 2])  # blue and pink
FIGURES = [Figure(0, (0, -1), 0.3), Figure(1, (0, 1), 0.3)]
STATUS = Status(
    "world",
    "good",
    ["Mind the <b>gap</b> & {1 + 1}."],
    {name: CameraStatus(FRAMES, 2.0, True, offset=OFFSETS[name]) for name in NAMES},
    ended=True,
)


def poses(time):
    xyz = np.concatenate([figure(np.array([time])) for figure in FIGURES])
    return Poses(time, 0, "world", IDS, xyz, np.ones(xyz.shape[:2]))


def messages(frames=FRAMES):
    for number in range(frames):
        yield poses(number / RATE)
        if number % RATE == 0:
            yield Cameras(number / RATE, 0, RIG)
    yield STATUS


def record(path, told):
    path.write_bytes(b"".join(to_line(to_map(message)) for message in told))
    return path


def keypoints(name, time):
    """What the camera finds at its own `time`."""
    xy = RIG[name].project(poses(time + OFFSETS[name]).xyz)
    return Keypoints(name, time, SIZE, np.dstack([xy, np.ones(xy.shape[:2])]).astype(np.float32))


def grey(time):
    """Each frame is of one grey, which tells its own time."""
    return 40 + 50 * time


def write_video(path):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"g": "10", "qp": "1"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        for number in range(FRAMES):
            pixels = np.full((*SIZE[::-1], 3), round(grey(number / RATE)), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())


def write_all(folder):
    """`poses.jsonl`, and the videos and keypoints of its first two cameras."""
    record(folder / "poses.jsonl", messages())
    for kind in ("videos", "keypoints"):
        (folder / kind).mkdir()
    for name in NAMES[:2]:
        write_video(folder / "videos" / f"{name}.mp4")
        frames = (keypoints(name, number / RATE) for number in range(FRAMES))
        write_keypoints(folder / "keypoints" / f"{name}.jsonl", frames)
    return folder


def shifted(told, seconds):
    return [m if isinstance(m, Status) else replace(m, time=m.time + seconds) for m in told]


def places(picture, colour, within=12):
    """The pixels (n, 2) that are vivid, and within so many degrees of the colour's hue."""
    hue, saturation, value = np.moveaxis(cv2.cvtColor(picture, cv2.COLOR_RGB2HSV), -1, 0)
    wanted = cv2.cvtColor(np.array([[colour]], np.uint8), cv2.COLOR_RGB2HSV)[0, 0, 0]
    near = np.abs((2.0 * hue - 2.0 * wanted + 180) % 360 - 180) < within
    return np.argwhere(near & (saturation > 90) & (value > 150))[:, ::-1]
