"""Starting blind: a rig grows from its surest pair of cameras, one camera at a time."""

from collections import Counter
from collections.abc import Mapping
from itertools import combinations

from calibration.agreement import FEWEST
from calibration.footage import Footage
from calibration.known import Known
from calibration.motion import Proposal, propose
from calibration.placing import place
from calibration.rig import Rig

NEAR = 2  # cameras this close in the list are compared first; the rest only if that fails
PARTNERS = 3  # failures after which a camera is given up, in each of those two rounds
SEEDS = 4  # pairs that are tried as a start

Link = tuple[str, str]


class Search:
    """Places the cameras of one stretch of footage, and keeps the reasons for those it cannot."""

    def __init__(
        self,
        footage: Mapping[str, Footage],
        known: Known,
        context: Mapping[str, Footage] | None = None,
    ) -> None:
        """`context` is longer footage to judge motion by, where `footage` is a moment of it."""
        self.footage, self.known, self._context = footage, known, context or footage
        self.names = [name for name, view in footage.items() if (view.scale > 0).sum() >= FEWEST]
        self.reasons = {
            name: "it shows too little of anybody" if len(view.points) else "it shows nobody"
            for name, view in footage.items()
            if name not in self.names
        }
        self._proposals: dict[Link, list[Proposal]] = {}

    def reason(self, name: str) -> str:
        """Why a camera is not placed."""
        return self.reasons.get(name, "no other view shows its people")

    def start(self) -> Rig | None:
        """The largest rig that the footage supports."""
        given = [name for name in self.names if name in self.known.cameras]
        links = list(combinations(given or self.names, 2))
        links = sorted(
            [x for x in links if self._near(x)] or links, key=self._strength, reverse=True
        )
        rigs: list[Rig] = []
        tried = 0
        for link in links:
            if tried < SEEDS and not any(set(link) <= set(rig.names) for rig in rigs):
                tried += 1
                if seed := self._place(None, link):
                    rigs.append(self.grow(seed))
                    if len(rigs[-1].names) > max(len(self.names) / 2, 2):
                        break
        return max(rigs, key=lambda r: (len(r.names), self.known.first in r.names), default=None)

    def grow(self, rig: Rig) -> Rig:
        """`rig` with every further camera that can be placed."""
        tried: set[Link] = set()
        for far in (False, True):
            failures: Counter[str] = Counter()
            while links := [
                (partner, name)
                for name in self.names
                if name not in rig.cameras and failures[name] < PARTNERS
                for partner in self.names
                if partner in rig.cameras and (partner, name) not in tried
                if far or self._near((partner, name))
            ]:
                link = max(links, key=self._strength)
                tried.add(link)
                failures[link[1]] += 1
                rig = self._place(rig, link) or rig
        return rig

    def _place(self, rig: Rig | None, link: Link) -> Rig | None:
        shown = rig and rig.only(name for name in rig.names if name in self.footage)
        result = place(shown, link, self._propose(link), self.footage, self.known)
        if isinstance(result, str):
            for name in link[1:] if rig else link:
                self.reasons.setdefault(name, result)
            return None
        if rig is None:
            return result
        return Rig({**rig.cameras, **result.cameras}, {**rig.clocks, **result.clocks})

    def _near(self, link: Link) -> bool:
        apart = abs(self.names.index(link[0]) - self.names.index(link[1]))
        return min(apart, len(self.names) - apart) <= NEAR

    def _strength(self, link: Link) -> float:
        """How far the best shift of two views stands out."""
        strengths = [p.strength for p in self._propose((min(link), max(link)))]
        return max(strengths, default=0.0) - sum(strengths[1:2]) / 2

    def _propose(self, link: Link) -> list[Proposal]:
        if link not in self._proposals:
            first, second = link
            around = self.known.offset(second) - self.known.offset(first)
            reach = self.known.reach * sum(not self.known.timed(name) for name in link)
            self._proposals[link] = propose(
                self._context[first], self._context[second], around, reach
            )
        return self._proposals[link]
