"""HU at points in the patient, read from voxels in place."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk


def index_to_patient(image: sitk.Image) -> np.ndarray:
    """The 4x4 matrix from (column, row, slice) to LPS millimetres."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = image.GetOrigin()
    return matrix


def apply_affine(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


@dataclass(frozen=True, eq=False)
class VoxelView:
    """Voxels that someone else owns, with their place. Unlike a SimpleITK image, it costs no copy to make."""

    voxels: np.ndarray  # [slice, row, column]; NaN where nothing is known
    index_to_patient: np.ndarray  # 4x4, from (column, row, slice) to LPS millimetres; may be sheared

    @classmethod
    def of(cls, image: sitk.Image) -> "VoxelView":
        """Valid while the image lives."""
        return cls(sitk.GetArrayViewFromImage(image), index_to_patient(image))

    @property
    def size(self) -> np.ndarray:
        """Columns, rows, slices."""
        return np.array(self.voxels.shape[::-1])

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.index_to_patient[:3, :3], axis=0)

    def sample(self, points_mm: np.ndarray) -> np.ndarray:
        """Trilinear values at N x 3 LPS points; NaN beyond the outer faces of the outer voxels."""
        from scipy import ndimage  # slow to import, and most jobs need only the matrices

        index = apply_affine(np.linalg.inv(self.index_to_patient), points_mm)
        values = ndimage.map_coordinates(self.voxels, index.T[::-1], output=np.float64, order=1, mode="nearest")
        values[((index < -0.5) | (index > self.size - 0.5)).any(axis=1)] = np.nan
        return values
