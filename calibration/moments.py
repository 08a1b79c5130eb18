"""A first rig for moving cameras, from keypoints alone: for a moment, a crowd holds still."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from calibration.agreement import GATE
from calibration.bodies import gather
from calibration.bundle import adjust
from calibration.footage import Footage
from calibration.ground import level
from calibration.known import Known
from calibration.motion import STEP, WINDOW, likeliest_offsets
from calibration.rig import Rig
from calibration.search import Search
from calibration.steadying import CROWD, by_crowd

MOMENT = 0.065  # seconds on either side, over which a camera's motion is taken as steady
TRIED = 3  # moments


def rig_at_a_moment(
    footage: Mapping[str, Footage], known: Known, fixed: Rig | None
) -> Iterator[tuple[float, Rig]]:
    """Shared times with many people, and a level rig for each, which extends any `fixed` one."""
    held = fixed.names if fixed else []
    crowded = [
        n for n, view in footage.items() if n in held or len(view.points) >= CROWD * len(view.times)
    ]
    if len(crowded) < max(3, len(held) + 1):
        return
    steadied = {name: by_crowd(footage[name]) for name in crowded}
    views = {name: view for name, (view, _) in steadied.items()}
    offsets = likeliest_offsets(views, known, fixed)
    timed = replace(
        known, cameras=fixed.cameras if fixed else known.cameras, offsets=offsets, moving=crowded
    )
    for moment in _busiest(views, offsets):
        own = {name: moment - offset for name, offset in offsets.items()}
        half = WINDOW * STEP / 2
        context = {
            n: part for n, t in own.items() if (part := views[n].between(t - half, t + half))
        }
        stills = {n: part for n, t in own.items() if (part := _still(*steadied[n], t))}
        if len(stills) < len(own):
            continue
        search = Search(stills, timed, context)
        rig = search.grow(fixed) if fixed else search.start()
        if rig and len(rig.names) >= max(3, len(held) + 1):
            bodies, _ = gather(rig, stills, np.array([moment]), GATE)
            fit = adjust(rig, bodies, timed.unknowns(rig), GATE / 6)
            rig = (
                fit.rig
                if timed.cameras
                else fit.rig.moved(level(fit.bodies, rig.cameras[rig.names[0]], known.height))
            )
            yield moment, rig.only(name for name in footage if name in rig.cameras)


def _busiest(views: Mapping[str, Footage], offsets: Mapping[str, float]) -> list[float]:
    """In each of a few parts of the footage, the frame at which the emptiest view is fullest."""
    first = next(iter(views))
    times = views[first].times + offsets[first]
    frames = {name: view.nearest(times - offsets[name]) for name, view in views.items()}
    people = np.min([np.diff(views[n].starts)[f] * (f >= 0) for n, f in frames.items()], 0)
    people = np.convolve(people, np.hanning(WINDOW), "full")[WINDOW // 2 :][: len(people)]
    best = [
        part[people[part].argmax()]
        for part in np.array_split(np.arange(len(times)), TRIED)
        if len(part)
    ]
    return [float(times[n]) for n in sorted(best, key=lambda n: -people[n])]


def _still(view: Footage, flow: np.ndarray, time: float) -> Footage | None:
    """The frames about `time`, less the motion that their people share."""
    points = view.points.copy()
    points[..., :2] -= flow * (view.when - time)[:, None, None]
    return replace(view, points=points).between(time - MOMENT, time + MOMENT)
