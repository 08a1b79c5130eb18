"""Load, or on first use compile, the kernels that would otherwise stall a live run."""

import numpy as np

from calibration.camera import Camera
from calibration.grouping import fit
from nodes.fusion.body import main_person
from nodes.fusion.feed import Feed
from nodes.fusion.track import born, correct
from nodes.fusion.tracker import Sight, Tracker, returning
from streamer.messages import Keypoints
from streamer.skeleton import JOINTS


def warm_up() -> None:
    points, feed = np.ones((2, len(JOINTS), 3), np.float32), Feed()
    for time in (0.0, 0.1):
        feed.add(Keypoints("", time, (2, 2), points))
    feed.at(0.05)
    main_person(points)
    rays, views, centres = Camera.from_focal((2, 2), 1.0).rays(points), np.arange(2), np.eye(2, 3)
    Tracker().step(0.0, Sight(rays, rays, views, centres), np.zeros((2, 3)))
    tracks = born(0, rays[0])
    returning(tracks, rays[0], views)
    correct(tracks[0], 0.0, rays, centres, views.copy(), 0 * views, np.zeros(2))
    fit(rays, centres, 0.1, views.copy(), 0 * views, np.zeros(2), rays[0].copy())
