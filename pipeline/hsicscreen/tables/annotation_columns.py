"""Columns that describe variables: their types, and which of them are labels and places."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.tables.names import as_names, distinct
from hsicscreen.tables.numerals import spelled
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.table import Table

#: The names that each column goes by, best first: in lower case, with no blanks or punctuation.
_NAMES = {
    "label": "label symbol genesymbol genesymbols hgncsymbol mgisymbol genename externalgenename"
    " featurename gene gid name description",
    "chromosome": "chromosome chr chrom chromosomename chromosomescaffoldname seqname seqnames",
    "point": "tss transcriptionstartsite transcriptionstartsitetss pos position bp",
    # Matrix eQTL's genes have s1 and s2, or left and right.
    "start": "base start startposition genestartbp chromstart s1 left",
    "end": "end stop endposition geneendbp chromend s2 right",
    "effect_allele": "effectallele",
    "other_allele": "otherallele",
}
PLACE = ["chromosome", "base", "end"]
ALLELES = ["effect_allele", "other_allele"]
#: What a screen itself says about each variable.
OWN_COLUMNS = (
    *("name", "source", "position", "kind", "n", "left_out", "category_0", "category_1"),
    *("gaps_of", "n_members"),
    *("n_uncommon", "bandwidth", "rank", "frequency", "is_variant", "degree", "strength"),
)
#: Goes before the name of a column that has one of ours, and another meaning.
_PREFIX = "annotation_"
_TRUTHS = {
    spell(str(truth)): truth for truth in (True, False) for spell in (str, str.lower, str.upper)
}
#: Larger numbers are neither positions nor exact as floats.
_LARGEST_WHOLE = 2**53


def frame_of(table: Table, columns: Iterable[int]) -> pd.DataFrame:
    """Some columns of a table, each as truth values, numbers or text."""
    columns = list(columns)
    found = {k: _read(table, column) for k, column in enumerate(columns)}
    frame = pd.DataFrame(found, pd.RangeIndex(table.n_samples))
    return frame.set_axis(table.names[columns], axis=1)


def _read(table: Table, column: int) -> pd.Series:
    block = table.read(np.array([column]))
    numbers = pd.Series(to_dense(block.numbers)[0], dtype=float)
    if not block.words:
        return numbers.astype("Int64") if _are_whole(numbers) else numbers
    text = pd.Series(block.words[0].to_numpy(zero_copy_only=False), dtype=object)
    is_bare = text.isna() & numbers.notna()
    text[is_bare] = list(map(spelled, numbers[is_bare]))
    if text.notna().any() and text.dropna().isin(_TRUTHS).all():
        return text.map(_TRUTHS).astype("boolean")
    return text


def as_text(column: pd.Series) -> pd.Series:
    """Python's strings, and None for a gap."""
    text = pc.utf8_normalize(pa.array(column.astype("string"), pa.string()), "NFC")
    return pd.Series(text.to_numpy(zero_copy_only=False), column.index, object)


def understood(frame: pd.DataFrame, *, first_base: int = 1) -> pd.DataFrame:
    """All columns of a frame, after those of `Study.variables` that can be made from them.

    Examples
    --------
    >>> genes = {"Gene name": ["TP53"], "Chr": [17], "Start": [7661779], "rank": [1]}
    >>> understood(pd.DataFrame(genes)).columns.tolist()
    ['label', 'chromosome', 'base', 'end', 'Gene name', 'Chr', 'Start', 'annotation_rank']
    """
    frame = frame.reset_index(drop=True).set_axis(distinct(as_names(frame.columns)), axis=1)
    bare = {re.sub(r"[\W_]", "", name.lower()): name for name in frame.columns[::-1]}
    sources = {
        role: frame[bare[name]]
        for role, names in _NAMES.items()
        for name in names.split()[::-1]
        if name in bare
    }
    made = {k: as_text(sources[k]) for k in ("label", "chromosome", *ALLELES) if k in sources}
    if "label" in made:
        made["label"] = made["label"].mask(made["label"].isin(["", "na", "-", "---"]), None)
    used = [sources[role].name for role in made]
    is_point = "point" in sources and "base" not in bare
    roles = ["point"] if is_point else [role for role in ("start", "end") if role in sources]
    if "chromosome" in made and roles not in ([], ["end"]):
        with suppress(ValueError):
            made |= _span([sources[role] for role in roles], first_base)
            used += [sources[role].name for role in roles]
    taken = {*OWN_COLUMNS, *PLACE, *ALLELES, "label"}
    for name, column in frame.items():
        if name not in taken or name not in used:
            made[_PREFIX * (name in taken) + name] = _plain(column)
    return pd.DataFrame(made, frame.index)


def _span(bounds: list[pd.Series], first_base: int) -> dict[str, pd.Series]:
    """The first and the last base, from 1. Some tables start a reversed gene at its end."""
    numbers = pd.concat(
        [pd.to_numeric(each, errors="coerce").astype(float) for each in bounds], axis=1
    )
    if not all(_are_whole(each) for _, each in numbers.items()) or numbers.isna().all(axis=None):
        raise ValueError("These are centimorgans, megabases or text.")
    base = numbers.min(axis=1) + 1 - first_base
    base = base.where(base > 0)
    return {
        "base": base.astype("Int64"),
        "end": np.maximum(numbers.max(axis=1), base).astype("Int64"),
    }


def _are_whole(numbers: pd.Series) -> bool:
    known = numbers.dropna()
    return bool((known.abs() < _LARGEST_WHOLE).all() and (known % 1 == 0).all())


def _plain(column: pd.Series) -> pd.Series:
    """In one of four types, which can all hold gaps and be written to Parquet."""
    if pd.api.types.infer_dtype(column) == "boolean":
        return column.astype("boolean")
    if column.dtype.kind == "f":
        return column.astype(float)
    if column.dtype.kind in "iu" and _are_whole(column.astype(float)):
        return column.astype("Int64")
    return as_text(column)
