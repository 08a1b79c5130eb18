"""Print the noses that `posecast osc --to PORT` sends: python osc_receiver.py PORT"""

import sys

from pythonosc.dispatcher import Dispatcher
from pythonosc.osc_server import BlockingOSCUDPServer

ended = []


def show(address, *values):
    if address.endswith("/joint/nose"):
        x, y, z, _ = values
        print(f"person {address.split('/')[3]}: {x:.3f} {y:.3f} {z:.3f}", flush=True)
    elif address == "/posecast/end":
        ended.append(True)


dispatcher = Dispatcher()
dispatcher.set_default_handler(show)
with BlockingOSCUDPServer(("127.0.0.1", int(sys.argv[1])), dispatcher) as server:
    print(f"listening on port {server.server_address[1]}", flush=True)
    while not ended:
        server.handle_request()
