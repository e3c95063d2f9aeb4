"""Operations on each axial slice of a volume, with sizes in millimetres."""

import cv2
import numpy as np


def window(width_mm: float, pixel_mm: float) -> tuple[int, int]:
    side = max(3, int(width_mm / pixel_mm) | 1)
    return side, side


def morphed(mask: np.ndarray, operation: int, width_mm: float, pixel_mm: float) -> np.ndarray:
    """Of one slice, with a disc."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, window(width_mm, pixel_mm))
    return cv2.morphologyEx(np.ascontiguousarray(mask).view(np.uint8), operation, disc).view(bool)


def distance_mm(mask: np.ndarray, pixel_mm: float) -> np.ndarray:
    """From each pixel of one slice to the mask."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3).clip(max=1e4) * pixel_mm
