"""Finds a plan, a dose or a structure set in a file, a folder or a zip."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pydicom import Dataset

from cbct2ct.errors import InputError
from cbct2ct.io.archive import unpacked
from cbct2ct.io.dicom.header import MALFORMED, is_dicom, read_header, value, whole
from cbct2ct.io.faults import reading
from cbct2ct.io.paths import user_path
from cbct2ct.io.walk import files_at

Parsed = TypeVar("Parsed")


def read_objects(source: str | Path, modality: str, parse: Callable[[list[Dataset]], Parsed]) -> Parsed:
    """`parse` gets every object of the modality, while their files still exist."""
    path = user_path(source)
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        # pydicom warns of every invalid value, and quotes it: it may be the patient's name.
        with warnings.catch_warnings(action="ignore"), reading(path), unpacked(path) as place:
            headers = map(read_header, filter(is_dicom, files_at(place)))
            found = [whole(header) for header in headers if value(header, "Modality") == modality]
            if not found:
                raise InputError(f"{path.name} holds no {modality}. Export one from the planning system, and give it.")
            return parse(found)
    except MALFORMED as error:
        raise InputError(f"The {modality} in {path.name} is incomplete or damaged. Export it again.") from error


def only(objects: list[Dataset]) -> Dataset:
    if len(objects) > 1:
        raise InputError(f"The input holds {len(objects)} {objects[0].Modality} objects. Give the file of one.")
    return objects[0]
