"""Strata, covariates, times and subjects: finding them, and the samples that have them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.settings.reading import ROWS
from hsicscreen.statistic.relations import Relations
from hsicscreen.tables.descriptors import Descriptor, look_up, look_up_one
from hsicscreen.tables.variables import View


@dataclass(frozen=True)
class DesignColumns:
    #: Which of the matched samples stay. The arrays below cover only those.
    is_kept: np.ndarray
    strata: np.ndarray | None
    covariates: np.ndarray | None
    covariate_is_categorical: tuple[bool, ...]
    relations: Relations
    #: The names of the columns that were used, by the reason to leave them out of the screen.
    used: dict[str, list[str]]
    notes: tuple[str, ...]


def read_design(views: Sequence[View], rows: np.ndarray, settings: Settings) -> DesignColumns:
    """Look each name up in the first of `views` that has it. `rows` are the first table's."""
    strata = look_up("strata", settings.strata, views)
    covariates = look_up("covariates", settings.covariates, views)
    subjects = [look_up_one("subject", settings.subject, views)] if settings.subject else []
    name = settings.time
    times = [look_up_one("time", name, views)] if name and name != ROWS else []

    stratum, subject = crossed(strata), crossed(subjects)
    time = times[0].times() if times else rows.astype(np.float64) if name else None
    read = [column.covariate() for column in covariates]
    is_kept, notes = _complete(
        len(rows),
        {
            "a stratum or a covariate": [stratum, *(values for values, _ in read)],
            "a time": [time],
            "a subject": [subject],
        },
    )
    if stratum is not None:
        codes = pd.factorize(stratum[is_kept])[0]
        is_alone = np.bincount(codes)[codes] == 1
        is_kept[np.flatnonzero(is_kept)[is_alone]] = False
        if is_alone.any():
            notes.append(f"Samples dropped for being alone in their stratum: {is_alone.sum():,}.")

    stratum, subject = _codes(stratum, is_kept), _codes(subject, is_kept)
    relations = Relations(subject=subject)
    if time is not None:
        series = stratum if subject is None else subject
        relations = Relations(time[is_kept], series, subject)
        _check_no_repeats(relations, settings)
    matrix = [_codes(values, is_kept) if is_coded else values[is_kept] for values, is_coded in read]
    used = {"strata": strata, "a covariate": covariates, "the time": times, "the subject": subjects}
    return DesignColumns(
        is_kept=is_kept,
        strata=stratum,
        covariates=np.array(matrix, np.float64).T.copy() if covariates else None,
        covariate_is_categorical=tuple(is_coded for _, is_coded in read),
        relations=relations,
        used={f"used as {use}": [each.name for each in columns] for use, columns in used.items()},
        notes=tuple(notes),
    )


def crossed(columns: Sequence[Descriptor]) -> np.ndarray | None:
    """A code for each combination of labels, and NaN where any is missing."""
    codes = None
    for labels in (column.labels() for column in columns):
        if codes is not None:
            combined = pd.factorize(codes * len(labels) + labels)[0]
            labels = np.where(combined < 0, np.nan, combined)
        codes = labels
    return codes


def _codes(labels: np.ndarray | None, is_kept: np.ndarray) -> np.ndarray | None:
    return None if labels is None else pd.factorize(labels[is_kept])[0]


def _complete(n: int, needs: dict[str, list[np.ndarray | None]]) -> tuple[np.ndarray, list[str]]:
    """The samples that lack nothing, and a note on the rest."""
    is_kept, notes = np.ones(n, bool), []
    for need, columns in needs.items():
        before = is_kept.sum()
        for values in columns:
            is_kept &= values is None or ~np.isnan(values)
        if n_lacking := before - is_kept.sum():
            notes.append(f"Samples dropped for lack of {need}: {n_lacking:,}.")
    return is_kept, notes


def _check_no_repeats(relations: Relations, settings: Settings) -> None:
    moments = pd.DataFrame({"time": relations.time, "series": relations.series})
    if not (n_repeats := moments.duplicated().sum()):
        return
    where = " of their subject" if settings.subject else " of their stratum" * bool(settings.strata)
    raise InputError(
        f"{n_repeats:,} samples have the same {settings.time!r} as another{where}, so they have no"
        " order in time. If several series run side by side, name the column that tells them apart"
        " in --subject. Otherwise keep or average one row for each time, or sort the table and pass"
        f" --time {ROWS}."
    )
