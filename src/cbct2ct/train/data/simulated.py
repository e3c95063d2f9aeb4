"""Training pairs simulated on the fly from CTs and generated phantoms."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import count, islice

import cv2
import numpy as np

from cbct2ct.dataset.store import Case, Dataset
from cbct2ct.errors import TrainingError
from cbct2ct.image.units import to_attenuation
from cbct2ct.model.frames import Resized
from cbct2ct.simulate import phantoms
from cbct2ct.simulate.acquisition import Stack, acquire, field_radii_mm
from cbct2ct.simulate.scanner import Scanner, random_scanner, with_rarer_artefacts
from cbct2ct.train.data import variation
from cbct2ct.train.data.batch import AIR_WEIGHT, Batch, ahead, collate, mirrored
from cbct2ct.train.data.findings import add_faint_lesions, add_findings
from cbct2ct.train.settings import Settings

SLAB_SLICES = 5
USES = 4  # of each simulated slice, mirrored differently
GROUPS = 12  # of one batch's worth of slabs, in a round
FINE = 2
# Shares of the slabs. Without the first two, a model harms good scans and phantoms.
CLEAN, QUALITY_PHANTOMS, TORSO_PHANTOMS = 0.12, 0.15, 0.02
LESION_WEIGHT = np.float32(3)


class SimulatedData:
    """Comes in rounds: slabs are simulated, grouped by size, and their slices dealt out in random order."""

    has_truth = True

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        if settings.recipe.fit != "spacing" or settings.recipe.pixel_mm < 1.5:
            raise TrainingError(
                "Training on simulation needs a recipe with pixels of a fixed size, 1.5 mm or more. Use from-ct."
            )
        self.dataset, self.settings, self.recipe = dataset, settings, settings.recipe
        self.training, self.held_out = (
            dataset.select(part, holding="ct", fold=settings.fold) for part in ("train", "validation")
        )
        self._shares = {case.id: _share(dataset, case) for case in self.training + self.held_out}
        self.slices = sum(case.shape[0] for case in self.training)

    def batches(self, done: int, rank: int, ranks: int) -> Iterator[Batch]:
        groups = min(GROUPS, -(-self.settings.steps // (USES * SLAB_SLICES)))
        first, skipped = divmod(done, groups * USES * SLAB_SLICES)
        return islice(self._rounds(self.training, (self.settings.seed, rank, 0), first, groups), skipped, None)

    def validation(self) -> list[Batch]:
        return self._validation

    @cached_property
    def _validation(self) -> list[Batch]:
        """Of generated phantoms, if no CT could be held out."""
        count = -(-self.settings.validation_slices // self.settings.batch_size)
        return list(islice(self._rounds(self.held_out, (0, 0, 1), 0, -(-count // 2)), count))

    def _rounds(self, cases: list[Case], key: tuple[int, ...], first: int, groups: int) -> Iterator[Batch]:
        size = self.settings.batch_size
        places = ((number, place) for number in count(first) for place in range(groups * size))
        stream = ahead(
            (partial(self.slab, cases, np.random.default_rng([*key, *place, 1])) for place in places), groups * size
        )
        for number in count(first):
            rng = np.random.default_rng([*key, number])
            slabs = sorted(
                islice(stream, groups * size), key=lambda slab: (round(slab.inputs.shape[3] / 32), slab.inputs.shape[2])
            )
            for order in rng.permutation(groups * USES * SLAB_SLICES):
                turn, group = divmod(int(order), groups)
                members = enumerate(slabs[group * size : (group + 1) * size], turn)
                samples = [Batch(*(array[index % SLAB_SLICES] for array in slab)) for index, slab in members]
                yield collate([mirrored(samples[index], rng) for index in rng.permutation(size)], self.recipe)

    def slab(self, cases: list[Case], rng: np.random.Generator) -> Batch:
        """A few neighbouring slices from one simulated scan."""
        pixel_mm, slice_mm = self.recipe.pixel_mm / FINE, rng.uniform(3, 5)
        hu, severity, calibrated = self._subject(cases, rng, pixel_mm, slice_mm)
        matter = (hu[SLAB_SLICES // 2, ::4, ::4] > -400).astype(np.uint8)
        body = 4 * np.argwhere(cv2.morphologyEx(matter, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))  # less the couch
        if len(body) < 50:
            return self.slab(cases, rng)
        lesions = add_faint_lesions(hu, rng)
        low, high = np.percentile(body, [1, 99], axis=0)
        scanner = with_rarer_artefacts(random_scanner(rng, severity, (high - low).max() * pixel_mm), rng, severity)
        if calibrated:
            scanner = replace(scanner, gain=1.0, offset_hu=0.0, bone_gain=1.0, scatter=0.0, noise_hu=rng.uniform(0, 45))
            # A scanner that is well calibrated still has its crescent and rings.
            scanner = replace(scanner, bow_tie=rng.normal(0, 0.09) * bool(severity), rings_hu=10 * scanner.rings_hu)
        if not severity and rng.random() < 0.6:
            scanner = replace(scanner, field_radius_mm=250.0, cone_slope=0.0)
        centre = (low + high) / 2 + (high - low) * rng.normal(0, 0.03 if calibrated else 0.09, 2)
        reach_mm = scanner.field_length_mm / 2 - SLAB_SLICES / 2 * slice_mm
        z_mm = (np.arange(SLAB_SLICES) - SLAB_SLICES // 2) * slice_mm + rng.uniform(-reach_mm, reach_mm)
        y_mm, x_mm = ((np.arange(variation.SIZE) - middle) * pixel_mm for middle in centre)
        patient = Stack(hu, z_mm, y_mm, x_mm)
        # Most of a large field is air, and not worth the time.
        margin = variation.SIZE if rng.random() < 0.08 else rng.uniform(10, 45)
        reach = scanner.field_radius_mm / pixel_mm + 2
        starts = np.maximum(np.maximum(low - margin, centre - reach), 0).astype(int)
        stops = np.minimum(np.minimum(high + margin, centre + reach), variation.SIZE).astype(int)
        rows, columns = (slice(a, a + (b - a) // FINE * FINE) for a, b in zip(starts, stops, strict=True))
        view = patient.crop(rows, columns)
        pair = self._pair(view, np.stack(list(acquire(patient, view, scanner, rng))), scanner, slice_mm, rng)
        # Harm to a good scan counts for more than what is left of a bad one's errors.
        emphasis = np.float32(1 + 0.8 * np.exp(-4 * severity)) + LESION_WEIGHT * lesions[:, None, rows, columns]
        return pair._replace(weight=pair.weight * emphasis)

    def _subject(
        self, cases: list[Case], rng: np.random.Generator, pixel_mm: float, slice_mm: float
    ) -> tuple[np.ndarray, float, bool]:
        """Slices, the severity of their scan, and whether its mean level is to be trusted."""
        kind = rng.random()
        severity = 0.0 if rng.random() < CLEAN else rng.uniform(0.1, 1.25)
        if kind < QUALITY_PHANTOMS + TORSO_PHANTOMS or not cases:
            # Nothing in a plastic phantom tells its true level, so only one of water may be far off it.
            plastic = kind < 0.93 * QUALITY_PHANTOMS
            if kind < QUALITY_PHANTOMS:
                shapes = phantoms.quality_phantom(rng, rng.uniform(-60, 130) if plastic else 0.0)
            else:
                shapes = phantoms.torso_phantom(rng)
            z_mm = np.arange(SLAB_SLICES) * slice_mm + rng.uniform(-80, 60)
            hu = phantoms.draw(shapes, z_mm, variation.SIZE, pixel_mm, rng.uniform(0.5, 1.0))
            return hu, severity * (0.06 if plastic else 1), plastic
        shares = np.array([self._shares[case.id] for case in cases])
        ct = cases[rng.choice(len(cases), p=shares / shares.sum())]
        step = max(1, round(slice_mm / ct.slice_mm)) * rng.choice([-1, 1])
        hu = variation.cut_slab(self.dataset.array(ct, "ct"), SLAB_SLICES, step, ct.pixel_mm[0] / ct.slice_mm, rng)
        hu = variation.reshape(hu, ct.pixel_mm, pixel_mm, rng)
        variation.vary_tissue(hu, rng)
        add_findings(hu, rng)
        return hu, severity, False

    def _pair(
        self, view: Stack, cbct: np.ndarray, scanner: Scanner, slice_mm: float, rng: np.random.Generator
    ) -> Batch:
        ct = np.maximum(to_attenuation(view.hu), 0)
        # The field is fitted at conversion, to about a pixel.
        inside = view.radius_mm <= field_radii_mm(view.z_mm, scanner)[:, None, None] + rng.uniform(-0.5, 1.2)
        near_body = np.stack([cv2.dilate((plane > 0.5).astype(np.uint8), np.ones((9, 9), np.uint8)) for plane in ct])
        frame = Resized((ct.shape[1] // FINE, ct.shape[2] // FINE))
        coarse = [self.recipe.shrink(plane, mask, frame) for plane, mask in zip(cbct, inside, strict=True)]
        around = (self.recipe.neighbours(index, len(coarse), slice_mm) for index in range(len(coarse)))
        inputs = np.stack([self.recipe.network_input([coarse[index] for index in indices]) for indices in around])
        weight = np.where(near_body, np.float32(1), AIR_WEIGHT) * inside
        return Batch(inputs, cbct[:, None], ct[:, None], weight[:, None])


def _share(dataset: Dataset, case: Case) -> float:
    """A head and neck changes most from slice to slice, so it is drawn more often."""
    areas_cm2 = dataset.array(case, "body")[::3, ::4, ::4].sum(axis=(1, 2)) * 16 * np.prod(case.pixel_mm) / 100
    return 2.0 if np.percentile(areas_cm2, 25) < 420 else 1.0
