"""What goes wrong between the tube and the reconstruction. Sinograms are [slice, view, bin]."""

import cv2
import numpy as np
from scipy import fft

from cbct2ct.simulate import projector
from cbct2ct.simulate.projector import ANGLES, OFFSETS_MM, PIXEL_MM, SIZE, VIEWS
from cbct2ct.simulate.scanner import Scanner
from cbct2ct.simulate.shading import smooth_noise


def projection_error(
    attenuation: np.ndarray, z_mm: np.ndarray, scanner: Scanner, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """What the scanner's projections add to the coarse image, and the share of its contrast that finer detail loses."""
    true = projector.project(attenuation)
    moved, calibrated_at = _move(true, scanner, rng), rng.uniform(2, 6)
    hardened = moved * (1 - scanner.hardening * (moved - calibrated_at))
    scatter_over_primary = _scatter(hardened, scanner, rng)
    slope = (1 - scanner.hardening * (2 * moved - calibrated_at)) / (1 + scatter_over_primary)
    measured = hardened - np.log1p(scatter_over_primary)
    measured += _bow_tie(scanner, rng) + _streaks(attenuation, z_mm, scanner, rng) + _starve(true, scanner, rng)
    if scanner.organ_motion_mm:
        measured += _move_organs(attenuation, scanner, rng)
    return projector.reconstruct(_truncate(measured, scanner, rng) - true), projector.mean_over_views(1 - slope)


def _wander(rng: np.random.Generator, fewest_knots: int, most_knots: int) -> np.ndarray:
    """A smooth random course over the views, of mean zero."""
    knots = rng.integers(fewest_knots, most_knots)
    course = np.interp(np.linspace(0, knots - 1, VIEWS), np.arange(knots), rng.standard_normal(knots))
    return (course - course.mean()).astype(np.float32)[:, None]


def _move(sinograms: np.ndarray, scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    return sinograms + np.gradient(sinograms, PIXEL_MM, axis=-1) * (scanner.motion_mm * _wander(rng, 3, 20))


def _move_organs(attenuation: np.ndarray, scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    """Gas and breathing: parts of the soft tissue lie to one side in some views, and to the other in the rest."""
    soft = np.minimum(attenuation, 1.05)
    shift = np.rint(rng.normal(0, scanner.organ_motion_mm / PIXEL_MM, 2)).astype(int)
    moving = np.clip(2 * smooth_noise(rng, 9, soft.shape[1:]), 0, 1)
    change = moving * (np.roll(soft, tuple(shift), (1, 2)) - soft)
    return projector.project(change) * (0.5 * np.tanh(2 * _wander(rng, 3, 20)))


def _scatter(sinograms: np.ndarray, scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    primary = np.exp(-sinograms)
    spread = np.exp(-2 * (np.pi * rng.uniform(40, 140) * fft.rfftfreq(2 * SIZE, PIXEL_MM)) ** 2).astype(np.float32)
    scattered = fft.irfft(fft.rfft(primary * sinograms, 2 * SIZE) * spread)[..., :SIZE].clip(0)
    scattered = 0.4 * scattered + 0.6 * scattered.mean(axis=0)  # it crosses slices too
    ratio = scattered / primary
    thickest = float(np.percentile(ratio[:, ::6].max(axis=-1), 70))
    return np.maximum(ratio * (scanner.scatter / max(thickest, 1e-6)), -0.5)


def _bow_tie(scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    """The mismatch differs between opposed rays, so the trajectory decides what is left of it."""
    edge_mm, width_mm, phase, steady = rng.uniform(35, 120), rng.uniform(8, 45), rng.uniform(0, 2 * np.pi), rng.random()
    angles = ANGLES[:, None]

    def mismatch(angle: np.ndarray, offset_mm: np.ndarray) -> np.ndarray:
        flank = np.exp(-0.5 * ((np.abs(offset_mm) - edge_mm) / width_mm) ** 2) * width_mm / 30
        return flank * (np.sign(offset_mm) * np.cos(angle + phase) + 0.5 * steady) + offset_mm / 400

    if scanner.trajectory == "half":
        weight = 0.5 + 0.5 * np.tanh(OFFSETS_MM / rng.uniform(12, 35))
    elif scanner.trajectory == "short":
        weight = 0.5 + 0.5 * np.tanh(5 * np.cos(angles + OFFSETS_MM / 1000 + rng.uniform(0, 2 * np.pi)))
    else:
        weight = np.float32(0.5)
    both = weight * mismatch(angles, OFFSETS_MM) + (1 - weight) * mismatch(angles + np.pi, -OFFSETS_MM)
    return (scanner.bow_tie * both).astype(np.float32)


def _streaks(attenuation: np.ndarray, z_mm: np.ndarray, scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    """Gas that moved and dense objects are seen in some views more than in others."""
    traces = np.zeros((len(attenuation), VIEWS, SIZE), np.float32)
    if not scanner.streaks:
        return traces
    around = np.stack([cv2.blur(plane, (9, 9)) for plane in attenuation])
    sources = np.argwhere(((attenuation < 0.45) & (around > 0.7)) | (attenuation > 1.9))
    count = rng.integers(1, 5 + int(np.ptp(z_mm) / 6)) if len(sources) else 0
    for index, row, column in rng.choice(sources, count):
        path_mm = OFFSETS_MM[column] * np.cos(ANGLES) + OFFSETS_MM[row] * np.sin(ANGLES)
        width_mm = rng.uniform(2.5, 10)
        trace = np.exp(-0.5 * ((OFFSETS_MM - path_mm[:, None]) / width_mm) ** 2) * _wander(rng, 4, 30)
        reach = np.exp(-0.5 * ((z_mm - z_mm[index]) / width_mm) ** 2).astype(np.float32)
        traces += reach[:, None, None] * (trace * (scanner.streaks * width_mm / 8))
    return traces


def _starve(sinograms: np.ndarray, scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    """Few photons cross the longest paths, so noise runs in streaks along them."""
    spread = np.exp(0.5 * (sinograms - sinograms.max())) * (scanner.noise_hu * rng.uniform(0, 1.2e-3))
    return spread * rng.standard_normal(sinograms.shape, np.float32)


def _truncate(sinograms: np.ndarray, scanner: Scanner, rng: np.random.Generator) -> np.ndarray:
    """Beyond the detector the scanner guesses: it lets the last value fade."""
    beyond_mm = np.abs(OFFSETS_MM) - scanner.field_radius_mm
    seen = np.flatnonzero(beyond_mm <= PIXEL_MM)
    fade = (1 - np.clip(beyond_mm / rng.uniform(30, 200), 0, 1) ** rng.uniform(1, 2)) ** 2
    guessed = sinograms[..., np.clip(np.arange(SIZE), seen[0], seen[-1])] * fade
    return sinograms + scanner.truncation * (guessed - sinograms)
