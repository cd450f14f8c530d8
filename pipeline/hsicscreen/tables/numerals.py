"""Cells of text to numbers, gaps and words."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.settings import Settings
from hsicscreen.tables.table import Column

_SPELLINGS = ("NA", "N/A", "n.a.", "NaN", "NULL")
_SPREADSHEET_ERRORS = ("#N/A", "#NA", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NAME?", "#NULL!")
#: Missing wherever they stand.
MISSING = frozenset(
    {*_SPELLINGS, *map(str.lower, _SPELLINGS), *map(str.upper, _SPELLINGS), *_SPREADSHEET_ERRORS}
    | {"", ".", "?", "<NA>", "NaT", "Null", "N/a", "\\N", "-nan", "+nan", "-NaN", "-nan(ind)"}
)
#: Missing among numbers, but a category among other words: a strand is + or -.
PLACEHOLDERS = frozenset({"-", "--", "–", "—", "None", "Nan", "missing", "Missing", "MISSING"})

#: From here on, neighbouring whole numbers are the same float.
_EXACT_BELOW = 2.0**53

#: The mark that groups thousands, for each decimal mark.
_GROUPING = {".": ",", ",": "."}
#: Either a fraction or thousands.
_AMBIGUOUS = r"^[-+−]?[1-9]\d{0,2}[.,]\d{3}$"
#: Cells that are searched for a file's decimal mark, and tried before a whole batch is cast.
_PROBE = 20_000


def _plain(mark: str | None) -> str:
    digits = rf"(\d+[{mark}]?\d*|[{mark}]\d+)" if mark else r"\d+"
    return rf"^[-+]?({digits}([eE][-+]?\d+)?|(?i:inf|infinity))$"


def _typeset(mark: str | None) -> str:
    """Numbers with a true minus sign, or with their thousands grouped."""
    grouping = r" '’\x{a0}\x{2009}\x{202f}" + _GROUPING.get(mark or "", "")  # noqa: RUF001
    fraction = rf"([{mark}]\d+)?" if mark else ""
    return rf"^[-+−]?(\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+){fraction}([eE][-+−]?\d+)?$"


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern).fill_null(False))


def is_placeholder(cells: pa.Array) -> pa.Array:
    return pc.is_in(cells, pa.array(PLACEHOLDERS))


def are_long(numbers: np.ndarray) -> np.ndarray:
    return (numbers >= _EXACT_BELOW) | (numbers <= -_EXACT_BELOW)


def spelled(value: object) -> str:
    """A typed value as it would be written. A workbook or a frame stores the ID 1005 as 1005.0."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


