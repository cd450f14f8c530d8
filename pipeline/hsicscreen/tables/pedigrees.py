"""PLINK's phenotype and covariate files, whose samples go by family (FID) and individual (IID)."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.tables.dates import spelled_alike
from hsicscreen.tables.identifiers import n_distinct, pedigree_columns
from hsicscreen.tables.numerals import matches
from hsicscreen.tables.table import Identifiers, RawBatch, Table

_MISSING = -9
#: Columns that hold IDs of families and relatives, and so are no traits.
_RELATIONS = ("FID", "#FID", "SID", "PAT", "MAT")
#: A whole number, or a word with a letter and no blanks.
_ID = r"^(\d+|\S*[^\PLeE]\S*)$"
#: What PLINK, GCTA and their users call files of phenotypes and covariates.
_SUFFIX = re.compile(r"\.(eigenvec|phe|phen|pheno|q?covars?|cov)(\.|$)", re.IGNORECASE)


def pedigree_ids(fids: pa.Array, iids: pa.Array) -> pa.Array:
    """The IIDs, or FID_IID if they repeat across families."""
    joined = _joined(fids, iids)
    return joined if n_distinct(joined) > n_distinct(iids) else iids


def with_pedigrees(tables: Sequence[Table], settings: Settings) -> list[Table]:
    """Read as PLINK does those tables that are in its format."""
    return [each if each.holds_genotypes else _resolved(each, tables, settings) for each in tables]


def comparable_ids(one: Identifiers, other: Identifiers) -> tuple[pa.Array, pa.Array]:
    """The forms of ID to compare: FID with IID if most of those agree, or else the best fit."""
    forms = [_forms(one), _forms(other)]
    pairs = list(product(*forms))
    if len(pairs) == 1:
        return spelled_alike(*pairs[0])
    counts = [pc.is_in(ids.unique(), others, skip_nulls=True).true_count for ids, others in pairs]
    has_families = counts[0] >= max(counts) / 2 and min(map(len, forms)) > 1
    return pairs[0 if has_families else int(np.argmax(counts))] if any(counts) else pairs[-1]


def _forms(identifiers: Identifiers) -> list[pa.Array]:
    if not identifiers.pedigree:
        return [identifiers.ids]
    return [_joined(*identifiers.pedigree), identifiers.pedigree[1], identifiers.ids]


def _joined(fids: pa.Array, iids: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(fids.fill_null("NA"), iids, "_")


def _resolved(table: Table, tables: Sequence[Table], settings: Settings) -> Table:
    if not (pedigree := table.identifiers.pedigree):
        is_plink = table.names[0] == "#IID"
    elif table.has_header:
        is_plink = table.names[0] != "0"
    else:
        is_plink = _has_iids(table, *pedigree, tables) or _look_like_ids(table, *pedigree, settings)
    if is_plink:
        return _as_phenotypes(table)
    return replace(table, identifiers=replace(table.identifiers, pedigree=None))


def _has_iids(table: Table, fids: pa.Array, iids: pa.Array, tables: Sequence[Table]) -> bool:
    """With no header, the first two columns must be equal, or be those of another table."""

    def are_among(ids: pa.Array, others: pa.Array) -> bool:
        return pc.is_in(ids.unique(), others).true_count > min(len(ids), len(others)) / 2

    if fids.equals(iids):
        return are_among(fids, fids) and not matches(fids, r"\.").all()
    joined = _joined(fids, iids)
    for other in tables:
        if other is table or not (known := other.identifiers.pedigree):
            continue
        if other.has_header and are_among(iids, known[1]) > are_among(fids, known[1]):
            return True
        # The same numbers in the same order may be one matrix, screened against itself.
        may_be_copy = not (other.has_header or matches(joined, "^[A-Za-z]|_[A-Za-z]").all())
        is_copy = may_be_copy and known[1].equals(iids)
        if are_among(joined, _joined(*known)) and not is_copy:
            return True
    return False


def _look_like_ids(table: Table, fids: pa.Array, iids: pa.Array, settings: Settings) -> bool:
    """Whether a table shows by itself that its first two columns are FID and IID."""
    named = {*settings.design_names, *settings.target}
    if {"0", "1"} & named.union(settings.numeric, settings.categorical):
        return False
    if _SUFFIX.search(table.title):
        return n_distinct(_joined(fids, iids)) == table.n_samples
    are_ids = matches(fids, _ID).all() and matches(iids, _ID).all()
    if not are_ids or n_distinct(iids) < table.n_samples:
        return False
    if table.identifiers.ids is not None:
        return table.identifiers.column == "1"
    if not matches(iids, r"^\d+$").all():
        return True
    # Whole numbers may be measurements, which are seldom in order.
    if any(pd.Index(pd.to_numeric(ids, "coerce")).is_monotonic_increasing for ids in (fids, iids)):
        raise InputError(
            f"{table.title} has no header, and its first two columns may be PLINK's FID and IID."
            " Pass --id-column 1 if they are, or --numeric 1 if they are variables."
        )
    return False


def _as_phenotypes(table: Table) -> Table:
    def source(positions: np.ndarray) -> RawBatch:
        block = table.source(positions)
        words = {k: pc.if_else(pc.equal(w, str(_MISSING)), None, w) for k, w in block.words.items()}
        numbers = np.where(block.numbers == _MISSING, np.nan, block.numbers)
        return replace(block, numbers=numbers, words=words)

    names, identifiers = table.names.copy(), table.identifiers
    columns = pedigree_columns(names) if identifiers.pedigree else []
    # --id-column may have named another.
    if identifiers.pedigree and identifiers.column in (None, *names[columns]):
        names[columns] = "FID", "IID"
        ids, column = pedigree_ids(*identifiers.pedigree), table.names[columns[1]]
        identifiers = replace(identifiers, ids=ids, column=column, spare={})
    relations = np.flatnonzero([name.upper() in _RELATIONS for name in names])
    sheet = replace(table, names=names, positions=relations)
    traits = replace(sheet, positions=np.setdiff1d(table.positions, [*relations, *columns]))
    return replace(traits, source=source, identifiers=identifiers, own_sheet=sheet)
