"""The files that posecast does not ship: taken from their makers' wheels, checked and cached."""

import hashlib
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import platformdirs

from streamer.errors import PosecastError

LANDMARKS, FINDER = "pose_landmark_full.tflite", "pose_detection.tflite"
DEMO_CREDIT = "The demo videos are Pose2Sim's sample, by David Pagnon et al. (BSD 3-Clause)."

# Only data is taken from a wheel, so one build serves every Python and platform.
ANY_MACHINE = (
    "--only-binary=:all:",
    "--platform=manylinux2014_x86_64",
    "--python-version=3.11",
    "--implementation=cp",
    "--abi=cp311",
    "--ignore-requires-python",
)


@dataclass(frozen=True)
class Bundle:
    """Files inside a wheel. The wheel is never installed, and none of its code runs."""

    what: str  # in words, for the user
    requirement: str
    folder: str  # within the cache
    members: dict[str, str]  # path in the wheel: SHA-256


BLAZEPOSE = Bundle(
    "Google's BlazePose models (Apache-2.0)",
    "mediapipe==0.10.14",
    "models",
    {
        f"mediapipe/modules/pose_landmark/{LANDMARKS}": (
            "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f"
        ),
        f"mediapipe/modules/pose_detection/{FINDER}": (
            "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c"
        ),
    },
)
DEMO = Bundle(
    "Pose2Sim's sample videos (David Pagnon et al., BSD 3-Clause)",
    "pose2sim==0.10.49",
    "demo",
    {
        f"Pose2Sim/Demo_SinglePerson/videos/{name}.mp4": digest
        for name, digest in {
            "cam01": "cf4f2816c86bea4bfbea255333d8626ff32a3ecabdab8b0fb147cea9167fde3a",
            "cam02": "94ff87cf978b8406e8aa36ab3c5362e72848994e87652f0dc7a33c315e8e0442",
            "cam03": "b8b329f832f178f27ecb78d024d5026b96c6adb36c387bfe2c0af85eab8a11ca",
            "cam04": "b5c0e7863fd70d008e7178d3c556b045b0ea5f78fcd61ca548a0b2e807e641f7",
        }.items()
    },
)


@dataclass(frozen=True)
class Models:
    """The two network files of a camera node."""

    landmarks: Path
    finder: Path


def models(folder: Path | None = None) -> Models:
    """The default networks, downloaded on first use, or the user's own.

    `folder` is a landmark model, or a folder that holds one. The finder is taken from beside
    that model if it is there.
    """
    if folder is None:
        return Models(*fetch(BLAZEPOSE))
    landmarks = _chosen_landmarks(folder)
    beside = landmarks.with_name(FINDER)
    return Models(landmarks, beside if beside.is_file() else models().finder)


def demo_videos() -> list[Path]:
    """Four views of one person, downloaded on first use. Show `DEMO_CREDIT` with them."""
    return fetch(DEMO)


def cache_folder() -> Path:
    """Where downloads and compiled networks are kept. All of it can be made again."""
    chosen = os.environ.get("POSECAST_CACHE")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("posecast")


def fetch(bundle: Bundle) -> list[Path]:
    """The bundle's files in the cache, in order, downloaded if any is missing or altered."""
    folder = cache_folder() / bundle.folder
    paths = {member: folder / PurePosixPath(member).name for member in bundle.members}
    try:
        if not all(_intact(paths[member], digest) for member, digest in bundle.members.items()):
            folder.mkdir(parents=True, exist_ok=True)
            for member, data in _download(bundle, folder).items():
                store(paths[member], data)
    except OSError as error:
        raise PosecastError(
            f"cannot keep {bundle.what} in {folder}: {error.strerror}. "
            "Set POSECAST_CACHE to a folder that you can write to"
        ) from None
    return list(paths.values())


def store(path: Path, data: bytes) -> None:
    """Write a cache file so that another run sees all of it or none of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        draft.write_bytes(data)
        draft.replace(path)


def _chosen_landmarks(path: Path) -> Path:
    if path.is_file():
        return path
    if not path.is_dir():
        raise PosecastError(f"there is no model file or folder at {path}")
    found = sorted(path.glob("pose_landmark*.tflite"))
    if len(found) != 1:
        names = ", ".join(file.name for file in found) or "none"
        raise PosecastError(
            f"expected one pose_landmark*.tflite in {path}, found {names}: name the file to use"
        )
    return found[0]


def _intact(path: Path, digest: str) -> bool:
    return path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == digest


def _download(bundle: Bundle, folder: Path) -> dict[str, bytes]:
    print(f"Downloading {bundle.what}, once, into {folder}", file=sys.stderr, flush=True)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return _unpack(bundle, _wheel(bundle.requirement, Path(scratch)))
    except PosecastError as error:
        raise PosecastError(
            f"cannot download {bundle.what}: {error}. To do without the network, unzip "
            f"{', '.join(bundle.members)} from the wheel {bundle.requirement} "
            f"and put the files directly in {folder}"
        ) from None


def _wheel(requirement: str, into: Path) -> Path:
    """Have pip get the wheel, so that the user's index, proxy and certificates all apply."""
    options = ["--no-deps", "--disable-pip-version-check", "--retries=2", f"--dest={into}"]
    # These settings guard what gets installed, and nothing is.
    relaxed = {"PIP_REQUIRE_VIRTUALENV": "0", "PIP_REQUIRE_HASHES": "0"}
    done = subprocess.run(
        [*_pip(), "download", *options, *ANY_MACHINE, requirement],
        stdout=2,  # pip's progress bar must not mix with poses on standard output
        stderr=subprocess.PIPE,
        env=os.environ | relaxed | {"PIP_CONSTRAINT": os.devnull},
        text=True,
        errors="replace",
    )
    wheel = next(into.glob("*.whl"), None)
    if wheel is None:
        last = done.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ")
        raise PosecastError(f'pip says "{last}"')
    return wheel


def _pip() -> list[str]:
    """The command that runs pip. Environments made by uv or pipx have none of their own."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-P", "-m", "pip"]
    for bundled in Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl"):
        return [sys.executable, str(bundled / "pip")]
    if other := shutil.which("pip3"):
        return [other]
    raise PosecastError("pip is not installed")


def _unpack(bundle: Bundle, wheel: Path) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            files = {member: archive.read(member) for member in bundle.members}
    except (zipfile.BadZipFile, KeyError):
        raise PosecastError(f"{wheel.name} is damaged or lacks the files") from None
    for member, data in files.items():
        if hashlib.sha256(data).hexdigest() != bundle.members[member]:
            raise PosecastError(f"{member} in {wheel.name} fails its SHA-256 check")
    return files
