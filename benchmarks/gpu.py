"""Checks BlazePose on a CUDA card against the processor, and times it. It needs no OpenVINO.

    python benchmarks/gpu.py [VIDEO...] [--device cpu]

Without videos it takes three views of a simulated match of 22, which it renders once. With
`--device cpu` the same code runs on PyTorch's processor backend, which shows only that it works.
"""

import argparse
import itertools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

from nodes import processes

TEAMS = 22  # people in a frame
NEAR = 0.01  # of a box's radius: the median distance of a joint from the processor's


def each(work, seconds):
    """Wall seconds for one call, once warm. `work` must wait for the card."""
    work()
    start = time.perf_counter()
    for calls in itertools.count(1):
        work()
        if (spent := time.perf_counter() - start) > seconds:
            return spent / calls


def crowd(video, card):
    """The first frame, and the boxes and poses of the people in it."""
    import numpy as np

    from nodes.camera.boxes import upright
    from streamer.video import frames

    frame = next(frames(video))
    known = detector_on(card).push(frame).points
    if not len(known):
        raise SystemExit(f"nobody is in the first frame of {video}")
    low, high = known[..., :2].min(1), known[..., :2].max(1)
    return frame, upright(np.hstack([low, high - low])), known


def detector_on(card):
    from nodes.camera.detect import Detector
    from nodes.camera.estimators import Choice

    with patch.object(Choice, "card", lambda _: card):
        return Detector("view")


def estimator_on(card):
    from nodes.camera.estimators import Choice

    with patch.object(Choice, "card", lambda _: card):
        return Choice().estimator()


def check(card, frame, boxes, known):
    import numpy as np

    from nodes.camera.boxes import radius
    from nodes.camera.gpu.card import Card
    from nodes.camera.gpu.checking import TOLERANCE, differences
    from nodes.downloads import models

    found = [(step, off, TOLERANCE) for step, off in differences(card, models())]
    ours, right = (estimator_on(c)(frame, boxes, known).points for c in (card, Card("cpu")))
    apart = np.linalg.norm(ours[..., :2] - right[..., :2], axis=2) / radius(boxes)[:, None]
    found.append((f"the joints of {len(boxes)} people", np.median(apart), NEAR))
    for step, off, limit in found:
        print(f"  {step:26}{off:8.4f}  {'ok' if off < limit else f'WRONG: over {limit}'}")
    return all(off < limit for _, off, limit in found)


def time_crops(card, frame, boxes, known, seconds):
    from dataclasses import replace

    import numpy as np
    import torch

    from nodes.camera.arrays import fetched
    from nodes.camera.blazepose import RECIPE
    from nodes.camera.gpu.card import BATCHES
    from nodes.downloads import models

    network = card.network(models().landmarks, RECIPE)
    for size in BATCHES:
        pixels = torch.zeros((size, *network.shape, 3), dtype=torch.uint8, device=card.device)
        took = each(lambda pixels=pixels: fetched(network(pixels)[1]), seconds)
        print(f"  {f'the network alone, {size}':26}{size / took:8.0f} crops a second")
    # Boxes beyond those found are repeats, with nobody painted out but the real neighbours.
    boxes, whole = np.resize(boxes, (TEAMS, 2, 2)), estimator_on(card)
    for name, estimator in ("unranked", replace(whole, reranker=None)), ("ranked", whole):
        took = each(lambda e=estimator: e(replace(frame), boxes, known), seconds)
        print(f"  {f'frame to joints, {name}':26}{TEAMS / took:8.0f} crops a second")


def time_view(video, device, count, ready):
    """In a process of its own: frames a second from file to keypoints, and the people in them."""
    from nodes.camera.gpu.card import Card
    from streamer.video import frames

    detector, clip = detector_on(Card(device)), frames(video)
    detector.push(next(clip))
    ready.wait(600)
    start = time.perf_counter()
    people = [len(detector.push(frame).points) for frame in itertools.islice(clip, count)]
    return len(people) / (time.perf_counter() - start), sum(people) / max(len(people), 1)


def time_views(videos, device, count):
    context = multiprocessing.get_context("spawn")  # a fork cannot use CUDA again
    with context.Manager() as shared, ProcessPoolExecutor(len(videos), context) as pool:
        ready = shared.Barrier(len(videos))
        views = [pool.submit(time_view, video, device, count, ready) for video in videos]
        for video, view in zip(videos, views, strict=True):
            print("  {}: {:.1f} frames a second, with {:.1f} people".format(video, *view.result()))


def simulated():
    from match import Match, rendered

    match = Match(seed=TEAMS, seconds=4, players=TEAMS)  # the seed names its folder
    return [str(rendered(match) / f"{name}.mp4") for name in match.feeds]


def main(videos, device, seconds, frames):
    from nodes.camera.gpu.choosing import obstacle

    if device == "cuda" and (reason := obstacle()):
        raise SystemExit(f"no card to check: {reason}")
    import torch

    from nodes.camera.gpu.card import Card

    card, videos = Card(device), videos or simulated()
    name = torch.cuda.get_device_name() if device == "cuda" else "The processor"
    print(f"{name}, PyTorch {torch.__version__}, {card.dtype}\nDifferences from the processor")
    scene = crowd(videos[0], card)
    if not check(card, *scene):
        raise SystemExit("the card's results are wrong")
    print("One process")
    time_crops(card, *scene, seconds)
    print("All views at once, each in one process")
    time_views(videos, device, frames)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("videos", nargs="*", metavar="VIDEO")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--seconds", type=float, default=2, help="for each timing of crops")
    parser.add_argument("--frames", type=int, default=250, help="of each view")
    processes.prepare()
    main(**vars(parser.parse_args()))
