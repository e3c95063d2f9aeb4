"""SimpleITK, used as its own examples do. It checks nothing about a series, and counts whole voxels only."""

from itertools import pairwise, product
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from benchmarks.speed import probes
from benchmarks.speed.case import Case, Work


def read_series(folder: Path) -> sitk.Image:
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))


def write_slices(image: sitk.Image, folder: Path, compressed: bool = False) -> None:
    """Compressed, they are lossless JPEG 2000."""
    folder.mkdir()
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    writer.SetUseCompression(compressed)
    for index in range(image.GetDepth()):
        plane = image[:, :, index]
        tags = {
            "0008|0060": "CT",
            "0020|000d": "2.25.1",
            "0020|000e": "2.25.2",
            "0020|0013": str(index + 1),
            "0020|0032": "\\".join(f"{mm:.4f}" for mm in image.TransformIndexToPhysicalPoint((0, 0, index))),
            "0020|0037": "1\\0\\0\\0\\1\\0",
        }
        for tag, text in tags.items():
            plane.SetMetaData(tag, text)
        writer.SetFileName(str(folder / f"{index}.dcm"))
        writer.Execute(plane)


def read(case: Case, name: str) -> Work:
    path = case.input(name)
    return lambda: read_series(path) if path.is_dir() else sitk.ReadImage(path)


def write(case: Case, name: str) -> Work:
    image, path = sitk.ReadImage(case.input("cbct.nrrd")), case.outputs / name
    return lambda: sitk.WriteImage(image, path) if path.suffix else write_slices(image, path)


def profile(case: Case) -> Work:
    """Each scan is resampled onto a row of points along each leg."""
    scans, step_mm = probes.scans(case).values(), probes.PIXEL_MM / 2

    def along(scan: sitk.Image, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        length_mm = np.linalg.norm(end - start)
        x, y, _ = (end - start) / length_mm
        grid = [int(length_mm / step_mm) + 1, 1, 1], sitk.Transform(), sitk.sitkLinear, start, [step_mm] * 3
        return sitk.GetArrayFromImage(sitk.Resample(scan, *grid, [x, -y, 0, y, x, 0, 0, 0, 1], 0, sitk.sitkFloat64))

    path_mm = probes.path_mm(case)
    return lambda: [along(scan, *ends) for scan in scans for ends in pairwise(path_mm)]


def roi(case: Case, shape: str) -> Work:
    """Each scan is cropped to the mask, which is resampled onto it."""
    scans, mask = probes.scans(case).values(), probes.mask(case, shape)
    corners = [mask.TransformIndexToPhysicalPoint(index) for index in product(*((0, n) for n in mask.GetSize()))]

    def measure(scan: sitk.Image) -> tuple[float, float]:
        index = np.array([scan.TransformPhysicalPointToIndex(corner) for corner in corners])
        part = sitk.RegionOfInterest(scan, np.ptp(index, axis=0).tolist(), index.min(axis=0).tolist())
        statistics = sitk.LabelStatisticsImageFilter()
        statistics.UseHistogramsOff()
        statistics.Execute(part, sitk.Resample(mask, part, interpolator=sitk.sitkNearestNeighbor))
        return statistics.GetMean(1), statistics.GetSigma(1)

    return lambda: [measure(scan) for scan in scans]
