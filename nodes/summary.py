"""What a run tells at its end: the report, and the same as a table."""

import json
from collections.abc import Sequence
from pathlib import Path

from nodes.outlet import Outcome
from streamer.text import blaming
from streamer.wire import to_map

VERSION = 1
_COLUMNS = ("camera", "frames", "dropped", "people", "error px", "l/r repairs", "offset s", "clock")


def write_report(path: Path, outcome: Outcome) -> None:
    status = to_map(outcome.status)
    report = {
        "version": VERSION,
        "instants": outcome.instants,
        "instants_with_people": outcome.with_people,
        "people_per_instant": round(outcome.people / max(1, outcome.instants), 3),
        **{key: status[key] for key in ("state", "trust", "reasons")},
        "offsets": {name: camera["offset"] for name, camera in status["cameras"].items()},
        "cameras": status["cameras"],
        "invalid_messages": outcome.invalid_messages,
    }
    with blaming(path):
        path.write_text(json.dumps(report, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def summary(outcome: Outcome) -> str:
    status = outcome.status
    lines = [
        *_table(outcome),
        "",
        f"Skeletons in {outcome.with_people} of {outcome.instants} instants, "
        f"{outcome.people / max(1, outcome.instants):.1f} people on average.",
        f"Frame: {status.state}. Trust in the rig: {status.trust}.",
        *(f"  {reason}" for reason in status.reasons),
    ]
    if outcome.invalid_messages:
        lines.append(f"Dropped {outcome.invalid_messages} invalid messages.")
    return "\n".join(lines)


def why_no_skeletons(outcome: Outcome) -> str:
    cameras = outcome.status.cameras
    if not any(camera.frames for camera in cameras.values()):
        return "no skeletons: no camera sent a frame"
    if not any(camera.people for camera in cameras.values()):
        return f"no people were found in any of {', '.join(cameras)}"
    if outcome.status.state == "waiting":
        return f"no skeletons. {' '.join(outcome.status.reasons)}"
    return "no skeletons: the views never agreed on a person for long enough"


def _table(outcome: Outcome) -> list[str]:
    rows = [_COLUMNS] + [
        (
            name,
            str(camera.frames),
            str(camera.dropped),
            f"{camera.people:.1f}",
            "-" if camera.reprojection_px is None else f"{camera.reprojection_px:.1f}",
            str(camera.repairs),
            f"{camera.offset:+.3f}",
            camera.clock,
        )
        for name, camera in outcome.status.cameras.items()
    ]
    return aligned(rows, () if outcome.live else ("dropped",))


def aligned(rows: Sequence[Sequence[str]], without: Sequence[str] = ()) -> list[str]:
    """A table's lines. The first row is the headings, and the first column the names."""
    columns = [column for column in zip(*rows, strict=True) if column[0] not in without]
    padded = [
        [(cell.ljust if index == 0 else cell.rjust)(max(map(len, column))) for cell in column]
        for index, column in enumerate(columns)
    ]
    return ["  ".join(row) for row in zip(*padded, strict=True)]
