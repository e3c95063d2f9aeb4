"""Paper 2's virtual CT: the deformed planning CT, with the bowel gas of the day.

The paper's rules are in a supplement that we lack, so these are our choice.
"""

import cv2
import numpy as np
from scipy import ndimage

from cbct2ct.image.body import body_mask
from cbct2ct.image.scan import AIR_HU
from cbct2ct.image.slices import each, in_parallel
from cbct2ct.image.survey import Survey
from cbct2ct.image.units import to_attenuation, to_hu

GAS_SHARE = 0.5  # of the tissue round it, since shading defeats a fixed threshold
TISSUE_SHARE = 0.7
AROUND_MM = 80.0
UNDER_SKIN_MM = 8.0
LUNG_HU = (-900, -450)
LUNG_WIDTH_MM = 9.0  # the partial volume round a gas pocket has lung's values, but is thinner
LUNG_MM3 = 3000.0  # and so has stool, but less of it


def give_gas(dct: np.ndarray, cbct: Survey) -> None:
    """In place, on float32 axial slices of the CBCT's grid. Gas that went becomes water; lungs are left alone."""
    box, pixel_mm = cbct.field.box, float(np.mean(cbct.axial.pixel_mm))
    dct = dct[:, box[0], box[1]]
    hu = each(lambda plane: np.where(np.isfinite(plane), plane, np.float32(AIR_HU)), dct)
    bodies = each(lambda plane: body_mask(to_attenuation(plane), np.ones(plane.shape, bool), pixel_mm), hu)
    lungs = _lungs(hu, bodies, pixel_mm, cbct.axial.slice_mm)
    small, skin = _square(3, pixel_mm), _square(2 * UNDER_SKIN_MM, pixel_mm)

    def give(index: int) -> None:
        planned, seen = dct[index], cbct.attenuation(index, box)
        body = bodies[index] & body_mask(seen, cbct.field.mask(index, box), pixel_mm)
        deep = cv2.erode((body & ~lungs[index]).view(np.uint8), skin, borderValue=0).view(bool)
        share = cv2.medianBlur(seen, 3) / _tissue_level(seen, body & (np.abs(hu[index]) < 200), pixel_mm)
        was_gas = cv2.dilate((hu[index] < -400).view(np.uint8), _square(5, pixel_mm)).view(bool) & (hu[index] < -130)
        planned[deep & was_gas & (share > TISSUE_SHARE)] = 0
        gas = cv2.morphologyEx((deep & (share < GAS_SHARE)).view(np.uint8), cv2.MORPH_OPEN, small)
        # The CBCT shows how much of each edge pixel is gas; scatter lifts its gas to 0.3 of tissue or so.
        pocket = cv2.dilate(gas, small).view(bool) & deep
        solid = np.interp(share[pocket], (2 * GAS_SHARE - TISSUE_SHARE, TISSUE_SHARE), (0, 1))
        planned[pocket] = np.minimum(planned[pocket], to_hu(solid))

    in_parallel(give, cbct.field.slices)


def _lungs(hu: np.ndarray, body: np.ndarray, pixel_mm: float, slice_mm: float) -> np.ndarray:
    labels, count = ndimage.label(body & (hu < -400))
    spongy = (cv2.inRange(cv2.blur(plane, _square(3, pixel_mm).shape), *LUNG_HU) for plane in hu)
    cores = np.stack([cv2.erode(plane, _square(LUNG_WIDTH_MM, pixel_mm)) for plane in spongy]) > 0
    is_lung = np.bincount(labels[cores], minlength=count + 1) * pixel_mm**2 * slice_mm > LUNG_MM3
    is_lung[0] = False
    return is_lung[labels]


def _square(mm: float, pixel_mm: float) -> np.ndarray:
    return np.ones((int(mm / pixel_mm) | 1,) * 2, np.uint8)


def _tissue_level(seen: np.ndarray, soft: np.ndarray, pixel_mm: float) -> np.ndarray:
    """What the CBCT shows for the soft tissue round each pixel, with the day's gas left out."""
    size, level = (int(AROUND_MM / pixel_mm) | 1,) * 2, np.zeros_like(seen)
    for _ in range(3):
        weight = (soft & (seen > TISSUE_SHARE * level)).astype(np.float32)
        level = (cv2.blur(seen * weight, size) + 1e-4) / (cv2.blur(weight, size) + 1e-4)
    return np.maximum(level, 0.1)
