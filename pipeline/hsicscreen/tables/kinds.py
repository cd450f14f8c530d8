"""What a variable with words in it is: numbers, categories, dates, free text or a mistake."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.tables.dates import (
    WHEN,
    are_periods,
    are_times_of_day,
    to_dates,
    to_durations,
    to_seconds,
)
from hsicscreen.tables.labels import encode, rounded
from hsicscreen.tables.numerals import PLACEHOLDERS, are_long, is_placeholder, matches
from hsicscreen.tables.table import Column

NUMERIC, CATEGORICAL, TEXT, OTHER = "numeric", "categorical", "text", "other"
#: These are screened as numbers: seconds since 1970 in UTC, and since midnight.
DATE, TIME_OF_DAY = WHENS = "date", "time of day"
#: The kind of a set, and why its members are left out.
SET, IN_A_SET = "set", "in a set"
#: The labels of a boolean, which keeps the codes 0 and 1.
TRUTHS = ("False", "True")

#: As many as a large country has postcodes.
MAX_CATEGORIES = 100_000
#: Beyond this many, words must repeat and be short to be labels, whatever their type. So many
#: words also show what kind a variable is.
MANY_CATEGORIES = 1000
#: Such labels have two samples each on average, or else this share of the samples repeat one.
#: They have no more than these characters and spaces, on average.
_REPEATED_SHARE, _LABEL_LENGTH, _LABEL_SPACES = 0.7, 50, 4
TOO_MANY_CATEGORIES = (
    f"has over {MAX_CATEGORIES:,} categories, which only strata and subjects may have."
)
#: This many different values may be categories even if few of them repeat, or if they are doses
#: such as 10mg. More are free text, or measurements.
_FEW_LEVELS = 8
#: More different words than this are no slips of the hand.
_MANY_STRAYS = 30
#: Measurements share a unit or two, where the wells of a plate have eight letters.
_FEW_UNITS = 3
#: Cells quoted in a message.
_SHOWN = 3

#: A number with a unit, a currency, a bound or an accountant's minus.
_MEASURE = re.compile(
    r"[-+−<>~(]?[$€£¥]? ?[-−]?\d+([.,]\d{3})*([.,]\d+)?( ?[-)%‰$€£¥]| ?([^\W\d_]|[°/]){1,12})?"
)
_MARKED = re.compile(r"[-+−]?\d+[.,]\d+")
_LOGICAL = re.compile(r"true|false", re.IGNORECASE)
_SERIAL = re.compile(r"[A-Z]{2,}[-_]?\d+")


@dataclass(frozen=True)
class Interpretation:
    kind: str
    #: Numbers or category codes, with NaN where missing.
    values: np.ndarray
    labels: tuple[str, ...] = ()
    #: Why the variable cannot be used as it stands: the rest of a sentence that starts with it.
    problem: str | None = None
    #: Why it is left out, if its kind does not say. That stops no screen.
    left_out: str | None = None


def interpret(column: Column, wanted: str | None, locate: Callable[[int], str]) -> Interpretation:
    """Decide a variable's kind, unless the user has said which is `wanted`."""
    numbers, declared = column.numbers, column.declared
    written = pa.nulls(len(numbers), pa.string()) if column.words is None else column.words
    text = pc.if_else(np.isnan(numbers), written, None)
    vocabulary = vocabulary_of(text)
    if _share(_LOGICAL, vocabulary) == 1 and np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        numbers = np.where(text.is_valid(), matches(text, "(?i)true"), numbers)
        if wanted != NUMERIC:
            return Interpretation(CATEGORICAL, numbers, TRUTHS)
    if wanted == NUMERIC:
        return _as_numbers(numbers, text)
    is_blurred = _is_blurred(numbers, written)
    if not declared and PLACEHOLDERS.issuperset(vocabulary):
        if not (wanted or is_blurred):
            return Interpretation(NUMERIC, numbers)
        if not np.isnan(numbers).all():
            written = pc.if_else(np.isnan(numbers), None, written)
    if wanted or declared == CATEGORICAL:
        codes, labels = encode(numbers, written)
        problem = _lost_digits(labels)
        if declared == OTHER:
            problem = "holds lists or other values that cannot serve as labels."
        elif wanted and len(labels) > MAX_CATEGORIES:
            problem = problem or TOO_MANY_CATEGORIES
        elif not wanted and len(labels) > MANY_CATEGORIES and not _are_labels(codes, labels):
            return Interpretation(TEXT, codes * 0)
        return Interpretation(CATEGORICAL, codes, labels, problem)

    is_word = np.asarray(text.is_valid())
    presence = np.where(is_word | ~np.isnan(numbers), 0, np.nan)
    if declared == DATE:
        return _as_dates(numbers, text)
    if declared:
        return Interpretation(declared, presence)
    levels, n = np.unique(numbers[~np.isnan(numbers)]), (presence == 0).sum()
    if not is_blurred and _are_strays(vocabulary, levels, is_word.sum(), n):
        return Interpretation(NUMERIC, numbers, problem=_stray_words(text, vocabulary, locate))
    if _share(WHEN, vocabulary) > 0.5:
        return _as_dates(numbers, text)
    if _may_be_spans(vocabulary) and not (spans := _as_dates(numbers, text)).left_out:
        return spans
    if len(levels) + pc.count_distinct(text).as_py() > max(
        _FEW_LEVELS, n - _REPEATED_SHARE * n / 2
    ):
        return Interpretation(TEXT, presence)
    codes, labels = encode(numbers, written)
    if len(labels) > MANY_CATEGORIES:  # Among so many, some are alike by chance.
        if _are_labels(codes, labels) and not rounded(labels):
            return Interpretation(CATEGORICAL, codes, labels)
    elif len(labels) <= max(_FEW_LEVELS, n / 2):
        problem = _lost_digits(labels) or _near_twins(labels)
        return Interpretation(CATEGORICAL, codes, labels, problem)
    return Interpretation(TEXT, presence)


