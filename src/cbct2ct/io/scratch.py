"""Temporary folders."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cbct2ct.errors import OutputError
from cbct2ct.io.windows import remove_tree


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Only its owner can read it, and it goes however the block ends: it may hold a patient's scan."""
    try:
        folder = Path(tempfile.mkdtemp(prefix="cbct2ct-"))
    except OSError as error:
        raise no_scratch(error) from error
    try:
        yield folder
    finally:
        remove_tree(folder)


def no_scratch(error: OSError) -> OutputError:
    return OutputError(
        f"Cannot write in the temporary folder: {error.strerror or error}. Make room there, or name another in TMPDIR."
    )
