"""What a path's name says, and which files belong to it."""

import os
from pathlib import Path

NIFTI_SUFFIXES = (".nii", ".nii.gz")
DETACHED_SUFFIXES = (".nhdr", ".mhd")
IMAGE_SUFFIXES = (".nrrd", ".mha", *NIFTI_SUFFIXES, *DETACHED_SUFFIXES)


def user_path(name: str | Path) -> Path:
    """With ~ expanded. Path's own method raises if the name only starts like a user's folder, as ~scan.nrrd does."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def is_image_file(path: str | Path) -> bool:
    """Whether the name is that of a NRRD, NIfTI or MetaImage file. It need not exist."""
    return Path(path).name.lower().endswith(IMAGE_SUFFIXES)


def provenance_path(path: str | Path) -> Path:
    """The whole name is kept, so that sct.nrrd and sct.nii never share a record."""
    return Path(f"{Path(path)}.json")


def detached_voxels(path: Path) -> list[Path]:
    """The file that is written beside a header-only format."""
    return [path.with_suffix(".raw")] if path.suffix in DETACHED_SUFFIXES else []


def files_of(path: Path) -> list[Path]:
    """All that an output of this name may take up."""
    return [path, provenance_path(path), *detached_voxels(path)] if is_image_file(path) else [path]
