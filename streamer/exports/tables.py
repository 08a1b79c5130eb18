"""CSV and Parquet in long form: a row for each joint of each person at each instant."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamer.exports.digits import cells, joined, lines, words
from streamer.exports.takes import HIPS, Spool, Take
from streamer.exports.teams import LABELS, teams
from streamer.skeleton import JOINTS
from streamer.wire import METRE_DECIMALS, SCORE_DECIMALS, SECOND_DECIMALS, VERSION

COLUMNS = "time", "epoch", "frame", "id", "team", "speed", "joint", "x", "y", "z", "score"
STRIDE = 0.4  # seconds over which speed is taken: about a step, which evens out sway and noise
BREAK = 0.5  # seconds unseen, or three instants if that is longer, across which none is taken
SPEED_DECIMALS = 3
TEXT_ROWS = 256  # people turned into text at once, so that the work stays in the cache

log = logging.getLogger(__name__)


def write_csv(spool: Spool, path: Path) -> None:
    labelled = zip(spool.takes, _team_labels(spool), strict=True)
    who = words([f",{t.part.epoch},{t.part.frame},{t.id},{team or ''}" for t, team in labelled])
    joints = words([f",{joint}" for joint in JOINTS])
    with path.open("wb") as file:
        file.write(f"{','.join(COLUMNS)}\n".encode())
        for rows, speeds in _with_speeds(spool):
            times = cells(rows["time"], SECOND_DECIMALS, "")
            starts = joined(times, who[rows["take"]], cells(speeds, SPEED_DECIMALS, ","))
            for first in range(0, len(rows), TEXT_ROWS):
                some = slice(first, first + TEXT_ROWS)
                xyz = cells(rows["xyz"][some], METRE_DECIMALS, ",")
                scores = cells(rows["score"][some], SCORE_DECIMALS, ",")
                xyz = xyz.reshape(*scores.shape[:2], -1)
                file.write(lines(starts[some, None], joints, xyz, scores))


def write_parquet(spool: Spool, path: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    about = [(take.part.epoch, take.part.frame, take.id) for take in spool.takes]
    epochs, frames, ids = zip(*about, strict=True)
    labels = pa.array(_team_labels(spool), pa.string())
    who = pa.array(epochs), pa.array(frames).dictionary_encode(), pa.array(ids)
    people = pa.record_batch([*who, labels.dictionary_encode()], COLUMNS[1:5])

    def table(rows: np.ndarray, speeds: np.ndarray) -> pa.Table:
        times, takes, speeds = (a.repeat(len(JOINTS)) for a in (rows["time"], rows["take"], speeds))
        joints = np.tile(np.arange(len(JOINTS), dtype=np.int32), len(rows))
        speed, *measures = (
            pa.array(values.ravel(), from_pandas=True)  # which makes NaN null
            for values in (speeds, *np.moveaxis(rows["xyz"], 2, 0), rows["score"])
        )
        named = pa.DictionaryArray.from_arrays(joints, JOINTS)
        columns = [times, *people.take(takes).columns, speed, named, *measures]
        return pa.table(columns, COLUMNS, metadata={"posecast_version": str(VERSION)})

    tables = (table(*block) for block in _with_speeds(spool))
    first, repeated = next(tables), list(COLUMNS[:7])
    with (
        path.open("wb") as file,
        parquet.ParquetWriter(file, first.schema, use_dictionary=repeated) as writer,
    ):
        writer.write_table(first)
        for later in tables:
            writer.write_table(later)


def _with_speeds(spool: Spool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows in order, and each one's speed."""
    speeds = np.concatenate([_speeds(spool, take) for take in spool.takes])
    cursors = np.cumsum([0, *(take.rows for take in spool.takes)])
    for rows in spool.in_order():
        places = np.empty(len(rows), np.int64)
        for take in np.unique(rows["take"]):
            own = np.flatnonzero(rows["take"] == take)
            places[own] = cursors[take] + np.arange(len(own))
            cursors[take] += len(own)
        yield rows, speeds[places]


def _speeds(spool: Spool, take: Take) -> np.ndarray:
    """Metres a second over the ground, of the point between the hips."""
    speeds = np.full(take.rows, np.nan, np.float32)
    if take.part.frame != "world":
        return speeds
    blocks = (np.column_stack([r["time"], r["xyz"][:, HIPS].mean(1)]) for r in spool.of(take))
    path = np.concatenate(list(blocks))[:, : 3 if take.part.upright else 4]
    known = np.flatnonzero(np.isfinite(path[:, 1]))
    if len(known) < 2:
        return speeds
    steps = np.diff(path[known, 0])
    longest = max(BREAK, 3 * take.part.step)
    for run in np.split(known, np.flatnonzero(steps > longest) + 1):
        if len(run) > 1:
            times, *axes = path[run].T
            ends = np.clip([times - STRIDE / 2, times + STRIDE / 2], times[0], times[-1])
            moved = [np.subtract(*np.interp(ends, times, axis)) for axis in axes]
            speeds[run] = np.linalg.norm(moved, axis=0) / (ends[1] - ends[0])
    return speeds.round(SPEED_DECIMALS)


def _team_labels(spool: Spool) -> list[str | None]:
    """For each take. Teams are found over the whole recording, so that a label keeps its side."""
    dressed = [take for take in spool.takes if take.shirt is not None]
    if not dressed:
        return [None] * len(spool.takes)
    shirts, rows = np.array([t.shirt for t in dressed]), np.array([t.rows for t in dressed])
    sides = teams(shirts, rows / sum(part.peopled for part in spool.parts))
    for side, label in enumerate(LABELS if sides.max() >= 0 else ()):
        colour = np.average(shirts[sides == side], 0, rows[sides == side]).round().astype(np.uint8)
        log.info("team %s wears #%s", label, colour.tobytes().hex())
    labels = {take: LABELS[side] for take, side in zip(dressed, sides, strict=True) if side >= 0}
    return [labels.get(take) for take in spool.takes]
