"""Adding one camera to a rig: motion proposes its time and pose, and geometry decides."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from calibration.agreement import FEWEST, GATE, Agreement, agreement
from calibration.bodies import Bodies, gather, linked
from calibration.bundle import adjust
from calibration.footage import Footage
from calibration.guesses import guesses
from calibration.known import Known
from calibration.motion import STEP, Proposal
from calibration.reprojection import CENTRE, DRIFT, OFFSET, RADIAL
from calibration.rig import Clock, Rig

POSES = 3  # that are tried at the likeliest shift and at the expected one; at others, one
RIVAL = 0.6  # of the best shift's strength: weaker ones are not tried
BODIES = 70  # per bundle adjustment: enough to tell right from wrong
PEOPLE = 150  # per view, whom a trial is judged on
NOISE = 0.04  # metres, generous while the rig is rough
HOPELESS = 0.085  # metres: a trial that is this far off after its first rounds never comes right
SMALL = 3  # a rig of up to this many cameras is loose, and bends to a newcomer
NEIGHBOURS = 3  # placed cameras that a newcomer is tried against
TIE = 0.95  # of the best support: trials this close fit equally well


@dataclass(frozen=True)
class Trial:
    rig: Rig
    agreement: Agreement


def instants(rig: Rig, footage: Mapping[str, Footage], name: str, people: int) -> np.ndarray:
    """Shared times at which a view shows about so many people in all, while another view runs."""
    view = footage[name]
    times = rig.clocks[name].shared(view.times[np.diff(view.starts) > 0])
    others = [footage[n].nearest(rig.clocks[n].own(times)) >= 0 for n in rig.names if n != name]
    count = int(np.clip(people * len(times) / max(len(view.points), 1), people / 10, people))
    times = times[np.any(others, 0)]
    return evenly(times, count)


def evenly(times: np.ndarray, most: int) -> np.ndarray:
    """The middles of so many equal parts. At the ends, one-sided velocities would bias a clock."""
    count = min(most, len(times))
    return times[((np.arange(count) + 0.5) * len(times) / max(count, 1)).astype(int)]


def judge(rig: Rig, footage: Mapping[str, Footage], name: str) -> Agreement:
    """How well one camera of a rig agrees with the others."""
    return agreement(rig, *gather(rig, footage, instants(rig, footage, name, PEOPLE), GATE), name)


def place(
    rig: Rig | None,
    link: tuple[str, str],
    proposals: Sequence[Proposal],
    footage: Mapping[str, Footage],
    known: Known,
) -> Rig | str:
    """The rig with `link`'s second camera placed beside its first, or the reason why not.

    Without a rig, the two cameras start one.
    """
    name, near = link[1], rig and _around(rig, link[0])
    trials = sorted(
        _trials(near, link, proposals, footage, known, near is rig),
        key=lambda t: -t.agreement.support,
    )
    if not trials:
        return "too few of its people are in the other views"
    ties = [t for t in trials if t.agreement.support >= TIE * trials[0].agreement.support]
    sound = [trial for trial in ties if not trial.agreement.doubt]
    if not sound:
        return trials[0].agreement.doubt
    best = _choose(sound, link, footage, known)
    if best is None:
        return "several time offsets fit equally well and give different poses"
    if rig is None or near is rig:
        return best
    return rig.with_camera(name, best.cameras[name], best.clocks[name])


def _trials(
    rig: Rig | None,
    link: tuple[str, str],
    proposals: Sequence[Proposal],
    footage: Mapping[str, Footage],
    known: Known,
    bending: bool,
) -> Iterator[Trial]:
    """Fits at the likeliest shifts, and at the expected one, until no rival is left."""
    expected = known.offset(link[1]) - known.offset(link[0])
    sound: Rig | None = None  # the first fit that raises no doubt
    for rank, proposal in enumerate(proposals):
        usual = abs(proposal.shift - expected) < STEP / 2
        weak = proposal.strength < RIVAL * proposals[0].strength
        if weak and (sound or not usual):
            continue
        if sound:  # a motion that repeats fits the same poses at another shift
            clock = sound.clocks[link[0]]
            shifted = Clock(clock.shared(proposal.shift), clock.drift)
            same = sound.with_camera(link[1], sound.cameras[link[1]], shifted)
            if trial := _fit(same, None, link, footage, known, bending):
                yield trial
        starts = islice(
            _starts(rig, link, proposal, footage, known), POSES if rank == 0 or usual else 1
        )
        for tried, (start, bodies) in enumerate(starts):
            if trial := _fit(start, bodies, link, footage, known, bending):
                sound = sound or (None if trial.agreement.doubt else trial.rig)
                yield trial
            if sound and (
                tried or len(start.names) > 2
            ):  # two views fit a mirror image fairly well
                break


def _around(rig: Rig, name: str) -> Rig:
    """A camera and its nearest neighbours, so that a trial costs no more in a larger rig."""
    if len(rig.names) <= SMALL:
        return rig
    order = np.argsort(np.linalg.norm(rig.centres - rig.cameras[name].centre, axis=1))
    return rig.only(rig.names[c] for c in order[:NEIGHBOURS])


def _starts(
    rig: Rig | None,
    link: tuple[str, str],
    proposal: Proposal,
    footage: Mapping[str, Footage],
    known: Known,
) -> Iterator[tuple[Rig, Bodies | None]]:
    """Rough rigs that hold the new camera, each with the bodies that suggested it."""
    partner, name = link
    clock = rig.clocks[partner] if rig else Clock(known.offset(partner))
    first = rig.cameras[partner] if rig else known.cameras.get(partner)
    shifted = Clock(clock.shared(proposal.shift), clock.drift)
    if first and name in known.cameras:
        start = rig or Rig({partner: first}, {partner: clock})
        yield start.with_camera(name, known.cameras[name], shifted), None
        return
    for guess in guesses((footage[partner], footage[name]), proposal, first):
        start = rig or Rig({partner: guess.first}, {partner: clock})
        yield start.with_camera(name, guess.second, shifted), guess.bodies.retimed(clock)


def _fit(
    rig: Rig,
    bodies: Bodies | None,
    link: tuple[str, str],
    footage: Mapping[str, Footage],
    known: Known,
    bending: bool,
) -> Trial | None:
    """Improve a rough rig, by turns finding who is who and adjusting it to them."""
    name = link[1]
    free = known.unknowns(rig)
    free[:, CENTRE] = free[:, [RADIAL, DRIFT]] = free[:-1, OFFSET] = False
    free[-1, OFFSET] = not all(map(known.timed, link))
    alone = free & (np.arange(len(free)) == len(free) - 1)[:, None]
    if bodies:
        first = (free if len(free) == 2 else alone) & (np.arange(free.shape[1]) != OFFSET)
        columns = [link.index(n) if n in link else -1 for n in rig.names]
        rig = adjust(rig, bodies.limbs().spread(BODIES).for_cameras(columns), first, NOISE, 8).rig
        if len(free) > 2:
            bodies = linked(rig, link[0], footage, instants(rig, footage, name, BODIES), 2 * GATE)
            if len(bodies) >= FEWEST:
                rig = adjust(rig, bodies.limbs().spread(BODIES), first, 2 * GATE, 4).rig
                rig = adjust(
                    rig, bodies.limbs().spread(BODIES), free if bending else alone, 2 * NOISE, 4
                ).rig
    for gate in (2 * GATE, GATE, GATE):
        bodies, _ = gather(rig, footage, instants(rig, footage, name, BODIES), gate)
        if bodies.shown[:, -1].sum() < FEWEST / 2:
            return None
        if gate == GATE and np.median(bodies.error[bodies.shown[:, -1], -1]) > HOPELESS:
            break
        rig = adjust(rig, bodies.limbs().spread(BODIES), free if bending else alone, NOISE, 5).rig
    return Trial(rig, judge(rig, footage, name))


def _choose(
    ties: Sequence[Trial], link: tuple[str, str], footage: Mapping[str, Footage], known: Known
) -> Rig | None:
    """Among equal fits: the expected offset if it is one, or the best if they mean the same."""
    partner, name = link
    expected = known.offset(name) - known.offset(partner)
    shifts = np.array([t.rig.clocks[name].offset - t.rig.clocks[partner].offset for t in ties])
    as_expected = np.abs(shifts - expected) < STEP
    best = ties[as_expected.argmax()]
    if best.agreement.timed:
        return best.rig if as_expected.any() or np.ptp(shifts) < 4 * STEP else None
    clock, held = best.rig.clocks[partner], replace(known, offsets={n: 0.0 for n in link})
    start = best.rig.with_camera(
        name, best.rig.cameras[name], Clock(clock.shared(expected), clock.drift)
    )
    usual = _fit(start, None, link, footage, held, bending=len(start.names) == 2)
    return (
        usual.rig
        if usual and usual.agreement.support >= TIE**2 * best.agreement.support
        else best.rig
    )
