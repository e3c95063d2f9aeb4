"""Scores by scikit-image, of DICOM series that SimpleITK reads.

usage: python -m benchmarks.speed.peers.scikit_image {by_slice,in_3d} REFERENCE IMAGE...
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from skimage.metrics import mean_squared_error, structural_similarity

from benchmarks.speed.case import Case, Work
from benchmarks.speed.peers.simpleitk import read_series

PEAK = 4096


def read(folder: Path) -> np.ndarray:
    """From zero, and in float32, in which scikit-image is faster."""
    return sitk.GetArrayFromImage(read_series(folder)).clip(-1024, 3071).astype(np.float32) + 1024


def in_3d(reference: np.ndarray, image: np.ndarray) -> tuple[float, ...]:
    """MAE, RMSE, PSNR and SSIM."""
    squared = mean_squared_error(reference, image)
    ssim = structural_similarity(reference, image, data_range=PEAK)
    return np.abs(reference - image).mean(), squared**0.5, 10 * np.log10(PEAK**2 / squared), ssim


def by_slice(reference: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Paper 1's protocol."""
    return np.mean(list(map(in_3d, reference[2:-2], image[2:-2])), axis=0)


def evaluate(case: Case) -> Work:
    return lambda: by_slice(read(case.input("truth")), read(case.input("sct")))


if __name__ == "__main__":
    score, (reference, *images) = {"by_slice": by_slice, "in_3d": in_3d}[sys.argv[1]], map(read, sys.argv[2:])
    for image in images:
        print(*score(reference, image))