class Numerals:
    """Reads the numbers of one file, which has one decimal mark.

    Cells such as 0.25 or 12,5 show the mark. Until they do, a cell such as 1,234 stays a word,
    and so is put to the user if its variable is needed. The `fractions` that a workbook stores as
    numbers have a point whatever its text has, and are no evidence of the mark.

    Examples
    --------
    >>> cells = Numerals(Settings()).parse(pa.array(["12,5", "1.234", "NA", "high"]))
    >>> cells.numbers.tolist(), cells.words.to_pylist()
    ([12.5, 1234.0, nan, nan], [None, None, None, 'high'])
    """

    def __init__(
        self, settings: Settings, separator: str | None = None, fractions: pa.Array | None = None
    ) -> None:
        self._missing = pa.array(MISSING.union(settings.missing))
        self._asked = {"point": ".", "comma": ","}.get(settings.decimal)
        self._separator = separator
        self._fractions = fractions
        self._mark: str | None = None

    def parse(
        self, cells: pa.Array, width: int = 1, are_labels: np.ndarray | bool = False
    ) -> Column:
        """Read trimmed cells, which lie in rows of `width`. As labels, 1.1 is not 1.10."""
        is_missing = pc.is_in(cells, self._missing)
        if is_missing.true_count:
            cells = pc.if_else(is_missing, None, cells)
        if self._fractions:
            is_stored = pc.is_in(cells, self._fractions)
            stored = _to_floats(pc.if_else(is_stored, cells, None))
            numbers = np.fmin(stored, self._numbers(pc.if_else(is_stored, None, cells), width))
        else:
            numbers = self._numbers(cells, width)
        is_kept = np.isnan(numbers) | _lose_digits(numbers, cells) | are_labels
        is_kept &= np.asarray(cells.is_valid())
        return Column(numbers, pc.if_else(is_kept, cells, None) if is_kept.any() else None)

    def _numbers(self, cells: pa.Array, width: int) -> np.ndarray:
        has_points = self._mark is not None or _may_hold_marks(cells)
        if self._mark is None and has_points:
            marked = pc.or_(pc.match_substring(cells, "."), pc.match_substring(cells, ","))
            if has_points := bool(marked.true_count):
                self._mark = self._find_mark(cells, cells.filter(marked), width)
        if self._mark == "." or not has_points:
            with suppress(pa.ArrowInvalid):
                _to_floats(cells[:_PROBE])  # A cast is slow to fail on many words.
                return _to_floats(cells)
        return self._parse_mixed(cells)

    def _parse_mixed(self, cells: pa.Array) -> np.ndarray:
        numbers = np.full(len(cells), np.nan)
        is_plain = matches(cells, _plain(self._mark))
        numbers[is_plain] = _to_floats(self._with_points(cells.filter(is_plain)))

        is_other = ~is_plain & np.asarray(cells.is_valid())
        others = cells.filter(is_other).dictionary_encode()
        distinct = others.dictionary
        is_typeset = matches(distinct, _typeset(self._mark))
        signed = pc.replace_substring(pc.if_else(is_typeset, distinct, None), "−", "-")
        bare = pc.replace_substring_regex(signed, rf"[^-+\deE{self._mark or ''}]", "")
        numbers[is_other] = _to_floats(self._with_points(bare))[np.asarray(others.indices)]
        return numbers

    def _with_points(self, cells: pa.Array) -> pa.Array:
        return pc.replace_substring(cells, ",", ".") if self._mark == "," else cells

    def _find_mark(self, cells: pa.Array, marked: pa.Array, width: int) -> str | None:
        sample = marked.take(np.arange(0, len(marked), 1 + len(marked) // _PROBE))
        point, comma = (matches(sample, f"{_plain(m)}|{_typeset(m)}") for m in ".,")
        for_point, for_comma = (point & ~comma).sum(), (comma & ~point).sum()
        if for_point or for_comma:
            return "." if for_point >= for_comma else ","
        ambiguous = sample.filter(matches(sample, _AMBIGUOUS))
        if not len(ambiguous):
            return None
        mark = "," if "," in ambiguous[0].as_py() else "."
        if self._asked or (mark, self._separator) == (".", ","):
            return self._asked or mark
        if mark == "," and self._separator != ";":
            return None
        # Thousands would be mixed with smaller numbers; values rounded to three places are not.
        has_marks = matches(cells, _AMBIGUOUS).reshape(-1, width).any(axis=0)
        has_whole = matches(cells, r"^-?\d+$").reshape(-1, width).any(axis=0)
        return None if (has_marks & has_whole).any() else mark


def _may_hold_marks(cells: pa.Array) -> bool:
    """A look at the raw bytes, which spares a table of counts the search of each cell."""
    characters = bytes(cells.buffers()[2] or b"")
    return b"." in characters or b"," in characters


def _lose_digits(numbers: np.ndarray, cells: pa.Array) -> np.ndarray:
    """Which cells are whole numbers that are long, or padded with zeros."""
    is_odd = are_long(numbers)
    is_whole = numbers == np.trunc(numbers)
    whole = cells if is_whole.all() else cells.filter(is_whole)
    is_padded = pc.and_(pc.starts_with(whole, "0"), pc.greater(pc.binary_length(whole), 1))
    if is_padded.true_count:
        is_odd[is_whole] |= np.asarray(is_padded)
    if is_odd.any():
        is_odd[is_odd] = matches(cells.filter(is_odd), r"^-?\d+$")
    return is_odd


def _to_floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
