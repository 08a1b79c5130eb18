"""What a command costs, with all the processes that it starts. Linux only."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

POSECAST = Path(sys.executable).with_name("posecast")
SAMPLE_EVERY = 0.1  # seconds between readings of memory


@dataclass
class Usage:
    cpu: float  # seconds, of the command and all its processes
    wall: float
    peaks: list[float]  # MB of resident memory, for each process, largest first
    stdout: str

    def last_json(self) -> dict:
        return json.loads(self.stdout.splitlines()[-1])


def measure(*command: object, folder: Path) -> Usage:
    before, start, peaks = os.times(), time.perf_counter(), {}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(list(map(str, command)), cwd=folder, stdout=out, stderr=errors)
        while process.returncode is None:
            peaks |= peak_memory(process.pid)
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_EVERY)
        wall, after = time.perf_counter() - start, os.times()
        out.seek(0)
        errors.seek(0)
        if process.returncode:
            raise SystemExit(f"{command[1]} failed:\n{errors.read()}")
        cpu = sum(after[2:4]) - sum(before[2:4])
        return Usage(cpu, wall, sorted(peaks.values(), reverse=True), out.read())


def peak_memory(pid: int) -> dict[int, float]:
    """The high-water mark in MB of a process and each of its descendants."""
    peaks = {}
    with suppress(OSError, IndexError):  # it has just ended
        status = Path(f"/proc/{pid}/status").read_text()
        peaks[pid] = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                peaks |= peak_memory(int(child))
    return peaks
