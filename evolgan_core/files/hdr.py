"""Tone-map HDR colours for an SDR display as Chromium does: with the reference white tone mapping of SMPTE ST 2094-50.

Linear values are relative to the reference white. tests/browser/test_image_colours.py compares them with Chromium's.
"""

import numpy as np

REFERENCE_WHITE_NITS = 203
DEFAULT_PEAK_NITS = 1_000
PQ_PEAK_NITS = 10_000
HLG_PEAK_NITS = 1_000
HLG_SYSTEM_GAMMA = 1.2
BT2020_LUMINANCE_WEIGHTS = np.array([0.2627, 0.6780, 0.0593], np.float32)
# The position of the highlight curve's control point, from the reference white (0) to where its slope would clip (1).
HIGHLIGHT_COMPRESSION = 0.65
KNOT_COUNT = 8
SAMPLES_PER_SEGMENT = 128


def decode_pq(values: np.ndarray) -> np.ndarray:
    """The EOTF of SMPTE ST 2084."""
    powers = values ** (32 / 2523)
    ratios = np.maximum(powers - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * powers)
    return ratios ** (8192 / 1305) * (PQ_PEAK_NITS / REFERENCE_WHITE_NITS)


def decode_hlg(values: np.ndarray) -> np.ndarray:
    """The inverse OETF of ITU-R BT.2100. It gives scene light from 0 to 1, for `apply_hlg_ootf`."""
    return np.where(values <= 0.5, values**2 / 3, (np.exp((values - 0.55991073) / 0.17883277) + 0.28466892) / 12)


def apply_hlg_ootf(colours: np.ndarray) -> np.ndarray:
    """Convert BT.2020 scene light to display light."""
    luminance = np.maximum(colours @ BT2020_LUMINANCE_WEIGHTS, 0)[..., None]
    return colours * luminance ** (HLG_SYSTEM_GAMMA - 1) * (HLG_PEAK_NITS / REFERENCE_WHITE_NITS)


def tone_map(colours: np.ndarray, peak_nits: float) -> np.ndarray:
    """Scale each linear BT.2020 colour by a gain that depends on its largest component, so that `peak_nits` is 1."""
    peak = peak_nits / REFERENCE_WHITE_NITS
    if peak <= 1:
        return colours
    max_components = np.maximum(colours.max(axis=-1, keepdims=True), 1)
    gains = np.where(max_components < peak, np.interp(max_components, *_compute_gain_curve(peak)), 1 / max_components)
    return colours * gains.astype(np.float32)


def _compute_gain_curve(peak: float) -> tuple[np.ndarray, np.ndarray]:
    """Return inputs from 1 to `peak`, and the gain for each."""
    # Colours up to the reference white are dimmed linearly, by at most half, to leave room for the highlights.
    white = 1 - min(np.log(peak) / np.log(DEFAULT_PEAK_NITS / REFERENCE_WHITE_NITS), 1) / 2
    # The highlights follow a quadratic Bézier curve from (1, white) to (peak, 1).
    start, end = np.array([1, white]), np.array([peak, 1])
    control = start * (1 - HIGHLIGHT_COMPRESSION + HIGHLIGHT_COMPRESSION / white)
    t = np.linspace(0, 1, KNOT_COUNT)[:, None]
    x, y = ((1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end).T
    dx, dy = ((1 - t) * (control - start) + t * (end - control)).T
    # Between knots on that curve, the logarithm of the gain is a cubic Hermite spline.
    log_gains, slopes, widths = np.log(y / x), dy / dx / y - 1 / x, np.diff(x)
    u = np.linspace(0, 1, SAMPLES_PER_SEGMENT)[:, None]
    spline = (1 - u) ** 2 * ((1 + 2 * u) * log_gains[:-1] + u * widths * slopes[:-1])
    spline += u**2 * ((3 - 2 * u) * log_gains[1:] - (1 - u) * widths * slopes[1:])
    return (x[:-1] + u * widths).T.ravel(), np.exp(spline).T.ravel()
