"""From a user's tables to a study."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.tables.design import DesignColumns
from hsicscreen.tables.filters import (
    Summary,
    add_reasons,
    are_kept,
    filtered,
    rare_alleles,
    untestable,
)
from hsicscreen.tables.inputs import Roster, open_inputs
from hsicscreen.tables.kinds import CATEGORICAL, NUMERIC
from hsicscreen.tables.labels import decode
from hsicscreen.tables.names import listed, matching
from hsicscreen.tables.pieces import ValuesWriter, to_dense
from hsicscreen.tables.study import Study
from hsicscreen.tables.variables import Batch


def ingest(table: Any, settings: Settings, directory: Path) -> Study:
    """Read, match and filter the tables, and write the kept variables into `directory`."""
    with TemporaryDirectory(dir=directory, ignore_cleanup_errors=True) as scratch:
        inputs = open_inputs(table, settings, Path(scratch))
        sides, design = inputs.sides, inputs.design
        n_samples = int(design.is_kept.sum())
        writer = ValuesWriter(directory, n_samples)
        listings = [_write(side, design, settings, writer) for side in sides]
    for side, listing in zip(sides, listings, strict=True):
        _check_enough_kept(side, listing, needed=2 if len(sides) == 1 else 1)
    lost = listings[-1].dropna(subset="left_out").itertuples() if sides[-1].is_target else ()
    return Study(
        variables=pd.concat(listings, ignore_index=True),
        values=writer.finish(),
        n_samples=n_samples,
        n_left=int(listings[0].left_out.isna().sum()) if len(sides) == 2 else None,
        strata=design.strata,
        covariates=design.covariates,
        covariate_is_categorical=design.covariate_is_categorical,
        covariate_names=tuple(design.used["used as a covariate"]),
        read_as=inputs.read_as,
        notes=(*inputs.notes, *(f"The target {t.name!r} is left out: {t.left_out}." for t in lost)),
        warnings=inputs.warnings,
    )


def read_variables(table: Any, settings: Settings, names: Sequence[str]) -> pd.DataFrame:
    """The values of some variables among the samples of a run, with categories as labels."""
    columns: dict[str, Any] = {}
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for side in open_inputs(table, settings, Path(scratch)).sides:
            asked = side.where(pd.Index(side.names, dtype=object).isin(names))
            values = (each for batch in side.view.batches(asked.positions) for each in _raw(batch))
            columns.update(zip(asked.names, values, strict=True))
    if absent := [name for name in names if name not in columns]:
        raise InputError(f"The input has no variable named {listed(absent)}.")
    return pd.DataFrame({name: columns[name] for name in names})


def _raw(batch: Batch) -> Iterator[np.ndarray | pd.Categorical]:
    for row, values in enumerate(to_dense(batch.values).astype(np.float64)):
        if batch.kinds[row] == CATEGORICAL:
            yield decode(values, batch.labels[row])
        else:
            yield values


def _write(
    side: Roster, design: DesignColumns, settings: Settings, writer: ValuesWriter
) -> pd.DataFrame:
    """Write the kept variables of a side, and list them all."""
    left_out = _left_out_by_name(side, design, settings)
    if side.is_first and settings.most_variable:
        _keep_most_variable(side, left_out, settings.most_variable, settings)
    kinds, n = np.empty(len(left_out), object), np.empty(len(left_out), np.int64)
    for span, batch, summary in _judge(side, left_out, settings):
        kinds[span], n[span] = batch.kinds, summary.n
        is_kept = are_kept(left_out[span])
        writer.append(batch.values if is_kept.all() else batch.values[np.flatnonzero(is_kept)])
    return pd.DataFrame(
        {
            "name": side.names,
            "source": side.source,
            "position": side.positions,
            "kind": kinds,
            "n": n,
            "left_out": pd.Series(left_out, dtype=object),
        }
    )


def _left_out_by_name(side: Roster, design: DesignColumns, settings: Settings) -> np.ndarray:
    given = side.view.table.names[side.positions]

    def named(patterns: Sequence[str]) -> np.ndarray:
        return matching(side.names, patterns) | matching(given, patterns)

    reasons = {reason: pd.Index(given).isin(names) for reason, names in design.used.items()}
    reasons["excluded"] = named(settings.exclude)
    if side.is_first and settings.include:
        reasons["not included"] = ~named(settings.include)
    left_out = np.full(len(given), None)
    add_reasons(left_out, reasons)
    return left_out


def _judge(
    side: Roster, left_out: np.ndarray, settings: Settings
) -> Iterator[tuple[slice, Batch, Summary]]:
    """Read a side batch by batch, adding to `left_out` the reasons that its values give."""
    start = 0
    for batch in side.view.batches(side.positions):
        span = slice(start, start := start + len(batch.positions))
        side.view.check(batch, are_kept(left_out[span]))
        summary = Summary(batch.values)
        reasons = untestable(batch, summary, settings)
        if side.is_first:
            reasons |= filtered(batch, summary, settings)
        if settings.min_maf and (side.is_first or side.view.table.holds_genotypes):
            reasons |= rare_alleles(batch, summary, settings.min_maf)
        add_reasons(left_out[span], reasons)
        yield span, batch, summary


def _keep_most_variable(side: Roster, left_out: np.ndarray, count: int, settings: Settings) -> None:
    variance, is_ranked = np.empty(len(left_out)), np.empty(len(left_out), bool)
    for span, batch, summary in _judge(side, left_out, settings):
        variance[span] = summary.variance
        is_ranked[span] = (batch.kinds == NUMERIC) & are_kept(left_out[span])
    ranked = np.flatnonzero(is_ranked)[np.argsort(-variance[is_ranked], kind="stable")]
    left_out[ranked[count:]] = f"not among the {count:,} most variable"


def _check_enough_kept(side: Roster, listing: pd.DataFrame, needed: int) -> None:
    if (n_kept := listing.left_out.isna().sum()) >= needed:
        return
    found = f"{'only one' if n_kept else 'no'} {'target' if side.is_target else 'variable'}"
    reasons = "; ".join(
        f"{listed(names.to_numpy())} ({reason})"
        for reason, names in listing.groupby("left_out").name
    )
    raise InputError(
        f"There is no pair to test: {side.view.table.title} has {found} that can be used."
        + (f" Left out: {reasons}." if reasons else "")
    )
