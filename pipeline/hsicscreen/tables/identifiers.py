"""Which column of a table, if any, identifies its rows."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.settings import Settings
from hsicscreen.tables.kinds import are_measures, vocabulary_of
from hsicscreen.tables.numerals import MISSING, Numerals, matches
from hsicscreen.tables.table import Table

#: A column's name, and its values.
Named = tuple[str, pa.Array]
#: The position of a frame's index, which stands before its columns.
INDEX = -1

#: What R and pandas write above row names, and what pandas then calls that column.
_BLANK = re.compile(r"|Unnamed: 0|\.\.\.1|__index_level_0__|(?i:row[ _.]?names?)")
#: These hold IDs wherever they stand.
_CERTAIN = re.compile(r"#?(id|iid|sample[ _.-]?(id|name))", re.IGNORECASE)
#: These do if they come first and seldom repeat.
_LIKELY = re.compile(
    r"(?i:#?(sample|subject|patient|participant|individual|cell|barcode|gene|snp|probe|feature"
    r"|entrez|name|index|e|rs)s?[ _.-]?(id|name|no|number)?|.*[ _.-]id|id[ _.-].*)|.*[a-z]I[dD]"
)
#: Below this share of different values, a column holds groups rather than mistyped IDs.
_MOSTLY_DISTINCT = 0.9
#: PLINK puts its IDs first, but a table made from such a file may have them further on.
_PEDIGREE_REACH = 100


def is_blank(name: str) -> bool:
    return bool(_BLANK.fullmatch(name))


def names_ids(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (_BLANK, _CERTAIN, _LIKELY))


def candidates(names: np.ndarray, positions: np.ndarray, settings: Settings) -> list[int]:
    """The columns that may turn out to hold IDs, likeliest first."""
    if len(asked := positions[names[positions] == settings.id_column]):
        return [asked[0]]
    used = {*settings.strata, *settings.covariates, *settings.target}
    used.update(settings.categorical, settings.numeric)
    leading = positions[: 2 if len(positions) and _BLANK.fullmatch(names[positions[0]]) else 1]
    certain = [position for position in positions if _CERTAIN.fullmatch(names[position])]
    return [
        position
        for position in dict.fromkeys([*leading, *certain[:1]])
        if names[position] not in used or _CERTAIN.fullmatch(names[position])
    ]


def pedigree_columns(names: np.ndarray) -> list[int]:
    """Where PLINK's FID and IID stand, or would stand in a table with no header."""
    leading = [name.lstrip("#").upper() for name in names[:_PEDIGREE_REACH]]
    if {"FID", "IID"} <= {*leading}:
        return [leading.index("FID"), leading.index("IID")]
    return [0, 1] if leading[:3] == ["0", "1", "2"] else []


def identify(
    table: Table, text_of: Callable[[int], pa.Array | None], settings: Settings, index: Named | None
) -> Table:
    """Move the column of IDs out of a table's variables.

    `text_of` gives a column as text, or None if it holds fractions. `index` is a frame's.
    """
    if not table.n_samples:
        return table

    def read(positions: list[int]) -> dict[int, Named]:
        texts = zip(positions, map(text_of, positions), strict=True)
        return {k: (table.names[k], as_ids(text)) for k, text in texts if text is not None}

    found = table.identifiers
    if len(pedigree := [text for _, text in read(pedigree_columns(table.names)).values()]) == 2:
        found = replace(found, pedigree=(pedigree[0], pedigree[1]))
    columns = {} if index is None else {INDEX: (index[0], as_ids(index[1]))}
    columns |= read(candidates(table.names, table.positions, settings))
    if (chosen := _choose(columns, settings)) is None:
        spare = {name: text for name, text in columns.values() if is_mostly_distinct(text)}
        return replace(table, identifiers=replace(found, spare=spare))
    if numbering := [position for position, column in columns.items() if _is_numbering(*column)]:
        found = replace(found, numbering=columns[numbering[0]][1])
    name, ids = columns[chosen]
    positions = table.positions[~np.isin(table.positions, [chosen, *numbering])]
    return replace(table, positions=positions, identifiers=replace(found, ids=ids, column=name))


def whole_numbers(numbers: np.ndarray) -> pa.Array | None:
    """Floats as IDs would be written, or None if any is not whole."""
    if np.isinf(numbers).any() or (numbers % 1 > 0).any():
        return None
    return pa.array(numbers, from_pandas=True).cast(pa.int64(), safe=False).cast(pa.string())


def n_distinct(ids: pa.Array) -> int:
    return pc.count_distinct(ids).as_py()


def as_ids(text: pa.Array) -> pa.Array:
    """IDs as they are compared: trimmed text, null where missing."""
    text = pc.utf8_normalize(pc.utf8_trim_whitespace(text.cast(pa.string())), "NFC")
    return pc.if_else(pc.is_in(text, pa.array(MISSING)), None, text)


def _choose(columns: Mapping[int, Named], settings: Settings) -> int | None:
    for position, (name, _) in columns.items():
        if name == settings.id_column:
            return position
    fallback = None
    for position, (name, text) in columns.items():
        if _is_numbering(name, text):
            fallback = position
        elif fallback is not None and not is_mostly_distinct(text):
            continue
        elif position == INDEX or _is_called_id(name, text):
            return position
        elif _is_distinct_text(text, settings):
            # A column that is called an ID beats one that merely could be.
            fallback = position
    return fallback


def _is_called_id(name: str, text: pa.Array) -> bool:
    if _BLANK.fullmatch(name) or _CERTAIN.fullmatch(name):
        return True
    return bool(_LIKELY.fullmatch(name)) and is_mostly_distinct(text) and not _has_fractions(text)


def _is_numbering(name: str, text: pa.Array) -> bool:
    return bool(_BLANK.fullmatch(name) and matches(text, r"^(0|[1-9]\d*)$").all())


def is_mostly_distinct(text: pa.Array) -> bool:
    return n_distinct(text) >= _MOSTLY_DISTINCT * len(text)


def _has_fractions(text: pa.Array) -> bool:
    return matches(text, r"^-?\d*[.,]\d*[1-9]").mean() > 0.5


def _is_distinct_text(text: pa.Array, settings: Settings) -> bool:
    if text.null_count > len(text) / 2 or _has_fractions(text):
        return False
    if n_distinct(text) < len(text) - text.null_count:
        return False
    if matches(text, r"^0\d+$").any():
        return True
    words = Numerals(settings).parse(text).words
    if words is None or words.null_count >= len(text) / 2:
        return False
    return not are_measures(vocabulary_of(words))
