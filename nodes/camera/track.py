"""One person in one camera, from frame to frame."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from nodes.camera.boxes import LOOSE, LOOSE_REACHES, moved, radius, widened
from nodes.camera.estimator import TELLING, Estimates
from nodes.camera.neighbours import HEAD
from nodes.camera.swivel import carried
from streamer.skeleton import MIRROR

# The estimator's confidence. Things in empty scenes very seldom pass 0.55.
SURE = 0.58  # to start following somebody
SURE_OF_A_LEAD = 0.45  # the same, where there is other evidence: a figure on grass, or a hint
FIRM = 0.45  # to show that the track has not wandered off its person
PLAUSIBLE = 0.3  # to go on through blur or a crossing
PATIENCE = 0.4  # seconds that a track may go without being firm
HIDDEN_FOR = 0.5  # seconds for which a lost person's box is still tried

# Distances are in box radii, each about two thirds of a standing person's height.
SAME_JOINT = 0.1  # two poses with half of their joints this close are one person
SAME_HEAD = 0.1
LONGEST_LEAD = 0.5  # the furthest that a box is moved ahead of its last pose
EITHER_WAY = np.array([TELLING, MIRROR[TELLING]])


@dataclass(frozen=True, slots=True)
class Track:
    """A person as last seen."""

    points: np.ndarray  # (joints, 3)
    runners_up: np.ndarray  # the same
    box: np.ndarray  # (2, 2)
    confidence: float
    seen: float  # when, in seconds
    firm: float  # when the confidence was last FIRM
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))  # pixels a second

    @classmethod
    def of(cls, found: Estimates, row: int, time: float) -> "Track":
        """A new track, from one of an estimator's poses."""
        points = found.points[row]
        second = 0 * points if found.runners_up is None else found.runners_up[row]
        return cls(points, second, found.boxes[row], found.confidence[row], time, time)

    def carried(self, motion: np.ndarray) -> "Track":
        """This track after the camera has moved the background by a homography."""
        points = np.column_stack([carried(self.points[:, :2], motion), self.points[:, 2]])
        return replace(self, points=points, box=moved(self.box, motion))

    def expected(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The box in which to look at `time`, and the pose that should be in it."""
        lead = LONGEST_LEAD * radius(self.box)
        x, y = (self.velocity * (time - self.seen)).clip(-lead, lead)
        roomy = self.confidence >= SURE or radius(self.box) < LOOSE * LOOSE_REACHES[1]
        box = self.box if roomy else widened(self.box)
        return box + np.array([(x, y), (0, 0)]), self.points + np.array([x, y, 0])

    def then(self, new: "Track") -> "Track":
        """This track with a new pose."""
        velocity = (new.box[0] - self.box[0]) / max(new.seen - self.seen, 1e-3)
        firm = new.seen if new.confidence >= FIRM else self.firm
        return replace(new, firm=firm, velocity=(self.velocity + velocity) / 2)

    def credible(self) -> bool:
        """Whether the last pose is worth sending."""
        return self.confidence >= PLAUSIBLE and self.seen - self.firm <= PATIENCE

    def awaited(self, time: float) -> bool:
        """Whether a person who is not seen at `time` may yet turn up in the expected box."""
        return time - self.seen < HIDDEN_FOR

    def same(self, others: Sequence["Track"]) -> np.ndarray:
        """For each, whether it is a pose of this person, whichever way round left and right are."""
        if not others:
            return np.zeros(0, bool)
        theirs = np.array([other.points for other in others])[:, EITHER_WAY, :2]
        apart = np.linalg.norm(theirs - self.points[TELLING, :2], axis=-1).min(1)
        sizes = np.minimum(radius(self.box), radius(np.array([other.box for other in others])))
        return (apart < SAME_JOINT * sizes[:, None]).mean(1) > 0.5

    def owns(self, head: np.ndarray) -> bool:
        """Whether a head that the finder saw is this person's."""
        apart = np.linalg.norm(self.points[HEAD, :2].mean(0) - head)
        return bool(apart < SAME_HEAD * radius(self.box))
