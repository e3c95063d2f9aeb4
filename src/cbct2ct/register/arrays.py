"""Operations on [slice, row, column] arrays, through OpenCV and BLAS: several times faster than ITK's or SciPy's."""

from collections.abc import Sequence

import cv2
import numpy as np

MAX_REMAP_SIDE = 32_000
BAND_ROWS = 128
STRIP_POINTS = 30_000  # what stays in the processor's cache


class Trilinear:
    """Samples a volume. OpenCV interpolates in two dimensions, so the slices are laid out as tiles of one picture."""

    def __init__(self, voxels: np.ndarray) -> None:
        self.shape = slices, rows, columns = voxels.shape
        self._down = min(slices, MAX_REMAP_SIDE // rows)
        across = -(-slices // self._down)
        tiles = np.zeros((self._down, rows, across, columns), np.float32)
        for tile in range(across):
            part = voxels[tile * self._down : (tile + 1) * self._down]
            tiles[: len(part), :, tile] = part
        self._picture = tiles.reshape(self._down * rows, -1)
        number = np.arange(slices + 1).clip(max=slices - 1)
        self._tops = (number % self._down * rows).astype(np.float32)
        self._lefts = (number // self._down * columns).astype(np.float32)

    def __call__(self, index: np.ndarray, fill: float = np.nan) -> np.ndarray:
        """At float32 indices [3, ..., n]; `fill` beyond the outer faces of the outer voxels."""
        rows = index.reshape(3, -1, index.shape[-1])
        values, step = np.empty(rows.shape[1:], np.float32), max(1, STRIP_POINTS // rows.shape[2])
        for start in range(0, len(values), step):
            values[start : start + step] = self._sample(rows[:, start : start + step], fill)
        return values.reshape(index.shape[1:])

    def _sample(self, index: np.ndarray, fill: float) -> np.ndarray:
        z, y, x = held = [axis.clip(0, count - 1) for axis, count in zip(index, self.shape, strict=True)]
        below = np.floor(z)
        if self._down == self.shape[0]:
            y = y + below * self.shape[1]
            places = [(x, y), (x, y + self.shape[1])]
        else:
            number = below.astype(np.intp)
            places = [(x + self._lefts[each], y + self._tops[each]) for each in (number, number + 1)]
        lower, upper = (
            cv2.remap(self._picture, *place, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) for place in places
        )
        lower += (upper - lower) * (z - below)
        for axis, inside in zip(index, held, strict=True):
            lower[cv2.absdiff(axis, inside) > 0.5] = fill
        return lower


def box_sum(values: np.ndarray, width: int) -> np.ndarray:
    """Over a cube round each voxel, with zeros beyond the edges."""
    ones, one = np.ones(width, np.float32), np.ones(1, np.float32)
    flat = values.reshape(len(values), -1)
    sums = cv2.sepFilter2D(flat, -1, one, ones, borderType=cv2.BORDER_CONSTANT).reshape(values.shape)
    for plane in sums:
        plane[:] = cv2.sepFilter2D(plane, -1, ones, ones, borderType=cv2.BORDER_CONSTANT)
    return sums


def separable(values: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Applies one [new, old] matrix along each of the last three axes."""
    along_z, along_y, along_x = matrices
    lead, (slices, rows, columns) = values.shape[:-3], values.shape[-3:]
    values = _banded_product(along_z, values.reshape(*lead, slices, -1)).reshape(*lead, -1, rows, columns)
    values = along_y @ values
    return (values.reshape(-1, columns) @ along_x.T).reshape(*values.shape[:-1], -1)


def _banded_product(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A slice draws only on those near it. Skipping the zeros keeps a long scan's time in proportion to its length."""
    if max(matrix.shape) <= BAND_ROWS:
        return matrix @ values
    product = np.zeros((*values.shape[:-2], len(matrix), values.shape[-1]), np.result_type(matrix, values))
    step = max(1, BAND_ROWS * len(matrix) // max(matrix.shape) // 2)
    for start in range(0, len(matrix), step):
        rows = slice(start, start + step)
        if (used := np.flatnonzero(matrix[rows].any(axis=0))).size:
            band = slice(used[0], used[-1] + 1)
            np.matmul(matrix[rows, band], values[..., band, :], out=product[..., rows, :])
    return product


def affine_grid(matrix: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """[3, *shape]: the 4x4 matrix applied to every index."""
    z, y, x = np.ogrid[: shape[0], : shape[1], : shape[2]]
    points = np.empty((3, *shape), np.float32)
    for row, target in zip(matrix, points, strict=False):
        np.add((row[0] * z + row[3]).astype(np.float32), (row[1] * y + row[2] * x).astype(np.float32), out=target)
    return points


def turned(matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """A 3x3 matrix applied to [3, ...] vectors."""
    return (matrix.astype(np.float32) @ vectors.reshape(3, -1)).reshape(vectors.shape)


def scaling(steps: Sequence[float] | np.ndarray, starts: Sequence[float] | np.ndarray) -> np.ndarray:
    """The 4x4 matrix of index -> start + step * index."""
    matrix = np.diag([*steps, 1.0])
    matrix[:3, 3] = starts
    return matrix
