"""Naming sources, launch files, options, and the guards on outputs."""

from pathlib import Path

import pytest

from nodes.options import Options, read_launch
from nodes.outputs import Outputs
from streamer.errors import PosecastError
from streamer.sources import Request, resolve, unfold


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create(*names, text="{}"):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    return names


def named(*texts):
    return [source.name for source in resolve([Request.parse(text) for text in texts])]


def test_names():
    create("left/a.mp4", "right/a.mp4", "b.mp4", "b.MOV", "x=é 1.mp4")
    assert named("left/a.mp4", "right/a.mp4", "b.mp4") == ["left-a", "right-a", "b"]
    assert named("b.mp4", "b.MOV") == ["b.mp4", "b.MOV"]
    assert named("x=é 1.mp4", "goal=b.mp4") == ["x=é 1", "goal"]
    assert named("rtsp://me:secret@127.0.0.1/a?b=c", "webcam:1") == ["cam0", "cam1"]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["a.mp4", "gone.mp4"], "gone.mp4: no such file"),
        (["a.mp4", "./a.mp4"], "are the same"),
        (["x=a.mp4", "x=b.mp4"], "two sources are named x"),
        (["json"], "give --fps and --size"),
        (["a.mp4"] * 65, "the limit is 64"),
    ],
)
def test_bad_sources(texts, cause):
    create("a.mp4", "b.mp4", "json/0.json")
    with pytest.raises(PosecastError, match=cause):
        named(*texts)


def test_a_folder_of_cameras():
    create("v/cam10.mp4", "v/cam2.MOV", "v/._cam2.MOV", "v/notes.txt", "v/cam2.jsonl")
    create("k/a.jsonl", "k/b.jsonl", "p/a_json/0.json", "p/b_json/0.json")
    create("k/poses.jsonl", text='{"topic": "poses"}')
    found = [[Path(each.location).name for each in unfold(Request(name))] for name in "vkp"]
    assert found == [["cam2.MOV", "cam10.mp4"], ["a.jsonl", "b.jsonl"], ["a_json", "b_json"]]


def test_launch_file_with_the_command_line_over_it():
    text = """\ufeffMax-Offset = 9\r\nheight = 1.8\r\nout = "p.jsonl"\r\npublish = 5555
        sources = ["first=a.mp4"]
        [cameras]
        feed = "rtsp://127.0.0.1/a"
        usb = 0
        third = { source = "json", fps = "30000/1001", size = [640, 480], offset = -0.5 }"""
    requests, options = read_launch(Path(*create("match/run.toml", text=text)))
    assert requests == [
        Request("match/a.mp4", "first"),
        Request("rtsp://127.0.0.1/a", "feed"),
        Request("0", "usb"),
        Request("match/json", "third", 30000 / 1001, (640, 480)),
    ]
    assert options.updated({"height": 1.7, "offset": ["usb=1"]}) == Options(
        out=(Path("match/p.jsonl"),),
        publish="tcp://127.0.0.1:5555",
        offset={"third": -0.5, "usb": 1},
        max_offset=9,
        height=1.7,
    )


def test_the_example_launch_files_load():
    examples = list((Path(__file__).resolve().parents[1] / "launch").glob("*.toml"))
    assert {len(read_launch(path)[0]) for path in examples} == {3}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('calibraton = "a"', "unknown key 'calibraton'; did you mean 'calibration'"),
        ('[cameras.a]\nsorce = "a"', r"in \[cameras.a\]; did you mean 'source'"),
        ('[cameras.a]\nsource = "a"\nout = "b"', r"unknown key 'out' in \[cameras.a\]"),
        ("height = 180", "0.5 to 2.5 metres"),
        ("max_wait = nan", "max-wait is 'nan'"),
        ('size = "big"', "WIDTHxHEIGHT"),
        ('realtime = "no"', "realtime: Expected `bool`"),
        ('offset = ["a"]', "NAME=SECONDS"),
        ('publish = "udp://a"', "not an endpoint"),
        ("version = 2", "newer posecast"),
        ("", "needs `sources`"),
        ("out = ", "Invalid value"),
    ],
)
def test_bad_launch_files(text, cause):
    with pytest.raises(PosecastError, match=f"run.toml: .*{cause}"):
        read_launch(Path(*create("run.toml", text=text)))


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("cam.jsonl", "poses", "is an input"),
        ("soft.jsonl", "poses", "is an input"),
        ("hard.jsonl", "poses", "is an input"),
        ("json/0.json", "report", "is an input"),
        ("other.jsonl", "poses", "not a poses file"),
        ("other.mp4", "report", "not a report file"),
        ("new.csv", "poses", "end its name in .jsonl"),
        ("json", "poses", "is a folder"),
        ("./twice.jsonl", "poses", "two outputs"),
    ],
)
def test_outputs_that_would_lose_something(name, kind, cause):
    create("cam.jsonl", "other.jsonl", "other.mp4", "json/0.json", text='{"layout": "coco17"}')
    Path("soft.jsonl").symlink_to("cam.jsonl")
    Path("hard.jsonl").hardlink_to("cam.jsonl")
    with Outputs([Path("cam.jsonl"), Path("json")]) as outputs:
        outputs.reserve(Path("twice.jsonl"), "poses")
        with pytest.raises(PosecastError, match=cause):
            outputs.reserve(Path(name), kind)
    assert not Path("twice.jsonl").exists()


def test_an_earlier_result_goes_only_on_commit():
    create("poses.jsonl", text="first")
    for text in ('"xyz" 2', "nobody", '"xyz" 3'):
        with Outputs([]) as outputs:
            outputs.reserve(Path("poses.jsonl"), "poses").write_text(text)
    assert Path("poses.jsonl").read_text() == "first"
    with Outputs([]) as outputs:
        outputs.reserve(Path("poses.jsonl"), "poses").write_text("fourth")
        outputs.commit()
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "poses.jsonl": "fourth",
        "poses.partial.jsonl": '"xyz" 2',
        "poses.partial-2.jsonl": '"xyz" 3',
    }
