"""Where the tables show that their samples are a series in time."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.tables.descriptors import UNNAMED_INDEX, Descriptor, Sources, named_like
from hsicscreen.tables.identifiers import names_ids
from hsicscreen.tables.variables import View

_YEAR = r"(?i)year|yr"
#: Numbers under these names are dates. Those called time or day may as well be a survival time.
_CALENDAR = rf"{_YEAR}|(.*[ _.-])?(date|date[ _.-]?time|time[ _.-]?stamp)|yyyymm(dd)?"
#: In an index there is no such doubt.
COUNTS_TIME = rf"{_CALENDAR}|t|time|time[ _.-]?(point|step)|hour|day|week|month|quarter|period"
#: Dates that say something of a sample, and not when it was taken.
_OF_A_LIFE = re.compile(r"(?i).*(birth|born|death|died).*|(.*[ _.-])?(dob|dod|bday)")
#: Each costs a pass over its text.
_MOST_TRIED = 5
#: Repeats mostly show this early.
_FIRST_ROWS = 2000
#: Fewer steps than this, or than this share of the samples, may run one way by chance.
_LEAST_STEPS, _LEAST_SHARE = 8, 0.25


def is_clock(key: Descriptor) -> bool:
    """Whether IDs, or a level of an index, are times."""
    is_named = bool(re.fullmatch(COUNTS_TIME, key.name))
    if not is_named and key.position not in key.view.table.dates:
        return False
    is_id = key.name != UNNAMED_INDEX and names_ids(key.name) and "date" not in key.name.lower()
    return not is_id and _holds_times(key)


def index_of_times(sources: Sources, series: np.ndarray | None) -> Descriptor | None:
    """A level of times, if any others in its index only tell the series apart."""
    for levels in sources.levels:
        clocks = list(filter(is_clock, levels))
        # Years above months, or days above hours, are for the order of the rows to show.
        if len(clocks) != 1 or (clock := clocks[0]).is_spoken_for:
            continue
        # Plain numbers that repeat may be no more than classes.
        is_time = clock.position in clock.view.table.dates or not repeat(clock.times, series)
        if is_time and all(level.repeats for level in levels if level is not clock):
            return clock
    return None


def repeat(times: np.ndarray, series: np.ndarray | None) -> bool:
    """Whether two samples of one series have the same time."""
    moments = pd.DataFrame({"time": times, "series": 0 if series is None else series}).dropna()
    return bool(moments[:_FIRST_ROWS].duplicated().any() or moments.duplicated().any())


def date_columns(views: Sequence[View]) -> list[Descriptor]:
    def candidates() -> Iterator[Descriptor]:
        yield from _dated(views)
        yield from (c for c in named_like(_CALENDAR, views) if c.position not in c.view.table.dates)

    return list(filter(_holds_times, islice(candidates(), _MOST_TRIED)))


def is_year(column: Descriptor) -> bool:
    """Years are as often a variable, as of a car or a vintage, and so are only ever suggested."""
    return bool(re.fullmatch(_YEAR, column.name)) and column.position not in column.view.table.dates


def orders(times: np.ndarray, series: np.ndarray | None) -> bool:
    """Whether times only rise, or only fall, along the rows of every series."""
    is_known = ~np.isnan(times)
    by = np.zeros(is_known.sum()) if series is None else series[is_known]
    steps = pd.Series(times[is_known]).groupby(by).diff().dropna()
    if len(steps) < max(_LEAST_STEPS, _LEAST_SHARE * len(times)):
        return False
    return bool((steps > 0).all() or (steps < 0).all())


def keeping_step(views: Sequence[View], time: np.ndarray, series: np.ndarray | None) -> list[str]:
    """The dates that never go back in a series, and so only tell its time again."""
    order = np.argsort(time, kind="stable")
    by = np.zeros(len(time)) if series is None else series[order]

    def keeps_step(column: Descriptor) -> bool:
        steps = pd.Series(column.times[order]).groupby(by).diff().dropna()
        return bool((steps > 0).any() and (steps >= 0).all())

    return [
        c.name for c in _dated(views) if not c.is_spoken_for and _holds_times(c) and keeps_step(c)
    ]


def _dated(views: Sequence[View]) -> Iterator[Descriptor]:
    for view in views:
        dates = np.intersect1d(view.table.dates, view.table.positions) if view.table.dates else ()
        yield from (Descriptor(view, position) for position in dates)


def _holds_times(column: Descriptor) -> bool:
    if not _OF_A_LIFE.fullmatch(column.name):
        with suppress(InputError):
            return bool(np.isnan(column.times).mean() < 0.5)
    return False
