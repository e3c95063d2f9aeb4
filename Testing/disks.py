"""Faults that the system can be made to have, without being its administrator."""

import os
import sys
from contextlib import contextmanager

import pytest

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits and signals")


@contextmanager
def files_limited_to(size_bytes):
    """A write past the limit fails as one to a full disk does."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def link(path, target):
    try:
        path.symlink_to(target, target_is_directory=target.is_dir())
    except OSError:
        pytest.skip("this user may not make links")
    if not os.path.lexists(path):
        pytest.skip("this system makes no links")


def contents(folder):
    """Hidden files too."""
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