def _are_labels(codes: np.ndarray, labels: tuple[str, ...]) -> bool:
    """Whether many words are the likes of postcodes: IDs do not repeat, and prose is long."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(int))
    joined = "".join(labels)
    return bool(
        (
            2 * len(counts) <= counts.sum()
            or counts[counts > 1].sum() >= _REPEATED_SHARE * counts.sum()
        )
        and len(joined) <= _LABEL_LENGTH * len(labels)
        and joined.count(" ") <= _LABEL_SPACES * len(labels)
    )


def _may_be_spans(vocabulary: list[str]) -> bool:
    """Whether words look like periods or durations. If they prove not to be, they are labels."""
    words = [word for word in vocabulary if word not in PLACEHOLDERS]
    return are_periods(words) or (bool(words) and all(":" in word for word in words))


def _as_dates(numbers: np.ndarray, text: pa.Array) -> Interpretation:
    """Dates, times of day or durations. Placeholders among them are gaps."""
    coded = pc.if_else(is_placeholder(text), None, text).dictionary_encode()
    words, places = coded.dictionary, np.asarray(coded.indices.fill_null(-1))
    if not len(words):
        return Interpretation(DATE, numbers)
    is_time = are_times_of_day(words)
    kind, seconds = TIME_OF_DAY if is_time.all() else DATE, to_dates(words)
    if np.isfinite(numbers).any() or is_time.any() != is_time.all():
        seconds = "dates among other values"
    if isinstance(seconds, str):
        if np.isfinite(numbers).any() or (durations := to_durations(words)) is None:
            presence = np.where((places < 0) & np.isnan(numbers), np.nan, 0)
            return Interpretation(kind, presence, left_out=seconds)
        kind, seconds = NUMERIC, durations
    return Interpretation(kind, np.r_[seconds, np.nan][places])


def as_times(seconds: np.ndarray, kind: str) -> np.ndarray:
    """The values of one of the `WHENS` in NumPy's type for it."""
    return np.round(seconds * 1e6).astype("datetime64[us]" if kind == DATE else "timedelta64[us]")


def _is_blurred(numbers: np.ndarray, written: pa.Array) -> bool:
    """Whether numbers differ mostly in digits that a float drops, as only labels do."""
    is_long = are_long(numbers)
    return 0 < 2 * len(np.unique(numbers[is_long])) <= len(written.filter(is_long).unique())


