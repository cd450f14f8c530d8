"""Strata, covariates, times and subjects: their values, and the samples that have them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.settings.reading import GENOTYPES, ROWS
from hsicscreen.settings.sampling import Sampling
from hsicscreen.tables.descriptors import Descriptor, Sources, crossed, look_up
from hsicscreen.tables.links import Links, find_links
from hsicscreen.tables.relatives import maleness
from hsicscreen.tables.times import keeping_step

if TYPE_CHECKING:
    from hsicscreen.statistic.relations import Relations

#: Up to this many subjects have too few orders for a p-value below 0.001.
_FEW_SUBJECTS = 6
#: An index of dates may have this share of repeats, as when clocks go back, and be one series.
_RARE_REPEATS = 0.1


@dataclass(frozen=True)
class DesignColumns:
    #: Which of the matched samples stay. The arrays below cover only those.
    is_kept: np.ndarray
    strata: np.ndarray | None
    covariates: np.ndarray | None
    covariate_is_categorical: tuple[bool, ...]
    #: As in `Relations`.
    time: np.ndarray | None
    series: np.ndarray | None
    subject: np.ndarray | None
    sex: np.ndarray | None
    sampling: Sampling
    #: Dates that were not taken for the time, by name.
    dates: dict[str, np.ndarray]
    #: The names of the columns that were used, by the reason to leave them out of the screen.
    used: dict[str, list[str]]
    notes: tuple[str, ...]

    def relations(self, kinship: np.ndarray | None = None) -> "Relations":
        # It brings in numba, which rereading a few values can do without.
        from hsicscreen.statistic.relations import Relations

        by_genotypes = self.sampling.kinship == GENOTYPES
        return Relations(self.time, self.series, self.subject, kinship, by_genotypes, self.sex)


def read_design(sources: Sources, settings: Settings) -> DesignColumns:
    strata = look_up("strata", settings.strata, sources.views)
    covariates = look_up("covariates", settings.covariates, sources.views)
    stratum, read = crossed(strata), [column.covariate() for column in covariates]
    links = find_links(sources, stratum, settings)
    n, subject = len(sources.views[0].rows), crossed(links.subjects)
    time = links.time.times if links.time else np.arange(float(n)) if settings.time else None
    needs = {
        "a stratum or a covariate": [stratum, *(values for values, _ in read)],
        "a time": [time],
        "a subject": [subject],
    }
    is_kept, notes = _complete(n, needs)
    if stratum is not None:
        codes = pd.factorize(stratum[is_kept])[0]
        is_alone = np.bincount(codes)[codes] == 1
        is_kept[np.flatnonzero(is_kept)[is_alone]] = False
        if is_alone.any():
            notes.append(f"Samples dropped for being alone in their stratum: {is_alone.sum():,}.")

    stratum, subject = _codes(stratum, is_kept), _codes(subject, is_kept)
    sex = maleness(links.sex) if links.sex else None
    series = None
    if time is not None:
        series = _side_by_side(strata, time, is_kept) if subject is None else subject
        time = _distinct_times(time[is_kept], series, links)
    sampling = _recorded(series, subject, links, settings)
    if 1 < sampling.n_subjects <= _FEW_SUBJECTS:
        notes.append(
            f"With only {sampling.n_subjects} subjects, a variable that is constant within them can"
            " hardly reach significance."
        )
    matrix = [_codes(values, is_kept) if is_coded else values[is_kept] for values, is_coded in read]
    used = {
        "strata": strata,
        "a covariate": covariates,
        "the time": filter(None, [links.time]),
        "the subject": links.subjects,
    }
    reasons = {f"used as {use}": [each.name for each in columns] for use, columns in used.items()}
    if time is not None:
        along = crossed(links.subjects or strata)
        reasons["dates that keep step with the time"] = keeping_step(sources.screened, time, along)
    return DesignColumns(
        is_kept=is_kept,
        strata=stratum,
        covariates=np.array(matrix, np.float64).T.copy() if covariates else None,
        covariate_is_categorical=tuple(is_coded for _, is_coded in read),
        time=time,
        series=series,
        subject=subject,
        sex=None if sex is None else sex[is_kept],
        sampling=sampling,
        dates={column.name: column.times[is_kept] for column in links.dates},
        used=reasons,
        notes=(*notes, *links.notes),
    )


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


def _side_by_side(
    strata: list[Descriptor], time: np.ndarray, is_kept: np.ndarray
) -> np.ndarray | None:
    """The series, by only such strata as tell equal times apart.

    Others, such as weekdays, would cut one series into several that are not independent.
    """

    def n_repeats(columns: list[Descriptor]) -> int:
        moments = pd.DataFrame({"time": time, "series": crossed(columns)})
        return moments[is_kept].duplicated().sum()

    for column in strata:
        fewer = [other for other in strata if other is not column]
        strata = fewer if n_repeats(fewer) == n_repeats(strata) else strata
    return _codes(crossed(strata), is_kept)


def _distinct_times(time: np.ndarray, series: np.ndarray | None, links: Links) -> np.ndarray:
    """Refuse times that repeat within a series, unless they are a few in an index."""
    moments = pd.DataFrame({"time": time, "series": series})
    if links.time is None or not (n_repeats := moments.duplicated().sum()):
        return time
    is_detected = "time" in links.detected
    if is_detected and n_repeats <= _RARE_REPEATS * len(moments):
        links.notes.append(
            f"Samples that repeat a time, and follow it in row order: {n_repeats:,}."
        )
        copy = moments.groupby(["time", "series"], dropna=False).cumcount()
        step = np.diff(np.unique(time)).min(initial=np.inf)
        return time + step * copy.to_numpy() / (copy.max() + 1)
    group = "subject" if links.subjects else "stratum"
    raise InputError(
        f"{n_repeats:,} samples have the same {links.time.name!r} as another"
        + ("" if series is None else f" of their {group}")
        + ", so they have no order in time. If several series run side by side, name the column"
        " that tells them apart in --subject. Otherwise keep or average one row for each time, or"
        f" sort the table and pass --time {ROWS}."
        + " If the samples are no series, pass --independent-samples."
        * is_detected
    )


def _recorded(
    series: np.ndarray | None, subject: np.ndarray | None, links: Links, settings: Settings
) -> Sampling:
    def count(codes: np.ndarray | None) -> int:
        return 0 if codes is None else int(codes.max(initial=-1)) + 1

    is_given = "kinship" in settings.tables
    return Sampling(
        time=links.time.name if links.time else settings.time,
        n_series=max(1, count(series)) if links.time or settings.time else 0,
        subject=", ".join(column.name for column in links.subjects) or None,
        n_subjects=count(subject),
        kinship="genotypes" if links.by_genotypes else "matrix" if is_given else None,
        sex=links.sex.name if links.sex else None,
        detected=tuple(links.detected),
    )
