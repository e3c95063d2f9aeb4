"""Which build of ONNX Runtime suits this computer."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cbct2ct.errors import DeviceError
from CBCT2CTLib.client.child import NO_WINDOW

REQUIREMENTS = Path(__file__).resolve().parents[2] / "Resources" / "Requirements"


@dataclass(frozen=True)
class Build:
    name: str
    least_driver: int = 0
    least_compute_capability: float = 0

    @property
    def requirements(self) -> Path:
        return REQUIREMENTS / f"{self.name}.txt"


CPU = Build("cpu")
GPU_BUILDS = (Build("cuda13", 580, 7.5), Build("cuda12", 528, 6.0))  # newest first


def gpu_build() -> Build:
    """Raises DeviceError, saying why, if none suits."""
    tool = shutil.which("nvidia-smi")
    if not tool:
        raise DeviceError("No NVIDIA driver was found.")
    query = [tool, "--query-gpu=driver_version,compute_cap", "--format=csv,noheader"]
    try:
        answer = subprocess.run(
            query, capture_output=True, errors="replace", timeout=10, creationflags=NO_WINDOW
        ).stdout
    except subprocess.TimeoutExpired as error:
        raise DeviceError("The NVIDIA driver does not answer. Restart the computer.") from error
    card = re.match(r"(\d+)[\d.]*, (\d+\.\d+)", answer)
    if not card:
        raise DeviceError(f"The NVIDIA driver is too old or not working; update it. It says: {answer.strip()}")
    driver, capability = int(card[1]), float(card[2])
    for build in GPU_BUILDS:
        if driver >= build.least_driver and capability >= build.least_compute_capability:
            return build
    oldest = GPU_BUILDS[-1]
    raise DeviceError(
        f"The GPU has driver {driver} and compute capability {capability}; "
        f"it needs at least driver {oldest.least_driver} and capability {oldest.least_compute_capability}."
    )
