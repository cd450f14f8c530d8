"""Strata and covariates: finding them, and the samples that have them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.tables.kinds import CATEGORICAL, MAX_CATEGORIES, NUMERIC, TOO_MANY_CATEGORIES
from hsicscreen.tables.names import find
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.variables import View, check_variables


@dataclass(frozen=True)
class DesignColumns:
    #: Which of the matched samples stay. The arrays below cover only those.
    is_kept: np.ndarray
    strata: np.ndarray | None
    covariates: np.ndarray | None
    covariate_is_categorical: tuple[bool, ...]
    #: The names of the columns that were used, by the reason to leave them out of the screen.
    used: dict[str, list[str]]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class _DesignVariable:
    name: str
    values: np.ndarray
    is_categorical: bool

    def among(self, is_kept: np.ndarray) -> np.ndarray:
        values = self.values[is_kept]
        return pd.factorize(values)[0] if self.is_categorical else values


def read_design(views: Sequence[View], settings: Settings) -> DesignColumns:
    """Look each name up in the first of `views` that has it."""
    strata = _look_up("strata", [settings.strata] if settings.strata else [], views)
    covariates = _look_up("covariates", settings.covariates, views)
    if len(strata) > 1:
        raise InputError(f"--strata takes one column, but {settings.strata!r} matches several.")

    is_kept, notes = np.ones(len(views[0].rows), bool), []
    for column in (*strata, *covariates):
        is_kept &= ~np.isnan(column.values)
    if n_lacking := (~is_kept).sum():
        notes.append(f"Samples dropped for lack of a stratum or a covariate: {n_lacking:,}.")
    if strata:
        codes = strata[0].among(is_kept)
        is_alone = np.bincount(codes)[codes] == 1
        is_kept[np.flatnonzero(is_kept)[is_alone]] = False
        if is_alone.any():
            notes.append(f"Samples dropped for being alone in their stratum: {is_alone.sum():,}.")
    matrix = np.array([column.among(is_kept) for column in covariates], np.float64)
    return DesignColumns(
        is_kept=is_kept,
        strata=strata[0].among(is_kept) if strata else None,
        covariates=matrix.T.copy() if covariates else None,
        covariate_is_categorical=tuple(column.is_categorical for column in covariates),
        used={
            "used as strata": [column.name for column in strata],
            "used as a covariate": [column.name for column in covariates],
        },
        notes=tuple(notes),
    )


def _look_up(option: str, patterns: Sequence[str], views: Sequence[View]) -> list[_DesignVariable]:
    check_variables(views, patterns, option)
    hits = [find(view.names, patterns) for view in views]
    columns: dict[tuple[int, int], _DesignVariable] = {}
    for pattern in patterns:
        index = next(k for k, found in enumerate(hits) if pattern in found)
        view, found = views[index], hits[index][pattern]
        if len(found) > 1 and view.names[found[0]] == pattern:
            raise InputError(f"{view.table.title} has {len(found)} variables named {pattern!r}.")
        columns |= {(index, k): _read(view, k, option) for k in found}
    return list(columns.values())


def _read(view: View, variable: int, option: str) -> _DesignVariable:
    batch = view.read(view.table.positions[[variable]])
    subject, kind = view.subject(batch, 0), batch.kinds[0]
    if batch.problems.get(0) != TOO_MANY_CATEGORIES:
        view.check(batch, np.array([True]))
    if option != "strata" and len(batch.labels.get(0, ())) > MAX_CATEGORIES:
        raise InputError(f"{subject} {TOO_MANY_CATEGORIES}")
    if kind not in (NUMERIC, CATEGORICAL):
        raise InputError(
            f"{subject} is of the kind {kind!r}, so it cannot be a covariate. If its values are"
            " labels, name it in --categorical."
        )
    values = to_dense(batch.values)[0].astype(np.float64)
    return _DesignVariable(view.names[variable], values, kind == CATEGORICAL)
