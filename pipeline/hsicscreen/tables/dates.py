"""Dates, periods and times of day, as text."""

import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.tables.numerals import matches

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH = rf"(?i:{_MONTHS})[a-z]*\.?"
_WEEKDAY, _NTH = r"(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?", r"\d\d?(?:st|nd|rd|th)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?"
    rf"|{_WEEKDAY}(?:{_NTH}\.?[- /]{_MONTH}[- ,/]+\d{{2,4}}|{_MONTH} {_NTH},? \d{{4}})"
    rf"|\d{{4}}-{_MONTH}-\d\d?|\d\d(?i:{_MONTHS})\d{{4}}"
)
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?"
WHEN = re.compile(rf"({_DAY})([ T].*)?|{_TIME}")
_ZONED = rf"{_TIME} ?(Z|[A-Z]{{3,4}}|[+-]\d\d(:?\d\d)?)$"
#: As pandas, Python and stopwatches write them.
_DURATION = r"(-?\d+ days?,? \+?|-)?\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?"
_YEAR = r"((?:1[6-9]|2[01])\d\d)"
#: Weeks, months and quarters, and how to write the day on which each starts.
_PERIODS = {
    r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d": r"\1",
    rf"{_YEAR}[-/Mm](0?[1-9]|1[0-2])": r"\1-\2-1",
    rf"(0?[1-9]|1[0-2])[-/]{_YEAR}": r"\2-\1-1",
    rf"{_YEAR}[- ]?[Qq]([1-4])": r"\1Q\2",
    rf"[Qq]([1-4])[- ]{_YEAR}": r"\2Q\1",
    rf"({_MONTH})[- ]{_YEAR}": r"1 \1 \2",
    rf"{_YEAR}[- ]({_MONTH})": r"1 \2 \1",
}
_PERIOD = re.compile("|".join(_PERIODS))
#: In a series, Mar-05 is a month. Elsewhere it may as well be a day, or a gene.
_PERIODS[rf"({_MONTH})-(\d\d)"] = r"1-\1-\2"
_DATE = "|".join([rf"({_DAY})([ T].*)?", *_PERIODS])
_THREE_NUMBERS = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b"
#: Day first, month first, and year first.
_ORDERS = (r"\3-\2-\1", r"\3-\1-\2", r"\1-\2-\3")
#: A year of two digits lies between 1969 and 2068, as in POSIX.
_CENTURIES = {r"^(69|[7-9]\d)-": r"19\1-", r"^(\d\d)-": r"20\1-"}
#: If it then lies beyond 2040, it is as likely to be of the century before, as a birthday is.
_FAR_OFF = 70 * 365.25 * 86400

#: The cells that show whether a column may hold dates.
FIRST_CELLS = 20
#: Dates are looked for in this many columns that are not plain numbers.
_SEARCHED_COLUMNS = 50


def are_dates(text: pa.Array) -> np.ndarray:
    """Which cells are days or periods. A time of day alone may as well be a duration."""
    return matches(text, f"^({_DATE})$")


def starts_with_dates(column: pa.Array) -> bool:
    first = (column.dictionary if pa.types.is_dictionary(column.type) else column)[:FIRST_CELLS]
    if first.type in (pa.string(), pa.large_string(), pa.string_view()):
        return are_dates(first.cast(pa.string())).sum() > len(first) / 2
    return pa.types.is_timestamp(first.type) or pa.types.is_date(first.type)


def dated(is_plain: np.ndarray, column: Callable[[int], pa.Array]) -> tuple[int, ...]:
    """The typed columns that start with dates. Those that `is_plain` hold numbers."""
    searched = np.flatnonzero(~is_plain)[:_SEARCHED_COLUMNS].tolist()
    return tuple(position for position in searched if starts_with_dates(column(position)))


def are_periods(words: list[str]) -> bool:
    return bool(words) and all(map(_PERIOD.fullmatch, words))


def are_times_of_day(text: pa.Array) -> np.ndarray:
    return matches(text, f"^({_TIME})$")


def to_durations(words: pa.Array) -> np.ndarray | None:
    """Seconds, if all the words are durations.

    Examples
    --------
    >>> to_durations(pa.array(["1 days 00:00:30", "25:30", "-1 days +23:00:00"]))
    array([86430., 91800., -3600.])
    """
    if matches(words, f"^({_DURATION})$").all():
        with suppress(ValueError, OverflowError):
            whole = _rewritten(words, {r"^([^:]*:\d\d)$": r"\1:00"})
            return pd.to_timedelta(whole.to_pandas()).dt.total_seconds().to_numpy()
    return None


def to_dates(words: pa.Array) -> np.ndarray | str:
    """Seconds as in `to_seconds`, or else why these words cannot be a variable."""
    readings = _readings(words)
    if not readings or np.isnan(readings[0]).any():
        return "dates, of which some cannot be read; see --missing"
    if len(readings) > 1:
        return "dates that can be read in two ways, as day first or not"
    if readings[0].max() > _FAR_OFF and not matches(words, r"\d{4}").any():
        return "dates that can be read in two ways, for lack of the century"
    return readings[0]


def to_seconds(text: pa.Array) -> np.ndarray | None:
    """Seconds since 1970 in UTC, or since midnight; None unless the dates have just one reading.

    Examples
    --------
    >>> to_seconds(pa.array(["13/01/1970", "02/01/1970", "soon"])) / 86400
    array([12.,  1., nan])
    >>> to_seconds(pa.array(["03/01/1970", "02/01/1970"])) is None
    True
    """
    readings = _readings(text)
    return readings[0] if len(readings) == 1 else None


