"""What shading the network left, measured where the scans show the same tissue. Values are relative to water."""

from dataclasses import dataclass

import numpy as np

from cbct2ct.convert.guided.changed import changed_anatomy, same_structure
from cbct2ct.convert.guided.coarse import Coarse, agreement, enlarged, extremes
from cbct2ct.convert.guided.fixtures import solid_body
from cbct2ct.convert.guided.planes import distance_mm, window
from cbct2ct.image.slices import each

# From broad to narrow: the Gaussian's sigma in mm, and the difference beyond which anatomy has changed.
GAIN_SCALES = ((60.0, 0.6), (30.0, 0.35), (15.0, 0.2))
AIR_SCALES = ((40.0, 0.35), (15.0, 0.2))
OFFSET_SCALES = ((12.0, 0.18), (8.0, 0.13))
STREAK_SCALES = ((6.0, 0.1), (4.5, 0.07), (3.0, 0.05))
LUNG, FAT, UNENHANCED, BRIGHTEST_UNENHANCED, MARROW, BONE = 0.4, 0.84, 1.045, 1.075, 1.2, 1.35
EVEN = 0.16  # tissue that varies more than this, from one pixel to the next, counts for less
LEAST_ENHANCEMENT = 0.02
ORGAN_CM3 = 100.0
BRIGHT_IN_BOTH = 1.1
UNDER_SKIN_MM = 12.0
FEWEST_VOXELS = 200


@dataclass(frozen=True, eq=False)
class Unshaded:
    alike: np.ndarray  # coarse; see `same_structure`
    enhancement_hu: float  # by how much the planning CT's bright organs exceed the day's


@dataclass(frozen=True, eq=False)
class Anchors:
    """The coarse planning CT, and how far each voxel of it can be held against the CBCT."""

    plan: np.ndarray
    usable: np.ndarray
    plain: np.ndarray  # fat and muscle
    bright: np.ndarray  # organs that may hold contrast agent
    hollow: np.ndarray  # lung and air
    by_bone: np.ndarray

    @classmethod
    def of(cls, plan: np.ndarray, usable: np.ndarray, pixel_mm: float) -> "Anchors":
        lowest, highest = extremes(plan)
        weight = usable / (1 + ((highest - lowest) / EVEN) ** 4)
        by_bone = extremes(plan, window(15, pixel_mm))[1] > BONE
        plain = weight * ((plan > FAT) & (plan < BRIGHTEST_UNENHANCED) & (highest < BRIGHTEST_UNENHANCED + 0.02))
        bright = weight * ((plan >= BRIGHTEST_UNENHANCED) & ~by_bone)
        if plain.sum() < 0.1 * bright.sum():  # a plastic phantom: no patient is enhanced all through
            plain, bright = plain + bright, np.zeros_like(bright)
        return cls(plan, usable, plain, bright, weight * (highest < LUNG), by_bone)

    def unchanged(self, x: np.ndarray, target: np.ndarray) -> np.ndarray:
        darker = np.minimum(x, self.plan)
        return ~changed_anatomy(target - x, self.usable & (darker > 0.75) & (darker < BRIGHT_IN_BOTH))


def remove_shading(seen: np.ndarray, planned: np.ndarray, usable: np.ndarray, coarse: Coarse) -> Unshaded:
    """In place: a broad gain from fat and muscle, an offset from lung and air, a gain for bone, a finer offset."""
    x = coarse.shrink(seen)
    anchors = Anchors.of(coarse.shrink(planned), coarse.shrink(usable) > 0.99, coarse.spacing_mm[1])
    gain = _tissue_gain(x, anchors, coarse)
    air = _air_offset(gain * x, anchors, coarse)
    bone_gain = _bone_gain(gain * x, anchors)

    def correct(plane: np.ndarray, plane_gain: np.ndarray, plane_air: np.ndarray) -> np.ndarray:
        plane = plane * enlarged(plane_gain, plane)
        plane += enlarged(plane_air, plane) * _hollowness(plane)
        return plane + (bone_gain - 1) * _boniness(plane)

    each(correct, seen, gain, air, out=seen)
    del gain, air
    x = coarse.shrink(seen)
    alike = same_structure(x, anchors.plan, anchors.usable, coarse)
    offset, enhancement = _fine_offset(x, anchors, alike, coarse)
    # Air and gas have no shading to lose.
    each(lambda plane, add: plane + enlarged(add, plane) * np.clip(plane / 0.15, 0, 1), seen, offset, out=seen)
    return Unshaded(alike, 1000 * enhancement)


