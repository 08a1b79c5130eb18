"""What a live fusion node needs to go on after a restart, as plain JSON types."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from calibration.agreement import Agreement
from calibration.camera import Camera
from calibration.known import Known
from calibration.reprojection import UNKNOWNS
from calibration.rig import Clock, Rig
from calibration.solution import Solution, as_given
from calibration.steadying import Anchor
from nodes.fusion.timeline import Mark
from streamer.errors import PosecastError

VERSION = 1

_Row = tuple[float, float, float]
_Matrix = tuple[_Row, _Row, _Row]


class _Camera(msgspec.Struct):
    size: tuple[int, int]
    matrix: _Matrix
    distortion: tuple[float, float, float, float, float]
    rotation: _Matrix
    translation: _Row
    clock: tuple[float, float]  # offset and drift
    deviations: list[float]
    usual: tuple[int, int, float]  # bodies, people and error, as in `Agreement`
    timed: bool
    anchor: tuple[float, int, _Matrix | None] | None  # if it moves
    mark: Mark | None


class _Snapshot(msgspec.Struct):
    version: int
    epoch: int
    cameras: dict[str, _Camera]


def to_snapshot(solution: Solution, marks: Mapping[str, Mark | None], epoch: int) -> dict[str, Any]:
    cameras = {}
    for (name, camera), deviations in zip(
        solution.rig.cameras.items(), solution.deviations, strict=True
    ):
        clock, usual = solution.rig.clocks[name], solution.agreements[name]
        cameras[name] = {
            "size": camera.size,
            **{
                key: getattr(camera, key)
                for key in ("matrix", "distortion", "rotation", "translation")
            },
            "clock": (clock.offset, clock.drift),
            "deviations": deviations,
            "usual": (usual.bodies, usual.people, usual.error),
            "timed": usual.timed,
            "anchor": solution.anchors.get(name),
            "mark": marks.get(name),
        }
    fields = {"version": VERSION, "epoch": epoch, "cameras": cameras}
    return msgspec.json.decode(msgspec.json.encode(fields, enc_hook=lambda value: value.tolist()))


def from_snapshot(fields: Mapping[str, Any], known: Known) -> tuple[Solution, dict[str, Mark], int]:
    """The solution, where each camera's time stood, and the epoch."""
    if fields.get("version", VERSION) != VERSION:
        raise PosecastError(
            f"the saved calibration, version {fields['version']}, needs a newer posecast"
        )
    try:
        saved = msgspec.convert(fields, _Snapshot)
    except msgspec.ValidationError as error:
        raise PosecastError(f"the saved calibration is damaged: {error}") from None
    cameras = saved.cameras.items()
    rig = Rig(
        {
            n: Camera(c.size, *map(np.array, (c.matrix, c.distortion, c.rotation, c.translation)))
            for n, c in cameras
        },
        {n: Clock(*c.clock) for n, c in cameras},
    )
    solution = replace(
        as_given(rig, known),
        deviations=np.array([np.resize(c.deviations, UNKNOWNS) for _, c in cameras]),
        agreements={n: Agreement(*c.usual, support=0.0, unison=float(c.timed)) for n, c in cameras},
        anchors={
            n: Anchor(*c.anchor[:2], c.anchor[2] and np.array(c.anchor[2]))
            for n, c in cameras
            if c.anchor
        },
    )
    return solution, {n: c.mark for n, c in cameras if c.mark}, saved.epoch
