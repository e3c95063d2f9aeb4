"""CBCT from RTK's cone-beam projector and FDK, which share no code or method with the simulator that models learn from.

usage: python benchmarks/outside_simulator.py CT... FOLDER    (needs itk-rtk, and nothing of CBCT2CT)

RTK has no physics, so this file adds a spectrum, a bow-tie filter, scatter and photon noise to its line integrals.
Each CT gives NAME-short.nrrd and NAME-half.nrrd on its own grid, with -1024 HU outside the field and nowhere else.
"""

import sys
from pathlib import Path

import itk
import numpy as np
from itk import RTK as rtk

TO_ISOCENTRE_MM, TO_DETECTOR_MM = 1000.0, 1500.0
COLUMNS, ROWS, DETECTOR_MM = 256, 96, (1.55, 1.55)
SCANS = {"short": (200, 240, 0.0), "half": (360, 360, 148.0)}  # degrees, views, the detector's offset in mm
# At 40, 60, 80 and 100 keV: the share of the signal, and NIST's attenuation per mm. CT is taken to be at 70 keV.
SPECTRUM = np.array([0.22, 0.42, 0.25, 0.11])
WATER, BONE = np.array([0.02683, 0.02059, 0.01837, 0.01707]), np.array([0.1278, 0.0604, 0.0428, 0.0356])
BONE_HU, CALIBRATION_MM, PHOTONS = 1565.0, 160.0, 2e5
SCATTER_OVER_PRIMARY = 1.0  # on the ray through the isocentre, in the median view
Image = itk.Image[itk.F, 3]


def image_of(array: np.ndarray, spacing: np.ndarray, origin: np.ndarray) -> Image:
    image = itk.image_from_array(np.ascontiguousarray(array, np.float32))
    image.SetSpacing([float(mm) for mm in spacing])
    image.SetOrigin([float(mm) for mm in origin])
    return image


def detector(views: np.ndarray) -> Image:
    spacing = np.array([*DETECTOR_MM, 1])
    return image_of(views, spacing, -spacing * (COLUMNS - 1, ROWS - 1, 0) / 2)


def project(volume: Image, geometry: object, views: int) -> np.ndarray:
    projector = rtk.JosephForwardProjectionImageFilter[Image, Image].New(Geometry=geometry)
    projector.SetInput(0, detector(np.zeros((views, ROWS, COLUMNS))))
    projector.SetInput(1, volume)
    projector.Update()
    return itk.array_from_image(projector.GetOutput())