def to_times(text: pa.Array) -> np.ndarray | None:
    """As `to_seconds`, for dates that are a series: their order or spacing may settle a doubt.

    Examples
    --------
    >>> to_times(pa.array(["11/1/1970", "12/1/1970", "1/1/1971"])) / 86400
    array([304., 334., 365.])
    """
    readings = sorted(_readings(text), key=lambda times: (_n_turns(times), _unevenness(times)))
    if not readings:
        return None
    best = readings[0]
    for other in readings[1:]:
        is_same_order = np.array_equal(best.argsort(kind="stable"), other.argsort(kind="stable"))
        if not is_same_order and 2 * _n_turns(best) >= _n_turns(other):
            return None
    return best


def spelled_alike(ids: pa.Array, others: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Two tables' IDs, written in one way if they are dates of which more then agree.

    Examples
    --------
    >>> spelled_alike(pa.array(["31-Jan-2024"]), pa.array(["2024-01-31 00:00:00"]))[0].to_pylist()
    ['2024-01-31T00:00:00']
    """
    given = ids, others
    if ids.equals(others) or not all(map(starts_with_dates, given)):
        return given
    # A clock with no zone may show any.
    if matches(ids, _ZONED).any() != matches(others, _ZONED).any():
        return given
    spelled = []
    for text in given:
        if (times := to_times(text)) is None:
            return given
        moments = (times * 1e6).round().astype("M8[us]").astype(str)
        spelled.append(pa.array(np.char.replace(moments, ".000000", ""), mask=np.isnan(times)))
        if pc.count_distinct(spelled[-1]) != pc.count_distinct(text):
            return given
    agreeing = [pc.is_in(*pair, skip_nulls=True).true_count for pair in (given, spelled)]
    return (spelled[0], spelled[1]) if agreeing[1] > agreeing[0] else given


def unpacked(numbers: np.ndarray) -> np.ndarray:
    """Dates such as 20240131 or 202401 in seconds, and any other numbers as they are."""
    known = numbers[~np.isnan(numbers)]
    for layout, unit in (("%Y%m%d", 10_000), ("%Y%m", 100)):
        if ((known % 1 == 0) & (known > 1700 * unit) & (known < 2200 * unit)).all():
            with suppress(ValueError):
                text = pd.Series(numbers).astype("Int64").astype("string")
                return _seconds(pd.to_datetime(text, format=layout, utc=True))
    return numbers


def _n_turns(times: np.ndarray) -> int:
    steps = np.diff(times[~np.isnan(times)])
    return min((steps > 0).sum(), (steps < 0).sum())


def _unevenness(times: np.ndarray) -> float:
    steps = np.diff(np.unique(times[~np.isnan(times)]))
    return steps.std() / steps.mean() if len(steps) else 0.0


def _readings(text: pa.Array) -> list[np.ndarray]:
    """Each different way in which all the dates can be read. Other words become NaN."""
    coded = text.dictionary_encode()
    words = coded.dictionary
    words = pc.if_else(matches(words, f"^({_DATE}|{_TIME})$"), words, None)
    if not matches(words.drop_null(), r"^\d{4}-\d\d-\d\d($|[ T])").all():
        whole = {f"^{period}$": start for period, start in _PERIODS.items()}
        words = _rewritten(words, whole | {rf"^({_TIME})$": r"1970-01-01 \1"})
    spellings = [words]
    if matches(words, _THREE_NUMBERS).any():
        orders = _ORDERS[:-1] if _end_in_years(words) else _ORDERS
        spellings = [_rewritten(words, {_THREE_NUMBERS: order} | _CENTURIES) for order in orders]
    readings: list[np.ndarray] = []
    for seconds in map(_parsed, spellings):
        if seconds is not None and not any(np.array_equal(seconds, r, True) for r in readings):
            readings.append(seconds)
    return [np.r_[seconds, np.nan][np.asarray(coded.indices.fill_null(-1))] for seconds in readings]


def _end_in_years(words: pa.Array) -> bool:
    """Whether the likes of 15/01/24 run through the days of a month first, and a few years last."""
    parts = pc.extract_regex(words, r"^(?P<first>\d+)\D\d+\D(?P<last>\d+)").drop_null()
    first, last = (parts.field(k).cast(pa.float64()).unique().to_numpy() for k in range(2))
    return len(first) > 2 * len(last) and first.min() < 10 and 1 < last.min() <= last.max() < 28


def _rewritten(words: pa.Array, rules: dict[str, str]) -> pa.Array:
    for pattern, replacement in rules.items():
        words = pc.replace_substring_regex(words, pattern, replacement)
    return words


def _parsed(words: pa.Array) -> np.ndarray | None:
    # pandas would put right a month beyond 12, or a year that stands last.
    if matches(words, r"^\d{4}-(1[3-9]|[2-9]\d)-|^\d+-\d+-\d{4}").any():
        return None
    # Arrow is many times as fast, and reaches the year 9999.
    for unit, zone in product(("us", "ns"), (None, "UTC")):
        with suppress(pa.ArrowInvalid):
            words[:FIRST_CELLS].cast(kind := pa.timestamp(unit, zone))  # It is slow to fail.
            times = words.cast(kind).to_numpy(zero_copy_only=False)
            return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    for layout in ("ISO8601", None, "mixed"):
        # It warns of zones that it ignores, such as EST.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            return _seconds(pd.to_datetime(words.to_pandas(), format=layout, utc=True))
    return None


def _seconds(dates: pd.Series) -> np.ndarray:
    return (dates - pd.Timestamp("1970-01-01", tz="UTC")).dt.total_seconds().to_numpy()
