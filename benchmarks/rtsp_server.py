"""A network camera on loopback, made of GStreamer's RTSP server. Run it with Debian's python3.

    rtsp_server.py PORT VIDEO.h264 START SECONDS [USER:PASSWORD]

It loops the video at 25 frames a second, with frame 0 at Unix time START, so servers that share a
START show the same moment however often they are restarted. It ends after SECONDS.
"""

import sys
import threading
import time
from pathlib import Path

import gi

gi.require_versions({"Gst": "1.0", "GstRtspServer": "1.0"})
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

FPS = 25
DELIMITER = b"\0\0\0\1\x09"  # starts each frame, given x264's aud=1
PIPELINE = (
    "appsrc name=camera is-live=true format=time "
    "caps=video/x-h264,stream-format=byte-stream,alignment=au ! rtph264pay name=pay0"
)


def film(camera, frames, start):
    number, origin = int((time.time() - start) * FPS), None
    while True:
        number += 1
        time.sleep(max(0, start + number / FPS - time.time()))
        if origin is None and camera.get_clock() is None:
            continue
        if origin is None:
            origin = camera.get_current_running_time() - number * Gst.SECOND // FPS
        buffer = Gst.Buffer.new_wrapped(DELIMITER + frames[number % len(frames)])
        buffer.pts = buffer.dts = origin + number * Gst.SECOND // FPS
        if camera.emit("push-buffer", buffer) != Gst.FlowReturn.OK:
            return


def require_login(server, factory, login):
    token, auth = GstRtspServer.RTSPToken(), GstRtspServer.RTSPAuth()
    token.set_string("media.factory.role", "user")
    auth.add_basic(GstRtspServer.RTSPAuth.make_basic(*login.split(":")), token)
    server.set_auth(auth)
    rights = "user, media.factory.access=true, media.factory.construct=true"
    factory.add_role_from_structure(Gst.Structure.new_from_string(rights))


def main(port, video, start, seconds, login=None):
    frames = Path(video).read_bytes().split(DELIMITER)[1:]

    def configure(_, media):
        camera = media.get_element().get_by_name("camera")
        threading.Thread(target=film, args=(camera, frames, float(start)), daemon=True).start()

    Gst.init()
    factory = GstRtspServer.RTSPMediaFactory()
    factory.set_launch(PIPELINE)
    factory.connect("media-configure", configure)
    server = GstRtspServer.RTSPServer(address="127.0.0.1", service=port)
    server.get_mount_points().add_factory("/live", factory)
    if login:
        require_login(server, factory, login)
    server.attach()
    loop = GLib.MainLoop()
    GLib.timeout_add_seconds(int(seconds), loop.quit)
    print("serving", flush=True)
    loop.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
