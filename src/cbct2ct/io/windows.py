"""Where files behave differently on Windows. Elsewhere each of these changes nothing."""

import locale
import re
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

ON_WINDOWS = sys.platform == "win32"
IN_USE = (5, 32, 33)  # access denied, sharing violation, lock violation
WAITS_S = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0, 1.0)
LONGEST_PATH = 259
RESERVED = re.compile(r'(?i)^(con|prn|aux|nul|com[1-9]|lpt[1-9]) *(\.|$)|[<>:"|?*]|[^.]\.+$| $')


def is_in_use(error: OSError) -> bool:
    return getattr(error, "winerror", None) in IN_USE


def patiently(change: Callable[[], object]) -> None:
    """An open file cannot be renamed or deleted, and virus scanners and indexers open each new one for a moment."""
    for seconds in WAITS_S:
        try:
            change()
            return
        except OSError as error:
            if not is_in_use(error):
                raise
        time.sleep(seconds)
    change()


def remove_tree(folder: Path) -> None:
    """Never raises: what cannot be deleted is left."""
    name = str(folder.absolute())
    if ON_WINDOWS and not name.startswith("\\\\"):
        name = f"\\\\?\\{name}"  # lifts the limit on a path's length, which torch's files pass
    with suppress(OSError):
        patiently(lambda: shutil.rmtree(name))


def reserved_name(path: Path) -> str | None:
    """Windows takes such a name for a device or a hidden stream, or drops its end, and may report no error."""
    return next(filter(RESERVED.search, path.parts[bool(path.anchor) :]), None) if ON_WINDOWS else None


def is_too_long(error: OSError) -> bool:
    return ON_WINDOWS and max(len(str(error.filename)), len(str(error.filename2))) > LONGEST_PATH - 12  # a folder's


@cache
def give_c_libraries_utf8() -> None:
    """SimpleITK passes names on as UTF-8, which the C runtime would take for the computer's old code page."""
    if ON_WINDOWS:
        locale.setlocale(locale.LC_CTYPE, ".UTF-8")
