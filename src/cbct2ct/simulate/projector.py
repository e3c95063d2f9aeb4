"""Parallel-beam projection and filtered back-projection on a coarse grid centred on the axis of rotation.

Only the error that a scanner adds is reconstructed here, and most of that is smooth, so 4 mm is enough.
"""

from functools import cache

import numpy as np
from scipy import fft, sparse

PIXEL_MM = 4.0
SIZE = 128
VIEWS = 90
WATER_PER_MM = 0.02
BLUR_MM = 3.2  # the Gaussian that the way to this grid, through the projections and back amounts to

OFFSETS_MM = ((np.arange(SIZE) - (SIZE - 1) / 2) * PIXEL_MM).astype(np.float32)  # of pixels and of detector bins
ANGLES = np.linspace(0, np.pi, VIEWS, endpoint=False, dtype=np.float32)


@cache
def _back_projection() -> sparse.csr_array:
    """[pixel, view x bin]: each pixel inside the grid's circle reads its two nearest bins in every view."""
    x, y = (axis.ravel() for axis in np.meshgrid(OFFSETS_MM, OFFSETS_MM))
    inside = np.hypot(x, y) < OFFSETS_MM[-1]
    position = (np.outer(x[inside], np.cos(ANGLES)) + np.outer(y[inside], np.sin(ANGLES)) - OFFSETS_MM[0]) / PIXEL_MM
    lower = position.astype(np.int32)
    fraction = (position - lower).astype(np.float32)
    lower += np.arange(VIEWS, dtype=np.int32) * SIZE
    starts = np.concatenate([[0], np.cumsum(inside) * 2 * VIEWS]).astype(np.int32)
    weights, bins = np.stack([1 - fraction, fraction], -1), np.stack([lower, lower + 1], -1)
    return sparse.csr_array((weights.ravel(), bins.ravel(), starts), shape=(SIZE * SIZE, VIEWS * SIZE))


@cache
def _ramp() -> np.ndarray:
    # Sampled in space (Ram-Lak), since a ramp sampled in frequency leaves an offset.
    lag = np.abs(fft.fftfreq(2 * SIZE, 1 / (2 * SIZE)))
    kernel = np.where(lag % 2 == 1, -1 / (np.pi * np.maximum(lag, 1)) ** 2, 0.25 * (lag == 0))
    return fft.rfft(kernel).real.astype(np.float32)


def project(attenuation: np.ndarray) -> np.ndarray:
    """[slice, row, column] relative to water -> line integrals [slice, view, bin]."""
    sums = _back_projection().T @ attenuation.reshape(len(attenuation), -1).T
    return np.ascontiguousarray(sums.T).reshape(-1, VIEWS, SIZE) * np.float32(PIXEL_MM * WATER_PER_MM)


def reconstruct(sinograms: np.ndarray) -> np.ndarray:
    """The inverse of `project`."""
    filtered = fft.irfft(fft.rfft(sinograms.astype(np.float32), 2 * SIZE) * _ramp())[..., :SIZE]
    return mean_over_views(filtered) * np.float32(np.pi / PIXEL_MM / WATER_PER_MM)


def mean_over_views(sinograms: np.ndarray) -> np.ndarray:
    """Of the rays through each pixel."""
    sums = _back_projection() @ sinograms.astype(np.float32).reshape(len(sinograms), -1).T
    return np.ascontiguousarray(sums.T).reshape(-1, SIZE, SIZE) / np.float32(VIEWS)
