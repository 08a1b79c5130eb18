"""A plain body for the armature, so that a glTF file shows something in any viewer."""

from typing import NamedTuple

import numpy as np

from streamer.armature import BONES, DIRECTIONS, PARENTS, at_rest, positions

WAIST = 0.25  # how far along a limb it is widest
LIMB = 0.035  # metres from a limb's axis to its sides
# The others' half widths and half depths.
GIRTHS = {
    "Spine": (0.11, 0.07),
    "Spine1": (0.12, 0.08),
    "Neck": (0.14, 0.09),
    "Head": (0.04, 0.04),
    "LeftLeg": (0.06, 0.06),
    "RightLeg": (0.06, 0.06),
}
SKULL = 0.085
_SIDES = [(2 + side, 2 + (side + 1) % 4) for side in range(4)]
_FACES = np.array([face for a, b in _SIDES for face in ((0, b, a), (1, a, b))])


class Mesh(NamedTuple):
    vertices: np.ndarray  # (vertices, 3), at rest, with the hips at the origin
    bones: np.ndarray  # (vertices,): the one that each moves with
    triangles: np.ndarray  # (triangles, 3), anticlockwise from outside
    origins: np.ndarray  # (bones, 3)


def mannequin(lengths: np.ndarray) -> Mesh:
    """A double pyramid from each bone to each of its children, or to its tip."""
    origins = positions(at_rest(1)._replace(root=np.zeros((1, 3))), lengths[None])[0]
    pieces = []
    for number, (bone, parent) in enumerate(zip(BONES, PARENTS, strict=True)):
        here = origins[number]
        if bone.parent and not bone.name.endswith("Shoulder"):  # which would repeat the chest
            girth = GIRTHS.get(bone.name, (LIMB, LIMB))
            pieces.append((parent, _spindle(origins[parent], here, DIRECTIONS[number], girth)))
        if bone.tip:
            tip, head = np.array(bone.tip), bone.name == "Head"
            girth = (SKULL, SKULL) if head else (LIMB, LIMB)
            ends = here - head * tip, here + tip
            pieces.append((number, _spindle(*ends, tip / np.linalg.norm(tip), girth, head)))
    bones, shapes = zip(*pieces, strict=True)
    triangles = _FACES + 6 * np.arange(len(shapes))[:, None, None]
    return Mesh(np.concatenate(shapes), np.repeat(bones, 6), triangles.reshape(-1, 3), origins)


def _spindle(
    start: np.ndarray,
    end: np.ndarray,
    along: np.ndarray,
    girth: tuple[float, float],
    even: bool = False,
) -> np.ndarray:
    """Both ends, and then four corners around the axis."""
    across = np.array([0.0, 1, 0] if abs(along[0]) > 0.5 else [1.0, 0, 0])
    wide, deep = girth[0] * across, girth[1] * np.cross(along, across)
    waist = start + (0.5 if even else WAIST) * (end - start)
    return np.array([start, end, waist + wide, waist + deep, waist - wide, waist - deep])
