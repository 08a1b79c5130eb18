"""Keeping a solution right as more footage comes: improving it, and mending it after a bump."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy

from calibration.agreement import FEWEST, GATE, Agreement, glance, support
from calibration.bodies import gather
from calibration.camera import Similarity
from calibration.footage import Footage
from calibration.known import Known
from calibration.motion import STEP
from calibration.placing import instants, judge
from calibration.rig import Rig
from calibration.search import Search
from calibration.solution import BODIES, Solution, polished, refined, sample, survey

GLANCE = 40  # people that a check looks at
LOOSER, FEWER = 1.35, 0.5  # times its usual error, or share of people, at which a camera is suspect
BETTER = 1.08  # times its support that a rig must have with a camera placed afresh, to be believed
SUSPECTS = 3  # that are placed afresh in one check
LEAST_NEWS = 0.03  # of the bodies that each improvement replaces, however long the run
SURPASS = 1.03  # times the support that a solution found afresh needs, to replace the one in use
ALIKE = 0.06  # metres: two solutions whose people differ by more do not share a world frame
ADRIFT = "it no longer agrees with the other views"


def watched(solution: Solution, footage: Mapping[str, Footage], mend: bool = True) -> Solution:
    """The solution after a check on recent footage.

    A camera that has stopped agreeing was bumped, or shows something else for now. If `mend`, it is
    placed afresh against the others, which hold still. Failing that it is left out until it agrees.
    """
    rig = _shown(solution.rig, footage)
    if len(rig.names) < 2:
        return solution
    bodies, people = sample(rig, footage, GLANCE)
    now = {name: glance(bodies, people, c) for c, name in enumerate(rig.names)}
    judged = [name for name in rig.names if now[name].people >= FEWEST]
    suspects = [name for name in judged if _worse(now[name], solution.agreements[name])]
    suspects.sort(key=lambda name: now[name].support / now[name].people)
    if suspects and mend and len(rig.names) > 2:
        trials = [_afresh(rig, name, footage, solution.known) for name in suspects[:SUSPECTS]]
        gain, name, mended = max(trials, key=lambda trial: trial[0])
        if gain > BETTER:
            return watched(_with_camera(solution, mended, name, footage), footage, False)
    left_out = {name: why for name, why in solution.left_out.items() if name not in judged}
    return replace(solution, left_out=left_out | {n: ADRIFT for n in suspects if now[n].misfit})


def _shown(rig: Rig, footage: Mapping[str, Footage]) -> Rig:
    return rig.only(name for name in rig.names if name in footage)


def _worse(now: Agreement, usual: Agreement) -> bool:
    return now.share < FEWER * min(usual.share, 1) or now.error > LOOSER * usual.error + 0.005


def _holding(rig: Rig, footage: Mapping[str, Footage], known: Known, names: list[str]) -> Known:
    """What is known when the cameras `names` of a rig are taken as they are."""
    offsets = {name: known.offset(name) for name in footage}
    for name, clock in rig.clocks.items():
        time = float(footage[name].times[0])
        offsets[name] = clock.shared(time) - time
    fixed = {name: offsets[name] for name in [*names, *known.offsets] if name in offsets}
    return Known(names[0], rig.only(names).cameras, fixed, offsets, known.reach)


def _afresh(
    rig: Rig, name: str, footage: Mapping[str, Footage], known: Known
) -> tuple[float, str, Rig]:
    """A rig with one camera placed again, and by what factor that raises its support."""
    others = [other for other in rig.names if other != name]
    holding = _holding(rig, footage, known, others)
    mended = Search({n: footage[n] for n in rig.names}, holding).grow(rig.only(others))
    if name not in mended.cameras:
        return 0.0, name, rig
    mended, time = polished(mended, footage, holding).rig, float(footage[name].times[0])
    clock = mended.clocks[name]
    if abs(clock.shared(time) - rig.clocks[name].shared(time)) < STEP / 2:
        clock = rig.clocks[name]
    mended = rig.with_camera(name, mended.cameras[name], clock)
    before, after = (
        sum(v.support for v in survey(one, footage, GLANCE).values()) for one in (rig, mended)
    )
    return (after + FEWEST) / (before + FEWEST), name, mended


def _with_camera(
    solution: Solution, rig: Rig, name: str, footage: Mapping[str, Footage]
) -> Solution:
    """The solution with one camera as `rig` has it, and without what that camera saw before."""
    old, known = solution.rig.names, solution.known
    whole = solution.rig.with_camera(name, rig.cameras[name], rig.clocks[name])
    columns = [old.index(n) if n != name else -1 for n in whole.names]
    given = {n: camera for n, camera in known.cameras.items() if n != name}
    ground = [point.seen_at(name, None) for point in known.ground]
    return Solution(
        whole,
        replace(known, cameras=given, ground=ground),
        solution.bodies.for_cameras(columns),
        solution.deviations[columns],
        {**solution.agreements, name: judge(rig, footage, name)},
        {n: why for n, why in solution.left_out.items() if n != name},
        solution.anchors,
    )


def improved(solution: Solution, footage: Mapping[str, Footage], news: float) -> Solution:
    """The solution fitted again, in the same world frame, with cameras that can now join it.

    `news` is the share of all the footage so far that this stretch stands for.
    """
    solution = _joined(solution, footage)
    rig, known = _shown(solution.working, footage), solution.known
    if len(rig.names) < 2 or solution.anchors or not known.unknowns(solution.rig).any():
        return solution
    count = max(int(BODIES * np.clip(news, LEAST_NEWS, 1)), BODIES - len(solution.bodies))
    fresh, _ = sample(rig, footage, max(count, BODIES // 2))
    fresh = fresh.for_cameras(
        [rig.names.index(n) if n in rig.cameras else -1 for n in solution.rig.names]
    )
    fresh = fresh.spread(count)
    if len(fresh) < FEWEST:
        return solution
    bodies = solution.bodies.spread(BODIES - len(fresh)) + fresh
    fit = refined(solution.rig, bodies, known)
    if not known.cameras:
        both = np.isfinite(fit.bodies.xyz + bodies.xyz).all(-1)
        fit = fit.moved(Similarity.between(fit.bodies.xyz[both], bodies.xyz[both]))
    verdicts = survey(fit.rig.only(rig.names), footage, 3 * GLANCE)
    sound = {name: verdict for name, verdict in verdicts.items() if not verdict.doubt}
    return replace(
        fit,
        agreements={**solution.agreements, **sound},
        left_out=solution.left_out,
        anchors=solution.anchors,
    )


def _joined(solution: Solution, footage: Mapping[str, Footage]) -> Solution:
    """The solution with those cameras placed that were not, where this footage allows."""
    rig = _shown(solution.working, footage)
    missing = [name for name in footage if name not in solution.rig.cameras]
    if not missing or not rig.names:
        return solution
    holding = _holding(rig, footage, solution.known, rig.names)
    given = {
        n: c.resized(footage[n].size) for n, c in solution.known.cameras.items() if n in missing
    }
    search = Search(
        {n: footage[n] for n in [*rig.names, *missing]},
        replace(holding, cameras={**holding.cameras, **given}),
    )
    grown, known = search.grow(rig), solution.known
    for name in missing:
        if name in grown.cameras:
            solution = replace(_with_camera(solution, grown, name, footage), known=known)
        else:
            solution = replace(solution, left_out={**solution.left_out, name: search.reason(name)})
    return solution


def succeeded(
    old: Solution, new: Solution, footage: Mapping[str, Footage]
) -> tuple[Solution, bool]:
    """The better of two solutions for this footage, and whether its world frame is a new one.

    Where both find the people alike, `new` is moved into the frame of `old`.
    """
    rigs = _shown(old.working, footage), _shown(new.working, footage)
    both = [name for name in rigs[0].names if name in rigs[1].cameras]
    if len(rigs[0].names) < 2 or not both:
        return new, True
    own = rigs[1].clocks[both[0]].own(instants(rigs[1], footage, both[0], 3 * GLANCE))
    found = [gather(rig, footage, rig.clocks[both[0]].shared(own), GATE)[0] for rig in rigs]
    if support(found[1]).sum() < SURPASS * support(found[0]).sum() and new.timed <= old.timed:
        return old, False
    keys = [
        np.sort(b.points[:, r.names.index(both[0]), :, 0]).sum(1)
        for b, r in zip(found, rigs, strict=True)
    ]
    shared, here, there = np.intersect1d(*keys, return_indices=True)
    source, target = found[1].xyz[there[shared != 0]], found[0].xyz[here[shared != 0]]
    known = np.isfinite(source + target).all(-1)
    if known.any(1).sum() < FEWEST:
        return new, True
    change = Similarity.between(source[known], target[known])
    if np.median(np.linalg.norm(change(source[known]) - target[known], axis=1)) > ALIKE:
        return new, True
    return (new if new.known.cameras else new.moved(change)), False


def righting(solution: Solution, most: float = np.inf) -> Similarity:
    """The change towards the level, metric frame that moves nobody further than `most` metres.

    Unlike `Solution.levelling` it keeps the origin and the heading where they are, unless
    ground points set them.
    """
    if not solution.bodies:
        return solution.levelling()
    scale, rotation, shift = change = solution.levelling()
    places = np.nanmean(solution.bodies.xyz, 1)
    centre = places.mean(0)
    Rotation = scipy.spatial.transform.Rotation
    tilt = Rotation.align_vectors([[0, 0, 1]], [rotation[2]])[0].as_rotvec()
    lift = np.array([0, 0, scale * rotation[2] @ centre + shift[2] - centre[2]])
    if solution.known.ground:
        tilt, lift = Rotation.from_matrix(rotation).as_rotvec(), change(centre) - centre
    reach = np.linalg.norm(places - centre, axis=1).max() + 1
    farthest = reach * (np.linalg.norm(tilt) + abs(scale - 1)) + np.linalg.norm(lift)
    share = min(1.0, most / (farthest + 1e-12))
    scale, rotation = scale**share, Rotation.from_rotvec(share * tilt).as_matrix()
    return Similarity(scale, rotation, centre + share * lift - scale * rotation @ centre)


def change_time(before: Rig, after: Rig, name: str, footage: Mapping[str, Footage]) -> float:
    """The shared time at which a camera stopped being as in `before` and became as in `after`."""
    times = after.clocks[name].shared(footage[name].times)
    gains = np.zeros(len(times))
    for rig, sign in ((before, 1), (after, -1)):
        rig = _shown(rig, footage)
        if name in rig.cameras:
            bodies, _ = gather(rig, footage, times, GATE)
            c = rig.names.index(name)
            np.add.at(
                gains,
                np.searchsorted(times, bodies.time),
                sign * bodies.shown[:, c] * (GATE - bodies.error[:, c]),
            )
    return float(times[np.argmax(np.cumsum(gains) - gains)]) - 1e-3
