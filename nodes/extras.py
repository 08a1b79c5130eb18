"""Exports and the viewer, which a run serves through a recording or an endpoint of their own."""

import logging
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from nodes.options import Options
from nodes.progress import progress
from nodes.viewer import commands as viewer
from streamer import exports
from streamer.errors import PosecastError
from streamer.sources import Request, Source
from streamer.text import blaming

log = logging.getLogger(__name__)


class Extras:
    """`options` are the user's, with only recordings as `out`, and with what these need added."""

    def __init__(self, options: Options, inputs: list[Path], live: bool) -> None:
        self.inputs, self._live = inputs, live
        self._exports = [path for path in options.out if path.suffix.lower() != ".jsonl"]
        self._exports = [path for path in self._exports if path.is_file() or not path.exists()]
        self.options = replace(options, out=tuple(p for p in options.out if p not in self._exports))
        self._spare: Path | None = None  # a recording that the user didn't ask for
        self._keypoints: Path | None = None  # the folder that the run has filled
        self._spent = False  # whether the exports hold all that it does

    def __enter__(self) -> Self:
        for path in self._exports:
            self._check(path)
        self._scratch = tempfile.TemporaryDirectory(prefix="posecast-")
        self._folder = Path(self._scratch.name)
        later = self.options.view and not self._live
        if (self._exports or later) and not self._recording():
            self._spare = self._folder / "poses.jsonl"
            if self._exports:  # beside them, where it is found if the run is killed
                self._spare = Path(f"{self._exports[0]}.{time.strftime('%Y%m%d-%H%M%S')}.jsonl")
            self.options = replace(self.options, out=(*self.options.out, self._spare))
        if later and not self.options.save_keypoints:
            self.options = replace(self.options, save_keypoints=self._folder / "keypoints")
        return self

    def __exit__(self, *_: object) -> None:
        if self._spare and self._spent:
            self._spare.unlink(missing_ok=True)
        elif self._spare and self._spare.exists() and self._folder not in self._spare.parents:
            log.warning("the skeletons are in %s, which `posecast export` takes", self._spare)
        self._scratch.cleanup()

    @contextmanager
    def watched(self) -> Iterator[str | None]:
        """Show a live run, if that was asked for. Gives the endpoint that the viewer listens to."""
        if not (self.options.view and self._live):
            yield None
            return
        endpoint = f"ipc://{self._folder / 'poses'}"
        with viewer.watching(endpoint, None):
            yield endpoint

    def finish(self, written: Sequence[Path | None], precious: bool) -> list[Path]:
        """Export, and list all the user's files. A `precious` run's recording is always kept."""
        recording, exported = self._recording(), []
        self._keypoints = next((path for path in written if path and path.is_dir()), None)
        for path in self._exports:
            assert recording
            with progress(f"Writing {path.name}"):
                exported += exports.export(recording, path)
        self._spent = not precious
        own = (path for path in written if path and self._folder not in path.parents)
        kept = [path for path in own if precious or path != self._spare]
        self._spare = None if self._spare in kept else self._spare
        return exported + kept

    def show(self, sources: Sequence[Source]) -> None:
        """Serve a finished run on files until Ctrl-C, if that was asked for."""
        if self.options.view and not self._live:
            videos = [Request(s.location, s.name, s.fps, s.size) for s in sources if s.has_pixels]
            keypoints = self._keypoints and str(self._keypoints)
            viewer.view(str(self._recording()), sources=videos, keypoints=keypoints)

    def _recording(self) -> Path | None:
        """The first that can be read back, unlike a pipe."""
        return next((p for p in self.options.out if p.is_file() or not p.exists()), None)

    def _check(self, path: Path) -> None:
        """Fail now, and not after an hour's work."""
        if path.suffix.lower() not in exports.SUFFIXES:
            known = ", ".join([".jsonl", *sorted(exports.SUFFIXES)])
            raise PosecastError(f"{path}: --out writes {known}; end its name in one of them")
        others = [*self._exports, self.options.report, self.options.save_calibration]
        if sum(path.resolve() == other.resolve() for other in others if other) > 1:
            raise PosecastError(f"{path}: is named for two outputs")
        if any(path.resolve() == given.resolve() for given in self.inputs):
            raise PosecastError(f"{path}: is an input of this run; choose another file to write")
        with blaming(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path.parent).close()