def _tissue_gain(x: np.ndarray, anchors: Anchors, coarse: Coarse) -> np.ndarray:
    gain = np.ones_like(x)
    if (sure := (anchors.plain > 0.5) & (x > 0.3)).any():
        gain *= np.median(anchors.plan[sure] / x[sure])
    for sigma_mm, tolerance in GAIN_SCALES:
        residual = anchors.plan - gain * x
        weight = anchors.plain * agreement(residual, tolerance) * anchors.unchanged(gain * x, anchors.plan)
        gain *= 1 + coarse.fit(residual, weight, (sigma_mm / 2, sigma_mm), gain * x)
    return gain


def _air_offset(x: np.ndarray, anchors: Anchors, coarse: Coarse) -> np.ndarray:
    offset, hollow = np.zeros_like(x), _hollowness(x)
    for sigma_mm, tolerance in AIR_SCALES:
        residual = anchors.plan - x - offset * hollow
        offset += coarse.fit(
            residual, anchors.hollow * agreement(residual, tolerance), (sigma_mm / 2, sigma_mm), hollow
        )
    return offset


def _bone_gain(x: np.ndarray, anchors: Anchors) -> float:
    """From the bone's whole mass, which blur and a slight misregistration leave unchanged."""
    plan = anchors.plan
    both = (np.minimum(x, plan) > 1.25) & anchors.usable
    around = (extremes(both.view(np.uint8))[1] > 0) & anchors.usable
    around &= (np.maximum(x, plan) < 3) & (np.minimum(x, plan) > FAT)
    if (both & around).sum() < FEWEST_VOXELS:
        return 1.0
    return float(np.clip(1 + (plan - x)[around].sum() / _boniness(x[around]).sum(), 0.7, 1.4))


def _fine_offset(x: np.ndarray, anchors: Anchors, alike: np.ndarray, coarse: Coarse) -> tuple[np.ndarray, float]:
    # A bolus is only 100 HU from the fat that the registration lays over it.
    pixel_mm, plan = coarse.spacing_mm[1], anchors.plan
    depth_mm = each(lambda plane: distance_mm(~solid_body(plane, pixel_mm), pixel_mm), plan)
    leeway = np.where(depth_mm < UNDER_SKIN_MM, np.float32(0.5), np.float32(1))
    leeway[np.minimum(x, plan) > BRIGHT_IN_BOTH] = 2

    def step(residual: np.ndarray, weight: np.ndarray, sigma_mm: float, tolerance: float) -> np.ndarray:
        return coarse.fit(residual, weight * agreement(residual, tolerance * leeway), (sigma_mm / 3, sigma_mm))

    offset = step(plan - x, anchors.plain * anchors.unchanged(x, plan), *OFFSET_SCALES[0])
    target, enhancement = _without_contrast(x + offset, anchors, float(coarse.spacing_mm.prod()) / 1000)
    usable = anchors.usable & (plan > 0.1)
    for scale in OFFSET_SCALES:
        usable &= anchors.unchanged(x + offset, target)
        offset += step(target - x - offset, usable, *scale)
    for scale in STREAK_SCALES:  # as fine as anatomy, so only where that is the same in both
        offset += alike * step(target - x - offset, usable, *scale)
    return offset, enhancement


def _without_contrast(x: np.ndarray, anchors: Anchors, voxel_cm3: float) -> tuple[np.ndarray, float]:
    """The planning CT with its bright organs at the CBCT's level, so that they only tell how shading varies.

    Also by how much they were lowered, if whole organs were.
    """
    plan = anchors.plan
    organs = (anchors.bright > 0.5) & (np.abs(x - plan) < 0.35)
    enhancement = float(np.median((plan - x)[organs])) if organs.any() else 0.0
    if enhancement < LEAST_ENHANCEMENT:
        return plan, 0.0
    kept = np.clip(np.median((x - UNENHANCED)[organs] / (plan - UNENHANCED)[organs]), 0, 1)
    whole_organs = organs.sum() * voxel_cm3 > ORGAN_CM3
    bone = (anchors.by_bone & (plan > MARROW) if whole_organs else anchors.by_bone) | (x > BRIGHT_IN_BOTH + 0.02)
    lowered = np.where((plan > UNENHANCED) & ~bone, UNENHANCED + kept * (plan - UNENHANCED), plan)
    return lowered, enhancement * whole_organs


def _hollowness(values: np.ndarray) -> np.ndarray:
    """1 in air, and 0 from fat upwards."""
    return np.clip(1 - values / FAT, 0, 1)


def _boniness(values: np.ndarray) -> np.ndarray:
    """Metal is not scaled with bone."""
    return (values - BRIGHTEST_UNENHANCED).clip(0, 1.5)