def _as_numbers(numbers: np.ndarray, text: pa.Array) -> Interpretation:
    """Words become gaps, unless the variable is one of dates."""
    if matches(text, f"^({WHEN.pattern})$").sum() <= np.isfinite(numbers).sum():
        return Interpretation(NUMERIC, numbers)
    if (seconds := to_seconds(text)) is not None:
        return Interpretation(NUMERIC, seconds)
    problem = "has dates that cannot be read in just one way. Write them like 2024-01-31."
    return Interpretation(NUMERIC, numbers, problem=problem)


def _are_strays(vocabulary: list[str], levels: np.ndarray, n_words: int, n: int) -> bool:
    """Whether the words among `n` values are slips among the numbers, or numbers in disguise."""
    if are_measures(vocabulary):
        return True
    # Of ticket numbers or a second set of IDs, some are all digits and the rest are not.
    are_many = len(vocabulary) > max(_MANY_STRAYS, min(MANY_CATEGORIES, n / 10))
    are_serial = (
        _share(_SERIAL, vocabulary) == 1 and len(levels) + len(vocabulary) == n > _FEW_LEVELS
    )
    if (are_many or are_serial) and not (levels[np.isfinite(levels)] % 1).any():
        return False
    return len(levels) > max(_FEW_LEVELS / 2, len(vocabulary)) or n_words <= n / 2


def vocabulary_of(text: pa.Array) -> list[str]:
    """The different words, or enough of them to show what they are."""
    return text.unique().drop_null()[: MANY_CATEGORIES + 1].to_pylist()


def _share(pattern: re.Pattern[str], vocabulary: list[str]) -> float:
    return sum(bool(pattern.fullmatch(word)) for word in vocabulary) / max(1, len(vocabulary))


def are_measures(vocabulary: list[str]) -> bool:
    """Whether words are numbers in disguise, such as 12.5 kg, rather than labels such as 1A."""
    measures = list(filter(_MEASURE.fullmatch, vocabulary))
    units = {re.sub(r"[-−\d., ]", "", measure) for measure in measures}
    is_varied = len(measures) > max(_FEW_LEVELS, len(vocabulary) / 2) and len(units) <= _FEW_UNITS
    return is_varied or _share(_MARKED, vocabulary) == 1


def _lost_digits(labels: tuple[str, ...]) -> str | None:
    label = rounded(labels)
    return label and (
        f"has labels such as {label}, which were stored as floating-point numbers and have lost"
        " their last digits. Store them as text."
    )


def _stray_words(text: pa.Array, vocabulary: list[str], locate: Callable[[int], str]) -> str:
    is_stray = pc.and_not(text.is_valid(), is_placeholder(text))
    samples = np.flatnonzero(is_stray)
    cells = ", ".join(f"{text[k].as_py()[:40]!r} ({locate(k)})" for k in samples[:_SHOWN].tolist())
    if len(samples) > _SHOWN:
        cells += f" and {len(samples) - _SHOWN:,} more"
    if _share(_MARKED, vocabulary) == 1:
        return (
            f"has numbers whose decimal mark is unclear: {cells}. If the file uses one mark"
            " throughout, name it with --decimal point or --decimal comma; otherwise correct them."
            " If they are labels, name the variable in --categorical."
        )
    return (
        f"looks numeric, but has cells that are not plain numbers: {cells}. Correct them, list"
        " them in --missing, or name the variable in --numeric (its words become missing),"
        " --categorical or --exclude."
    )


def _near_twins(labels: tuple[str, ...]) -> str | None:
    """Male and male are likely one category mistyped, yet the genotypes Aa and aa are two."""
    seen: dict[str, str] = {}
    for label in sorted(labels):
        key = unicodedata.normalize("NFKC", label).casefold().rstrip(".\0")
        twin = seen.setdefault(key, label)
        if twin != label and not (len(key) == 2 and key[0] == key[1]):
            return (
                f"has the categories {twin!r} and {label!r}, which look like one typed two ways."
                " Correct them, or name the variable in --categorical to keep them apart."
            )
    return None
