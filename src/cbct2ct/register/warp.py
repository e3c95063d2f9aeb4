"""A whole scan resampled through a rigid map and a B-spline, slice by slice."""

import cv2
import numpy as np
import SimpleITK as sitk

from cbct2ct.image.axial import Axial
from cbct2ct.image.scan import AIR_HU
from cbct2ct.image.slices import each
from cbct2ct.register.arrays import Trilinear, affine_grid, scaling, turned
from cbct2ct.register.bspline import BSpline
from cbct2ct.register.volume import axial_to_patient

LATTICE_MM = 3.0  # the spline is evaluated this finely, and interpolated linearly in between


def warp(
    moving: sitk.Image, grid: sitk.Image, rigid: np.ndarray, spline: BSpline | None, grid_to_fixed: np.ndarray | None
) -> np.ndarray:
    sample = Trilinear(Axial.of(sitk.GetArrayViewFromImage(moving), moving).voxels)
    values = np.empty(grid.GetSize()[::-1], np.float32)
    target = Axial.of(values, grid)
    rows, columns = target.voxels.shape[1:]
    step = max(1, int(LATTICE_MM / max(target.pixel_mm)))
    # One point more on every side, since OpenCV does not extrapolate.
    shape = (1, -(-rows // step) + 2, -(-columns // step) + 2)
    to_fixed = axial_to_patient(grid) if grid_to_fixed is None else grid_to_fixed @ axial_to_patient(grid)
    to_moving = np.linalg.inv(axial_to_patient(moving)) @ rigid
    displacement = _Displacement(spline) if spline else None

    def resample(number: int) -> np.ndarray:
        lattice = to_fixed @ scaling([1, step, step], [number, -(step + 1) / 2, -(step + 1) / 2])
        index = affine_grid(to_moving @ lattice, shape)
        if displacement:
            index += turned(to_moving[:3, :3], displacement.on(lattice, shape))
        fine = (
            cv2.resize(axis[0], None, fx=step, fy=step)[step : step + rows, step : step + columns] for axis in index
        )
        return sample(np.stack(list(fine)))

    each(resample, range(len(target.voxels)), out=target.voxels)
    return values


def filled(hu: np.ndarray) -> np.ndarray:
    """As int16, with air where there is no data."""
    return each(lambda plane: np.rint(np.where(np.isnan(plane), AIR_HU, plane)).clip(-32768, 32767).astype("i2"), hu)


def affine_transform(matrix: np.ndarray) -> sitk.Transform:
    return sitk.AffineTransform(matrix[:3, :3].ravel(), matrix[:3, 3])


class _Displacement:
    """The spline as a table, so that it can be read on a grid at any angle to its knots."""

    def __init__(self, spline: BSpline) -> None:
        per_knot = np.ceil(np.linalg.norm(spline.to_patient[:3, :3], axis=0) / LATTICE_MM - 1e-3)
        to_patient = spline.to_patient @ scaling(1 / per_knot, [0, 0, 0])
        shape = (np.subtract(spline.coefficients_mm.shape[1:], 1) * per_knot + 1).astype(int).tolist()
        self._components = [Trilinear(component) for component in spline.on(to_patient, shape)]
        self._from_patient = np.linalg.inv(to_patient)

    def on(self, to_patient: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        index = affine_grid(self._from_patient @ to_patient, shape)
        return np.stack([component(index, fill=0) for component in self._components])
