"""Root positions and joint rotations, as they are published."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
from processes import until
from readers import read_glb
from recordings import TIMES, WRIST, instants, record, same, walkers
from test_armature import forward, misses
from test_publishing import END, STATUS, until_heard

from nodes.options import Options
from nodes.outlet import Outlet
from streamer import Avatars, read_recording, subscribe_all, subscribe_avatars
from streamer.armature import DIRECTIONS
from streamer.avatars import Puppeteer
from streamer.exports import export
from streamer.sockets import ANY_PORT, Publisher
from streamer.wire import from_map, to_map


def places(avatars):
    return forward(avatars.root, avatars.rotations, DIRECTIONS * avatars.lengths[..., None])


def test_avatars_match_the_poses_and_the_export(tmp_path):
    xyz = walkers(3)
    xyz[:10, 0] = xyz[30:40, 1] = np.nan
    puppeteer, poses = Puppeteer(), list(instants(xyz))
    for now in poses:
        avatars = from_map(to_map(puppeteer.push(now)))
        assert (avatars.time, avatars.ids.tolist()) == (now.time, now.ids.tolist())
        assert misses(places(avatars), now.xyz).max() < 0.01
    people = read_glb(*export(record(tmp_path / "a.jsonl", poses), tmp_path / "a.glb"))
    exported = {name: bones[-1] for name, _, bones, _ in people}
    same(places(avatars), [exported[f"person{n}"] for n in range(3)], 0.002)


def test_nobody_and_somebody_without_joints():
    one = next(instants(walkers()))
    for poses in (*instants(walkers()[:1, :0], [0]), replace(one, xyz=one.xyz * np.nan)):
        avatars = from_map(to_map(Puppeteer().push(poses)))
        assert (avatars.root.shape, avatars.rotations.shape) == ((0, 3), (0, 21, 4))


def test_a_wild_joint_hardly_changes_a_length():
    xyz, puppeteer = walkers(), Puppeteer()
    xyz[40, 0, WRIST] += 2
    lengths = np.array([puppeteer.push(poses).lengths for poses in instants(xyz)])
    same(lengths[40], lengths[39], 0.001)


def test_an_id_is_somebody_else_in_a_new_epoch_or_much_later():
    poses = list(instants(walkers()))
    for change in ({"epoch": 1}, {"time": 60.0}):
        puppeteer = Puppeteer()
        adult = [*map(puppeteer.push, poses[:10])][-1]
        child = puppeteer.push(replace(poses[10], xyz=poses[10].xyz / 2, **change))
        same(child.lengths, adult.lengths / 2, 0.002)


def test_they_are_computed_only_on_request_and_never_recorded(tmp_path):
    poses, out = list(instants(walkers(2))), tmp_path / "a.jsonl"
    with ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        outlet = Outlet(Options(publish=ANY_PORT, out=(out,)), stack)
        publisher = outlet._publisher
        plain = pool.submit(list, subscribe_all(publisher.endpoint, 20))
        until(publisher.joined)
        outlet.send(*poses[:5])
        assert not outlet._puppeteer._people
        asked = pool.submit(list, subscribe_avatars(publisher.endpoint, 20))
        until(lambda: outlet.wanted("avatars"))
        outlet.send(*poses[5:10], END)
        same([avatars.time for avatars in asked.result()], TIMES[5:10])
        assert len(plain.result()) == len(list(read_recording(out))) == 11


def test_a_slow_subscriber_skips_stale_avatars():
    puppeteer, one = Puppeteer(), next(instants(walkers()))
    with closing(Publisher(ANY_PORT)) as publisher:
        messages = subscribe_all(publisher.endpoint, 20, also=["avatars"])
        assert until_heard(publisher, lambda: next(messages)) == STATUS
        for seconds in (1, 2, 9):
            poses = replace(one, time=seconds, captured=seconds)
            for message in (poses, puppeteer.push(poses)):
                publisher.send(to_map(message))
        publisher.send(to_map(END))
    time.sleep(0.3)
    assert [message.time for message in messages if isinstance(message, Avatars)] == [9]
