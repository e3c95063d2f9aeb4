"""DICOM files as a Scan."""

import warnings
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from cbct2ct.errors import InputError
from cbct2ct.image.scan import Scan, writable
from cbct2ct.io.dicom.choose import choose_series
from cbct2ct.io.dicom.header import Frame, value
from cbct2ct.io.dicom.hounsfield import check_units, to_hu
from cbct2ct.io.dicom.identity import identity_of
from cbct2ct.io.dicom.pixels import PixelReader
from cbct2ct.io.dicom.record import recorded_provenance
from cbct2ct.io.dicom.spacing import by_place, check_no_gap, even_step, millimetres
from cbct2ct.io.limits import check_extent, check_size
from cbct2ct.io.resample import resample
from cbct2ct.io.stack import TOLERANCE_MM, Stack, nearest_patient_axes, place


def read_series(files: list[Path], wanted: str | None) -> Scan:
    # pydicom warns of every invalid value, and quotes it: it may be the patient's name.
    with warnings.catch_warnings(action="ignore"):
        series = choose_series(files, wanted)
        for frame in series:
            check_units(frame)
        normal = np.cross(*series[0].orientation)
        normal /= np.linalg.norm(normal)
        places = by_place(series, normal)
        frames = [copies[0] for copies in places]
        check_size([*frames[0].shape[::-1], len(frames)])
        check_no_gap(frames, normal)
        image, notes = _on_true_grid(_read_slices(places), frames, normal)
        if len(series) > len(frames):
            notes.append(f"Repeated copies of slices were left out: {len(series) - len(frames)}.")
        if any(value(frame.header, "LossyImageCompression") == "01" for frame in frames):
            notes.append("The series was compressed with loss, which changes HU.")
        return Scan(image, identity_of(frames, image), recorded_provenance(frames[0].header), tuple(notes))


def _read_slices(places: list[list[Frame]]) -> sitk.Image:
    reader = PixelReader()
    image = None
    for index, copies in enumerate(places):
        hu, *repeats = (to_hu(reader.stored_values(frame), frame) for frame in copies)
        moved = any(np.abs(frame.position - copies[0].position).max() > TOLERANCE_MM for frame in copies[1:])
        if moved or not all(np.array_equal(hu, repeat) for repeat in repeats):
            raise InputError(
                f"Different slices lie at z = {millimetres(copies[0].position[2])} mm, so the series holds several "
                "scans or phases. Export one of them alone."
            )
        if image is None:  # not before: the first slice shows that the headers' size is real
            image = sitk.Image([*hu.shape[::-1], len(places)], sitk.sitkInt16)
            voxels = writable(image)
        if hu.dtype == np.float32 and voxels.dtype == np.int16:
            image = sitk.Cast(image, sitk.sitkFloat32)
            voxels = writable(image)
        voxels[index] = hu
    return image


def _on_true_grid(image: sitk.Image, frames: list[Frame], normal: np.ndarray) -> tuple[sitk.Image, list[str]]:
    first = frames[0]
    origins = np.array([frame.position for frame in frames])
    levels = (origins - origins[0]) @ normal
    gaps = np.diff(levels)
    step = gaps.mean() if len(gaps) else first.thickness_mm or 1.0
    uneven = np.abs(levels - step * np.arange(len(levels))).max() > TOLERANCE_MM
    drift = np.linalg.norm(origins - origins[0] - np.outer(levels, normal), axis=1).max()
    axes = np.column_stack([*first.orientation, normal])
    spacing = np.array([*first.pixel_mm, even_step(gaps) if uneven else step])
    check_extent(image.GetSize(), spacing.tolist())
    if not uneven and drift <= TOLERANCE_MM:
        return place(image, origins[0], axes * spacing), []

    stack = Stack(sitk.GetArrayViewFromImage(image), origins, axes * spacing)
    notes = []
    if drift > TOLERANCE_MM:
        axes = nearest_patient_axes(axes)
        tilt = np.degrees(np.arctan2(drift, levels[-1]))
        notes.append(f"The slices were tilted by {tilt:.1f} degrees, and were resampled onto the patient's axes.")
    if uneven:
        notes.append(
            f"The slices were {millimetres(gaps.min())} to {millimetres(gaps.max())} mm apart, "
            f"and were resampled to {millimetres(spacing[2])} mm."
        )
    return resample(stack, axes, spacing).to_image(), notes
