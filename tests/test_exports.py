"""Each export, read back by a reader that is not posecast's."""

import json
import shutil
import subprocess
import tracemalloc
from dataclasses import replace

import c3d
import numpy as np
import pybvh
import pytest
from hypothesis import given
from hypothesis import strategies as st
from readers import read_c3d, read_glb, read_table, read_trc
from recordings import EXAMPLES, TIMES, WRIST, instants, record, same, walkers
from test_armature import misses

from nodes import cli
from streamer import JOINTS, PosecastError
from streamer.armature import NAMES
from streamer.exports import SUFFIXES, export, frames, gltf, takes
from streamer.exports.digits import cells, lines
from streamer.exports.teams import teams

pytestmark = pytest.mark.filterwarnings("ignore:No analog data")

RED, BLUE, YELLOW = (200, 30, 30), (20, 30, 120), (240, 230, 40)


@pytest.fixture
def truth():
    """Person 0 loses a wrist for a while. Person 1 comes late, and is away for a second."""
    xyz = walkers(2)
    xyz[20:25, 0, WRIST] = xyz[:10, 1] = xyz[30:55, 1] = np.nan
    return xyz


@pytest.fixture
def recording(tmp_path, truth, monkeypatch):
    for module in (takes, frames):
        monkeypatch.setattr(module, "BLOCK", 32)  # so that every seam between blocks is crossed
    return record(tmp_path / "poses.jsonl", instants(truth))


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_tables_have_a_row_for_each_joint(recording, truth, name):
    (path,) = export(recording, recording.with_name(name))
    table, here = read_table(path), np.isfinite(truth).any((2, 3))
    instant, person = np.nonzero(here)
    same(np.column_stack([table[axis] for axis in "xyz"]), truth[here].reshape(-1, 3))
    same(table["time"], TIMES[instant].repeat(23), 1e-6)
    same(table["id"], person.repeat(23))
    same(table["score"], 0.9 * np.isfinite(table["x"]))
    assert tuple(table["joint"]) == JOINTS * len(person)
    assert (set(table["frame"]), set(table["team"])) == ({"world"}, {None})


def test_trc(recording, truth):
    paths = export(recording, recording.with_name("a.trc"))
    assert [path.name for path in paths] == ["a-person0.trc", "a-person1.trc"]
    for person, first in enumerate([0, 10]):
        times, xyz = read_trc(paths[person])
        same(times, TIMES[first:], 1e-6)
        same(xyz, truth[first:, person])


def test_c3d(recording, truth):
    for person, path in enumerate(export(recording, recording.with_name("a.c3d"))):
        rate, xyz, _ = read_c3d(path)
        assert rate == 25
        same(xyz, truth[:, person])
    assert person == 1


def test_c3d_counts_more_frames_than_its_header_can(tmp_path):
    times = np.array([0, 1, 2, 70_000]) / 1000
    xyz = walkers(1, times)
    (path,) = export(record(tmp_path / "a.jsonl", instants(xyz, times)), tmp_path / "a.c3d")
    with path.open("rb") as file:
        assert c3d.Reader(file).frame_count == 70_001
    last = np.fromfile(path, "<f4", offset=2048 + 70_000 * 92 * 4).reshape(-1, 4)
    same(last[:23, :3] / 1000, xyz[-1, 0])
    assert (path.stat().st_size % 512, set(last[23:, 3])) == (0, {-1})


def test_bvh(recording, truth):
    for person, path in enumerate(export(recording, recording.with_name("a.bvh"))):
        motion = pybvh.read_bvh_file(path)
        assert (tuple(motion.joint_names), motion.world_up) == (NAMES, "+y")
        assert motion.frame_time == pytest.approx(0.04)
        places = motion.joint_positions() / 100
        assert np.isfinite(places).all()
        assert np.nanmax(misses(places, truth[:, person])) < 0.03
    same(places[54], places[29], 1e-6)
    same(places[0], places[10], 1e-6)


