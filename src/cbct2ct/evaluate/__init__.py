"""Measurements that compare scans. Slicer imports `profile` and `roi`, so nothing heavy is imported here.

Each function gives a result with `.verdict`, `.passed`, `.findings`, `.text()` and `.record()`, and writes a page with
a CSV and a JSON beside it if `report` names one. `options` are fields of `Case` and of `Settings`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cbct2ct.evaluate.case import Case, Settings, split_options
from cbct2ct.progress import Progress, silent

if TYPE_CHECKING:
    from cbct2ct.evaluate.case import Source
    from cbct2ct.evaluate.constancy import Constancy
    from cbct2ct.evaluate.evaluation import Evaluation
    from cbct2ct.evaluate.study import Study


def evaluate(
    image: Source,
    reference: Source,
    *,
    report: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Evaluation:
    """An image against a reference CT; `.mae` is its mean absolute error."""
    from cbct2ct.evaluate.pipeline import Evaluator
    from cbct2ct.evaluate.report.case_page import case_page
    from cbct2ct.evaluate.report.files import check_report, write_report

    inputs, settings = split_options(options)
    case = Case(image, reference, **inputs)
    if report is not None:
        check_report(report, [*case.files, *settings.files], overwrite)
    result = Evaluator(settings, for_report=report is not None)(case, progress)
    if report is not None:
        write_report(report, result, case_page(result), overwrite)
    return result


def evaluate_cohort(
    cases: str | Path | Sequence[Case],
    *,
    report: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Study:
    """Every case of a CSV, or of a list. A case that cannot be evaluated is named in `.errors`, and fails the study."""
    from cbct2ct.evaluate.run_study import run_study

    sources = [cases] if isinstance(cases, str | Path) else cases
    return run_study(sources, *split_options(options), report, overwrite, progress, trend=False)


def evaluate_trend(
    fractions: str | Path | Sequence[Source | Case],
    *,
    report: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Study:
    """One patient's sCTs, or a CSV of them, against the planning CT (`reference`), which is never deformed unasked."""
    from cbct2ct.evaluate.run_study import run_study

    sources = [fractions] if isinstance(fractions, str | Path) else fractions
    inputs, settings = split_options({"register": "auto-rigid", **options})
    return run_study(sources, inputs, settings, report, overwrite, progress, trend=True)


def check_constancy(
    cbct: Source,
    accepted: Source,
    *,
    tolerances: Mapping[str, float] | None = None,
    report: str | Path | None = None,
    overwrite: bool = False,
    progress: Progress = silent,
    **converting: Any,
) -> Constancy:
    """Converts the CBCT again, with the keywords of `cbct2ct.convert`, and compares that with the accepted sCT."""
    from cbct2ct.evaluate.constancy import convert_again
    from cbct2ct.evaluate.report.files import check_report, write_report

    if report is not None:
        check_report(report, [cbct, accepted, *converting.values()], overwrite)
    result = convert_again(cbct, accepted, tolerances or {}, progress, converting)
    if report is not None:
        write_report(report, result, result.page(), overwrite)
    return result


__all__ = ["Case", "Settings", "check_constancy", "evaluate", "evaluate_cohort", "evaluate_trend"]
