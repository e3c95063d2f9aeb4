"""Where the CBCT is believed: 1 inside its field, fading to 0 at the rim and the ends."""

import numpy as np
from scipy import ndimage

from cbct2ct.convert.guided.canvas import Canvas
from cbct2ct.convert.guided.matching import Matched
from cbct2ct.image.slices import each
from cbct2ct.register.arrays import scaling
from cbct2ct.register.bspline import placed
from cbct2ct.register.volume import axial_to_patient

RIM_MM = 5.0  # replaced
FADE_MM = 10.0
END_FADE_MM = 6.0
PIXEL_MM = 2.0


def trust_in_cbct(matched: Matched, canvas: Canvas) -> np.ndarray:
    field, slice_mm = matched.cbct.field, matched.cbct.axial.slice_mm
    extent_mm = (np.array(field.shape) - 1) * field.pixel_mm
    y, x = np.ogrid[0 : extent_mm[0] + PIXEL_MM : PIXEL_MM, 0 : extent_mm[1] + PIXEL_MM : PIXEL_MM]
    within_grid_mm = np.minimum(np.minimum(y, extent_mm[0] - y), np.minimum(x, extent_mm[1] - x))
    trust = np.zeros((len(field.circles), *within_grid_mm.shape), np.float32)
    for plane, circle in zip(trust, field.circles, strict=True):
        if circle:
            depth_mm = np.minimum(circle.radius_mm - np.hypot(y - circle.row_mm, x - circle.column_mm), within_grid_mm)
            plane[:] = np.clip((depth_mm - RIM_MM) / FADE_MM, 0, 1)
    slices = max(3, round(END_FADE_MM / slice_mm) | 1)
    # One slice more is given up at each end: it is often part air, and interpolation would mix it with air.
    trust = ndimage.minimum_filter1d(trust, slices + 2, axis=0, mode="constant")
    trust = np.minimum(ndimage.uniform_filter1d(trust, slices, axis=0, mode="constant"), 1)
    to_patient = axial_to_patient(matched.cbct.scan.image) @ scaling([1, *np.divide(PIXEL_MM, field.pixel_mm)], [0] * 3)
    trust = canvas.from_cbct(placed(trust, to_patient), 0)
    # Rounding must not make a blend of what is wholly one scan's.
    return each(
        lambda plane, lost: (1.02 * (plane * (1 - lost)) - 0.01).clip(0, 1), trust, _lost(matched, canvas), out=trust
    )


def _lost(matched: Matched, canvas: Canvas) -> np.ndarray:
    """Where shading has faded the skin into air, as the registration found."""
    coarse = matched.coarse_cbct
    lost = ndimage.gaussian_filter(np.isnan(coarse.values).astype(np.float32), (0, 1, 1))
    return canvas.from_cbct(placed(np.minimum(1.5 * lost, 1), coarse.to_patient), 0)
