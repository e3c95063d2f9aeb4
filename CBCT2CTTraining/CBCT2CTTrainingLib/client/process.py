"""A process that outlives Slicer, and that a later Slicer can find and stop.

It lives as long as it holds its log open. Its id alone proves nothing, since the system gives ids out again.
"""

import json
import platform
import sys
from dataclasses import dataclass
from pathlib import Path

from CBCT2CTLib.client.child import Command, kill_tree, spawn

from cbct2ct.errors import OutputError, TrainingError
from cbct2ct.io.atomic import write_file

if sys.platform != "win32":
    import fcntl

SHARING_VIOLATION = 32


@dataclass(frozen=True)
class Detached:
    log: Path
    record: Path

    def start(self, command: Command, environment: dict[str, str]) -> None:
        with self.log.open("wb") as output:
            if sys.platform != "win32":
                fcntl.flock(output, fcntl.LOCK_EX | fcntl.LOCK_NB)  # it inherits the lock with the file
            pid = spawn(command, output, environment).pid
        try:
            write_file(self.record, json.dumps({"computer": platform.node(), "pid": pid}).encode())
        except OutputError:
            kill_tree(pid)  # nobody could stop it later
            raise

    @property
    def alive(self) -> bool:
        if not self.log.exists():
            return False
        if sys.platform == "win32":
            try:
                self.log.rename(self.log)
            except PermissionError as error:
                return error.winerror == SHARING_VIOLATION  # and not a folder that is closed to us
        else:
            with self.log.open("rb") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return True
        return False

    def stop(self) -> None:
        if not self.alive:
            return
        started = json.loads(self.record.read_bytes())
        if started["computer"] != platform.node():
            raise TrainingError(f"This run is going on at another computer, {started['computer']}. Stop it there.")
        kill_tree(started["pid"])
