"""From tables to a job."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.files import Location, Url
from hsicscreen.nulls.adjust import inflation
from hsicscreen.run.budget import cut_into_blocks, sets_in_a_block
from hsicscreen.run.genome import Genome
from hsicscreen.run.job import VALUES_READ, Job
from hsicscreen.settings import Settings
from hsicscreen.statistic.design import Design, example_variables, spaced
from hsicscreen.statistic.footprint import Footprint, footprint, with_sets
from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.recipe import Recipe
from hsicscreen.statistic.schedules import widest_spacing, without_copies
from hsicscreen.store.scratch import Scratch
from hsicscreen.tables import Study, ingest
from hsicscreen.tables.formats import files_of, resolve_path
from hsicscreen.tables.kinds import IN_A_SET, SET
from hsicscreen.tables.names import listed
from hsicscreen.tables.sharing import Readers
from hsicscreen.tables.table import unreadable
from hsicscreen.tables.windows import along_chromosomes, windows_of

#: Memory is foreseen from one variable for every so many values, up to this many variables. Where
#: each has that many values, all are surveyed: one long variable can fill memory alone.
_SURVEYED, _LONG = 32, 10_000


@dataclass(frozen=True)
class Ingested:
    """The tables, once they are read."""

    study: Study
    design: Design
    recipe: Recipe
    footprint: Footprint
    genome: Genome

    def start(self, settings: Settings, scratch: Scratch) -> Job:
        study, kept = self.study, _kept(self.study)
        sides = [study.n_left, len(kept) - study.n_left] if study.n_left else [len(kept)]
        design, widths = self.genome.design[: len(kept)], study.sets.widths if study.sets else None
        pairs = cut_into_blocks(study.n_samples, sides, self.recipe, settings, design, widths)
        if study.sets and not (pairs := pairs.without_sharing(study.sets.members)).n_pairs:
            raise InputError("There is no pair to test: every two of these sets share a member.")
        windows = np.empty((len(kept), 0))
        if settings.cis is not None:
            pairs = pairs.within(windows := windows_of(kept, settings.cis))
        job = Job(
            scratch=scratch,
            settings=settings,
            pairs=pairs,
            recipe=self.recipe,
            values=study.values,
            categorical=np.array(kept["kind"] == "categorical"),
            sets=study.sets,
            windows=windows,
            n_samples=study.n_samples,
            footprint=self.footprint,
            n_tests=pairs.n_pairs,
            design=self.design,
            relations=study.relations,
            origins=_origins(kept),
            genome=self.genome,
        )
        job.prepare(kept["name"].tolist())
        return job


def read_tables(
    table: Any, settings: Settings, scratch: Scratch, readers: Readers | None = None
) -> Ingested:
    study = ingest(table, settings, scratch.new_values_folder(), readers)
    if settings.cis is not None:
        study = along_chromosomes(study, settings.cis)
    study, observed = _as_observed(study)
    n, kept = study.n_samples, _kept(study)
    examples = None
    if study.covariates is not None:
        chosen = example_variables(len(kept), n)
        examples = np.vstack([study.values.read(k, k + 1) for k in chosen])
    relations = study.relations
    members = study.variables[study.variables["left_out"] == IN_A_SET] if study.sets else None
    genome = Genome.of(kept, study.n_left, relations, members)
    design = relations.design(
        n, study.strata, study.covariates, study.covariate_is_categorical, examples
    )
    study = replace(study, notes=(*study.notes, *design.notes, *genome.notes))
    recipe = Recipe(
        Kernel.of_estimates(settings.kernel, settings.bandwidth, settings.ranks),
        multiscale=settings.kernel == "multiscale",
        exact=settings.exact,
        exact_test=settings.exact and settings.null != "pooled",
        least_observed=float(observed.min() / n),
        adjusts=design.adjusts or relations.are_any or bool(genome.design.any()),
        has_subjects=relations.subject is not None,
    )
    categorical = np.array(kept["kind"] == "categorical")
    some = min(_SURVEYED, math.ceil(n * len(kept) / _LONG))
    surveyed = spaced(len(kept), len(kept) if n >= _LONG else some)
    variables = ((study.values.read(k, k + 1)[0], categorical[k]) for k in surveyed)
    sizes = footprint(variables, recipe, design)
    if study.sets:
        widths = study.sets.widths
        sizes = with_sets(sizes, widths, n, sets_in_a_block(n, widths, recipe), recipe)
    return Ingested(study, design, recipe, sizes, genome)


def _as_observed(study: Study) -> tuple[Study, np.ndarray]:
    """A study that allows for how seldom its series are observed; each kept variable's samples."""
    kept, series = _kept(study), study.relations.in_time(np.arange(study.n_samples))
    given, step = kept["n"].to_numpy(int), max(1, VALUES_READ // study.n_samples)
    if series is None:
        return study, given
    fresh, spacing = np.empty_like(given), 1
    for k in range(0, len(kept), step):
        seen = ~np.isnan(without_copies(study.values.read(k, min(k + step, len(kept))), series))
        fresh[k : k + step], spacing = seen.sum(axis=1), max(spacing, widest_spacing(seen, series))
    is_carried = (fresh < given) & (kept["kind"] != SET).to_numpy(bool)
    note = (
        "Variables that change only on a schedule count once in each period, and as missing in"
        f" between: {listed(kept['name'].to_numpy()[is_carried])}."
    )
    notes = (*study.notes, note) if is_carried.any() else study.notes
    study = replace(study, relations=replace(study.relations, spacing=spacing), notes=notes)
    return study, np.where(is_carried, fresh, given)


class Stamp(NamedTuple):
    """What the system changes if a file changes."""

    size: int
    version: object


def input_files(tables: dict[str, Any]) -> dict[Location, Stamp]:
    stamps: dict[Location, Stamp] = {}
    for path in (table for table in tables.values() if isinstance(table, Location)):
        with unreadable(str(path)):
            stamps |= {file: _stamp(file) for file in files_of(resolve_path(path))}
    return stamps


def _stamp(file: Location) -> Stamp:
    if isinstance(file, Url):
        return Stamp((found := file.looked_up()).size(), found.version())
    status = file.stat()
    return Stamp(status.st_size, (status.st_ino, status.st_mtime_ns, status.st_ctime_ns))


def resamples_warnings(job: Job) -> list[str]:
    settings, tests = job.settings, job.n_tests
    needed = math.ceil(tests * inflation(tests, settings.adjust) / settings.alpha) - 1
    if job.is_pooled or settings.resamples >= needed:
        return []
    return [
        f"With {settings.resamples:,} resamples no p-value is below 1/{settings.resamples + 1:,},"
        f" so among {tests:,} tests a lone dependent pair cannot be found: at least"
        f" {math.ceil((needed + 1) / (settings.resamples + 1)):,} must reach that together."
        f" Use --resamples {needed}, or --null pooled."
    ]


def _origins(kept: Any) -> np.ndarray | None:
    if "gaps_of" not in kept:
        return None
    return kept["gaps_of"].fillna(kept["name"]).factorize()[0].astype(np.int32)


def _kept(study: Study) -> Any:
    """The rows of `study.variables` that are screened."""
    return study.variables[study.variables["left_out"].isna()]
