"""The live path, through real servers and real faults. Linux only; .ci/run lists what it needs.

    python benchmarks/live.py latency | kills | delay | network

latency  Three RTSP feeds of studio at 25 frames a second into `posecast run`: the rate of poses,
         the time from `captured` to a subscriber, and `waited`.
kills    The same feeds into nodes started by hand. The first camera's node, the fusion node and
         the first feed are each killed, and started again three seconds later. "Back" is from
         that start to the first world pose that holds a person and uses all three views. "Moved"
         is how far the same pixels triangulate from where they did before the kill.
delay    The same feeds into `posecast run`. The second feed is killed, and returns 0.6 s later than
         it was: how long until `status` has its offset to within a frame.
network  Simulated keypoints from one network namespace to fusion in another, and the poses back,
         with keys, 2% loss each way and a partition of 10 s. Needs root, `ip` and `nft`.

Everything stays on loopback or within namespaces of its own, and ends by itself.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np

from streamer import Cameras, Poses, Status
from streamer.keypoints import write_keypoints
from streamer.wire import from_map

HERE = Path(__file__).resolve().parent
POSECAST = Path(sys.executable).with_name("posecast")
NAMES = ["cam0", "cam1", "cam2"]
DELAY = 0.6  # seconds
PATIENCE = 120  # seconds to wait for anything
# As a network camera sends it: no B-frames, and a keyframe every second.
CODING = "-an -r 25 -c:v libx264 -preset veryfast -tune zerolatency -g 25 -x264-params aud=1"


class Stage(ExitStack):
    """Processes that end with it, and what a subscriber hears, with the time of each message."""

    def __init__(self, studio):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.studio, self.nodes, self.heard, self.began = studio, [], [], time.time()

    def start(self, *command, **options):
        process = subprocess.Popen([*map(str, command)], start_new_session=True, **options)
        self.callback(kill, process)
        self.nodes.append(process)
        return process

    def posecast(self, *arguments, within=(), **options):
        own = os.environ | {"XDG_STATE_HOME": str(self.folder)}
        return self.start(*within, POSECAST, *arguments, cwd=self.folder, env=own, **options)

    def rtsp(self, name, port, delay=0.0):
        video = Path(tempfile.gettempdir()) / f"posecast-{self.studio.name}-{name}.h264"
        if not video.exists():
            source, draft = self.studio / f"{name}.mp4", self.folder / video.name
            subprocess.run(
                ["ffmpeg", "-v", "error", "-i", source, *CODING.split(), draft], check=True
            )
            draft.replace(video)
        return self.start(
            "/usr/bin/python3",
            HERE / "rtsp_server.py",
            port,
            video,
            self.began + delay,
            1800,
            stdout=subprocess.DEVNULL,
        )

    def subscribe(self, *arguments, within=()):
        lines = self.posecast("subscribe", *arguments, within=within, stdout=subprocess.PIPE).stdout

        def hear():
            for line in lines:
                self.heard.append((time.time(), from_map(json.loads(line))))

        threading.Thread(target=hear, daemon=True).start()

    def since(self, start, kind=Poses):
        return [(at, m) for at, m in self.heard[:] if at >= start and isinstance(m, kind)]

    def back(self, start, views=0):
        """The seconds from `start` to a fresh world pose, with stamps of so many views."""
        while time.time() < start + PATIENCE:
            for at, poses in self.since(start):
                fresh = poses.captured > start and len(poses.stamps or ()) >= views
                if fresh and poses.frame == "world" and len(poses.ids):
                    return at - start
            if failed := [p.args for p in self.nodes if (p.poll() or 0) > 0]:
                sys.exit(f"{' '.join(failed[0])} failed")
            time.sleep(0.2)
        sys.exit(f"no world poses within {PATIENCE} s")


def kill(process):
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def tell_timing(stage, seconds):
    start = time.time()
    time.sleep(seconds)
    heard = stage.since(start)
    late = [1000 * (at - poses.captured) for at, poses in heard]
    waited = [1000 * poses.waited for _, poses in heard]
    shown = sum(poses.frame == "world" and len(poses.ids) > 0 for _, poses in heard)
    print(
        f"{len(heard) / seconds:.1f} poses a second, {shown / seconds:.1f} with people in the world"
    )
    for title, values in {"captured to subscriber": late, "waited": waited}.items():
        median, high = np.percentile(values, [50, 95])
        print(f"{title}: median {median:.1f} ms, 95th percentile {high:.1f} ms", flush=True)


def on_feeds(stage, extra):
    """Start `posecast run` on three servers. Gives its endpoint, and each server with its port."""
    publish, *ports = free_ports(4)
    servers = [(stage.rtsp(name, port), port) for name, port in zip(NAMES, ports, strict=True)]
    stage.subscribe(publish)
    start = time.time()
    stage.posecast(
        "run", *(f"rtsp://127.0.0.1:{p}/live" for p in ports), "--publish", publish, *extra
    )
    print(f"world poses after {stage.back(start):.1f} s, at a load of {os.getloadavg()[0]:.1f}")
    return publish, servers


def latency(stage, seconds, extra):
    publish, _ = on_feeds(stage, extra)
    tell_timing(stage, seconds)
    print(stage.posecast("status", publish, stdout=subprocess.PIPE, text=True).stdout.read())


def delay(stage, seconds, extra):
    _, (_, (server, port), _) = on_feeds(stage, extra)
    time.sleep(seconds)
    rig, before = stage.since(0, Cameras)[-1][1].cameras, stage.since(0, Status)[-1][1]
    joints = next(p.xyz for _, p in stage.since(0)[::-1] if len(p.ids)).reshape(-1, 3)
    kill(server)
    time.sleep(3)
    stage.rtsp(NAMES[1], port, DELAY)
    returned = time.time()
    while time.time() < returned + PATIENCE:
        time.sleep(0.2)
        camera = stage.since(0, Status)[-1][1].cameras[NAMES[1]]
        change = camera.offset - before.cameras[NAMES[1]].offset
        if camera.placed and abs(change + DELAY) < 0.04:
            break
    print(f"its offset had changed by {change:+.3f} s after {time.time() - returned:.1f} s")
    shift = moved(joints[np.isfinite(joints[:, 0])], rig, stage.since(0, Cameras)[-1][1].cameras)
    print(f"moved {100 * shift:.1f} cm")


def kills(stage, seconds, extra):
    publish, listen, *ports = free_ports(5)

    def camera(n):
        url = f"rtsp://127.0.0.1:{ports[n]}/live"
        return stage.posecast("camera", url, "--name", NAMES[n], "--fusion", listen)

    parts = {
        "camera node": lambda: camera(0),
        "fusion node": lambda: stage.posecast(
            "fusion", "--listen", listen, "--publish", publish, *extra
        ),
        "feed": lambda: stage.rtsp(NAMES[0], ports[0]),
    }
    for n in (1, 2):
        stage.rtsp(NAMES[n], ports[n])
        camera(n)
    running = {part: start() for part, start in parts.items()}
    stage.subscribe(publish)
    stage.back(time.time(), views=3)
    time.sleep(seconds)
    for part, start in parts.items():
        rig = stage.since(0, Cameras)[-1][1].cameras
        joints = next(p.xyz for _, p in stage.since(0)[::-1] if len(p.ids)).reshape(-1, 3)
        kill(running[part])
        killed = time.time()
        time.sleep(3)
        meanwhile = sum(len(poses.ids) > 0 for _, poses in stage.since(killed)) / 3
        returned = time.time()
        start()
        back = stage.back(returned, views=3)
        time.sleep(5)
        shift = moved(
            joints[np.isfinite(joints[:, 0])], rig, stage.since(0, Cameras)[-1][1].cameras
        )
        print(
            f"{part}: {meanwhile:.0f} poses a second meanwhile, back in {back:.1f} s, "
            f"moved {100 * shift:.1f} cm",
            flush=True,
        )


def moved(joints, before, after):
    """The mean distance from joints to where their pixels in one rig lie for the other."""
    left, right = np.zeros((len(joints), 3, 3)), np.zeros((len(joints), 3, 1))
    for name in before.keys() & after.keys():
        old, new = before[name], after[name]
        pixels = (joints @ old.rotation.T + old.translation) @ old.matrix.T
        rays = pixels @ np.linalg.inv(new.matrix).T @ new.rotation
        rays /= np.linalg.norm(rays, axis=1, keepdims=True)
        across = np.eye(3) - rays[:, :, None] * rays[:, None]
        left += across
        right += across @ (-new.rotation.T @ new.translation)[:, None]
    return np.linalg.norm(np.linalg.solve(left, right)[..., 0] - joints, axis=1).mean()


def network(stage, seconds, extra):
    sys.path.append(str(HERE.parent / "tests"))
    from scenes import Scene, crowd, ring

    for name, frames in Scene(ring(3), crowd(2), seconds=2 * seconds + 120).film().items():
        write_keypoints(stage.folder / f"{name}.jsonl", frames)
    stage.posecast("keys", "keys", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait()
    truck, pitch = both = hosts(stage)
    lose(both, 2)
    listen, publish = "tcp://10.77.0.1:5550", "tcp://10.77.0.1:5555"
    stage.posecast(
        "fusion",
        "--listen",
        listen,
        "--publish",
        publish,
        "--keys",
        "keys/fusion",
        "--cameras",
        ",".join(NAMES),
        *extra,
        within=truck,
    )
    for name in NAMES:
        stage.posecast(
            "camera",
            f"{name}.jsonl",
            "--realtime",
            "--fusion",
            listen,
            "--keys",
            "keys/camera",
            within=pitch,
        )
    stage.subscribe(publish, "--keys", "keys/subscriber", within=pitch)
    stage.back(time.time())
    print("With 2% loss:")
    tell_timing(stage, seconds)
    lose(both, 100)
    parted = time.time()
    time.sleep(10)
    leaked, rig = len(stage.since(parted + 0.5)), stage.since(0, Cameras)[-1][1].cameras
    joints = next(p.xyz for _, p in stage.since(0)[::-1] if len(p.ids)).reshape(-1, 3)
    lose(both, 2)
    print(
        f"{leaked} poses during the partition; back {stage.back(time.time()):.1f} s after it, with:"
    )
    tell_timing(stage, seconds)
    shift = moved(joints[np.isfinite(joints[:, 0])], rig, stage.since(0, Cameras)[-1][1].cameras)
    print(f"moved {100 * shift:.1f} cm")


def hosts(stage):
    """Two namespaces with one wire between them and no other, as prefixes for commands."""
    names = [f"posecast-{side}-{os.getpid()}" for side in ("truck", "pitch")]
    for name in names:
        subprocess.run(["ip", "netns", "add", name], check=True)
        stage.callback(subprocess.run, ["ip", "netns", "delete", name])
    steps = [f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}"]
    for number, name in enumerate(names, 1):
        steps += [
            f"-n {name} address add 10.77.0.{number}/24 dev wire",
            f"-n {name} link set wire up",
        ]
    for step in steps:
        subprocess.run(["ip", *step.split()], check=True)
    return [["ip", "netns", "exec", name] for name in names]


def lose(both, percent):
    """Drop so many of the packets that reach each host."""
    rule = f"numgen random mod 100 < {percent} drop" if percent < 100 else "drop"
    chain = f"chain arriving {{ type filter hook input priority 0; {rule}; }}"
    script = f"flush ruleset\ntable inet faults {{\n{chain}\n}}\n"
    for host in both:
        subprocess.run([*host, "nft", "-f", "-"], input=script, text=True, check=True)


def main():
    checks = {check.__name__: check for check in (latency, kills, delay, network)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument(
        "--studio", type=Path, default=HERE.parents[1] / "shared/data/scenes/studio"
    )
    parser.add_argument("--seconds", type=float, default=30, help="of each steady stretch")
    arguments, extra = parser.parse_known_args()  # the rest goes to the fusion node
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that these, too, end what was started
        signal.signal(number, signal.default_int_handler)
    with Stage(arguments.studio.resolve()) as stage:
        checks[arguments.check](stage, arguments.seconds, extra)


if __name__ == "__main__":
    main()
