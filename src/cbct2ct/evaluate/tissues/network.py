"""A trained patch-based segmenter, as one ONNX file."""

import json
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from cbct2ct.errors import ModelError
from cbct2ct.evaluate.tissues import TISSUES
from cbct2ct.image.scan import AIR_HU, image_like
from cbct2ct.image.slices import in_parallel
from cbct2ct.io.paths import user_path
from cbct2ct.model import runtime

METADATA_KEY, FORMAT_VERSION = "cbct2ct_segmenter", 1
INPUT, OUTPUT = "patch", "logits"
WINDOW_HU = 1000.0
OVERLAP = 0.25


def network_values(hu: np.ndarray) -> np.ndarray:
    return (hu.clip(-WINDOW_HU, WINDOW_HU) / WINDOW_HU).astype(np.float32)


def isotropic(image: sitk.Image, voxel_mm: float, interpolator: int = sitk.sitkLinear) -> sitk.Image:
    """The voxels that the network sees: axial LPS, filling the image's box from its first corner."""
    image = sitk.DICOMOrient(image, "LPS")
    spacing = np.array(image.GetSpacing())
    size = np.ceil(image.GetSize() * spacing / voxel_mm - 1e-6).astype(int).tolist()
    origin = image.TransformContinuousIndexToPhysicalPoint((voxel_mm / spacing - 1) / 2)
    grid = (size, sitk.Transform(), interpolator, origin, [voxel_mm] * 3, image.GetDirection())
    return sitk.Resample(image, *grid, AIR_HU, useNearestNeighborExtrapolator=True)


@dataclass(frozen=True)
class Segmenter:
    name: str
    voxel_mm: float
    patch_px: tuple[int, ...]  # slices, rows, columns
    session: runtime.Session

    @classmethod
    def load(cls, path: str | Path) -> "Segmenter":
        try:
            session = runtime.open_session(user_path(path).read_bytes(), runtime.CPU)
            card = json.loads(session.get_modelmeta().custom_metadata_map[METADATA_KEY])
            newer = card["format_version"] > FORMAT_VERSION
            patch_px = tuple(int(side) for side in np.broadcast_to(card["patch_px"], 3))
            segmenter = cls(str(card["name"]), float(card["voxel_mm"]), patch_px, session)
            if not (0.3 <= segmenter.voxel_mm <= 20 and 4 <= min(patch_px) <= max(patch_px) <= 512):
                raise ValueError("voxel_mm or patch_px")
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ModelError(
                f"{Path(path).name} is missing, damaged or not a tissue segmenter. Choose one that training left."
            ) from error
        if newer:
            raise ModelError("This segmenter was made by a newer CBCT2CT. Update CBCT2CT to use it.")
        return segmenter

    def __call__(self, image: sitk.Image) -> np.ndarray:
        """Labels on the image's grid."""
        coarse = isotropic(sitk.Cast(image, sitk.sitkFloat32), self.voxel_mm)
        logits = self._logits(network_values(sitk.GetArrayFromImage(coarse)))
        labels, best = np.zeros(image.GetSize()[::-1], np.uint8), np.full(image.GetSize()[::-1], -np.inf, np.float32)
        for label, score in enumerate(logits):
            fine = sitk.GetArrayFromImage(sitk.Resample(image_like(score, coarse), image))
            labels[fine > best] = label
            np.maximum(best, fine, out=best)
        return labels

    def _logits(self, values: np.ndarray) -> np.ndarray:
        """Overlapping patches, each trusted most at its centre."""
        shape = values.shape
        values = np.pad(values, [(0, short) for short in np.subtract(self.patch_px, shape).clip(0)], constant_values=-1)
        along = [
            np.linspace(0, side - patch, int(np.ceil((side - patch) / (patch * (1 - OVERLAP)))) + 1).round().astype(int)
            for side, patch in zip(values.shape, self.patch_px, strict=True)
        ]
        trust = np.einsum("i,j,k", *(np.hanning(side + 2)[1:-1] + 0.01 for side in self.patch_px)).astype(np.float32)
        logits, weights = np.zeros((len(TISSUES) + 1, *values.shape), np.float32), np.zeros_like(values)
        for first in along[0]:
            corners = product([first], *along[1:])
            blocks = [tuple(map(slice, corner, np.add(corner, self.patch_px))) for corner in corners]
            for block, output in zip(blocks, in_parallel(self._run, [values[each] for each in blocks]), strict=True):
                logits[:, *block] += output * trust
                weights[block] += trust
        return (logits / weights)[:, : shape[0], : shape[1], : shape[2]]

    def _run(self, patch: np.ndarray) -> np.ndarray:
        try:
            output = self.session.run([OUTPUT], {INPUT: np.ascontiguousarray(patch[None, None])})[0]
            return np.asarray_chkfinite(output).reshape(len(TISSUES) + 1, *patch.shape)
        except Exception as error:
            raise ModelError("The segmenter did not give a score for each tissue. Train it again.") from error
