"""What links the samples: the options that were given, and else what the tables show."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.settings.reading import ROWS
from hsicscreen.tables.descriptors import Descriptor, Sources, crossed, look_up_one
from hsicscreen.tables.relatives import has_x, maleness, sex_columns, shows_relatives
from hsicscreen.tables.subjects import find_subjects
from hsicscreen.tables.times import date_columns, index_of_times, is_year, orders


@dataclass
class Links:
    """The columns that relate the samples. It is filled in, one decision after another."""

    #: Their labels together mark a subject.
    subjects: Sequence[Descriptor] = ()
    time: Descriptor | None = None
    #: Whether kinship is to be computed.
    by_genotypes: bool = False
    sex: Descriptor | None = None
    #: Dates that were not taken for the time.
    dates: Sequence[Descriptor] = ()
    detected: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def find_links(sources: Sources, stratum: np.ndarray | None, settings: Settings) -> Links:
    links = Links(by_genotypes=settings.computes_kinship)
    if settings.subject:
        links.subjects = [look_up_one("subject", settings.subject, sources.views)]
    if settings.time and settings.time != ROWS:
        links.time = look_up_one("time", settings.time, sources.views)
    if sources.scanned and has_x(sources.scanned):
        _detect_sex(links, sources, settings)
    if settings.independent_samples:
        return links
    _detect_groups(links, sources, settings)
    if not (settings.time or links.by_genotypes or "kinship" in settings.relating):
        _detect_time(links, sources, crossed(links.subjects) if links.subjects else stratum)
    return links


def _detect_groups(links: Links, sources: Sources, settings: Settings) -> None:
    """Subjects or relatives. A screen cannot allow for both."""
    subjects = links.subjects or find_subjects(sources)
    repeated = " and ".join(repr(column.name) for column in subjects)
    if "kinship" in settings.relating:
        if subjects:
            links.notes.append(f"{repeated} repeats, which only the kinship allows for.")
        return
    if sources.scanned and shows_relatives(sources.scanned):
        relatives = f"{sources.scanned.table.title} shows relatives"
        if settings.relating:
            links.notes.append(f"{relatives}, which --{settings.relating[0]} takes as unrelated.")
        elif subjects:
            raise InputError(
                f"{relatives}, and {repeated} repeats. A screen allows for one of the two. Average"
                " each subject's rows, or choose with --subject NAME or --kinship genotypes."
            )
        else:
            links.by_genotypes = True
            links.detected.append("kinship")
    if subjects and not links.subjects:
        links.subjects = subjects
        links.detected.append("subject")


def _detect_time(links: Links, sources: Sources, series: np.ndarray | None) -> None:
    links.time = index_of_times(sources, series)
    if links.time is None:
        links.dates = date_columns(sources.views)
        free = (c for c in links.dates if not (c.is_spoken_for or is_year(c)))
        links.time = next((column for column in free if orders(column.times, series)), None)
    if links.time is not None:
        links.detected.append("time")


def _detect_sex(links: Links, sources: Sources, settings: Settings) -> None:
    columns = sex_columns([*sources.own_sheets, *sources.views])
    if any(column.is_spoken_for for column in columns):
        return
    known = next((column for column in columns if maleness(column) is not None), None)
    if known and not settings.independent_samples:
        links.sex = known
        links.detected.append("sex")
    elif known or not any(len(column.coded.labels[0]) == 1 for column in columns):
        why = "of --independent-samples" if known else "no table gives it"
        links.notes.append(
            f"Variants on X are not adjusted for sex, because {why}. See --covariates."
        )
