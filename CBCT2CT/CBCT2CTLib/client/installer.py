"""Installs what the engine needs and Slicer lacks, where only our child process sees it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cbct2ct.errors import Cbct2CtError, DeviceError
from cbct2ct.io.atomic import atomic_folder
from cbct2ct.io.scratch import scratch_folder
from cbct2ct.io.windows import remove_tree
from CBCT2CTLib.client.builds import CPU, GPU_BUILDS, Build, gpu_build
from CBCT2CTLib.client.child import Child, ChildFailed, Command
from CBCT2CTLib.client.engine import Engine
from CBCT2CTLib.client.runner import Task


@dataclass(frozen=True)
class Installer:
    """Each build has a folder of its own, because the CPU and GPU packages break each other."""

    python: Path
    folder: Path

    def has(self, build: Build) -> bool:
        """False also when an update of the extension has changed the build's list."""
        installed = self.folder / build.name / build.requirements.name
        return installed.is_file() and installed.read_text() == build.requirements.read_text()

    def installed_gpu_build(self) -> Build | None:
        return next(filter(self.has, GPU_BUILDS), None)

    def engine(self, device: str = "cpu") -> Engine:
        gpu = None if device == "cpu" else self.installed_gpu_build()
        if device == "cuda" and not gpu:
            raise DeviceError("The GPU is not set up. Choose another device, or click Install under Set-up.")
        return self.engine_of(gpu or CPU)

    def engine_of(self, build: Build) -> Engine:
        return Engine(self.python, self.folder / build.name)

    def install(self, wheels: Path | None = None) -> Task[str]:
        """From PyPI, or from a folder of wheels alone. Gives the outcome in words; a GPU fault is not an error."""
        yield from self._install(CPU, wheels)
        try:
            build = gpu_build()
            yield from self._install(build, wheels)
        except Cbct2CtError as error:
            if not self.installed_gpu_build():
                return f"Conversion will run on the CPU. The GPU was not set up. {error}"
            return f"The earlier GPU set-up is kept, since the new one failed. {error}"
        for other in GPU_BUILDS:
            if other != build:
                remove_tree(self.folder / other.name)
        return "Conversion will run on the GPU."

    @contextmanager
    def staged(self, build: Build) -> Iterator[Engine]:
        """Its packages take their place only if the block ends without an error."""
        with atomic_folder(self.folder / build.name) as packages:
            yield Engine(self.python, packages)
            shutil.copy(build.requirements, packages)

    def pip(self, build: Build, into: Engine, stage: str, wheels: Path | None, options: Command) -> Task[None]:
        pip: list[str | Path] = [self.python, "-m", "pip", "install", "--only-binary=:all:", "--quiet", *options]
        pip += ["--disable-pip-version-check", "--no-input", f"--target={into.packages}", "-r", build.requirements]
        if wheels:
            pip += ["--no-index", "--find-links", wheels]
        with scratch_folder() as work:
            child = Child(pip, stage, work / "log.txt")
            yield child
            try:
                child.result()
            except ChildFailed as error:
                remedy = (
                    "Check that the folder has every wheel for this system and Slicer's Python."
                    if wheels
                    else "Without internet access, use a folder of wheels under Set-up."
                )
                raise ChildFailed(f"{error}\n{remedy}") from error

    def _install(self, build: Build, wheels: Path | None) -> Task[None]:
        device = "cpu" if build == CPU else "cuda"
        with self.staged(build) as engine:
            # --target ignores what Slicer has, so without --no-deps pip would bring a second numpy.
            yield from self.pip(build, engine, f"Installing ONNX Runtime ({build.name})", wheels, ["--no-deps"])
            report = yield from engine.run("Testing", "doctor", "--json", "--device", device)
            if report["device"] != device:
                raise DeviceError(report["device_note"])
