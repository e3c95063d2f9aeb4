"""The pipeline: generate; guide and complete, with a planning CT; check."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cbct2ct.progress import Progress, silent

if TYPE_CHECKING:
    import SimpleITK as sitk

    from cbct2ct.convert.ledger import Fraction
    from cbct2ct.convert.result import Conversion
    from cbct2ct.image.scan import Scan
    from cbct2ct.io import DeviceIdentity
    from cbct2ct.model.runner import Runner

FRAMES = ("planning", "cbct")
FORMATS = ("dicom", "nii.gz", "nrrd", "mha")


def convert(
    cbct: str | Path | sitk.Image | Scan,
    output: str | Path | None = None,
    *,
    model: str | Path | Runner | None = None,
    device: str = "auto",
    series: str | None = None,
    planning_ct: str | Path | sitk.Image | Scan | None = None,
    planning_series: str | None = None,
    reg: str | Path | None = None,
    aligned: bool | None = None,
    frame: str | None = None,
    network: bool = True,
    uncertainty: bool = False,
    equipment: DeviceIdentity | None = None,
    progress: Progress = silent,
    **writing: Any,
) -> Conversion:
    """The synthetic CT: `.image` is a SimpleITK image, `.provenance` holds the checks, `.sources` the label map.

    It lies on the CBCT's grid; with `planning_ct`, on that one's, unless `frame` is "cbct". `reg` is the fraction's
    DICOM REG; `aligned` says whether the scans' coordinates are already the treated position.
    It is also written to `output`, if given, as from `equipment`; `writing` holds other keywords of `write_scan`.
    """
    from cbct2ct.convert.pipeline import convert_scan
    from cbct2ct.convert.planning import Planning
    from cbct2ct.io import check_destination, read_scan

    if output is not None:
        inputs = (cbct, planning_ct, reg, model, writing.get("structures"))
        check_destination(output, inputs=inputs, overwrite=writing.get("overwrite", False))
    elif writing:
        raise TypeError(f"Unexpected without an output: {', '.join(writing)}")
    progress("Reading", 0, 1)
    planning = Planning.read(planning_ct, planning_series, reg, aligned, frame)
    runner = _runner(model, device) if network else None
    sct = convert_scan(read_scan(cbct, series), runner, planning, uncertainty, progress)
    if output is not None:
        progress("Writing", 0, 1)
        sct.write(output, planning_ct, **writing, **({"device": equipment} if equipment else {}))
    return sct


def convert_course(
    export: str | Path,
    output: str | Path,
    *,
    model: str | Path | Runner | None = None,
    device: str = "auto",
    frame: str | None = None,
    network: bool = True,
    format: str = "dicom",
    equipment: DeviceIdentity | None = None,
    progress: Progress = silent,
    on_fraction: Callable[[Fraction], None] = lambda fraction: None,
    **writing: Any,
) -> list[Fraction]:
    """Converts every CBCT in one patient's export into the folder `output`, with `summary.csv`. It resumes."""
    from cbct2ct.convert.course import Settings, run_course
    from cbct2ct.io.paths import user_path

    writing |= {"device": equipment} if equipment else {}
    settings = Settings(_runner(model, device) if network else None, frame, format, writing)
    return run_course(user_path(export), user_path(output), settings, progress, on_fraction)


def _runner(model: str | Path | Runner | None, device: str) -> Runner:
    from cbct2ct.model.file import load_model
    from cbct2ct.model.runner import Runner

    return model if isinstance(model, Runner) else Runner(load_model(model), device)
