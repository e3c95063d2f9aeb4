"""From a clinic's exports to training data."""

from __future__ import annotations

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cbct2ct.progress import Progress, silent

if TYPE_CHECKING:
    from cbct2ct.dataset.preparation import Preparation
    from cbct2ct.dataset.store import Dataset


def prepare(
    cases: str | Path,
    output: str | Path,
    *,
    key: str | Path | None = None,
    workers: int | None = None,
    list_only: bool = False,
    progress: Progress = silent,
    say: Callable[[str], None] = lambda text: None,
    **settings: Any,
) -> Preparation:
    """Makes, resumes or extends the dataset in `output`. `say` is told what was found before the work starts.

    `settings` are those of `cbct2ct.dataset.settings.Settings`; any left out stay as the dataset has them.
    """
    from cbct2ct.dataset.preparation import run_preparation
    from cbct2ct.io.paths import user_path

    paths = user_path(cases), user_path(output), user_path(key) if key else None
    return run_preparation(*paths, settings, workers, list_only, progress, say)


def review(dataset: str | Path, *, exclude: Collection[str] = (), include: Collection[str] = ()) -> Dataset:
    """Leaves cases out of training, or takes them back in, and renews the review page."""
    from cbct2ct.dataset.review_page import publish
    from cbct2ct.dataset.store import open_dataset
    from cbct2ct.io.lock import held

    opened = open_dataset(dataset)
    if not exclude and not include:
        return opened
    with held(opened.folder):
        return publish(open_dataset(dataset).with_exclusions(exclude, include))
