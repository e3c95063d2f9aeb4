"""A model's accuracy and harmlessness on public scans. The planning CT is never an input.

usage: python benchmarks/accuracy.py DATA [--model FILE] [--outside OUTSIDE] [--test-subjects]

DATA holds cbct/ (pancreas.zip, catphan-head.zip, catphan-pelvis.zip) and ct/; docs/starter-model.md names the sources.
OUTSIDE holds what outside_simulator.py made of the unseen subjects.
"""

import argparse
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from lesions import contrast_hu, lesion_shares, with_lesions
from scipy import ndimage

import cbct2ct
from cbct2ct.image.scan import Scan
from cbct2ct.io import read_scan
from cbct2ct.model.file import load_model
from cbct2ct.model.runner import Runner
from cbct2ct.simulate import DEFAULT_SEVERITY
from cbct2ct.simulate.acquisition import field_radii_mm
from cbct2ct.simulate.cbct import simulate_cbct
from cbct2ct.simulate.scanner import random_scanner

VALIDATION_SUBJECT, TEST_SUBJECTS = "head-neck-3", ("pelvis-3", "thorax-2")
SCANS_PER_SUBJECT, LEAST_RAW_MAE_HU = 5, 100
# The CatPhan 504's inserts, clockwise from the top: degrees, and nominal HU.
INSERTS = {"air": (0, -1000), "Teflon": (30, 990), "Delrin": (90, 340), "acrylic": (150, 120), "air 2": (180, -1000)}
INSERTS |= {"polystyrene": (210, -35), "LDPE": (270, -100), "PMP": (330, -196)}
INSERT_CIRCLE_MM, UNIFORM_FROM_INSERTS_MM = 58.5, -65.0


def body_of(ct: np.ndarray) -> np.ndarray:
    """Made without the product's code: the largest filled part above -400 HU, once the couch's shells are gone."""
    solid = ndimage.binary_opening(ct > -400, np.ones((1, 7, 1)))
    solid = ndimage.binary_opening(solid, np.ones((1, 1, 7)))
    solid = ndimage.binary_dilation(solid, np.ones((1, 3, 3)), iterations=4, mask=ct > -400)
    filled = ndimage.binary_opening([ndimage.binary_fill_holes(plane) for plane in solid], np.ones((1, 15, 1)))
    parts, _ = ndimage.label(filled)
    return parts == 1 + np.bincount(parts.ravel())[1:].argmax()


def pancreas(data: Path, runner: Runner) -> dict[str, float]:
    """Against the planning CT, where that is above -400 HU, in the field less its rim and two slices at each end."""
    cbct, ct = (read_scan(data / "cbct/pancreas.zip", series=label) for label in ("46049", "201"))
    sct = cbct2ct.convert(cbct, model=runner)
    before, after = (
        sitk.GetArrayFromImage(
            sitk.Resample(scan.image, ct.image, defaultPixelValue=-1000, outputPixelType=sitk.sitkFloat32)
        )
        for scan in (cbct, sct)
    )
    field = np.stack([ndimage.binary_fill_holes(plane > -999) for plane in before])
    areas = field.sum(axis=(1, 2))
    whole = np.flatnonzero(areas > 0.9 * np.median(areas[areas > 0]))
    field[: whole[2]] = field[whole[-2] :] = False
    scored = ndimage.binary_erosion(field, np.ones((1, 5, 5))) & (ct.voxels > -400)
    return {
        "raw_median_error_hu": np.median(np.abs(before - ct.voxels)[scored]),
        "median_error_hu": np.median(np.abs(after - ct.voxels)[scored]),
        "soft_tissue_bias_hu": np.median((after - ct.voxels)[scored & (np.abs(ct.voxels) < 150)]),
    }


def catphan(path: Path, runner: Runner) -> dict[str, float]:
    cbct = read_scan(path)
    scans = [scan.voxels.astype(np.float32) for scan in (cbct, cbct2ct.convert(cbct, model=runner))]
    pixel_mm, _, slice_mm = cbct.image.GetSpacing()
    teflon = np.flatnonzero((scans[0] > 700).sum(axis=(1, 2)) * pixel_mm**2 > 80)
    middle = int(np.median(teflon))
    uniform = middle + round(UNIFORM_FROM_INSERTS_MM / slice_mm)
    centre = ndimage.center_of_mass(ndimage.binary_fill_holes(scans[0][middle] > -500))
    y, x = (np.indices(scans[0].shape[1:]) - np.reshape(centre, (2, 1, 1))) * pixel_mm

    def distance_mm(degrees: float, reach_mm: float = INSERT_CIRCLE_MM) -> np.ndarray:
        return np.hypot(x - reach_mm * np.sin(np.radians(degrees)), y + reach_mm * np.cos(np.radians(degrees)))

    def means(region: np.ndarray, index: int = middle) -> np.ndarray:
        return np.array([scan[index - 1 : index + 2, region].mean() for scan in scans])

    harm = [np.diff(np.abs(means(distance_mm(degrees) < 3.5) - hu))[0] for degrees, hu in INSERTS.values()]
    # The backgrounds have no nominal value to hold to, so any change counts.
    backgrounds = [distance_mm(degrees, reach_mm) < 8 for degrees in range(0, 360, 90) for reach_mm in (15, 45)]
    shifts = [np.diff(means(region, index))[0] for region in backgrounds for index in (middle, uniform)]
    rings = (
        [(low < distance_mm(degrees)) & (distance_mm(degrees) < high) for low, high in ((7.5, 10), (13, 16))]
        for degrees, _ in INSERTS.values()
    )
    halos = [np.diff(means(near) - means(far))[0] for near, far in rings]
    noise = [
        (scan[uniform] - ndimage.uniform_filter(scan[uniform], 21))[distance_mm(0, 0) < 50].std() for scan in scans
    ]
    radial = distance_mm(INSERTS["Teflon"][0]) < 10, distance_mm(INSERTS["Delrin"][0]) < 10
    steepness = np.array(
        [[np.percentile(np.hypot(*np.gradient(scan[middle]))[region], 95) for scan in scans] for region in radial]
    )
    return {
        "worst_insert_further_from_nominal_hu": max(harm),
        "largest_background_change_hu": np.abs(shifts).max(),
        "largest_halo_hu": np.abs(halos).max(),
        "noise_ratio": noise[1] / noise[0],
        "edge_width_ratio": (steepness[:, 0] / steepness[:, 1]).max(),
    }


