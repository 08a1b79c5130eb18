"""The small pictures that a live camera sends while somebody watches."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from streamer.frame import Frame

PREVIEW_EVERY = 0.19  # seconds: just under a whole number of frames at 25, 30, 50 and 60 fps
SIDE = 384  # pixels along the longer side; even noise stays under the limit of a preview's bytes
QUALITY = 70


def thumbnail(frame: "Frame") -> bytes:
    """The whole picture as a small JPEG."""
    import cv2  # a node that plays keypoints needs none

    size = np.array(frame.size)
    small = np.ceil(size * min(1, SIDE / size.max())).astype(int)
    step = size / small
    pixels = frame.crop(np.column_stack([np.diag(step), (step - 1) / 2]), tuple(small.tolist()))
    bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, QUALITY))[1].tobytes()
