"""How a picture moves when its camera pans, tilts, rolls and zooms about a fixed centre.

Such a homography has five unknowns, not eight, so it also holds where the picture has no corners:
measured on a strip of stands, it is right on the grass below.
"""

import cv2
import numpy as np

ROUGH = 1.5  # pixels from the first guess within which a match takes part
NOISE = 0.15  # pixels: the error of a good match
AGREES = 0.6  # pixels from the result within which a match supports it
# The fifth unknown is (picture's long side / focal length)², which a small turn does not tell.
BEND, BEND_DOUBT = 0.2, 1.0
ROUNDS, STEP = 5, 1e-6


def carried(xy: np.ndarray, homography: np.ndarray) -> np.ndarray:
    """Points (points, 2) through homographies (..., 3, 3)."""
    moved = xy @ homography[..., :2].mT + homography[..., None, :, 2]
    return moved[..., :2] / moved[..., 2:]


def fit(
    before: np.ndarray, after: np.ndarray, guess: np.ndarray, size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The homography from `before` to `after`, each (points, 2), and which points agree with it."""
    _, close = cv2.estimateAffinePartial2D(
        carried(before, guess), after, ransacReprojThreshold=ROUGH, maxIters=300, refineIters=0
    )
    side, middle = max(size), (np.array(size) - 1) / 2
    source, target = (before - middle) / side, (after - middle) / side
    unknowns, weight = np.array([0, 0, 0, 0, BEND]), close.ravel() / NOISE**2
    prior = np.diag([1, 1, 1, 1, BEND_DOUBT**-2])
    for done in range(ROUNDS):
        trials = _homographies(unknowns + STEP * np.eye(6, 5, -1))
        errors = side * (carried(source, trials) - target)
        if done > ROUNDS // 2:
            weight = NOISE**2 / (NOISE**2 + (errors[0] ** 2).sum(1) / 4) ** 2
        slopes = (errors[1:] - errors[0]).reshape(5, -1) / STEP
        weighted = slopes * weight.repeat(2)
        pull = weighted @ errors[0].ravel() + prior @ (unknowns - [0, 0, 0, 0, BEND])
        unknowns = unknowns - np.linalg.solve(weighted @ slopes.T + prior, pull)
    to_pixels = np.array([[side, 0, middle[0]], [0, side, middle[1]], [0, 0, 1]])
    homography = to_pixels @ _homographies(unknowns[None])[0] @ np.linalg.inv(to_pixels)
    return homography, np.linalg.norm(carried(before, homography) - after, axis=1) < AGREES


def _homographies(unknowns: np.ndarray) -> np.ndarray:
    """K' R K⁻¹ for rows of shift x and y, roll, log zoom and bend; R by Cayley's formula."""
    x, y, roll, zoom, bend = unknowns.T
    half = np.array([[0 * x, -roll, x], [roll, 0 * x, y], [-bend * x, -bend * y, 0 * x]]) / 2
    half = half.transpose(2, 0, 1)
    turned = np.linalg.solve(np.eye(3) - half, np.eye(3) + half)
    turned[:, :2] *= np.exp(zoom)[:, None, None]
    return turned