def measured(water_mm: np.ndarray, bone_mm: np.ndarray, offset_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Millimetres of water, as a scanner with no scatter correction reads them."""
    across_mm, up_mm = ((np.arange(n) - (n - 1) / 2) * mm for n, mm in zip((COLUMNS, ROWS), DETECTOR_MM, strict=True))
    open_beam = np.exp(-1.2 * np.tanh(np.abs((across_mm + offset_mm) / (230 if offset_mm else 160)) ** 2))
    excess = BONE - WATER * (1 + BONE_HU / 1000)
    passed = sum(
        share * np.exp(-a * water_mm - b * bone_mm) for share, a, b in zip(SPECTRUM, WATER, excess, strict=True)
    )
    source, signal = open_beam * passed * -np.log(passed), open_beam * passed
    scatter = np.zeros_like(signal)
    for share, sigma_mm in ((0.25, 30), (0.75, 130)):
        across, up = (np.exp(-0.5 * ((mm[:, None] - mm) / sigma_mm) ** 2) for mm in (across_mm, up_mm))
        scatter += share / sigma_mm**2 * (up @ source @ across)
    central = np.s_[:, ROWS // 2, np.abs(across_mm + offset_mm).argmin()]
    signal += scatter * SCATTER_OVER_PRIMARY / np.median(scatter[central] / signal[central])
    counts = np.maximum(rng.poisson(PHOTONS * signal), 1)
    return np.log(counts / (PHOTONS * open_beam)) * CALIBRATION_MM / np.log(SPECTRUM @ np.exp(-WATER * CALIBRATION_MM))


def reconstruct(views: np.ndarray, geometry: object, empty: Image) -> tuple[np.ndarray, np.ndarray]:
    """Relative to water, and the field of view."""
    projections = detector(views)
    displaced = rtk.DisplacedDetectorImageFilter[Image].New(Input=projections, Geometry=geometry, InPlace=False)
    parker = rtk.ParkerShortScanImageFilter[Image].New(Input=displaced.GetOutput(), Geometry=geometry)
    fdk = rtk.FDKConeBeamReconstructionFilter[Image].New(Geometry=geometry)
    fdk.SetInput(0, empty)
    fdk.SetInput(1, parker.GetOutput())
    fdk.GetRampFilter().SetTruncationCorrection(0.1)
    fdk.Update()
    values = itk.array_from_image(fdk.GetOutput())
    field = rtk.FieldOfViewImageFilter[Image, Image].New(Input=fdk.GetOutput(), Geometry=geometry, Mask=True)
    field.SetProjectionsStack(projections)
    field.SetDisplacedDetector(bool(geometry.GetProjectionOffsetsX()[0]))
    field.Update()
    return values, itk.array_from_image(field.GetOutput()) > 0


def simulate(path: Path, folder: Path) -> None:
    ct = itk.imread(path, itk.F)
    hu, spacing = itk.array_from_image(ct).clip(-1000), np.array(ct.GetSpacing())[[0, 2, 1]]
    turned = hu.swapaxes(0, 1)  # RTK's gantry turns about y
    places = np.argwhere(turned[::4, :, ::4] > -400) * (4, 1, 4)
    centre = np.array([places[:, 0].mean(), (len(hu) - 1) / 2, places[:, 2].mean()])

    def part(values: np.ndarray, start: np.ndarray, thirds: bool = False) -> Image:
        """Slices cut in thirds stay as sharp along the axis as the CT's are."""
        origin, cuts = (start - centre)[::-1] * spacing, np.array([1, 3 if thirds else 1, 1])
        return image_of(values.repeat(cuts[1], axis=1), spacing / cuts, origin - (spacing - spacing / cuts) / 2)

    # The patient goes on beyond the CT's ends, where the cone still reaches.
    filled, more = np.argwhere((turned > -980).any(axis=1)), 8
    (top, left), (bottom, right) = filled.min(axis=0), filled.max(axis=0) + 1
    patient = np.pad(turned[top:bottom, :, left:right], ((0, 0), (more, more), (0, 0)), mode="reflect")
    materials = 1 + patient / 1000, (patient - 100).clip(0) / (BONE_HU - 100)
    for name, (degrees, views, offset_mm) in SCANS.items():
        geometry = rtk.ThreeDCircularProjectionGeometry.New()
        for angle in np.linspace(0, degrees, views, endpoint=False):
            geometry.AddProjection(TO_ISOCENTRE_MM, TO_DETECTOR_MM, float(angle), offset_mm)
        paths_mm = (
            project(part(each, np.array([top, -more, left]), thirds=True), geometry, views) for each in materials
        )
        seen_mm = measured(*paths_mm, offset_mm, np.random.default_rng(0))
        reach = np.array([1, 0, 1]) * (240 if offset_mm else 140) + np.array([0, ROWS * DETECTOR_MM[1] / 3, 0])
        start, stop = (np.rint(centre + side * reach / spacing[::-1]).astype(int).clip(0) for side in (-1, 1))
        cbct, box = np.full(hu.shape, -1024, np.int16), tuple(map(slice, start, stop))
        view = cbct.swapaxes(0, 1)[box]
        values, field = reconstruct(seen_mm, geometry, part(np.zeros(view.shape), start))
        view[field] = np.rint(1000 * values[field].clip(0) - 1000)
        image = itk.image_from_array(cbct)
        image.CopyInformation(ct)
        itk.imwrite(image, folder / f"{path.name.partition('.')[0]}-{name}.nrrd")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    Path(sys.argv[-1]).mkdir(parents=True, exist_ok=True)
    for each in sys.argv[1:-1]:
        simulate(Path(each), Path(sys.argv[-1]))
