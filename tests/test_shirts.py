"""Shirt colours, from the pixels to the published poses."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scenes import Scene, crowd, play, recorded, ring

from nodes.camera.shirts import Shirts
from nodes.fusion.given import Given
from nodes.fusion.live import Fusion
from streamer.errors import PosecastError
from streamer.frame import Frame
from streamer.keypoints import read_keypoints, write_keypoints
from streamer.link import Batch, pack, unpack
from streamer.messages import Keypoints
from streamer.skeleton import pairs

KITS = np.array([(200, 30, 30), (240, 240, 240)], np.uint8)


def test_a_shirt_is_read_past_its_number_and_only_where_it_is_seen():
    pixels = np.full((200, 200, 3), (20, 120, 20), np.uint8)
    pixels[50:150, 70:130], pixels[85:100, 90:110] = KITS[0], 255
    people = np.zeros((3, 23, 3), np.float32)
    trunk = [[(75, 50, 1), (125, 50, 1)], [(80, 150, 1), (120, 150, 1)]]
    people[:2, pairs("shoulder", "hip")] = trunk
    people[1, :, 0] += 300
    shirts = Shirts()
    assert shirts(Frame.from_rgb(pixels), people).tolist() == [[200, 30, 30], [0] * 3, [0] * 3]
    assert shirts(Frame.from_rgb(pixels, 0.04), people) is None


def test_shirts_take_the_link_and_the_files(tmp_path):
    shirts = np.array([KITS[0], (0, 0, 0)], np.uint8)
    sent = Keypoints("a", 0.0, (9, 9), np.ones((2, 23, 3), np.float32), shirts=shirts)
    write_keypoints(path := tmp_path / "a.jsonl", [sent])
    for (frame,) in (read_keypoints(path, "a"), unpack(pack(Batch.of(0, [sent]))).keypoints("a")):
        assert (frame.shirts == shirts).all()
    line = json.loads(path.read_text())
    line["people"][0]["shirt"] = [256, 0, 0]
    path.write_text(json.dumps(line))
    with pytest.raises(PosecastError, match="line 1"):
        list(read_keypoints(path, "a"))


@pytest.mark.parametrize("live", [False, True])
def test_each_person_keeps_their_own_shirt_though_some_glimpses_are_wrong(live):
    scene, random = Scene(ring(3), crowd(2, 5, 0.5), 4), np.random.default_rng(0)
    cameras = {f"cam{n}": camera for n, camera in enumerate(scene.cameras)}

    def dressed(frame):
        noses = cameras[frame.camera].project(scene.truth([frame.time])[0])[:, 0]
        who = np.linalg.norm(frame.points[:, None, 0, :2] - noses, axis=-1).argmin(1)
        return replace(frame, shirts=KITS[who ^ (random.random(len(who)) < 0.1)])

    views = {name: [*map(dressed, frames)] for name, frames in scene.film().items()}
    given = {"cameras": cameras, "offsets": dict.fromkeys(cameras, 0.0)}
    run = play(Fusion(Given(**given), list(views)), views) if live else recorded(views, **given)
    last = (run if live else list(run.poses()))[-1]
    truth = scene.truth([last.time])[0]
    who = np.linalg.norm(last.xyz[:, None, 0] - truth[:, 0], axis=-1).argmin(1)
    assert sorted(who) == [0, 1]
    assert np.abs(last.shirts - KITS[who]).max() < 12
