"""The `cbct2ct` command line, run by Slicer's Python with our own packages, or by the user's Python."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cbct2ct.io.scratch import scratch_folder
from CBCT2CTLib import ENGINE_FOLDER
from CBCT2CTLib.client.child import Child, Command
from CBCT2CTLib.client.runner import Task


@dataclass(frozen=True)
class Engine:
    python: Path
    packages: Path | None
    base_environment: Mapping[str, str] | None = None  # by default, Slicer's

    @property
    def environment(self) -> dict[str, str]:
        paths = {"CBCT2CT_PACKAGES": str(self.packages or ""), "CBCT2CT_ENGINE": str(ENGINE_FOLDER)}
        return {**(self.base_environment or os.environ), **paths}

    def command(self, arguments: Command, events: Path) -> Command:
        return [self.python, Path(__file__).with_name("run_engine.py"), *arguments, "--progress", events]

    def run(self, stage: str, *arguments: str | Path) -> Task[dict[str, Any]]:
        """Gives the command's result event. `stage` is shown until the command reports its own."""
        with scratch_folder() as work:
            events = work / "progress.jsonl"
            child = Child(self.command(arguments, events), stage, work / "log.txt", events, self.environment)
            yield child
            return child.result()
