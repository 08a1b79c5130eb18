"""First guesses of one camera's pose beside another's, from tracks that may be the same person.

Each match is factorized alone, which gives a relative rotation and the person's place before
each camera. Right matches agree with each other, and wrong ones scatter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import scipy

from calibration.anatomy import EXCHANGES, LIMB_JOINTS, handedness, implausibility, twist
from calibration.bodies import Bodies, from_detections
from calibration.camera import Camera, nearest_rotation
from calibration.factorization import FEWEST_JOINTS, factorize, shared_joints
from calibration.footage import Footage
from calibration.motion import STEP, WINDOW, Match, Proposal

FOCALS = (1.1, 0.55, 2.5, 6.0)  # in picture widths: the usual lens first, then wide to long
MOST_MATCHES = 30
POSES = 6  # factorized together per match
TURN = np.radians(25)  # by which two right matches' rotations usually differ at most
BACKING = 0.2  # the agreement with a guess, from 0 to 1, at which a match counts as behind it
MIRRORED = 0.4  # the weight of a solution whose knees bend backwards


@dataclass(frozen=True)
class Guess:
    first: Camera
    second: Camera
    bodies: Bodies  # those that support it, with the first camera's own times


@dataclass(frozen=True)
class _Solved:
    """One match, factorized."""

    members: np.ndarray  # (poses, 2) detections
    state: int  # the second view's exchange of sides
    xyz: np.ndarray  # (poses, joints, 3)
    pixels: np.ndarray  # (2, poses, 2) the poses' centres
    rotations: np.ndarray  # (2, 3, 3)
    scales: np.ndarray  # (2,) pixels per metre
    weight: float


def guesses(
    views: tuple[Footage, Footage], proposal: Proposal, first: Camera | None
) -> Iterator[Guess]:
    """Distinct poses for the second camera, likeliest first. `first` is given if placed."""
    attempts = (
        _solve(views, match, proposal.shift) for match in proposal.matches[: 2 * MOST_MATCHES]
    )
    solved = [one for both in islice(filter(None, attempts), MOST_MATCHES) for one in both]
    if not solved:
        return
    options = [
        _Votes(solved, a, b)
        for a in ([first] if first else _lenses(views[0]))
        for b in _lenses(views[1])
    ]
    weights = np.array([one.weight for one in solved])
    favour = 1 - 0.01 * np.arange(len(options))[:, None]  # a tie goes to the usual lens
    support = np.array([option.agreement @ weights for option in options]) * favour
    enough = support.max() / 4
    while support.max() > enough:
        option, leader = np.unravel_index(support.argmax(), support.shape)
        votes = options[option]
        yield votes.guess(views, leader)
        support[:, (votes.agreement[leader] > BACKING) | (votes.turns[leader] < TURN)] = 0


def _lenses(view: Footage) -> list[Camera]:
    return [Camera.from_focal(view.size, f * max(view.size)) for f in FOCALS]


def _solve(views: tuple[Footage, Footage], match: Match, shift: float) -> list[_Solved]:
    """Both mirror images of a match, or nothing if its tracks share too little."""
    members = _together(views, match, shift)
    points = np.stack([view.points[found] for view, found in zip(views, members.T, strict=True)])
    shared = shared_joints(points)
    rows = np.flatnonzero(shared[:, LIMB_JOINTS].sum(1) >= FEWEST_JOINTS)
    if not len(rows):
        return []
    rows = rows[np.linspace(0, len(rows) - 1, min(POSES, len(rows))).astype(int)]
    xy, shared = points[:, rows, :, :2].astype(float), shared[rows]
    factors = factorize(np.array([[xy[0], xy[1][:, order]] for order in EXCHANGES]), shared)
    errors = factors.misses.mean(-1) + 0.005 * (
        implausibility(factors.xyz) + twist(factors.xyz)
    ).mean(-1)
    state = int(np.argmin(errors * [1, 1.3, 1.3, 1.2]))
    pixels = (xy * shared[..., None]).sum(2) / shared.sum(1)[:, None]
    weight = (match.information + 0.05) / (1 + (errors[state] / 0.04) ** 2)
    return [
        _Solved(
            members[rows],
            state,
            image.xyz[state],
            pixels,
            image.rotations[state],
            image.scales[state],
            weight * (1 if handedness(image.xyz[state]).sum() > 0 else MIRRORED),
        )
        for image in (factors, factors.mirrored())
    ]


def _together(views: tuple[Footage, Footage], match: Match, shift: float) -> np.ndarray:
    """The (instants, 2) detections of a match's tracks where both are seen."""
    first, second = views
    found = np.flatnonzero(first.track == match.first)
    times = first.when[found]
    found = found[(times >= match.start) & (times < match.start + WINDOW * STEP)]
    others = np.flatnonzero(second.track == match.second)
    if not len(others):
        return np.zeros((0, 2), int)
    gaps = np.abs(first.when[found, None] - shift - second.when[others])
    return np.stack([found, others[gaps.argmin(1)]], 1)[gaps.min(1) <= second.period]


