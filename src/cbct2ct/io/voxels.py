"""Any image, checked and brought to the form that a Scan promises."""

import numpy as np
import SimpleITK as sitk

from cbct2ct.errors import InputError
from cbct2ct.image.scan import Scan
from cbct2ct.io.limits import check_extent, check_size
from cbct2ct.io.resample import resample
from cbct2ct.io.stack import Stack

NOT_FINITE = "The image has voxels that are not numbers (NaN or infinite). Set them to -1000 HU, or export it again."


def check_layout(size: tuple[int, ...], components: int) -> None:
    if len(size) != 3:
        raise InputError(f"The image has {len(size)} dimensions, and a scan has 3. Give one CT or CBCT volume.")
    if components != 1:
        raise InputError(
            f"The image has {components} values in each voxel (colour, vectors or phases). Give one volume in HU."
        )
    check_size(size)


def check_finite(voxels: np.ndarray) -> None:
    if voxels.dtype.kind == "f" and not np.isfinite([voxels.min(), voxels.max()]).all():
        raise InputError(NOT_FINITE)


def fits_int16(values: np.ndarray) -> bool:
    if values.min() < -32768 or values.max() > 32767:
        return False
    return values.dtype.kind != "f" or bool((values == np.rint(values)).all())


def scan_from_image(image: sitk.Image) -> Scan:
    check_layout(image.GetSize(), image.GetNumberOfComponentsPerPixel())
    if 0 in image.GetSize() or image.GetPixelID() in (sitk.sitkComplexFloat32, sitk.sitkComplexFloat64):
        raise InputError("The image is empty or holds complex numbers. Give one CT or CBCT volume in HU.")
    if not np.isfinite([*image.GetOrigin(), *image.GetSpacing(), *image.GetDirection()]).all():
        raise InputError("The image's origin, spacing or orientation is not a number. Export it again.")
    check_extent(image.GetSize(), image.GetSpacing())
    image = _narrowed(image)
    check_finite(sitk.GetArrayViewFromImage(image))
    direction = np.reshape(image.GetDirection(), (3, 3))
    if abs(np.linalg.det(direction)) < 0.1:
        raise InputError("The image's axes do not span a volume. Export it again.")
    if np.allclose(direction.T @ direction, np.eye(3), atol=2e-4):
        return Scan(image)
    note = "The image's axes were not at right angles, so it was resampled onto the patient's axes."
    stack = Stack.of(image).axial()
    return Scan(resample(stack, np.eye(3), stack.spacing).to_image(), notes=(note,))


def _narrowed(image: sitk.Image) -> sitk.Image:
    if image.GetPixelID() == sitk.sitkInt16:
        return sitk.Image(image)
    if "vector" in image.GetPixelIDTypeAsString():
        return _narrowed(sitk.VectorIndexSelectionCast(image, 0))
    exact = all(fits_int16(plane) for plane in sitk.GetArrayViewFromImage(image))
    return sitk.Cast(image, sitk.sitkInt16 if exact else sitk.sitkFloat32)
