"""One camera's keypoints on disk, between the two passes over files."""

import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from streamer.link import Batch, pack
from streamer.messages import Keypoints
from streamer.text import blaming

_LENGTH_BYTES = 4
_decode = msgspec.msgpack.Decoder(Batch).decode


class Spool:
    """Lossless, and nameless in the file system, so that no way of ending leaves it behind."""

    def __init__(self, camera: str) -> None:
        self._camera = camera
        self._folder = Path(tempfile.gettempdir())
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        self._end = 0
        self.people = 0  # summed over the frames

    def append(self, batch: Batch) -> None:
        """Add frames. A batch that starts its source anew replaces all before it."""
        if batch.first == 0:
            self._end = self.people = 0
        payload = pack(batch)
        with blaming(self._folder):
            self._file.seek(self._end)
            self._end += self._file.write(len(payload).to_bytes(_LENGTH_BYTES) + payload)
            self._file.flush()
        self.people += sum(frame.people for frame in batch.frames)

    def read(self) -> Iterator[Keypoints]:
        """Every frame from the start. Several readings may be under way at once."""
        position = 0
        while position < self._end:
            self._file.seek(position)
            length = int.from_bytes(self._file.read(_LENGTH_BYTES))
            position += _LENGTH_BYTES + length
            yield from _decode(self._file.read(length)).keypoints(self._camera)

    def close(self) -> None:
        with suppress(OSError):  # what a full disk refused is reported by `append`
            self._file.close()
