"""The line and the regions that are measured, in four scans, by the library and by its peer alike."""

import numpy as np
import SimpleITK as sitk

from benchmarks.speed.case import LINE_MM, ROI_MM, Case

ROLES = {"CBCT": "cbct", "sCT": "sct", "pCT": "ct", "dCT": "truth"}
PIXEL_MM, LEG_MM = 0.9, 400


def scans(case: Case) -> dict[str, sitk.Image]:
    """Centred on the origin. The planning CT has a grid of its own, and is turned by a few degrees."""
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames
    images = {role: sitk.ReadImage(files(str(case.usual(name))), sitk.sitkInt16) for role, name in ROLES.items()}
    images["pCT"].SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.03, -0.02, 0.05).GetMatrix())
    for image in images.values():
        middle_mm = image.TransformContinuousIndexToPhysicalPoint(np.subtract(image.GetSize(), 1) / 2)
        image.SetOrigin(np.subtract(image.GetOrigin(), middle_mm))
    return images


def path_mm(case: Case) -> np.ndarray:
    """N x 3: one line across the patient, or as many to and fro as make up the length."""
    leg_mm = min(LINE_MM[case.size], LEG_MM)
    legs = LINE_MM[case.size] // leg_mm
    return np.array([[(-1) ** number * leg_mm / 2, 3.0 * number, 0.0] for number in range(legs + 1)])


def mask(case: Case, shape: str) -> sitk.Image:
    """A box or a ball about the origin, on voxels like the CBCT's."""
    spacing_mm = np.array([PIXEL_MM, PIXEL_MM, 2.0])
    size = np.rint(ROI_MM[case.size] / spacing_mm).astype(int)
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, count) for count in size[::-1]), indexing="ij")
    image = sitk.GetImageFromArray(np.uint8((x * x + y * y + z * z <= 1) | (shape == "box")))
    image.SetSpacing(spacing_mm)
    image.SetOrigin((1 - size) / 2 * spacing_mm + 0.3)
    return image
