"""Where the CBCT hands over to the planning CT. Values are relative to water."""

import numpy as np

from cbct2ct.convert.guided.coarse import Coarse, agreement, enlarged, extremes
from cbct2ct.convert.guided.planes import distance_mm, window
from cbct2ct.convert.guided.shading import FAT, UNENHANCED
from cbct2ct.convert.guided.trust import FADE_MM
from cbct2ct.image.slices import each

BAND_MM, BANDS = 8.0, 4
ALONG_RIM_MM = 14.0
SPOILT = 0.07
UNDER_SKIN_MM = 22.0
CARRY_MM = 14.0
REACH_MM = 3 * CARRY_MM
LEAST_CARRIED = 0.005


def widen_rim(trust: np.ndarray, seen: np.ndarray, planned: np.ndarray, coarse: Coarse) -> None:
    """In place: gives up more of the rim, band by band, wherever a long stretch of it is still too bright or dark."""
    x, plan, pixel_mm = coarse.shrink(seen), coarse.shrink(planned), coarse.spacing_mm[1]
    depth_mm = each(lambda plane: distance_mm(plane < 0.01, pixel_mm), coarse.shrink(trust))
    lowest, highest = extremes(x)
    # Gas of the day is dark too, but has a sharp edge, as shading has not.
    sharp = (highest - lowest > 0.65) & (lowest < 0.2) & (depth_mm > 2 * pixel_mm)
    sharp &= extremes(plan, window(2 * UNDER_SKIN_MM, pixel_mm))[0] > 0.05  # the skin is sharp as well
    by_gas = extremes(sharp.view(np.uint8), window(20, pixel_mm))[1] > 0
    soft = (plan > FAT) & (plan < UNENHANCED + 0.03)
    # Smoothed with its sign, since misregistered detail cancels and shading does not.
    error = coarse.fit((x - plan).clip(-0.3, 0.3), soft & (depth_mm > 0) & ~by_gas, (6, 6))
    spoilt = (np.abs(error) > SPOILT).astype(np.float32)
    outer, width_mm = np.ones_like(x), np.zeros_like(x)
    for number in range(BANDS):
        band = soft & (depth_mm > number * BAND_MM) & (depth_mm <= (number + 1) * BAND_MM)
        share = coarse.fit(spoilt, band, (ALONG_RIM_MM, ALONG_RIM_MM), damping=0.004)
        outer = np.minimum(outer, np.clip((share - 0.15) / 0.25, 0, 1))
        width_mm += BAND_MM * outer
    width_mm *= np.clip(1 - 1.5 * coarse.fit(by_gas.astype(np.float32), np.ones_like(x), (3, 4)), 0, 1)
    kept = (depth_mm - width_mm) / FADE_MM + np.clip(1 - width_mm / 4, 0, 1)
    each(lambda plane, share: np.minimum(plane, enlarged(share, plane).clip(0, 1)), trust, kept, out=trust)


def carry_outward(trust: np.ndarray, seen: np.ndarray, planned: np.ndarray, coarse: Coarse) -> np.ndarray:
    """What to add to the planning CT so that an enhanced organ does not change its level where the field ends."""
    x, plan, share = (coarse.shrink(volume) for volume in (seen, planned, trust))
    weight = share * agreement(x - plan, 0.4) * (x > UNENHANCED - 0.07)
    level = coarse.fit(x - plan, weight, (CARRY_MM, CARRY_MM), _enhanced(plan), damping=0.0005).clip(-1, 0)
    near = np.clip(4 * coarse.fit(share, np.ones_like(share), (CARRY_MM, CARRY_MM)), 0, 1)

    def carried(plane: np.ndarray, factor: np.ndarray) -> np.ndarray:
        return np.minimum(enlarged(factor, plane) * _enhanced(plane) + LEAST_CARRIED, 0)

    return each(carried, planned, level * near)


def _enhanced(values: np.ndarray) -> np.ndarray:
    """The part that may be contrast agent; none of dense bone."""
    return np.clip(np.minimum(values - UNENHANCED, 1.55 - values), 0, None)
