"""SRT, which PyAV's own FFmpeg lacks, through the system's."""

import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from streamer.errors import PosecastError

OLDEST = 5  # the first FFmpeg whose playlists take options
# The URL may hold a passphrase, so it goes in through a playlist on standard input. Without
# `nofillin`, playlists move the first timestamp to zero.
COMMAND = (
    "ffmpeg -nostdin -loglevel quiet -protocol_whitelist pipe,srt -fflags nofillin "
    "-analyzeduration 1 -f concat -safe 0 -auto_convert 0 -i pipe:0 -map 0:v:0 -c copy -copyts "
    "-mpegts_copyts 1 -muxdelay 0 -flush_packets 1 -f mpegts pipe:1"
)


def check() -> None:
    """Raise PosecastError unless the system's FFmpeg can read SRT."""
    told = ""
    if shutil.which("ffmpeg"):
        asked = ["ffmpeg", "-protocols"]
        told = subprocess.run(
            asked, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ).stdout.decode()
    version = re.match(r"ffmpeg version n?(\d+)\.", told)
    if "srt" not in told.split() or (version and int(version[1]) < OLDEST):
        raise PosecastError(
            f"SRT needs FFmpeg {OLDEST} or newer, with libsrt, on the PATH; "
            "on Debian or Ubuntu: apt install ffmpeg"
        )


@contextmanager
def transport_stream(url: str, probing: float, silence: float) -> Iterator[IO[bytes]]:
    """The feed's video as MPEG-TS, with its own timestamps. It ends after `silence` seconds."""
    quoted = url.replace("'", r"'\''")
    options = {"analyzeduration": probing, "rw_timeout": silence, "listen_timeout": 10 * silence}
    playlist = f"ffconcat version 1.0\nfile '{quoted}'\noption fpsprobesize 0\n" + "".join(
        f"option {name} {round(1e6 * seconds)}\n" for name, seconds in options.items()
    )
    pipe = subprocess.PIPE
    with subprocess.Popen(COMMAND.split(), bufsize=0, stdin=pipe, stdout=pipe) as ffmpeg:
        assert ffmpeg.stdin and ffmpeg.stdout
        try:
            with suppress(BrokenPipeError), ffmpeg.stdin:
                ffmpeg.stdin.write(playlist.encode())
            yield ffmpeg.stdout
        finally:
            ffmpeg.kill()
