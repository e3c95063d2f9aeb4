"""Work on a volume a slice at a time, which stays in the cache and spreads over the cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import cv2
import numpy as np

Result = TypeVar("Result")
THREADS = min(cv2.getNumberOfCPUs(), 16)


def in_parallel(work: Callable[..., Result], *items: Iterable) -> list[Result]:
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, *items))


def each(operation: Callable[..., np.ndarray], *volumes: Any, out: np.ndarray | None = None) -> np.ndarray:
    """The results for the volumes' slices, as one array. `out` may be one of the volumes."""
    first = operation(*(volume[0] for volume in volumes))
    results = np.empty((len(volumes[0]), *first.shape), first.dtype) if out is None else out
    results[0] = first

    def fill(index: int) -> None:
        results[index] = operation(*(volume[index] for volume in volumes))

    in_parallel(fill, range(1, len(results)))
    return results


def occupied(mask: np.ndarray) -> np.ndarray:
    """The indices of the slices that hold some of the mask."""
    return np.flatnonzero(mask.any(axis=(1, 2)))


def box_of(mask: np.ndarray, margin: int | np.ndarray = 0) -> tuple[slice, ...]:
    """The margin is in voxels: one for all axes, or one for each."""
    used = (np.flatnonzero(mask.any(axis=tuple(set(range(mask.ndim)) - {axis}))) for axis in range(mask.ndim))
    margins = np.broadcast_to(margin, mask.ndim)
    return tuple(slice(max(0, int(at[0] - n)), int(at[-1] + 1 + n)) for at, n in zip(used, margins, strict=True))


def kernel(reach_mm: float, pixel_mm: Iterable[float]) -> np.ndarray:
    """For OpenCV to grow or shrink a slice's mask by. `pixel_mm` is between rows, then between columns."""
    return np.ones([2 * round(reach_mm / mm) + 1 for mm in pixel_mm], np.uint8)
