"""A whole study: round by round, each run trained and scored once, and the report renewed."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cbct2ct.errors import TrainingError
from cbct2ct.evaluate.measures.protocols import PROTOCOLS
from cbct2ct.evaluate.report.files import write_report
from cbct2ct.evaluate.result import made_now
from cbct2ct.evaluate.verdict import Finding
from cbct2ct.io.atomic import atomic_file
from cbct2ct.model.runner import Runner
from cbct2ct.progress import Progress
from cbct2ct.study.design import Design, Round
from cbct2ct.study.outcome import Outcome, Scored
from cbct2ct.study.scoring import ARRAY_NAMES, Figures, Scorer
from cbct2ct.study.statistics import Sample
from cbct2ct.train.plan import fingerprint
from cbct2ct.train.run import Job
from cbct2ct.train.run_folder import RunFolder

REPORT, SCORES = "study.html", "scores.json"
FORMAT_VERSION = 1  # of the scores; those of another version are measured again


def run_study(design: Design, output: Path, device: str, progress: Progress, say: Callable[[str], None]) -> Outcome:
    job = Job(design.dataset.folder, device=device, progress=progress)
    say(job.where)
    scores: list[Scored] = []
    diverged: list[str] = []
    with RunFolder(output).held():
        for done, round_ in enumerate(design.rounds, 1):
            images = {ARRAY_NAMES[name]: _without_model(design, round_, name, progress) for name in ("cbct", "pct")}
            for name in design.presets:
                say(f"Round {done} of {len(design.rounds)} ({round_}): {name}")
                images[name] = _of_run(design, round_, name, job, output / str(round_) / name)
                diverged += [] if images[name] else [f"{name} in {round_}"]
            for image, by_case in images.items():
                samples = (Sample(str(round_), case.patient, case.id) for case in design.scored(round_))
                scores += [Scored(image, at, by_case[at.case]) for at in samples if by_case]
            outcome = _outcome(design, done, scores, diverged)
            write_report(output / REPORT, outcome, outcome.page())
    return outcome


def _without_model(design: Design, round_: Round, array: str, progress: Progress) -> dict[str, Figures]:
    return _each_case(design, round_, progress, lambda scorer: scorer.of_array(array))


def _of_run(design: Design, round_: Round, name: str, job: Job, folder: Path) -> dict[str, Figures]:
    """Empty if it diverged."""
    settings, path = design.plan(name, round_).settings, folder / SCORES
    cases = [case.id for case in design.scored(round_)]
    made_from = json.dumps([FORMAT_VERSION, asdict(settings), fingerprint(design.dataset), design.protocol, cases])
    if (stored := _stored(path)).get("made_from") == made_from:
        return stored["figures"]
    job.preset, job.changes = design.presets[name], design.changes_for(round_)
    try:
        runner = Runner(job.train(folder), job.device)  # which refuses a run that began with other settings or data
    except TrainingError as error:
        if not str(error).startswith("Training diverged"):
            raise
        figures = {}
    else:
        figures = _each_case(design, round_, job.progress, lambda scorer: scorer.of_model(runner, settings.target))
    with atomic_file(path) as temporary:
        temporary.write_text(json.dumps({"made_from": made_from, "figures": figures}), "utf-8")
    return figures


def _stored(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):  # missing or damaged: the model is scored again
        return {}


def _each_case(
    design: Design, round_: Round, progress: Progress, score: Callable[[Scorer], Figures]
) -> dict[str, Figures]:
    figures, cases = {}, design.scored(round_)
    for case in cases:
        figures[case.id] = score(Scorer(design.dataset, case, design.protocol))
        progress("Scoring", len(figures), len(cases))
    return figures


def _outcome(design: Design, done: int, scores: list[Scored], diverged: list[str]) -> Outcome:
    settings = next(iter(design.settings.values()))
    length = f"{settings.steps} steps" if settings.steps else f"{settings.epochs} epochs"
    who = "The test patients and each round's validation patients" if design.scores_validation else "The test patients"
    notes = [
        f"{done} of {len(design.rounds)} rounds; each run had {length}, with batches of {settings.batch_size}.",
        f"{who} are scored, with no planning CT as input. A patient counts once, however many scans and runs.",
        f"Protocol {design.protocol}: {PROTOCOLS[design.protocol].method}",
    ]
    failures = [Finding("No run diverged", holds=False, remark=f"Left out: {', '.join(diverged)}")] if diverged else []
    provenance = made_now() | {
        "Dataset SHA-256": fingerprint(design.dataset),
        "Rounds": ", ".join(map(str, design.rounds[:done])),
        "Settings changed": ", ".join(design.changes) or "none",
    }
    return Outcome(findings=failures, notes=notes, provenance=provenance, presets=list(design.presets), scores=scores)
