"""Which structure set is a planning CT's."""

from pathlib import Path

from pydicom import Dataset

from cbct2ct.errors import InputError
from cbct2ct.io.dicom.plan_objects import only, read_objects
from cbct2ct.io.guided_identity import of_two_patients
from cbct2ct.io.paths import user_path


def find_structures(source: object, planning: Dataset | None) -> Path | None:
    """The one RTSTRUCT in a folder that was drawn on the planning CT; for a zip that holds one, the zip."""
    if planning is None or not isinstance(source, str | Path):
        return None
    path = user_path(source)
    try:
        found = read_objects(path, "RTSTRUCT", lambda sets: [each.filename for each in _drawn_on(sets, planning)])
    except InputError:  # nobody asked for structures, so having none is no fault
        return None
    if len(found) != 1:
        return None
    return Path(found[0]) if path.is_dir() else path


def choose_structures(sets: list[Dataset], planning: Dataset) -> Dataset:
    chosen = only(_drawn_on(sets, planning) or sets)
    frames = {roi.get("ReferencedFrameOfReferenceUID") for roi in chosen.StructureSetROISequence}
    if of_two_patients(chosen, planning):
        raise InputError("The structures are another patient's. Give those drawn on the planning CT.")
    if not planning.get("FrameOfReferenceUID") or frames != {planning.FrameOfReferenceUID}:
        raise InputError("The structures lie in another frame of reference. Give those drawn on the planning CT.")
    return chosen


def _drawn_on(sets: list[Dataset], planning: Dataset) -> list[Dataset]:
    def series_of(structures: Dataset) -> set[str]:
        frames = structures.get("ReferencedFrameOfReferenceSequence") or ()
        studies = (study for frame in frames for study in frame.get("RTReferencedStudySequence") or ())
        listed = (series for study in studies for series in study.get("RTReferencedSeriesSequence") or ())
        return {series.get("SeriesInstanceUID") for series in listed} - {None, ""}

    return [structures for structures in sets if planning.get("SeriesInstanceUID") in series_of(structures)]
