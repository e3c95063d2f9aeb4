"""A structure's contours, carried rigidly onto the axial slices of another series."""

import cv2
import numpy as np
import SimpleITK as sitk

from cbct2ct.image.sampling import apply_affine
from cbct2ct.io.dicom.structures_read import Structure
from cbct2ct.io.limits import check_size
from cbct2ct.io.stack import Stack, place

ON_SLICE_MM = 0.1
PIXEL_MM = (0.25, 1.0)  # for a lens, and for a body
ZOOM = 4  # OpenCV traces pixel centres, half a pixel inside the edge


def slice_of(points_mm: np.ndarray, stack: Stack) -> int | None:
    """The slice that the points lie in."""
    index = int(np.abs(stack.origins[:, 2] - points_mm[0, 2]).argmin())
    return index if np.abs(points_mm[:, 2] - stack.origins[index, 2]).max() < ON_SLICE_MM else None


def on_slices(structure: Structure, matrix: np.ndarray, stack: Stack) -> list[np.ndarray]:
    """The contours themselves where they fall on the slices and skip none; otherwise the shape, cut anew."""
    moved = [apply_affine(matrix, points) for points in structure.contours_mm]
    first, last = np.sort(stack.origins[[0, -1], 2]) + np.array([-0.5, 0.5]) * stack.spacing[2]
    within = [points for points in moved if points[:, 2].max() > first and points[:, 2].min() < last]
    skips = structure.plane_gap_mm > 1.5 * stack.spacing[2]
    if not skips and all(slice_of(points, stack) is not None for points in within):
        return within
    planned = np.concatenate(structure.contours_mm)
    pixel_mm = float(np.clip(np.ptp(planned[:, :2], axis=0).max() / 400, *PIXEL_MM))
    spacing = np.array([pixel_mm, pixel_mm, structure.plane_gap_mm or stack.spacing[2]])
    size = np.rint(np.ptp(planned, axis=0) / spacing).astype(int) + 5
    check_size(size.tolist())
    mask = structure.mask(
        place(sitk.Image(size.tolist(), sitk.sitkUInt8), planned.min(axis=0) - 2 * spacing, np.diag(spacing))
    )
    if mask is None:
        return []
    mask *= 255
    back = np.linalg.inv(matrix)
    back[2, 3] += 0.01 * spacing[2]  # a slice midway between two planes must not be lost to both
    to_planned = sitk.AffineTransform(back[:3, :3].ravel(), back[:3, 3])
    low, high = np.concatenate(moved).min(axis=0) - spacing[2] - 2, np.concatenate(moved).max(axis=0) + spacing[2] + 2
    size = [*np.ceil((high - low)[:2] / pixel_mm).astype(int).tolist(), 1]
    contours = []
    for z in stack.origins[(low[2] < stack.origins[:, 2]) & (stack.origins[:, 2] < high[2]), 2]:
        cut = sitk.Resample(mask, size, to_planned, outputOrigin=(*low[:2], z), outputSpacing=spacing)
        for outline in _outlines(sitk.GetArrayFromImage(cut)[0]):
            contours.append(np.column_stack([low[:2] + outline * pixel_mm, np.full(len(outline), z)]))
    return contours


def _outlines(plane: np.ndarray) -> list[np.ndarray]:
    """(column, row) points. A hole is an outline inside another."""
    inside = (cv2.resize(plane, None, fx=ZOOM, fy=ZOOM) > 127).view(np.uint8)
    traced = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    outlines = (cv2.approxPolyDP(outline, 0.75, True)[:, 0] for outline in traced)
    return [(outline + 0.5) / ZOOM - 0.5 for outline in outlines if len(outline) >= 3]