def test_bvh_angles_never_jump_by_a_turn(tmp_path, recording):
    angle = np.linspace(0, 20, len(TIMES))[:, None]
    x, y, z = walkers()[0, 0].T
    turned = (x + 1j * y) * np.exp(1j * angle)
    xyz = np.stack([turned.real, turned.imag, z + 0 * angle], -1)[:, None]
    (path,) = export(record(recording, instants(xyz)), tmp_path / "a.bvh")
    angles = np.loadtxt(path.read_text().splitlines()[-len(TIMES) :])[:, 3:]
    assert np.abs(np.diff(angles, axis=0)).max() < 30 < 1000 < np.ptp(angles)


def test_glb(recording, truth):
    (path,) = export(recording, recording.with_name("a.glb"))
    people = list(read_glb(path))
    assert [name for name, *_ in people] == ["person0", "person1"]
    for xyz, (_, times, places, _) in zip(truth.swapaxes(0, 1), people, strict=True):
        here = np.isfinite(xyz).any((1, 2))
        same(times, TIMES[here], 1e-6)
        assert np.isfinite(places).all()
        assert np.nanmax(misses(places, xyz[here])) < 0.03
    keys, scales = people[1][3]
    shown = scales[np.searchsorted(keys, TIMES, "right") - 1, 0]
    assert (shown == here).all()
    assert people[0][3] is None


def test_khronos_finds_no_fault_in_a_glb(recording):
    if not (shutil.which("node") and (EXAMPLES / "node_modules" / "gltf-validator").is_dir()):
        pytest.skip("needs Node.js, and `npm install --prefix examples`")
    (path,) = export(recording, recording.with_name("a.glb"))
    code = """require("gltf-validator").validateBytes(new Uint8Array(fs.readFileSync(0)))
        .then(report => console.log(JSON.stringify(report.issues.messages)))"""
    said = subprocess.check_output(["node", "-e", code], input=path.read_bytes(), cwd=EXAMPLES)
    assert json.loads(said) == []


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_speed_and_teams(tmp_path, name):
    speeds, shirts = np.arange(7.0), [RED, BLUE] * 3 + [YELLOW]
    xyz = walkers(7)[:1] + (TIMES[:, None] * speeds)[..., None, None] * [0.6, 0.8, 0]
    xyz[..., 2] += 0.3 * np.sin(9 * TIMES)[:, None, None]
    xyz[30:50, 0] = np.nan
    xyz[50:, 0, :, 0] += 20  # no sprint: they were not seen on the way
    table = read_table(
        *export(record(tmp_path / "a.jsonl", instants(xyz, shirts=shirts)), tmp_path / name)
    )
    same(table["speed"], speeds[table["id"].astype(int)], 0.002)
    assert sorted(set(zip(table["id"], table["team"], strict=True))) == list(
        enumerate([*"BABABA", None])
    )


@pytest.mark.parametrize("seed", range(5))
def test_teams_are_named_only_where_there_are_two(seed):
    rng = np.random.default_rng(seed)

    def sides(*kits):
        lit = np.array(kits) * rng.uniform(0.85, 1.05, (len(kits), 1))
        return teams(rng.normal(lit, 3).clip(0, 255), np.ones(len(kits))).tolist()

    odd = [YELLOW, (30, 200, 60), (15, 15, 15)]
    assert sides(*[BLUE] * 10, *[RED] * 10, *odd) == [0] * 10 + [1] * 10 + [-1] * 3
    for kits in (
        [RED],
        [RED, BLUE],
        [RED] * 12,
        [RED, BLUE, YELLOW] * 5,
        rng.uniform(0, 255, (20, 3)),
    ):
        assert set(sides(*kits)) == {-1}


