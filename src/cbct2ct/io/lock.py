"""Keeps a second job off an output. The system lets go of a lock however its process ends.

It is our own, since this also runs in Slicer's Python, which has no library for it.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cbct2ct.errors import OutputInUse
from cbct2ct.io.faults import writing


@contextmanager
def held(folder: Path, lock: str = ".cbct2ct.lock") -> Iterator[None]:
    """For a job that fills a folder bit by bit. If it made the folder and leaves it empty, the folder goes too."""
    is_new = not folder.exists()
    try:
        with ExitStack() as stack:
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(folder / lock, folder))
            yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _in_use(output: Path) -> OutputInUse:
    return OutputInUse(f"Another job is writing {output}. Wait for it, or choose another output.")


if sys.platform == "win32":

    @contextmanager
    def locked(lock: Path, output: Path) -> Iterator[bool]:
        """An open file cannot be deleted, so one that can is a dead job's."""
        with suppress(OSError):
            lock.unlink()
        try:
            descriptor = os.open(lock, os.O_CREAT | os.O_EXCL | os.O_WRONLY)
        except FileExistsError as error:
            raise _in_use(output) from error
        try:
            yield True
        finally:
            os.close(descriptor)
            with suppress(OSError):
                lock.unlink()

else:
    import fcntl

    @contextmanager
    def locked(lock: Path, output: Path) -> Iterator[bool]:
        """Yields False on a file system that has no locks, as some network ones have not."""
        with lock.open("ab") as file:
            has_locks = True
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not os.path.samestat(os.fstat(file.fileno()), lock.stat()):
                    raise _in_use(output)  # a job has just ended, and a third has made the file anew
            except (BlockingIOError, FileNotFoundError) as error:
                raise _in_use(output) from error
            except OSError:
                has_locks = False
            try:
                yield has_locks
            finally:
                with suppress(OSError):
                    lock.unlink()