class _Votes:
    """What every solved match says of the relative pose, for one pair of lenses."""

    def __init__(self, solved: Sequence[_Solved], first: Camera, second: Camera) -> None:
        self.solved, self.cameras = solved, (first, second)
        pixels = np.array([one.pixels.mean(1) for one in solved])
        scales = np.array([one.scales for one in solved])
        self.places = np.stack(
            [_place(c, pixels[:, v], scales[:, v]) for v, c in enumerate(self.cameras)]
        )
        rotations = np.array([one.rotations for one in solved]).swapaxes(0, 1)
        self.frames = _towards(self.places) @ rotations
        self.rotations = self.frames[1] @ self.frames[0].mT
        cosines = (np.einsum("aij,bij->ab", self.rotations, self.rotations) - 1) / 2
        self.turns = np.arccos(cosines.clip(-1, 1))
        a, b = self.places[:, None] - self.places[:, :, None]
        apart = np.linalg.norm(a @ self.rotations.mT - b, axis=-1)
        leeway = 0.3 * np.linalg.norm(b, axis=-1) + 0.1 * np.linalg.norm(self.places, axis=-1).mean(
            0
        )
        self.agreement = np.exp(-((self.turns / TURN) ** 2 + (apart / leeway) ** 2) / 2)

    def guess(self, views: tuple[Footage, Footage], leader: np.intp) -> Guess:
        """The mean pose of the matches that agree with `leader`, and their bodies."""
        backers = np.flatnonzero(self.agreement[leader] > BACKING).tolist()
        weights = self.agreement[leader, backers] * [self.solved[n].weight for n in backers]
        rotation = nearest_rotation(np.tensordot(weights, self.rotations[backers], 1))
        here, there = np.average(self.places[:, backers], 1, weights)
        first, second = self.cameras
        translation = rotation @ (first.translation - here) + there
        second = replace(second, rotation=rotation @ first.rotation, translation=translation)
        bodies = [self._bodies(views, n) for n in backers]
        return Guess(first, second, sum(bodies[1:], bodies[0]))

    def _bodies(self, views: tuple[Footage, Footage], n: int) -> Bodies:
        one, first = self.solved[n], self.cameras[0]
        local = one.xyz @ self.frames[0, n].T + _place(first, one.pixels[0], one.scales[0])[:, None]
        states = np.tile([0, one.state], (len(local), 1))
        xyz = (local - first.translation) @ first.rotation
        return from_detections(views, views[0].when[one.members[:, 0]], one.members, states, xyz)


def _place(camera: Camera, pixels: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Where bodies at these pixels and of these pixels per metre stand, in the camera's frame."""
    offsets = pixels - camera.matrix[:2, 2]
    return (
        np.concatenate([offsets, np.full((len(offsets), 1), camera.focal)], 1) / scales[..., None]
    )


def _towards(places: np.ndarray) -> np.ndarray:
    """The smallest rotations that turn the optical axis to (..., 3) places."""
    axes = np.cross([0, 0, 1], places).reshape(-1, 3)
    sideways = np.linalg.norm(axes, axis=1, keepdims=True) + 1e-12
    angles = np.arctan2(sideways, places[..., 2].reshape(-1, 1))
    turns = scipy.spatial.transform.Rotation.from_rotvec(axes / sideways * angles)
    return turns.as_matrix().reshape(*places.shape, 3)
