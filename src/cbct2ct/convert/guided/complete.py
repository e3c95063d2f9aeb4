"""The whole patient: the CBCT where it is believed, the deformed planning CT elsewhere, and one couch."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbct2ct.convert.generate import HIGHEST_HU, LOWEST_HU
from cbct2ct.convert.guided.canvas import Box
from cbct2ct.convert.guided.fixtures import days_patient
from cbct2ct.convert.guided.planes import morphed
from cbct2ct.convert.guided.planned import Planned
from cbct2ct.convert.result import Source
from cbct2ct.image.body import fill_holes
from cbct2ct.image.scan import AIR_HU
from cbct2ct.image.slices import each, in_parallel
from cbct2ct.image.units import to_attenuation, to_hu

MATTER_HU = -950


@dataclass(frozen=True, eq=False)
class Completed:
    hu: np.ndarray
    sources: np.ndarray
    deformed: np.ndarray  # the dCT, with its couch


def complete(
    seen: np.ndarray, trust: np.ndarray, carried: np.ndarray, box: Box, planned: Planned, pixel_mm: float
) -> Completed:
    """The arrays fill the box: the corrected CBCT and what is carried beyond it, relative to water, and the trust.

    The planned patient is given its couch in place.
    """
    patient, sources, inner = planned.patient.copy(), np.empty(planned.patient.shape, np.uint8), box[1:]

    def label(hu: np.ndarray, repeated: np.ndarray) -> np.ndarray:
        return np.where(hu > MATTER_HU, np.where(repeated, Source.REPEATED, Source.DEFORMED), Source.NOTHING)

    def blend_in(index: int, day: np.ndarray, share: np.ndarray, carry: np.ndarray) -> None:
        # Outlines are found in the whole slice: cut to the field, a lung would lie open to the air.
        plan, fixtures = (to_attenuation(volume[index].astype(np.float32)) for volume in (patient, planned.fixtures))
        blend, rest = plan.copy(), (1 - share) * (plan[inner] + carry)
        blend[inner] = rest + share * day
        kept = days_patient(blend, plan, fixtures, pixel_mm)[inner] if share.any() else True
        hu, labels = patient[index][inner], sources[index][inner]
        hu[:] = np.rint(to_hu(np.where(kept, blend[inner], rest))).clip(LOWEST_HU, HIGHEST_HU)
        labels[((share > 0) | (carry < 0)) & (hu > MATTER_HU)] = Source.BLEND
        labels[share == 1] = Source.CBCT

    def add_fixtures(hu: np.ndarray, dct: np.ndarray, labels: np.ndarray, fixtures: np.ndarray) -> None:
        labels[_add_fixtures(hu, fixtures, pixel_mm)] = Source.FIXTURE
        _add_fixtures(dct, fixtures, pixel_mm)

    each(label, patient, planned.repeated, out=sources)
    in_parallel(blend_in, range(box[0].start, box[0].stop), seen, trust, carried)
    in_parallel(add_fixtures, patient, planned.patient, sources, planned.fixtures)
    return Completed(patient, sources, planned.patient)


def _add_fixtures(hu: np.ndarray, fixtures: np.ndarray, pixel_mm: float) -> np.ndarray:
    """In place, wherever the patient is not; gives where."""
    body = (hu > -500).view(np.uint8).copy()
    fill_holes(body)
    free = ~morphed(body.view(bool), cv2.MORPH_ERODE, 3, pixel_mm) & (fixtures > np.maximum(hu, AIR_HU))
    hu[free] = fixtures[free]
    return free & (fixtures > MATTER_HU)
