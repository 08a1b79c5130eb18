"""Recordings in other tools' formats. A format's libraries are loaded when it is written."""

from pathlib import Path
from pkgutil import resolve_name

from streamer.errors import PosecastError

# Each takes the spooled recording and the path to write, in a folder of its own.
_WRITERS = {
    ".csv": "tables:write_csv",
    ".parquet": "tables:write_parquet",
    ".trc": "trc:write",
    ".c3d": "c3d:write",
    ".bvh": "bvh:write",
    ".glb": "gltf:write",
}
SUFFIXES = frozenset(_WRITERS)
_PERSONAL = ".trc", ".c3d", ".bvh"  # with a file for each person


def export(recording: Path | str, out: Path | str) -> list[Path]:
    """Write a recording in the format of `out`'s extension, and return the files.

    If that fails, it raises PosecastError and leaves every earlier file as it was.
    """
    from streamer.exports.files import Drafts
    from streamer.exports.takes import spooled
    from streamer.text import blaming

    recording, out = Path(recording), Path(out)
    if (suffix := out.suffix.lower()) not in SUFFIXES:
        raise PosecastError(f"{out}: expected a name that ends in {', '.join(_WRITERS)}")
    write = resolve_name(f"{__name__}.{_WRITERS[suffix]}")
    with blaming(recording):
        recording.stat()
    with blaming(out), Drafts(out, recording, suffix in _PERSONAL) as drafts:
        with spooled(recording, drafts.path.parent) as spool:
            write(spool, drafts.path)
        return drafts.commit()
