"""Joins the training splits into the one COCO file that the shipped `network` ranker learns from.

    python benchmarks/ranker_labels.py ../shared/data/labels OUT
    posecast train OUT/train.json --estimator network --out nodes/camera/rerank/network.npz

The last 250 sports pictures go to OUT/held-out.json instead.
"""

import json
import sys
from pathlib import Path

# Which annotations are used, and how often: one match's two players must not drown the rest.
TRAIN = [
    ("football", slice(None), 1),
    ("sports", slice(750), 2),
    ("football-more", slice(0, None, 2), 1),
]
HELD_OUT = [("sports", slice(750, None), 1)]


def joined(root, parts):
    images, annotations = [], []
    for name, chosen, times in parts:
        labels = json.loads((root / name / "train.json").read_text(encoding="utf-8"))
        files = {image["id"]: root / name / image["file_name"] for image in labels["images"]}
        for label in labels["annotations"][chosen]:
            for _ in range(times):
                annotations.append(label | {"id": len(images), "image_id": len(images)})
                images.append({"id": len(images), "file_name": str(files[label["image_id"]])})
    return {"images": images, "annotations": annotations, "categories": labels["categories"]}


if __name__ == "__main__":
    root, out = (Path(word).resolve() for word in sys.argv[1:])
    out.mkdir(parents=True, exist_ok=True)
    for name, parts in ("train", TRAIN), ("held-out", HELD_OUT):
        (out / f"{name}.json").write_text(json.dumps(joined(root, parts)), encoding="utf-8")
