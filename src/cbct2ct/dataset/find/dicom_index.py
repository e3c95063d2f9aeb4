"""The CT series, REGs and structure sets in a tree of DICOM files, from their headers alone."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset, uid

from cbct2ct.dataset.find.found import Source, readable_files
from cbct2ct.errors import InputError
from cbct2ct.io.dicom.header import CT_CLASSES, MALFORMED, is_dicom, read_header, sop_class, value
from cbct2ct.io.dicom.record import SOFTWARE
from cbct2ct.io.walk import walk_files
from cbct2ct.progress import Progress

CBCT = re.compile(r"cbct(?!2ct)|cone.?beam|patient verification|\bpva\b|\bxvi\b|\bobi\b", re.IGNORECASE)


@dataclass
class Series:
    uid: str
    patient: str  # blank if the files' is
    frame: str
    date: str
    is_cbct: bool
    is_derived: bool  # an sCT or a registered CT of our own
    instance: str  # one of its images
    files: bytearray = field(default_factory=bytearray)
    slices: int = 0
    size: int = 0

    def source(self, root: Path) -> Source:
        files = os.fsdecode(bytes(self.files[:-1]))
        first = Path(files.partition("\0")[0])
        return Source(self.uid, root, f"{self.slices} {self.size} {first.name}", files=files)


@dataclass
class Index:
    series: dict[str, Series] = field(default_factory=dict)
    regs: list[tuple[str, Path]] = field(default_factory=list)  # with when each was made
    contoured: set[str] = field(default_factory=set)  # the series that structure sets refer to
    left_out: dict[str, str] = field(default_factory=dict)


def index_tree(root: Path, progress: Progress) -> Index:
    index, total = Index(), sum(1 for _ in readable_files(root))

    def unreadable(error: OSError) -> None:
        index.left_out[error.filename] = "a folder that cannot be read"

    for done, path in enumerate(walk_files(root, unreadable), 1):
        name = path.relative_to(root).as_posix()
        try:
            if path.suffix.lower() == ".zip":
                index.left_out[name] = "a zip inside the folder; unpack it"
            elif is_dicom(path):
                _add(index, path, name, read_header(path))
        except (InputError, OSError, *MALFORMED):
            index.left_out[name] = "a damaged or unreadable file"
        progress("Finding cases", done, total)
    return index


def _add(index: Index, path: Path, name: str, header: Dataset) -> None:
    def text(*keywords: str) -> list[str]:
        return [str(header.get(keyword) or "").strip() for keyword in keywords]

    kind = sop_class(header)
    if kind == uid.SpatialRegistrationStorage:
        index.regs.append(("".join(text("ContentDate", "ContentTime")), path))
    elif kind == uid.RTStructureSetStorage:
        for frame in header.get("ReferencedFrameOfReferenceSequence") or ():
            for study in frame.get("RTReferencedStudySequence") or ():
                index.contoured |= {
                    each.get("SeriesInstanceUID") for each in study.get("RTReferencedSeriesSequence") or ()
                }
    elif kind in CT_CLASSES and "LOCALIZER" not in (value(header, "ImageType") or ()):
        patient, frame, series_uid = text("PatientID", "FrameOfReferenceUID", "SeriesInstanceUID")
        # Anonymisers blank UIDs, or give many patients the same one.
        label = f"{patient} {series_uid or [name.rpartition('/')[0], *text('SeriesNumber')]}".strip()
        if label not in index.series:
            model, description, software, history = text(
                "ManufacturerModelName", "SeriesDescription", "SoftwareVersions", "DerivationDescription"
            )
            folder = name.rpartition("/")[0].rpartition("/")[2]
            named_cbct = folder.lower().startswith("cbct") and not model  # the folder may hold the planning CT too
            is_cbct = bool(CBCT.search(f"{model} {description}")) or named_cbct or "Simulated CBCT" in history
            is_derived = software.startswith(SOFTWARE) and bool(re.search("Synthetic CT|Registered", history))
            date = next(filter(None, text("SeriesDate", "AcquisitionDate", "StudyDate")), "")
            instance = str(value(header, "SOPInstanceUID") or "")
            index.series[label] = Series(label, patient, frame, date, is_cbct, is_derived, instance)
        series = index.series[label]
        series.files += os.fsencode(name) + b"\0"
        series.slices += int(value(header, "NumberOfFrames") or 1)
        series.size += path.stat().st_size
