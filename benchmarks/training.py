"""Our paired default beside a plain PyTorch loop with paper 1's Pix2Pix, on the same simulated cohort.

usage: python benchmarks/training.py CT_FOLDER WORK [--minutes N] [--size PIXELS]

Both train against the deformed CT, and are scored alike: the body MAE of the converted validation scans.
"""

import argparse
import csv
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from pix2pix import Pix2Pix

import cbct2ct
from cbct2ct.dataset.store import SELECTIONS, Case, Dataset, is_dataset, open_dataset, write_case
from cbct2ct.image.survey import Survey
from cbct2ct.io import read_scan
from cbct2ct.simulate.cohort import Changes, Grid, simulate_fraction
from cbct2ct.simulate.scanner import Scanner

SUBJECTS = ("pelvis-1", "abdomen-1", "abdomen-3", "thorax-1", "pelvis-2")  # the last validates
SCANNER = Scanner(trajectory="half", scatter=1.0, hardening=0.01, bow_tie=0.1, shading=0.06, gain=0.93, noise_hu=20)
GRID = Grid(size=256, pixel_mm=1.8, slices=30, slice_mm=3.0)


def make_cohort(cts: Path, folder: Path) -> None:
    """The true CT of the day stands in for a perfectly deformed one."""
    cases = []
    for patient, name in enumerate(SUBJECTS):
        ct = read_scan(cts / f"{name}.nii.gz")
        for seed in (2 * patient, 2 * patient + 1):
            day = simulate_fraction(ct, seed, Changes(shift_mm=5), GRID, scanner=SCANNER)
            found = Survey.of(day.cbct).field
            field, truth = np.stack([found.mask(index) for index in range(GRID.slices)]), day.truth.voxels
            common = {"field": field, "body": (truth > -400) & field}
            split = {"split": "validation", "fold": 0} if name == SUBJECTS[-1] else {"split": "train", "fold": 1}
            slices = dict.fromkeys(SELECTIONS, tuple(range(2, GRID.slices - 2)))
            paired = {"cbct": day.cbct.voxels, "dct": truth, "vct": truth, "valid": field}
            for kind, arrays in (("cbct", paired | common), ("ct", {"ct": truth} | common)):
                geometry = truth.shape, (GRID.pixel_mm,) * 2, GRID.slice_mm
                cases.append(Case(f"{kind}-{seed}", patient, *geometry, tuple(arrays), slices, **split))
                write_case(folder, cases[-1], arrays)
    Dataset(folder, tuple(cases)).save()


def plain_pix2pix(dataset: Dataset, minutes: float, size: int) -> tuple[float, float]:
    """Its lowest validation MAE, and the seconds of training that it took to get there."""
    model = Pix2Pix()

    def planes(split: str, name: str) -> np.ndarray:
        return np.concatenate([dataset.array(case, name)[2:-2] for case in dataset.select(split, holding="dct")])

    def scaled(hu: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(cv2.resize(np.float32((hu - 1024) / 2048), (size, size), interpolation=cv2.INTER_AREA))[
            None, None
        ]

    def validate() -> float:
        errors = []
        for cbct, ct, body in zip(*(planes("validation", name)[::4] for name in ("cbct", "dct", "body")), strict=True):
            correction = 2048 * (model.draw(scaled(cbct)) - scaled(cbct)).detach().numpy()[0, 0]
            errors.append(np.abs(cbct + cv2.resize(correction, cbct.shape) - ct)[body])
        return float(np.concatenate(errors).mean())

    cbcts, cts = planes("train", "cbct"), planes("train", "dct")
    rng, seconds, curve = np.random.default_rng(0), 0.0, []
    while seconds < 60 * minutes:
        started = time.perf_counter()
        for index in rng.integers(len(cts), size=50):
            model.step(scaled(cbcts[index]), scaled(cts[index]))
        seconds += time.perf_counter() - started
        curve.append((validate(), seconds))
    return min(curve)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cts", type=Path)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--minutes", type=float, default=5, help="for the plain loop")
    parser.add_argument("--size", type=int, default=128, help="of the plain loop's slices; the paper's is 512")
    args = parser.parse_args()
    folder = args.work / "dataset"
    if not is_dataset(folder):
        make_cohort(args.cts, folder)
    mae_hu, seconds = plain_pix2pix(open_dataset(folder), args.minutes, args.size)
    print(f"Plain Pix2Pix: {mae_hu:.1f} HU after {seconds:.0f} s")
    # The starter has learnt from these CTs, so the run from nothing is the fair one.
    for name, start_from in (("from nothing", ""), ("from the starter", "starter")):
        run, changes = args.work / name, {"steps": 150, "validate_every": 15, "validation_slices": 13}
        cbct2ct.train(folder, run, preset="paired", start_from=start_from, **changes)
        rows = [
            {key: float(value) for key, value in row.items()} for row in csv.DictReader((run / "metrics.csv").open())
        ]
        elapsed = np.cumsum([row["seconds"] for row in rows])
        reached = next(
            (f"{at:.0f} s" for at, row in zip(elapsed, rows, strict=True) if row["validation_mae_hu"] <= mae_hu),
            "never",
        )
        waiting = np.mean([row["data_wait_share"] for row in rows])
        print(f"Ours, {name}: reached it after {reached}; waited for data {waiting:.1%} of the time")
        print(f"  ended at {rows[-1]['validation_mae_hu']:.1f} HU after {elapsed[-1]:.0f} s")


if __name__ == "__main__":
    main()
