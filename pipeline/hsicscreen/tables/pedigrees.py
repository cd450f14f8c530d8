"""PLINK's phenotype and covariate files, whose samples go by family (FID) and individual (IID)."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.tables.identifiers import pedigree_columns
from hsicscreen.tables.numerals import matches
from hsicscreen.tables.table import Identifiers, RawBatch, Table

_MISSING = -9
#: Columns that hold IDs of families and relatives, and so are no traits.
_RELATIONS = ("FID", "#FID", "SID", "PAT", "MAT")
#: A whole number, or a word with a letter and no blanks.
_ID = r"^(\d+|\S*[^\PLeE]\S*)$"
#: What PLINK, GCTA and their users call files of phenotypes and covariates.
_SUFFIX = re.compile(r"\.(eigenvec|phe|phen|pheno|q?covars?|cov)(\.|$)", re.IGNORECASE)


def pedigree_ids(families: pa.Array, individuals: pa.Array) -> pa.Array:
    """The IIDs, or FID_IID if they repeat across families."""
    joined = _joined(families, individuals)
    return joined if _n_distinct(joined) > _n_distinct(individuals) else individuals


def with_pedigrees(tables: Sequence[Table], settings: Settings) -> list[Table]:
    """Read as PLINK does those tables that are in its format."""
    return [each if each.holds_genotypes else _resolved(each, tables, settings) for each in tables]


def comparable_ids(one: Identifiers, other: Identifiers) -> tuple[pa.Array, pa.Array] | None:
    """The forms of ID to compare: FID with IID if most of those agree, or else the best fit."""
    forms = [_forms(one), _forms(other)]
    pairs = list(product(*forms))
    if len(pairs) == 1:
        return None
    counts = [pc.is_in(ids.unique(), others, skip_nulls=True).true_count for ids, others in pairs]
    has_families = counts[0] >= max(counts) / 2 and min(map(len, forms)) > 1
    return pairs[0 if has_families else int(np.argmax(counts))] if any(counts) else None


def _forms(identifiers: Identifiers) -> list[pa.Array]:
    if not identifiers.pedigree:
        return [identifiers.ids]
    return [_joined(*identifiers.pedigree), identifiers.pedigree[1], identifiers.ids]


def _joined(families: pa.Array, individuals: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(families.fill_null("NA"), individuals, "_")


def _n_distinct(ids: pa.Array) -> int:
    return pc.count_distinct(ids).as_py()


def _resolved(table: Table, tables: Sequence[Table], settings: Settings) -> Table:
    if not table.identifiers.pedigree:
        is_plink = table.names[0] == "#IID"
    elif table.has_header:
        is_plink = table.names[0] != "0"
    else:
        is_plink = _has_iids(table, tables) or _starts_with_ids(table, settings)
    if is_plink:
        return _as_phenotypes(table)
    return replace(table, identifiers=replace(table.identifiers, pedigree=None))


def _has_iids(table: Table, tables: Sequence[Table]) -> bool:
    """With no header, the first two columns must be equal, or be those of another table."""
    families, individuals = cast(tuple[pa.Array, pa.Array], table.identifiers.pedigree)

    def are_among(ids: pa.Array, others: pa.Array) -> bool:
        return pc.is_in(ids.unique(), others).true_count > min(len(ids), len(others)) / 2

    if families.equals(individuals):
        return are_among(families, families) and not matches(families, r"\.").all()
    joined = _joined(families, individuals)
    for other in tables:
        if other is table or not (known := other.identifiers.pedigree):
            continue
        if other.has_header and are_among(individuals, known[1]) > are_among(families, known[1]):
            return True
        # The same numbers in the same order may be one matrix, screened against itself.
        may_be_copy = not (other.has_header or matches(joined, "^[A-Za-z]|_[A-Za-z]").all())
        if are_among(joined, _joined(*known)) and not (
            may_be_copy and known[1].equals(individuals)
        ):
            return True
    return False


def _starts_with_ids(table: Table, settings: Settings) -> bool:
    """Whether a table shows by itself that its first two columns are FID and IID."""
    families, individuals = pedigree = cast(tuple[pa.Array, pa.Array], table.identifiers.pedigree)
    if {"0", "1"} & {*settings.numeric, *settings.categorical, *settings.target}:
        return False
    if _n_distinct(_joined(families, individuals)) < table.n_samples:
        return False
    if _SUFFIX.search(table.title):
        return True
    if _n_distinct(individuals) < table.n_samples or not matches(families, _ID).all():
        return False
    if not matches(individuals, _ID).all() or table.identifiers.column == "0":
        return False
    if table.identifiers.column == "1" or not matches(individuals, r"^\d+$").all():
        return True
    # Whole numbers may be measurements, which are seldom in order.
    if any(pd.Index(pd.to_numeric(ids, "coerce")).is_monotonic_increasing for ids in pedigree):
        raise InputError(
            f"{table.title} has no header, and its first two columns may be PLINK's FID and IID."
            " Pass --id-column 1 if they are, or --numeric 1 if they are variables."
        )
    return False


def _as_phenotypes(table: Table) -> Table:
    def source(positions: np.ndarray) -> RawBatch:
        block = table.source(positions)
        words = {
            row: replace(old, text=pc.if_else(pc.equal(old.text, str(_MISSING)), None, old.text))
            for row, old in block.words.items()
        }
        return RawBatch(np.where(block.numbers == _MISSING, np.nan, block.numbers), words)

    names, identifiers = table.names.copy(), table.identifiers
    columns = pedigree_columns(names) if identifiers.pedigree else []
    # --id-column may have named another.
    if identifiers.pedigree and identifiers.column in (None, *names[columns]):
        names[columns] = "FID", "IID"
        ids, column = pedigree_ids(*identifiers.pedigree), table.names[columns[1]]
        identifiers = replace(identifiers, ids=ids, column=column, spare={})
    relations = np.flatnonzero([name.upper() in _RELATIONS for name in names])
    return replace(
        table,
        names=names,
        positions=np.setdiff1d(table.positions, [*relations, *columns]),
        source=source,
        identifiers=identifiers,
        annotations=replace(table, names=names, positions=relations),
    )