def fan_beam_change_hu(ct: Scan, runner: Runner) -> float:
    """Over all slices, those with dental streaks too."""
    return np.abs(cbct2ct.convert(ct, model=runner).voxels - ct.voxels)[body_of(ct.voxels)].mean()


def simulated(ct: Scan, runner: Runner) -> Iterator[dict[str, float]]:
    """Before and after, for the first seeds that spoil the scan enough."""
    body, found = body_of(ct.voxels), 0
    centre = ((len(body) - 1) / 2, *ndimage.center_of_mass(body)[1:])
    isocentre_mm = ct.image.TransformContinuousIndexToPhysicalPoint([float(at) for at in centre[::-1]])
    axes = zip(np.indices(body.shape, sparse=True), centre, ct.image.GetSpacing()[::-1], strict=True)
    z_mm, y_mm, x_mm = ((index - at) * mm for index, at, mm in axes)
    width_mm = np.median(body.any(axis=1).sum(axis=1)) * ct.image.GetSpacing()[0]
    for seed in range(100):
        scanner = random_scanner(np.random.default_rng(seed), DEFAULT_SEVERITY, width_mm)
        scan = partial(simulate_cbct, seed=seed, scanner=scanner, isocentre_mm=isocentre_mm)
        cbct = scan(ct)
        # The simulator's own field, not the one that conversion finds; less the pixel that its edge cuts.
        scored = body & (np.hypot(y_mm, x_mm) < field_radii_mm(z_mm, scanner) - 1)
        if (raw_hu := np.abs(cbct.voxels - ct.voxels)[scored].mean()) >= LEAST_RAW_MAE_HU:
            shares = lesion_shares(ct, scored, np.random.default_rng(seed))
            marked = scan(with_lesions(ct, shares))
            sct, marked_sct = (cbct2ct.convert(each, model=runner).voxels for each in (cbct, marked))
            yield {
                "raw_mae_hu": raw_hu,
                "mae_hu": np.abs(sct - ct.voxels)[scored].mean(),
                "raw_lesion_hu": contrast_hu(shares, marked.voxels, cbct.voxels),
                "lesion_hu": contrast_hu(shares, marked_sct, sct),
            }
            if (found := found + 1) == SCANS_PER_SUBJECT:
                return


def outside(ct: Scan, path: Path, runner: Runner) -> dict[str, float]:
    cbct = read_scan(path)
    scored = body_of(ct.voxels) & ndimage.binary_erosion(cbct.voxels > -1024, np.ones((1, 3, 3)))
    raw_hu, sct_hu = (
        np.abs(each.voxels - ct.voxels)[scored].mean() for each in (cbct, cbct2ct.convert(cbct, model=runner))
    )
    return {"raw_mae_hu": raw_hu, "mae_hu": sct_hu}


def measure(
    data: Path, model: Path | None, outside_scans: Path | None, test_subjects: bool
) -> dict[str, dict[str, float]]:
    runner = Runner(load_model(model))
    figures = {"pancreas": pancreas(data, runner)}
    figures |= {name: catphan(data / f"cbct/{name}.zip", runner) for name in ("catphan-head", "catphan-pelvis")}
    for name in (VALIDATION_SUBJECT, *TEST_SUBJECTS * test_subjects):
        ct = read_scan(data / f"ct/{name}.nii.gz")
        scans = list(simulated(ct, runner))
        figures[name] = {key: np.mean([scan[key] for scan in scans]) for key in scans[0]}
        figures[name]["worst_mae_hu"] = max(scan["mae_hu"] for scan in scans)
        figures[name]["fan_beam_change_hu"] = fan_beam_change_hu(ct, runner)
        for path in sorted(outside_scans.glob(f"{name}-*.nrrd")) if outside_scans else ():
            figures[path.stem] = outside(ct, path, runner)
    return {name: {key: round(float(value), 2) for key, value in each.items()} for name, each in figures.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--outside", type=Path)
    parser.add_argument("--test-subjects", action="store_true", help="only once the model has been chosen")
    args = parser.parse_args()
    for name, each in measure(args.data, args.model, args.outside, args.test_subjects).items():
        print(name, json.dumps(each))
