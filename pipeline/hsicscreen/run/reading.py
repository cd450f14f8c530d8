"""The first stage: read the tables, and work out the design."""

import math
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from hsicscreen.nulls.adjust import penalty
from hsicscreen.run.job import Job, kept
from hsicscreen.settings import Settings
from hsicscreen.statistic.design import Design, make_design
from hsicscreen.tables import ingest
from hsicscreen.tables.formats import files_of, resolve_path
from hsicscreen.tables.study import Study
from hsicscreen.tables.table import unreadable

#: Variables, and values in all, from which the design learns what the covariates do.
_EXAMPLES, _EXAMPLE_VALUES = 200, 10**7


def read_study(table: Any, settings: Settings, directory: Path) -> tuple[Study, Design]:
    """Ingest into a new folder under `directory`."""
    values = directory / f"values-{uuid.uuid4().hex}"  # A task that is run again starts afresh.
    values.mkdir()
    study = ingest(table, settings, values)
    covariates = study.covariates, study.covariate_is_categorical
    examples = None if study.covariates is None else _examples(study)
    return study, make_design(study.n_samples, study.strata, *covariates, examples)


def file_stamps(table: Any) -> list[tuple[int, ...]]:
    """What the system knows of a table's files, which changes if they do."""
    if not isinstance(table, Path):
        return []
    with unreadable(str(table)):
        stats = [file.stat() for file in files_of(resolve_path(table))]
    return [(stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats]


def _examples(study: Study) -> np.ndarray:
    count = len(kept(study))
    most = max(1, min(count, _EXAMPLES, _EXAMPLE_VALUES // study.n_samples))
    return np.vstack(
        [study.values.read(k * count // most, k * count // most + 1) for k in range(most)]
    )


def resamples_warning(job: Job) -> str | None:
    settings, tests = job.settings, job.layout.n_pairs
    needed = math.ceil(tests * penalty(tests, settings.adjust) / settings.alpha) - 1
    if settings.null == "pooled" or settings.resamples >= needed:
        return None
    return (
        f"With {settings.resamples:,} resamples no p-value is below 1/{settings.resamples + 1:,},"
        f" so among {tests:,} tests a lone dependent pair cannot be found: at least"
        f" {math.ceil((needed + 1) / (settings.resamples + 1)):,} must reach that together."
        f" Use --resamples {needed}, or --null pooled."
    )