def test_each_epoch_and_frame_is_a_part(tmp_path):
    xyz = walkers()
    parts = instants(xyz, frame="body"), instants(xyz, TIMES + 3, epoch=1), instants(xyz, epoch=2)
    recording = record(tmp_path / "a.jsonl", *parts)
    paths = export(recording, tmp_path / "a.trc")
    assert [path.stem for path in paths] == [f"a-part{n}-person0" for n in (1, 2, 3)]
    assert [read_trc(path)[0][0] for path in paths] == [0, 3, 0]
    table = read_table(*export(recording, tmp_path / "a.csv"))
    assert (np.isnan(table["speed"]) == (table["frame"] == "body")).all()
    assert set(table["epoch"]) == {0, 1, 2}
    starts = [times[0] for _, times, *_ in read_glb(*export(recording, tmp_path / "a.glb"))]
    same(starts, [0, 3, 6])


def test_uneven_live_instants_are_put_on_a_steady_rate(tmp_path):
    times = 100 + TIMES + np.random.default_rng(0).uniform(-0.012, 0.012, len(TIMES))
    times = np.delete(times, [5, 9, *range(40, 60)])

    def gliding(at):
        return walkers()[:1] + 2 * at[:, None, None, None] * [1, 0, 0]

    recording = record(tmp_path / "a.jsonl", instants(gliding(times), times))
    steady, xyz = read_trc(*export(recording, tmp_path / "a.trc"))
    assert np.ptp(np.diff(steady)) < 1e-5
    inside = (steady <= times[37]) | ((steady >= times[38]) & (steady <= times[-1]))
    same(xyz[inside], gliding(steady)[inside, 0])
    assert np.isnan(xyz[(steady > times[37] + 0.04) & (steady < times[38] - 0.04)]).all()
    same(read_c3d(*export(recording, tmp_path / "a.c3d"))[1], xyz)


def test_rounded_times_keep_their_own_frames(tmp_path):
    times, xyz = (np.arange(75) * 1001 / 30000).round(3), walkers()
    recording = record(tmp_path / "a.jsonl", instants(xyz, times))
    rate, found, _ = read_c3d(*export(recording, tmp_path / "a.c3d"))
    assert rate == pytest.approx(29.97, abs=0.01)
    same(found, xyz[:, 0])


def test_c3d_marks_bridged_joints(tmp_path):
    poses = [replace(p, score=p.score * (np.arange(23) != WRIST)) for p in instants(walkers())]
    residuals = read_c3d(*export(record(tmp_path / "a.jsonl", poses), tmp_path / "a.c3d"))[2]
    assert (residuals == (np.arange(23) != WRIST)).all()


def test_a_late_arrival_is_not_padded_for_minutes(tmp_path):
    xyz = walkers()
    parts = instants(xyz), instants(xyz, TIMES + 130, ids=[7])
    paths = export(record(tmp_path / "a.jsonl", *parts), tmp_path / "a.c3d")
    assert paths[1].name == "a-person7-from3000.c3d"
    same(read_c3d(paths[1])[1][250:], xyz[:, 0])


@pytest.mark.parametrize("suffix", sorted(SUFFIXES))
def test_one_instant_of_one_joint_saved_on_windows(tmp_path, suffix):
    xyz = np.full((1, 1, 23, 3), np.nan)
    xyz[..., 0, :] = 1
    recording = record(tmp_path / "a.jsonl", instants(xyz, [0]))
    (plain,) = export(recording, tmp_path / f"Zoë 1{suffix.upper()}")
    recording.write_bytes(b"\xef\xbb\xbf" + recording.read_bytes().replace(b"\n", b"\r\n\r\n"))
    (other,) = export(recording, tmp_path / "new" / plain.name)
    assert other.read_bytes() == plain.read_bytes() != b""


