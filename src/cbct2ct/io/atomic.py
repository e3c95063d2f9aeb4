"""Outputs that appear whole or not at all, each from one job at a time."""

import errno
import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from cbct2ct.io.faults import writing
from cbct2ct.io.lock import locked
from cbct2ct.io.windows import patiently, remove_tree

PARTIAL = ".cbct2ct-partial-"


def write_file(path: str | Path, content: bytes) -> None:
    with atomic_file(path) as temporary:
        temporary.write_bytes(content)


@contextmanager
def atomic_file(path: str | Path) -> Iterator[Path]:
    """Yields a path of the same name to write to. It replaces `path` when the block ends without an error."""
    path = Path(path).resolve()
    with _staging(path) as staging:
        yield staging / path.name
        patiently(partial((staging / path.name).replace, path))


@contextmanager
def atomic_files(paths: Sequence[Path]) -> Iterator[Path]:
    """For files of one folder that belong together. Yields a folder to write them in; any not written are removed.

    Even after a kill, the first is never found beside others that are not its own.
    """
    paths = [path.parent.resolve() / path.name for path in paths]
    with _staging(paths[0]) as staging:
        yield staging
        _exchange(paths, staging)


@contextmanager
def atomic_folder(path: str | Path) -> Iterator[Path]:
    """Yields an empty folder. It replaces `path`, and all that was in it, when the block ends without an error."""
    path = Path(path).resolve()
    with _staging(path) as staging:
        (staging / path.name).mkdir()
        yield staging / path.name
        if path.is_file():
            raise FileExistsError(errno.EEXIST, "It is a file")
        _exchange([path], staging)


def _exchange(paths: Sequence[Path], staging: Path) -> None:
    """No system renames over a full folder, or several files at once, so the old ones step aside first."""
    moves = [(path, staging / f".old-{number}") for number, path in enumerate(paths)]
    moves += [(staging / path.name, path) for path in reversed(paths)]
    moves = [(source, target) for source, target in moves if os.path.lexists(source)]
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            patiently(partial(source.rename, target))
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                patiently(partial(target.rename, source))
        raise


@contextmanager
def _staging(path: Path) -> Iterator[Path]:
    """Beside the destination, because a rename is atomic only within one file system."""
    mark = PARTIAL + hashlib.sha256(os.fsencode(path.name.casefold())).hexdigest()[:8]
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(path.with_name(mark), path) as alone:
            for left_by_a_kill in path.parent.glob(f"{mark}-*") if alone else ():
                remove_tree(left_by_a_kill)
            # Not mkdtemp: on Windows, files from its private folder stay unreadable to colleagues once they are moved.
            staging = path.with_name(f"{mark}-{os.urandom(2).hex()}")
            staging.mkdir()
            try:
                yield staging
            finally:
                remove_tree(staging)
