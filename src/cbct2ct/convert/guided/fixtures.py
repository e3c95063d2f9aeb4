"""Couch and immobilisation do not bend with the patient, so they are told apart from the body."""

import cv2
import numpy as np

from cbct2ct.convert.guided.planes import distance_mm, morphed, window
from cbct2ct.image.axial import spread
from cbct2ct.image.body import body_mask
from cbct2ct.image.slices import each
from cbct2ct.image.survey import Survey

THIN_MM = 5.0  # masks, couch shells and sheets
COUCH_WING_MM = 15.0
BOLUS_REACH_MM = 30.0  # from the planned skin
THINNEST_BOLUS_MM = 3.0
WEIGHING_MM = 25.0
EVERYWHERE = (slice(None), slice(None))


def planned_patient(planning: Survey) -> np.ndarray:
    """The body, with any bolus and the skin's soft edge, in the planning CT's axial slices."""
    pixel_mm = float(np.mean(planning.axial.pixel_mm))
    count = len(planning.axial.voxels)
    bodies = each(lambda index: solid_body(planning.attenuation(index, EVERYWHERE), pixel_mm), range(count))
    couch = _couch_top(planning, bodies, pixel_mm)
    return each(lambda body: morphed(body & ~couch, cv2.MORPH_DILATE, 3, pixel_mm) & ~couch, bodies, out=bodies)


def solid_body(attenuation: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Of one slice, without the thin things that touch it."""
    body = body_mask(attenuation, np.ones(attenuation.shape, bool), pixel_mm)
    return morphed(body, cv2.MORPH_OPEN, THIN_MM, pixel_mm)


def days_patient(seen: np.ndarray, planned: np.ndarray, fixtures: np.ndarray, pixel_mm: float) -> np.ndarray:
    """Of one slice, all relative to water: where the CBCT shows the patient or a bolus.

    Beyond the planned skin, matter counts only where there is far more of it than the planning CT has couch or
    mask. The rest is the CBCT's own view of those, which would double them.
    """
    body, planned_body = solid_body(seen, pixel_mm), solid_body(planned, pixel_mm)
    from_skin_mm = distance_mm(planned_body, pixel_mm)
    solid = morphed(cv2.medianBlur(seen, 3) > 0.55, cv2.MORPH_OPEN, THINNEST_BOLUS_MM, pixel_mm)
    beyond = ~planned_body & (body | (solid & (from_skin_mm < BOLUS_REACH_MM)))
    # Foam weighs nothing here: the CBCT's own foam is not in `beyond` either.
    dense = np.where(fixtures > 0.3, fixtures, np.float32(0))
    new, old = (cv2.blur(part, window(WEIGHING_MM, pixel_mm)) for part in (seen * beyond, dense))
    patient = (planned_body & (body | solid)) | (beyond & (new > 2 * old))
    # Lung that opens to the air, or to the field's edge, is no part of any outline.
    patient |= distance_mm(~planned_body, pixel_mm) > BOLUS_REACH_MM / 2
    return morphed(patient, cv2.MORPH_DILATE, 3, pixel_mm)


def _couch_top(planning: Survey, bodies: np.ndarray, pixel_mm: float) -> np.ndarray:
    """A flat top merges with the back that lies on it. It shows as rows that go on, unchanged, on both sides."""
    sample = spread(np.arange(len(bodies)), 9)
    always = np.min([planning.attenuation(index, EVERYWHERE) for index in sample], axis=0) > 0.4
    ever_body = bodies.any(axis=0)
    columns = np.flatnonzero(ever_body.any(axis=0))
    sides = np.split(always & ~ever_body, [int(columns.mean()) if len(columns) else 0], axis=1)
    couch = np.minimum(*(side.sum(axis=1) for side in sides)) * pixel_mm > COUCH_WING_MM
    # A curved couch, or a board, passes beside rows that are the patient's.
    patient = np.flatnonzero(((always & ever_body).sum(axis=1) * pixel_mm > 2 * COUCH_WING_MM) & ~couch)
    couch[patient.min(initial=len(couch)) : patient.max(initial=0)] = False
    return always & couch[:, None]
