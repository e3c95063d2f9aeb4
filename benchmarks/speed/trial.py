"""Times one job at one size, in a process of its own, so that its peak memory is its own too."""

import json
import os
import shutil
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path
from statistics import median

from benchmarks.speed.case import Case

RUNS, ENOUGH_SECONDS = 5, 2.5
SHORTEST_SECONDS = 0.2  # quicker work is repeated until it has taken this long


def run_trial(job: str, case: Case, python: str) -> dict[str, float]:
    """`job` is "file.function", and any further arguments after spaces. Memory is as Linux reports it."""
    words = [python, "-m", "benchmarks.speed.trial", case.work, case.size, *job.split()]
    child = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
    printed = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), job)
    return json.loads(printed.splitlines()[-1]) | {"megabytes": usage.ru_maxrss / 1024}


def time_job(case: Case, job: str, *arguments: str) -> dict[str, float]:
    file, _, function = job.rpartition(".")
    work = getattr(import_module(f"benchmarks.speed.{file}"), function)(case, *arguments)
    seconds, cpu_seconds = [], []
    while sum(seconds) < (ENOUGH_SECONDS if len(seconds) < RUNS else SHORTEST_SECONDS):
        shutil.rmtree(case.outputs, ignore_errors=True)
        case.outputs.mkdir()
        started, used = time.perf_counter(), _cpu_seconds()
        work()
        seconds.append(time.perf_counter() - started)
        cpu_seconds.append(_cpu_seconds() - used)
    return {"seconds": median(seconds), "cpu_seconds": median(cpu_seconds), "runs": len(seconds)}


def _cpu_seconds() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


if __name__ == "__main__":
    print(json.dumps(time_job(Case(Path(sys.argv[1]), sys.argv[2]), *sys.argv[3:])))
