"""Print where everyone's nose is, with posecast's client: python poses.py ENDPOINT"""

import sys

from streamer import JOINTS, subscribe

for poses in subscribe(sys.argv[1]):
    for person, (x, y, z) in zip(poses.ids, poses.xyz[:, JOINTS.index("nose")], strict=True):
        print(f"{poses.time:.2f} s, person {person}: {x:.3f} {y:.3f} {z:.3f}", flush=True)
