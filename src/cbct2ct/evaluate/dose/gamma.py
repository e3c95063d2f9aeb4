"""3D gamma, by PyMedPhys."""

import numpy as np
from scipy import ndimage

from cbct2ct.errors import InputError
from cbct2ct.image.slices import box_of

try:
    import pymedphys
except ModuleNotFoundError as error:
    raise InputError("Comparing doses needs PyMedPhys. In a checkout, run: pip install '.[gamma]'") from error

CUTOFF_PERCENT = 10.0


def gamma_passes(
    dose: np.ndarray,
    reference: np.ndarray,
    mask: np.ndarray,
    spacing_mm: tuple[float, ...],
    percent: float = 2.0,
    distance_mm: float = 2.0,
) -> tuple[np.ndarray, np.ndarray]:
    """Which voxels pass, and which were scored: those in the mask above the cutoff. Global, to the mask's maximum."""
    peak = float(reference[mask].max())
    scored = mask & (reference >= peak * CUTOFF_PERCENT / 100)
    # No search is needed where the doses agree, or differ by more than the steepest slope nearby could make up.
    error, allowed = np.abs(dose - reference), peak * percent / 100
    passes = scored & (error <= allowed)
    hopeless = error > np.hypot(allowed, distance_mm * _steepest(dose, spacing_mm, distance_mm))
    if (doubtful := scored & ~passes & ~hopeless).any():
        box = box_of(doubtful, int(np.ceil(distance_mm / min(spacing_mm))) + 1)
        axes = tuple(np.arange(count) * mm for count, mm in zip(dose[box].shape, spacing_mm, strict=True))
        gamma = pymedphys.gamma(
            *(axes, np.where(doubtful, reference, 0)[box].astype(float), axes, dose[box].astype(float)),
            dose_percent_threshold=percent,
            distance_mm_threshold=distance_mm,
            lower_percent_dose_cutoff=CUTOFF_PERCENT / 2,
            global_normalisation=peak,
            max_gamma=1.01,
            skip_once_passed=True,
            ram_available=2**28,
        )
        passes[box] |= gamma <= 1
    return passes, scored


def _steepest(dose: np.ndarray, spacing_mm: tuple[float, ...], within_mm: float) -> np.ndarray:
    """An upper bound on the slope of the interpolated dose."""
    window = [2 * int(np.ceil(within_mm / mm)) + 1 for mm in spacing_mm]
    steps = (np.abs(np.diff(dose, axis=axis, append=dose.take([-1], axis))) / mm for axis, mm in enumerate(spacing_mm))
    return np.sqrt(sum(ndimage.maximum_filter(step, window) ** 2 for step in steps))
