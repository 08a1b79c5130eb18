"""One person in one camera, from frame to frame."""

from dataclasses import dataclass, field

import numpy as np

from nodes.camera.boxes import radius, widened
from nodes.camera.estimator import TELLING
from nodes.camera.neighbours import HEAD
from streamer.skeleton import MIRROR

# The estimator's confidence. Things in empty scenes very seldom pass 0.55.
SURE = 0.58  # to start following somebody
FIRM = 0.45  # to show that the track has not wandered off its person
PLAUSIBLE = 0.3  # to go on through blur or a crossing
PATIENCE = 0.4  # seconds that a track may go without being firm
HIDDEN_FOR = 0.5  # seconds for which a lost person's box is still tried

# Distances are in box radii, each about two thirds of a standing person's height.
SAME_JOINT = 0.1  # two poses with half of their joints this close are one person
SAME_HEAD = 0.1
LONGEST_LEAD = 0.5  # the furthest that a box is moved ahead of its last pose


@dataclass(frozen=True, slots=True)
class Track:
    """A person as last seen."""

    points: np.ndarray  # (joints, 3)
    box: np.ndarray  # (2, 2)
    confidence: float
    seen: float  # when, in seconds
    firm: float  # when the confidence was last FIRM
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # pixels a second

    def expected(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The box in which to look at `time`, and the pose that should be in it."""
        lead = LONGEST_LEAD * radius(self.box)
        x, y = (self.velocity * (time - self.seen)).clip(-lead, lead)
        box = self.box if self.confidence >= SURE else widened(self.box)
        return box + np.array([(x, y), (0, 0)]), self.points + np.array([x, y, 0])

    def then(self, time: float, points: np.ndarray, box: np.ndarray, confidence: float) -> "Track":
        """This track with a new pose."""
        velocity = (box[0] - self.box[0]) / max(time - self.seen, 1e-3)
        firm = time if confidence >= FIRM else self.firm
        return Track(points, box, confidence, time, firm, (self.velocity + velocity) / 2)

    def credible(self) -> bool:
        """Whether the last pose is worth sending."""
        return self.confidence >= PLAUSIBLE and self.seen - self.firm <= PATIENCE

    def awaited(self, time: float) -> bool:
        """Whether a person who is not seen at `time` may yet turn up in the expected box."""
        return time - self.seen < HIDDEN_FOR

    def same(self, other: "Track") -> bool:
        """Whether both are poses of one person, whichever way round left and right are."""
        mine, theirs = self.points[TELLING, :2], other.points[:, :2]
        apart = np.linalg.norm(mine - theirs[[TELLING, MIRROR[TELLING]]], axis=-1).min(0)
        return bool(np.median(apart) < SAME_JOINT * min(radius(self.box), radius(other.box)))

    def owns(self, head: np.ndarray) -> bool:
        """Whether a head that the finder saw is this person's."""
        apart = np.linalg.norm(self.points[HEAD, :2].mean(0) - head)
        return bool(apart < SAME_HEAD * radius(self.box))
