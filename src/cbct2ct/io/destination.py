"""Whether a result may be written to a path."""

import os
from collections.abc import Iterable
from pathlib import Path

from cbct2ct.errors import OutputError
from cbct2ct.io.atomic import PARTIAL
from cbct2ct.io.faults import reading, writing
from cbct2ct.io.itk import itk_name
from cbct2ct.io.paths import IMAGE_SUFFIXES, detached_voxels, files_of, is_image_file, user_path
from cbct2ct.io.walk import files_at
from cbct2ct.io.windows import reserved_name

# What a file browser leaves in a folder that was only looked at.
BROWSER_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


def check_destination(destination: str | Path, *, inputs: Iterable[object] = (), overwrite: bool = False) -> None:
    """Raises OutputError unless `write_scan` could write there. Inputs that are not paths are ignored."""
    path = user_path(destination)
    check_writable(path)
    with writing(path):
        for source in inputs:
            if isinstance(source, str | Path):
                _check_apart(files_of(path), user_path(source))
        check_replaceable(path, overwrite)


def check_writable(path: Path) -> None:
    """By trying, since permissions do not tell on Windows or a network drive."""
    if name := reserved_name(path):
        raise OutputError(f"Windows does not allow the name {name}. Choose another output.")
    with writing(path):
        nearest = next(filter(Path.exists, path.resolve().parents), path)
        probe = nearest / f"{PARTIAL}{os.urandom(4).hex()}"
        probe.mkdir()
        probe.rmdir()


def check_replaceable(path: Path, overwrite: bool) -> None:
    if is_image_file(path):
        _check_files(files_of(path), overwrite)
    else:
        _check_folder(path, overwrite)


def own_entries(folder: Path) -> list[Path]:
    """What somebody put in a folder on purpose."""
    return [entry for entry in folder.glob("[!.]*") if entry.name not in BROWSER_FILES]


def _check_apart(outputs: list[Path], source: Path) -> None:
    if not source.exists():
        return
    holders = [source, *source.resolve().parents, *filter(Path.exists, detached_voxels(source))]
    for output in filter(Path.exists, outputs):
        if any(output.samefile(holder) for holder in holders):
            raise OutputError(f"The output {output} is, or holds, an input. Choose another output.")
    if outputs[0].exists() and source.is_dir() and _is_read_from(source, outputs[0]):
        raise OutputError(f"The output {outputs[0]} is a scan in the input folder. Choose an output outside it.")


def _is_read_from(folder: Path, output: Path) -> bool:
    from cbct2ct.io.dicom.header import is_dicom

    with reading(folder):
        files, real = files_at(folder), output.resolve()
        is_inside = any(file.resolve().is_relative_to(real) for file in files)
        return is_inside and (output.is_dir() or not any(map(is_dicom, files)))  # DICOM comes before an image file


def _check_files(outputs: list[Path], overwrite: bool) -> None:
    if not outputs[0].name.endswith(IMAGE_SUFFIXES):
        raise OutputError(f"Write the suffix of {outputs[0].name} in lower case: other programs need it so.")
    itk_name(outputs[0].absolute())
    if "%" in {".nhdr": outputs[0].name, ".mhd": str(outputs[0].resolve())}.get(outputs[0].suffix, ""):
        raise OutputError(f"The format of {outputs[0]} takes a % for a pattern of files. Choose .nrrd or .mha.")
    for output in filter(Path.exists, outputs):
        if not output.is_file():
            raise OutputError(f"{output} is a folder, but its name is an image file's. Choose another output.")
        _check_overwrite(output, overwrite)


def _check_folder(path: Path, overwrite: bool) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise OutputError(f"{path} is a file, and a DICOM series needs a folder. Choose another output.")
    if path.samefile(Path.cwd()):
        raise OutputError("The output cannot be the current folder. Name a new folder inside it.")
    if contents := [entry for entry in path.iterdir() if not _is_clutter(entry.name)]:
        from cbct2ct.io.dicom.record import is_our_file

        if not all(map(is_our_file, contents)):
            raise OutputError(f"{path} holds files that CBCT2CT did not write, so it is kept. Choose a new folder.")
        _check_overwrite(path, overwrite)


def _is_clutter(name: str) -> bool:
    return name in BROWSER_FILES or name.startswith("._")  # macOS's shadow of each file on a network drive


def _check_overwrite(path: Path, overwrite: bool) -> None:
    if not overwrite:
        raise OutputError(f"{path} already exists. Choose another output, or replace it with --overwrite.")
