"""An RTSTRUCT's closed contours, as masks."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset

from cbct2ct.errors import InputError
from cbct2ct.image.sampling import apply_affine, index_to_patient
from cbct2ct.io.dicom.plan_objects import only, read_objects
from cbct2ct.io.limits import MAX_EXTENT_MM

CLOSED = ("CLOSED_PLANAR", "CLOSEDPLANAR_XOR")
CONTOUR_DATA = 0x30060050


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    kind: str  # such as PTV, ORGAN or EXTERNAL; may be empty
    frame_uid: str
    contours_mm: list[np.ndarray]  # each N x 3, LPS
    plane_gap_mm: float  # between the planes that the set was drawn on; 0 if it has only one

    def mask(self, scan: sitk.Image) -> sitk.Image | None:
        """Ones where a voxel's centre is inside, on a box cut from the grid of the scan that it was drawn on.

        A contour inside another is a hole. None if no voxel is inside.
        """
        to_index = np.linalg.inv(index_to_patient(scan))
        contours = [apply_affine(to_index, points) for points in self.contours_mm]
        if max(np.ptp(points[:, 2]) for points in contours) > 0.5:
            raise InputError("The contours do not lie in the scan's slices. Give the structures drawn on this scan.")
        planes = np.array([points[:, 2].mean() for points in contours])
        reach = max(1.0, self.plane_gap_mm / scan.GetSpacing()[2]) / 2
        every = np.concatenate(contours)
        first = np.maximum(np.floor(every.min(axis=0) - reach) - 1, 0).astype(int)
        size = np.minimum(np.ceil(every.max(axis=0) + reach) + 2, scan.GetSize()).astype(int) - first
        if (size <= 0).any():
            return None
        voxels = np.zeros(size[::-1], np.uint8)
        for index, plane in enumerate(voxels, first[2]):
            level = index + 0.05  # a slice midway between two planes must not be lost to both
            nearest = planes[np.abs(planes - level).argmin()]
            if abs(level - nearest) < reach:
                here = np.flatnonzero(np.abs(planes - nearest) < 0.05)
                plane[:] = _fill([contours[each][:, :2] - first[:2] for each in here], plane.shape)
        if not voxels.any():
            return None
        mask = sitk.GetImageFromArray(voxels)
        mask.SetSpacing(scan.GetSpacing())
        mask.SetDirection(scan.GetDirection())
        mask.SetOrigin(scan.TransformIndexToPhysicalPoint(first.tolist()))
        return mask


def read_structures(source: str | Path) -> list[Structure]:
    """Points, lines and empty structures are left out."""
    return read_objects(source, "RTSTRUCT", lambda found: _structures(only(found)))


def _structures(dataset: Dataset) -> list[Structure]:
    observations = dataset.get("RTROIObservationsSequence") or []
    kinds = {item.ReferencedROINumber: str(item.get("RTROIInterpretedType") or "") for item in observations}
    contours = {
        roi.ReferencedROINumber: [
            _points(item) for item in roi.get("ContourSequence") or [] if item.ContourGeometricType in CLOSED
        ]
        for roi in dataset.ROIContourSequence
    }
    gaps = [gap for own in contours.values() for gap in np.diff(sorted(each[0, 2] for each in own)) if gap > 0.05]
    gap_mm = float(np.percentile(gaps, 25)) if gaps else 0.0
    return [
        Structure(
            str(roi.get("ROIName") or f"Structure {roi.ROINumber}"),
            kinds.get(roi.ROINumber, ""),
            str(roi.get("ReferencedFrameOfReferenceUID") or ""),
            contours[roi.ROINumber],
            gap_mm,
        )
        for roi in dataset.StructureSetROISequence
        if contours.get(roi.ROINumber)
    ]


def _points(contour: Dataset) -> np.ndarray:
    # From the bytes: pydicom would make an object of each of a body outline's million numbers.
    numbers = contour.get_item(CONTOUR_DATA).value
    points = np.array(numbers.rstrip(b"\0 ").split(b"\\") if isinstance(numbers, bytes) else numbers, float)
    if not (np.abs(points) <= MAX_EXTENT_MM).all():
        raise ValueError("ContourData")
    return points.reshape(-1, 3)


def _fill(polygons: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """By the even-odd rule at pixel centres. OpenCV's fill also takes each pixel that an edge touches."""
    start = np.concatenate(polygons)
    end = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((start[:, 1] <= rows) != (end[:, 1] <= rows))
    (x0, y0), (x1, y1) = start[edge].T, end[edge].T
    column = np.ceil(x0 + (row - y0) * (x1 - x0) / (y1 - y0)).clip(0, shape[1]).astype(int)
    crossings = np.zeros((shape[0], shape[1] + 1), int)
    np.add.at(crossings, (row, column), 1)
    return crossings.cumsum(axis=1)[:, :-1] % 2
