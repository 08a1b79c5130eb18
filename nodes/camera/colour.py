"""Colour models fitted to one picture: what is the person, and which patches look alike."""

import numpy as np

COMPONENTS = 5  # Gaussians in a mixture: skin, hair, shirt, shorts and socks
SAMPLES = 600  # pixels that a mixture is fitted to
ROUNDS = 5  # of expectation and maximization
NOISE = (5 / 255) ** 2  # the least variance of a channel, so that flat colours stay Gaussians
BINS = 16  # for each of normalized red and green, as in Setia et al.


def foreground(pixels: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """How likely each of `pixels` (..., 3), uint8, is to be the person's, by its colour alone.

    The masks `inside` and `outside` mark what is surely person and surely not (Kazemi and
    Sullivan, eq. 8 and 9). If either is empty, the answer is a half everywhere.
    """
    if not inside.any() or not outside.any():
        return np.full(inside.shape, 0.5, np.float32)
    terms = _terms(pixels.reshape(-1, 3))
    person, rest = (_log_density(_fit(terms, mask), terms) for mask in (inside, outside))
    return (0.5 + 0.5 * np.tanh((person - rest) / 2)).reshape(inside.shape)


def chroma_bins(pixels: np.ndarray) -> np.ndarray:
    """Each pixel's two bins (..., 2) in the joined histograms of normalized red and green."""
    colours = pixels + np.float32(1)  # black counts as grey
    shares = colours[..., :2] / (colours @ np.ones(3, np.float32))[..., None]
    return (shares * BINS).astype(np.uint8) + np.array([0, BINS], np.uint8)


def histograms(bins: np.ndarray) -> np.ndarray:
    """(patches, 2 BINS), each half summing to 1, from `chroma_bins` (patches, pixels, 2)."""
    rows = 2 * BINS * np.arange(len(bins))[:, None, None]
    counts = np.bincount((bins + rows).ravel(), minlength=2 * BINS * len(bins))
    return (counts.reshape(-1, 2 * BINS) / bins.shape[1]).astype(np.float32)


def unlikeness(first: np.ndarray, second: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """(first, second): the distance between histograms (Setia et al., eq. 6).

    Colours that are rare in `whole`, the picture's own histogram, count the most.
    """
    scale = 1 / np.sqrt(whole + np.float32(1e-3))
    a, b = first * scale, second * scale
    return np.maximum((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T, 0)


def _terms(pixels: np.ndarray) -> np.ndarray:
    """(10, pixels): the products of 1, R, G and B, in which a Gaussian's logarithm is linear."""
    rows = np.ones((4, len(pixels)), np.float32)
    rows[1:] = pixels.T / np.float32(255) - np.float32(0.5)
    return rows[_ROW] * rows[_COLUMN]


def _fit(terms: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """A mixture for the masked pixels: (components, 10), each one's weights for the terms."""
    chosen = np.flatnonzero(mask)
    sample = terms[:, chosen[np.linspace(0, len(chosen) - 1, SAMPLES).astype(int)]].astype(float)
    by_brightness = sample[1:4].sum(0).argsort().argsort() * COMPONENTS // SAMPLES
    shares = np.eye(COMPONENTS)[:, by_brightness]
    for _ in range(ROUNDS):
        mixture = _gaussians(shares @ sample.T)
        shares = np.exp(mixture @ sample - _log_density(mixture, sample)) + 1e-9
    return mixture.astype(np.float32)


def _gaussians(sums: np.ndarray) -> np.ndarray:
    """The weighted Gaussians whose pixels have these sums of terms."""
    moments = np.empty((len(sums), 4, 4))
    moments[:, _ROW, _COLUMN] = moments[:, _COLUMN, _ROW] = sums / sums[:, :1]
    moments += np.diag([0, NOISE, NOISE, NOISE])
    # With a leading 1 in the colour, the inverse moments give 1 + the Mahalanobis distance.
    mixture = -np.linalg.inv(moments)[:, _ROW, _COLUMN] * np.where(_ROW == _COLUMN, 0.5, 1)
    mixture[:, 0] += np.log(sums[:, 0]) - np.linalg.slogdet(moments)[1] / 2
    return mixture


def _log_density(mixture: np.ndarray, terms: np.ndarray) -> np.ndarray:
    each = mixture @ terms
    top = each.max(0)
    return top + np.log(np.exp(np.maximum(each - top, -30)).sum(0))


_ROW, _COLUMN = np.triu_indices(4)
