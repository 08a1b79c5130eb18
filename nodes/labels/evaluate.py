"""How well an estimator does on labelled pictures."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nodes.camera.estimators import Proposer
from nodes.camera.ranking import Candidates
from nodes.labels.coco import Person
from nodes.labels.pcp import PARTS, pcp, pcp_any_side, share, stick_errors
from nodes.progress import progress


@dataclass(frozen=True, slots=True)
class Trial:
    """What came of one person."""

    person: Person
    pose: np.ndarray  # (joints, 3): the result
    first: np.ndarray  # the estimator's own favourite
    closest: np.ndarray  # the candidate that an oracle would choose
    # The place of the first perfect candidate, from 1, before and after ranking; inf if none is.
    ranks: tuple[float, float]
    seconds: float  # of CPU time

    @classmethod
    def of(cls, person: Person, candidates: Candidates, seconds: float) -> "Trial":
        quality = pcp(person, candidates.points)
        before, after = (_first(each == 1) for each in (quality, quality[candidates.order]))
        # Copies, so that the other candidates can be freed.
        first, closest = candidates.points[[0, int(quality.argmax())]]
        return cls(person, candidates.best.copy(), first, closest, (before, after), seconds)


def trials(proposer: Proposer, people: Sequence[Person]) -> list[Trial]:
    """Try each person. Reading pictures is not timed, and neither is compiling."""
    done = []
    with progress("Estimating", "people", len(people)) as bar:
        proposer.propose(people[0].frame(), people[0].bounds)
        for person in people:
            frame = person.frame()
            start = time.process_time()
            candidates = proposer.propose(frame, person.bounds)
            done.append(Trial.of(person, candidates, time.process_time() - start))
            bar.update()
    return done


def figures(people: Sequence[Person], poses: Sequence[np.ndarray]) -> dict[str, float]:
    """PCP for each part that has labels, and in all; and the share of poses with no wrong part."""
    off = np.array([stick_errors(*pair) for pair in zip(people, poses, strict=True)])
    any_side = np.array([pcp_any_side(*pair) for pair in zip(people, poses, strict=True)])
    judged = ~np.isnan(off).all(1)
    parts = {name: off[:, rows].ravel() for name, rows in PARTS.items()}
    return {
        name: float(share(each)) for name, each in parts.items() if not np.isnan(each).all()
    } | {
        "PCP": share(off[judged]).mean(),
        "any side": any_side[judged].mean(),
        "perfect": (share(off[judged]) == 1).mean(),
    }


def summary(done: Sequence[Trial]) -> str:
    """A table of the result beside the estimator's own choice and the oracle's."""
    people = [trial.person for trial in done]
    columns = {
        "result": figures(people, [trial.pose for trial in done]),
        "unranked": figures(people, [trial.first for trial in done]),
        "oracle": figures(people, [trial.closest for trial in done]),
    }
    lines = [f"{'':12}" + "".join(f"{title:>10}" for title in columns)]
    for row in columns["result"]:
        lines.append(f"{row:12}" + "".join(f"{each[row]:10.3f}" for each in columns.values()))
    pictures = len({person.picture for person in people})
    each = 1000 * sum(trial.seconds for trial in done) / pictures
    lines.append(f"{len(done)} people in {pictures} pictures, {each:.1f} ms of CPU a picture")
    return "\n".join(lines)


def _first(flags: np.ndarray) -> float:
    return float(flags.argmax() + 1) if flags.any() else np.inf
