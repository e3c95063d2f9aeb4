"""Windows' shells pass a * on to the command, where the others expand it."""

import glob
from pathlib import Path


def expanded(paths: list[Path]) -> list[Path]:
    """A name that exists, or that matches nothing, stays as it is."""

    def matches(path: Path) -> list[Path]:
        if "*" not in str(path) or path.exists():
            return [path]
        pattern = "*".join(map(glob.escape, str(path).split("*")))
        return sorted(map(Path, glob.glob(pattern))) or [path]  # noqa: PTH207

    return [match for path in paths for match in matches(path)]
