"""Seeded scenes with known truth: walking figures, cameras around them, and a fallible detector."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from calibration.anatomy import EXCHANGES, LIMB_JOINTS
from calibration.camera import Camera, Similarity
from calibration.ground import axes_for
from calibration.rig import Clock
from nodes.fusion.given import Given
from nodes.fusion.recorded import Recorded
from streamer.messages import Keypoints
from streamer.skeleton import JOINTS


class Figure:
    """A person who wanders within `roam` metres of `home`, stepping and waving irregularly."""

    def __init__(self, seed, home=(0, 0), roam=2.0, energy=1.0):
        rng = np.random.default_rng(seed)
        self.home, self.roam, self.energy = np.array(home), roam, energy
        self.size = rng.uniform(0.95, 1.05)
        self.rates = rng.uniform(0.4, 1.6, (16, 3))
        self.phases = rng.uniform(0, 2 * np.pi, (16, 3))

    def wave(self, n, t, pace):
        """A smooth random signal within -1 and 1."""
        return np.sin(self.energy * t[:, None] * pace * self.rates[n] + self.phases[n]).mean(1)

    def __call__(self, t):
        """(times, joints, 3) in metres, z up."""
        gait = self.energy * t * (5 + self.rates[0, 0]) + 4 * self.wave(0, t, 0.8)
        joints = {}
        trunk = Rotation.from_euler("zy", 0.3 * np.stack([self.wave(n, t, 2) for n in (1, 2)], 1))
        for name, (x, z) in {"nose": (0.12, 0.72), "head_top": (0, 0.87), "neck": (0, 0.6)}.items():
            joints[name] = trunk.apply([x, 0, z])
        for n, (side, sign) in enumerate([("left", 1), ("right", -1)]):
            limbs = self._side(t, gait + n * np.pi, trunk, sign, 3 + 4 * n)
            joints |= {f"{side}_{name}": xyz for name, xyz in limbs.items()}
        xyz = self.size * np.stack([joints[name] for name in JOINTS], 1)
        heading = Rotation.from_euler("z", 5 * self.wave(11, t, 0.3)[:, None]).as_matrix()
        place = self.roam * np.stack(
            [self.wave(n, t, 1.2 / max(self.roam, 1)) for n in (12, 13)], 1
        )
        lift = 0.08 - xyz[:, [JOINTS.index("left_ankle"), JOINTS.index("right_ankle")], 2].min(1)
        return xyz @ heading.mT + np.column_stack([self.home + place, lift])[:, None]

    def _side(self, t, gait, trunk, sign, n):
        def limb(length, forward, outward=0.0):
            flat = np.cos(outward)
            parts = flat * np.sin(forward), sign * np.sin(outward) + 0 * t, -flat * np.cos(forward)
            return length * np.stack(parts, 1)

        thigh, bend = 0.25 + 0.5 * np.sin(gait), 0.5 + 0.45 * np.cos(gait)
        arm = -0.5 * np.sin(gait) + self.wave(n, t, 3)
        lift = 0.6 + 0.6 * self.wave(n + 1, t, 3)
        hip, shoulder = (
            np.tile([0, sign * 0.095, 0], (len(t), 1)),
            trunk.apply([0, sign * 0.18, 0.54]),
        )
        knee, elbow = hip + limb(0.41, thigh, 0.08), shoulder + limb(0.29, arm, lift)
        ankle = knee + limb(0.42, thigh - bend)
        return {
            "eye": trunk.apply([0.1, sign * 0.033, 0.755]),
            "ear": trunk.apply([0, sign * 0.075, 0.73]),
            "shoulder": shoulder,
            "elbow": elbow,
            "wrist": elbow + limb(0.25, arm + 1 + 0.8 * self.wave(n + 2, t, 3), lift / 2),
            "hip": hip,
            "knee": knee,
            "ankle": ankle,
            "heel": np.add(ankle, [-0.05, 0, -0.05]),
            "toe": np.add(ankle, [0.15, 0, -0.06]),
        }


def looking(centre, target=(0, 0, 1), focal=1300.0, size=(1280, 720)):
    """An upright camera."""
    ahead = np.subtract(target, centre)
    right, forward, up = axes_for(np.cross(np.cross(ahead, [0, 0, 1]), ahead), ahead)
    rotation = np.array([right, -up, forward])
    lens = Camera.from_focal(size, focal)
    return replace(lens, rotation=rotation, translation=-rotation @ centre)


def ring(count, radius=8.0, heights=(2.0, 3.5, 2.7), arc=290.0):
    """Cameras around the origin, unevenly enough that no two face each other."""
    angles = np.radians(arc) * np.arange(count) / count
    return [
        looking(
            np.array([radius * np.cos(a), radius * np.sin(a), heights[n % len(heights)]]),
            focal=1100.0 + 130 * (n % 4),
        )
        for n, a in enumerate(angles)
    ]


class Tripod:
    """A camera as a function of time, which keeps on a figure and breathes its zoom."""

    def __init__(self, centre, figure, focal):
        self.centre, self.figure, self.focal = centre, figure, focal

    def __call__(self, time):
        hips = self.figure(time + np.linspace(-0.5, 0.5, 5))[:, 11:13, :2].mean((0, 1))
        zoom = 1 + 0.15 * np.sin(0.5 * time + self.centre[0])
        return looking(self.centre, (*hips, 1), self.focal * zoom)


@dataclass
class Scene:
    cameras: list
    figures: list
    seconds: float = 10.0
    clocks: dict = field(default_factory=dict)  # by camera number
    rates: dict = field(default_factory=dict)
    noise: float = 0.015  # metres, drifting
    backgrounds: bool = False  # whether the keypoints carry the background's motion
    start: float = 0.0  # each camera's own time at its first frame
    seed: int = 0

    def truth(self, times):
        """(times, people, joints, 3)."""
        return np.stack([figure(np.asarray(times, float)) for figure in self.figures], 1)

    def film(self):
        """Each camera's keypoints, by name."""
        return {f"cam{n}": self.view(n) for n in range(len(self.cameras))}

    def view(self, n):
        rng, camera = np.random.default_rng([self.seed, n]), self.cameras[n]
        times = self.start + np.arange(0, self.seconds, 1 / self.rates.get(n, 25))
        shared = self.clocks.get(n, Clock()).shared(times)
        xyz, path = self.truth(shared), [camera(t) if callable(camera) else camera for t in shared]
        camera = path[0]
        xyz += self.noise * lfilter([0.7], [1, -0.7], rng.normal(size=xyz.shape), axis=0)
        xyz += 0.3 * rng.normal(size=xyz.shape) * (rng.random((*xyz.shape[:3], 1)) < 0.01)
        xy = np.array([now.project(people) for now, people in zip(path, xyz, strict=True)])
        inside = ((xy > 0) & (xy < camera.size)).all(-1)
        inside &= (xyz - camera.centre) @ camera.rotation[2] > 1
        score = rng.uniform(0.7, 0.95, inside.shape)
        points = (np.concatenate([xy, score[..., None]], -1) * inside[..., None]).astype("f4")
        bursts = rng.choice(4, (len(times) // 8 + 1, len(self.figures)), p=[0.88, 0.03, 0.04, 0.05])
        points = np.take_along_axis(
            points, EXCHANGES[bursts.repeat(8, 0)[: len(times)], :, None], 2
        )
        found = (inside.mean(-1) > 0.6) & (rng.random(inside.shape[:2]) > 0.02)
        frames = [
            Keypoints(f"cam{n}", float(time), camera.size, rng.permutation(people[shown]))
            for time, people, shown in zip(times, points, found, strict=True)
        ]
        if self.backgrounds:
            pictures = np.array([now.matrix @ now.rotation for now in path])
            back = pictures[0] @ np.linalg.inv(pictures)
            back /= np.cbrt(np.linalg.det(back))[:, None, None]
            frames = [replace(f, background=b) for f, b in zip(frames, back, strict=True)]
        return frames

    def score(self, poses):
        """Errors after one similarity for the whole run, as a dictionary."""
        truth = self.truth([pose.time for pose in poses])[:, :, LIMB_JOINTS]
        found = [
            (t, i + 1000 * p.epoch, xyz)
            for t, p in enumerate(poses)
            for i, xyz in zip(p.ids, p.xyz[:, LIMB_JOINTS], strict=True)
            if np.isfinite(xyz).all()
        ]
        instant, ids, xyz = map(np.array, zip(*found, strict=True))
        longest = ids == np.bincount(ids).argmax()
        fits = [
            Similarity.between(xyz[longest].reshape(-1, 3), person.reshape(-1, 3))
            for person in truth[instant[longest]].swapaxes(0, 1)
        ]

        def errors(change):
            return np.linalg.norm(change(xyz)[:, None] - truth[instant], axis=-1).mean(-1)

        change = min(fits, key=lambda fit: errors(fit)[longest].min(1).mean())
        for reach in (1.0, 0.3):
            near, who = errors(change).min(1) < reach, errors(change).argmin(1)
            change = Similarity.between(
                xyz[near].reshape(-1, 3), truth[instant, who][near].reshape(-1, 3)
            )
        error, who = errors(change).min(1), errors(change).argmin(1)
        return {
            "mm": 1000 * error[error < 0.3].mean(),
            "recall": (error < 0.3).sum() / truth[..., 0, 0].size,
            "ghosts": (error >= 0.3).mean(),
            "ids": len(set(zip(ids[error < 0.3], who[error < 0.3], strict=True))),
            "change": change,
            "scale": change.scale,
            "tilt": np.degrees(np.arccos(min(change.rotation[2, 2], 1))),
            "ground": change.shift[2],
        }


def crowd(count, spacing=2.5, roam=1.2, **options):
    """Figures around the origin, on a sunflower's spiral."""
    turns, radii = 2.4 * np.arange(count), 0.6 * spacing * np.sqrt(np.arange(count) + 0.3)
    homes = np.stack([radii * np.cos(turns), radii * np.sin(turns)], 1)
    return [Figure(n, home, roam, **options) for n, home in enumerate(homes)]


def bumped(scene, n, degrees, at):
    """A scene's keypoints, with camera `n` knocked askew at a time."""
    turn = Rotation.from_euler("xy", [degrees / 2, degrees], degrees=True).as_matrix()
    old, cameras = scene.cameras[n], list(scene.cameras)
    cameras[n] = lambda time: old if time < at else old.aimed(turn @ old.rotation, 1.0)
    return replace(scene, cameras=cameras).film()


def recorded(views, **given):
    """A `Recorded` for lists of keypoints."""
    return Recorded({name: frames.__iter__ for name, frames in views.items()}, Given(**given))


def play(fusion, views):
    """Push all frames through a live `Fusion` as they would arrive, and return its poses."""
    frames = sorted(
        (frame for view in views.values() for frame in view),
        key=lambda f: f.captured or 1000 + f.time,
    )
    poses = [
        p for f in frames for p in fusion.push(replace(f, captured=f.captured or 1000 + f.time))
    ]
    return poses + fusion.flush()
