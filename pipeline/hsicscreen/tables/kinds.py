"""What a variable with words in it is: numbers, categories, dates, free text or a mistake."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.tables.dates import WHEN, to_seconds
from hsicscreen.tables.labels import encode, rounded
from hsicscreen.tables.numerals import PLACEHOLDERS, are_long, is_placeholder, matches
from hsicscreen.tables.table import Column

NUMERIC, CATEGORICAL, DATE, TEXT, OTHER = "numeric", "categorical", "date", "text", "other"
#: The labels of a boolean, which keeps the codes 0 and 1.
TRUTHS = ("False", "True")

#: Each category adds one to the rank of a variable's factor, and so to the cost of its pairs.
MAX_CATEGORIES = 1000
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
        return Interpretation(CATEGORICAL, codes, labels, problem)

    is_word = np.asarray(text.is_valid())
    presence = np.where(is_word | ~np.isnan(numbers), 0, np.nan)
    if declared:
        return Interpretation(declared, presence)
    levels, n = np.unique(numbers[~np.isnan(numbers)]), (presence == 0).sum()
    if not is_blurred and _are_strays(vocabulary, levels, is_word.sum(), n):
        return Interpretation(NUMERIC, numbers, problem=_stray_words(text, vocabulary, locate))
    if _share(WHEN, vocabulary) > 0.5:
        return Interpretation(DATE, presence)
    most = min(MAX_CATEGORIES, max(_FEW_LEVELS, n / 2))
    if len(levels) + len(vocabulary) <= most:
        codes, labels = encode(numbers, written)
        if len(labels) <= most:
            problem = _lost_digits(labels) or _near_twins(labels)
            return Interpretation(CATEGORICAL, codes, labels, problem)
    return Interpretation(TEXT, presence)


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
    are_many = len(vocabulary) > max(_MANY_STRAYS, min(MAX_CATEGORIES, n / 10))
    are_serial = (
        _share(_SERIAL, vocabulary) == 1 and len(levels) + len(vocabulary) == n > _FEW_LEVELS
    )
    if (are_many or are_serial) and not (levels[np.isfinite(levels)] % 1).any():
        return False
    return len(levels) > max(_FEW_LEVELS / 2, len(vocabulary)) or n_words <= n / 2


def vocabulary_of(text: pa.Array) -> list[str]:
    """The different words, or enough of them to show that they are too many for categories."""
    return text.unique().drop_null()[: MAX_CATEGORIES + 1].to_pylist()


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
