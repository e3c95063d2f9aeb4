"""Noise and fine streaks, removed from the difference between the scans. Values are relative to water."""

import cv2
import numpy as np

from cbct2ct.convert.guided.coarse import enlarged
from cbct2ct.convert.guided.planes import window
from cbct2ct.image.slices import each

WINDOW_MM = 9.0
NOISE_MULTIPLE = 3.0
FAINTEST = 0.02  # a weaker difference than this is a streak
MOST_NOISE = 0.02  # beyond this the scans differ in more than noise


def remove_noise(seen: np.ndarray, planned: np.ndarray, usable: np.ndarray, alike: np.ndarray, pixel_mm: float) -> None:
    """In place. The difference keeps its local mean, and its edges where they stand out: the anatomy stays the CBCT's.

    Where the coarse `alike` is 0, nothing is changed.
    """
    size = window(WINDOW_MM, pixel_mm)

    def mean_and_variance(plane: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = cv2.blur(plane, size)
        return mean, np.maximum(cv2.blur(plane * plane, size) - mean * mean, 0)

    def smooth(plane: np.ndarray, day: np.ndarray) -> np.ndarray:
        mean, variance = mean_and_variance(plane)
        kept = variance**2 / (variance**2 + (threshold * cv2.blur(day, size).clip(1, 1.4) ** 3) ** 4)
        mean *= mean * mean / (mean * mean + FAINTEST**2)
        return cv2.blur(kept, size) * plane + cv2.blur((1 - kept) * mean, size)

    def denoised(day: np.ndarray, plan: np.ndarray, share: np.ndarray) -> np.ndarray:
        difference = day - plan
        return day + enlarged(share, day) * (smooth(difference, day) - difference)

    soft = usable[::4] & (np.abs(planned[::4] - 1) < 0.15)
    if soft.any():
        variances = each(lambda day, plan: mean_and_variance(day - plan)[1], seen[::4], planned[::4])[soft]
        threshold = NOISE_MULTIPLE * float(np.clip(np.sqrt(np.percentile(variances, 30)), 1e-3, MOST_NOISE))
        each(denoised, seen, planned, alike, out=seen)
