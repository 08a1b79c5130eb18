"""A footballer's joints from the path that he runs: planted feet, swinging arms and kicks."""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from nodes.match.play import RATE, wander
from streamer.skeleton import JOINTS

# Metres, for a player 1.8 m tall. Offsets are forward, left and up.
THIGH, SHIN, UPPER_ARM, FOREARM = 0.44, 0.43, 0.29, 0.26
ANKLE_HEIGHT, HIP, SHOULDER, NECK = 0.08, 0.095, (0, 0.185, 0.51), (0, 0, 0.585)
FACE = {"eye": (0.085, 0.033, 0.135), "ear": (0, 0.078, 0.115)}  # from the neck
MIDLINE = {"nose": (0.115, 0, 0.1), "head_top": (0.01, 0, 0.255), "neck": (0, 0, 0)}
FOOT = {"heel": (-0.055, 0, -0.05), "toe": (0.16, 0, -0.055)}  # from the ankle
UP = np.array([0, 0, 1.0])


class Runner:
    """`joints` is (samples, joints, 3). `touches` are the sample and place of each kick."""

    def __init__(self, rng: np.random.Generator, path: np.ndarray, kicks: list[int]) -> None:
        self._rng, self._size = rng, rng.uniform(0.96, 1.04)
        self._path = np.column_stack([path / self._size, np.zeros(len(path))])
        velocity = np.gradient(self._path, axis=0) * RATE
        self._speed = np.linalg.norm(velocity, axis=1)
        self._effort = np.tanh(self._speed / 3)  # 0 standing, 1 sprinting
        heading = np.unwrap(np.arctan2(velocity[:, 1], velocity[:, 0]))
        self._heading = gaussian_filter1d(heading, 0.18 * RATE)
        cadence = rng.uniform(0.9, 1.1) + 0.45 * self._effort + 0.07 * self._wander(0.4)
        self._phase = rng.random() + np.cumsum(cadence) / RATE  # strides; left stands at 0
        self._kicks = self._kick([]), self._kick(kicks)  # everyone is right-footed
        self.joints = self._size * self._body()
        toe = self.joints[:, JOINTS.index("right_toe")]
        self.touches = [(s, toe[s]) for s in map(self._strike, kicks)]

    def _wander(self, seconds: float) -> np.ndarray:
        return np.tanh(wander(self._rng, len(self._path), seconds)[0])

    def _strike(self, sample: int) -> int:
        """The nearest sample at which the right foot swings past the left."""
        return int(np.abs(self._phase - np.round(self._phase[sample])).argmin())

    def _kick(self, kicks: list[int]) -> np.ndarray:
        """From 0 to 1: how far the leg is in a follow-through."""
        peaks = np.round(self._phase[kicks]) + 0.16
        return np.exp(-(((self._phase[:, None] - peaks) / 0.11) ** 2)).sum(1)

    def _body(self) -> np.ndarray:
        swing = np.sin(2 * np.pi * self._phase) * self._effort  # the right leg is ahead
        bounce = 0.03 * self._effort * np.cos(4 * np.pi * self._phase)
        pelvis = self._path + np.outer(0.93 - 0.04 * self._effort - bounce, UP)
        hips = _turned(self._heading + 0.12 * swing)
        lean = 0.06 + 0.2 * self._effort + 0.12 * self._wander(0.4) - 0.3 * self._kicks[1]
        twist = self._heading - 0.22 * swing + 0.3 * self._wander(0.35)
        chest = _turned(twist, lean, 0.12 * self._wander(0.3))
        head = _turned(self._heading + 0.6 * self._wander(0.3), 0.1 + 0.15 * self._wander(0.4))
        neck = pelvis + chest.apply(NECK)
        joints = {name: neck + head.apply(offset) for name, offset in MIDLINE.items()}
        for side, name in enumerate(("left", "right")):
            flip = np.array([1, 1 - 2 * side, 1])
            half = {part: neck + head.apply(flip * offset) for part, offset in FACE.items()}
            half |= self._leg(pelvis + hips.apply(flip * (0, HIP, 0)), side)
            half |= self._arm(pelvis + chest.apply(flip * SHOULDER), chest, flip[1] * swing, flip)
            joints |= {f"{name}_{part}": xyz for part, xyz in half.items()}
        return np.stack([joints[name] for name in JOINTS], 1)

    def _arm(
        self, shoulder: np.ndarray, chest: Rotation, swing: np.ndarray, flip: np.ndarray
    ) -> dict[str, np.ndarray]:
        forward = 0.7 * swing - 0.1 + 0.3 * self._wander(0.3)
        outward = 0.3 + 0.9 * np.maximum(self._wander(0.4), 0) ** 3 + 0.6 * self._kicks[1]
        bend = 0.5 + 0.9 * self._effort + 0.25 * swing + 0.35 * self._wander(0.3)
        raised = chest * Rotation.from_rotvec(np.outer(flip[1] * outward, (1, 0, 0)))
        elbow = shoulder + UPPER_ARM * raised.apply(_hanging(forward))
        wrist = elbow + FOREARM * raised.apply(_hanging(forward + bend))
        return {"shoulder": shoulder, "elbow": elbow, "wrist": wrist}

    def _leg(self, hip: np.ndarray, side: int) -> dict[str, np.ndarray]:
        ankle, yaw, flight = self._footwork(side)
        ahead, kick = _turned(yaw).apply((1, 0, 0)), self._kicks[side][:, None] * (flight > 0)
        ankle += kick * np.minimum(4 * flight, 1) * (hip + 0.75 * ahead - 0.3 * UP - ankle)
        # A foot that the leg cannot reach comes off the ground, heel first.
        reach, offset = 0.99 * (THIGH + SHIN), ankle - hip
        flat = np.linalg.norm(offset[:, :2], axis=1)
        offset[:, :2] *= np.minimum(1, 0.85 * reach / flat)[:, None]
        offset[:, 2] = np.maximum(offset[:, 2], -np.sqrt(reach**2 - (offset[:, :2] ** 2).sum(1)))
        length = np.linalg.norm(offset, axis=1, keepdims=True)
        along = (length**2 + THIGH**2 - SHIN**2) / (2 * length)
        out = np.cross(offset, np.cross(ahead, UP))
        out /= -np.linalg.norm(out, axis=1, keepdims=True)
        knee = hip + along * offset / length + np.sqrt(THIGH**2 - along**2) * out
        ankle = hip + offset
        trailing = np.arctan2(((knee - ankle) * ahead).sum(1), (knee - ankle)[:, 2])
        foot = _turned(yaw, trailing * np.clip((ankle[:, 2] - ANKLE_HEIGHT) / 0.18, 0, 1))
        ends = {part: ankle + foot.apply(place) for part, place in FOOT.items()}
        return {"hip": hip, "knee": knee, "ankle": ankle} | ends

    def _footwork(self, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ankle, the foot's direction, and (samples, 1) its height in the swing, 0 to 1."""
        phase = self._phase - side / 2
        stride, stance = np.floor(phase), 0.3 - 0.18 * self._effort  # half the time on the ground
        share = np.clip((phase - stride - stance) / (1 - 2 * stance), 0, 1)
        eased = 0.3 * share + 0.7 * share**2 * (3 - 2 * share)
        beside = _turned(self._heading).apply((0, 0.1 - 0.2 * side, ANKLE_HEIGHT))
        marks = np.column_stack([self._path + beside, self._heading]).T
        left, next_ = (np.array([np.interp(stride + n, phase, m) for m in marks]) for n in (0, 1))
        *ankle, yaw = left + eased * (next_ - left)
        flight = (6.75 * share * (1 - share) ** 2)[:, None]
        lift = flight * (0.06 + 0.33 * self._effort**2)[:, None] * UP
        return np.column_stack(ankle) + lift, yaw, flight


def _turned(
    yaw: np.ndarray, pitch: np.ndarray | float = 0, roll: np.ndarray | float = 0
) -> Rotation:
    return Rotation.from_euler("ZYX", np.column_stack(np.broadcast_arrays(yaw, pitch, roll)))


def _hanging(angle: np.ndarray) -> np.ndarray:
    """The direction of a limb that is swung forward from straight down."""
    return np.column_stack([np.sin(angle), 0 * angle, -np.cos(angle)])
