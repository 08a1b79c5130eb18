"""`posecast models`. Nothing heavy is imported until it runs."""

from collections.abc import Sequence
from typing import Any


def add_command(commands: Any) -> None:
    """Add the command to what `ArgumentParser.add_subparsers` returned."""
    text = "list the networks that can be chosen by name, or download some"
    parser = commands.add_parser("models", help=text, description=f"{text.capitalize()}.")
    parser.add_argument("names", nargs="*", metavar="NAME", help="download these now")


def models(names: Sequence[str] = ()) -> None:
    from nodes.downloads import CATALOGUE, named

    for model in [named(name) for name in names]:
        model.fetch()
    print(f"{'name':12}{'option':12}{'licence':12}{'state':16}what")
    for name, model in CATALOGUE.items():
        state = "downloaded" if model.is_cached() else "not downloaded"
        print(f"{name:12}{model.option:12}{model.licence:12}{state:16}{model.what}")
    print("--model also takes a SimCC .onnx file, such as RTMPose, and --detector any YOLOX .onnx.")