@pytest.mark.parametrize("suffix", sorted(SUFFIXES))
def test_memory_does_not_grow_with_the_poses(tmp_path, monkeypatch, suffix):
    def peak(count):
        times = np.arange(count) / 25
        recording = record(tmp_path / "a.jsonl", instants(walkers(2, times), times))
        tracemalloc.start()
        export(recording, tmp_path / f"a{suffix}")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    for module in (takes, frames):
        monkeypatch.setattr(module, "BLOCK", 128)
    monkeypatch.setattr("streamer.exports.motion.MEASUREMENTS", 64)
    monkeypatch.setattr("shutil.COPY_BUFSIZE", 4096)
    *_, short, long = map(peak, (2, 150, 600))
    assert long - short < 0.25 * 900 * takes.ROW.itemsize


@pytest.mark.parametrize("suffix", sorted(SUFFIXES))
def test_a_damaged_recording_loses_no_earlier_file(recording, suffix):
    out = recording.with_suffix(suffix)
    export(recording, out)
    recording.write_bytes(recording.read_bytes() + b"{oops}\n")
    before = {path: path.read_bytes() for path in recording.parent.iterdir()}
    with pytest.raises(PosecastError, match=r"poses\.jsonl, line 77"):
        export(recording, out)
    assert {path: path.read_bytes() for path in recording.parent.iterdir()} == before


def test_a_failure_while_writing_loses_no_earlier_file(recording, monkeypatch):
    (out := recording.with_suffix(".glb")).write_text("mine")
    monkeypatch.setattr(gltf, "MOST_BYTES", 1000)
    with pytest.raises(PosecastError, match=r"export to \.bvh"):
        export(recording, out)
    assert (out.read_text(), len(list(out.parent.iterdir()))) == ("mine", 2)


def test_people_of_an_earlier_export_are_put_aside(recording, tmp_path):
    for name in ("a-person9.trc", "a-notes.trc", "a-person9.csv"):
        (tmp_path / name).write_text("earlier")
    export(recording, tmp_path / "a.trc")
    export(recording, tmp_path / "a.csv")
    assert [path.name for path in tmp_path.glob("a-earlier-*/*")] == ["a-person9.trc"]


def test_refusals(tmp_path, recording):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "link.csv").symlink_to(recording)
    one, text = next(instants(walkers(2))), recording.read_bytes()
    cases = {
        "ends in .csv, .parquet": (recording, "a.fbx"),
        "No such file": (tmp_path / "absent.jsonl", "a.csv"),
        "not a plain file": (recording, "folder.csv"),
        "the recording itself": (recording, "link.csv"),
        "no skeletons": (record(tmp_path / "empty.jsonl"), "a.csv"),
        "two people have the id": (
            record(tmp_path / "b", [replace(one, ids=one.ids * 0)]),
            "a.csv",
        ),
        "km from the origin": (record(tmp_path / "c", [replace(one, xyz=one.xyz * 1e20)]), "a.csv"),
        "too uneven": (record(tmp_path / "d", instants(walkers()[:3], [0, 0.04, 1e9])), "a.trc"),
    }
    for cause, (source, name) in cases.items():
        with pytest.raises(PosecastError, match=cause):
            export(source, tmp_path / name)
    assert recording.read_bytes() == text
    assert not [*tmp_path.glob("a.*"), *tmp_path.glob(".posecast*")]


def test_the_command(recording, capsys, monkeypatch):
    monkeypatch.setattr("nodes.processes.prepare", lambda: None)
    monkeypatch.setattr("nodes.processes.narrate", lambda: None)
    assert cli.main(["export", str(recording), str(recording.with_name("a.bvh"))]) == 0
    assert "a-person1.bvh" in capsys.readouterr().err
    assert cli.main(["export", str(recording), str(recording)]) == 1


@given(st.lists(st.floats(-1e10, 1e10), min_size=1), st.sampled_from([0, 1, 3, 4, 6]))
def test_digits_are_those_that_python_prints(values, decimals):
    found = lines(cells(np.array([*values, np.nan]), decimals, "", "NaN")).decode().split()
    assert found.pop() == "NaN"
    assert {len(text.partition(".")[2]) for text in found} == {decimals}
    np.testing.assert_allclose([*map(float, found)], values, 1e-15, 0.5001 * 10.0**-decimals)
