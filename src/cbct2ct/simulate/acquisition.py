"""One simulated scan of a stack of axial slices. The CT keeps its sharpness: only the scanner's errors are added."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from cbct2ct.image.body import fill_holes
from cbct2ct.image.units import to_attenuation
from cbct2ct.simulate import fine_artefacts
from cbct2ct.simulate.projections import projection_error
from cbct2ct.simulate.projector import BLUR_MM, OFFSETS_MM, PIXEL_MM, SIZE
from cbct2ct.simulate.scanner import Scanner
from cbct2ct.simulate.shading import shading

FAT = 0.92


@dataclass(frozen=True)
class Stack:
    """Axial slices in HU, with each voxel's distance from the isocentre along the three axes."""

    hu: np.ndarray
    z_mm: np.ndarray
    y_mm: np.ndarray
    x_mm: np.ndarray

    def crop(self, rows: slice, columns: slice) -> "Stack":
        return Stack(self.hu[:, rows, columns], self.z_mm, self.y_mm[rows], self.x_mm[columns])

    @property
    def pixel_mm(self) -> tuple[float, float]:
        return float(self.x_mm[1] - self.x_mm[0]), float(self.y_mm[1] - self.y_mm[0])

    @property
    def radius_mm(self) -> np.ndarray:
        return np.hypot(self.y_mm[:, None].astype(np.float32), self.x_mm.astype(np.float32))

    def to_coarse(self) -> np.ndarray:
        """The affine map from these pixels to the projector's."""
        (width_mm, height_mm), first_mm = self.pixel_mm, OFFSETS_MM[0]
        return np.array([[width_mm, 0, self.x_mm[0] - first_mm], [0, height_mm, self.y_mm[0] - first_mm]]) / PIXEL_MM


def field_radii_mm(z_mm: np.ndarray, scanner: Scanner) -> np.ndarray:
    """Zero where a slice lies beyond the cone."""
    from_end_mm = scanner.field_length_mm / 2 - np.abs(z_mm)
    return np.clip(from_end_mm / max(scanner.cone_slope, 1e-6), 0, scanner.field_radius_mm)


def acquire(patient: Stack, view: Stack, scanner: Scanner, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yields each slice of `view`, a crop of `patient`, as the scanner shows it, relative to water."""
    gains, offsets = shading(patient.z_mm, scanner, rng)
    coarse = _coarse(patient)
    errors, detail_losses = projection_error(coarse, patient.z_mm, scanner, rng)
    radius_mm, to_coarse = view.radius_mm, view.to_coarse()
    steady = fine_artefacts.rings(radius_mm, scanner, rng)
    if scanner.glare:
        steady += fine_artefacts.glare(_attenuation(view.hu[len(view.hu) // 2]), view.y_mm, view.x_mm, scanner, rng)
    grains = fine_artefacts.grains(radius_mm.shape, rng.uniform(0.3, 0.9) / view.pixel_mm[0], scanner, rng)
    edge_mm = rng.uniform(0.01, 1.5)  # a scan that was resampled has a soft edge
    floor = 1 + scanner.floor_hu / 1000
    size = radius_mm.shape[::-1]

    def fine(coarse: np.ndarray) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(coarse, to_coarse, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    planes = zip(
        view.hu, gains, offsets + gains * errors, detail_losses, coarse, field_radii_mm(view.z_mm, scanner), strict=True
    )
    for hu, gain, offset, detail_loss, outline, field_mm in planes:
        true = _attenuation(hu)
        seen = true + (scanner.bone_gain - 1) * np.maximum(true - 1.1, 0)
        # Without this, scatter would leave halos that no scanner has, and a model would learn to go by them.
        seen -= fine(detail_loss) * _inner_detail(true, fine(_under_skin(outline)), view.pixel_mm[0])
        seen = seen * fine(gain) + fine(offset)
        seen += steady + next(grains) * (1 + np.minimum(true, 1)) * (scanner.noise_hu / 2000)  # air has half
        if scanner.metal_streaks and true.max() > fine_artefacts.METAL:
            seen += fine_artefacts.metal_streaks(true, view.y_mm, view.x_mm, scanner, rng)
        inside = np.clip((float(field_mm) - radius_mm) / edge_mm + 0.5, 0, 1) * bool(field_mm)
        yield floor + np.maximum(seen - floor, 0) * inside


def _attenuation(hu: np.ndarray) -> np.ndarray:
    return np.maximum(to_attenuation(np.ascontiguousarray(hu)), 0)


def _coarse(stack: Stack) -> np.ndarray:
    box = tuple(int(PIXEL_MM / pixel_mm) | 1 for pixel_mm in stack.pixel_mm)
    to_coarse = stack.to_coarse()
    averaged = (cv2.blur(_attenuation(plane), box) for plane in stack.hu)
    return np.stack([cv2.warpAffine(plane, to_coarse, (SIZE, SIZE)) for plane in averaged])


def _under_skin(coarse: np.ndarray) -> np.ndarray:
    body = (coarse > 0.5).astype(np.uint8)
    fill_holes(body)
    return cv2.erode(body, np.ones((3, 3), np.uint8)).astype(np.float32)


def _inner_detail(true: np.ndarray, under_skin: np.ndarray, pixel_mm: float) -> np.ndarray:
    """What the projector's grid misses, less the skin: the rays that graze it, and so draw it, hold little scatter."""
    filled = true + (1 - under_skin) * np.maximum(FAT - true, 0)
    return filled - cv2.GaussianBlur(filled, (0, 0), BLUR_MM / pixel_mm)
