"""PLINK's phenotype and covariate files, whose samples go by family (FID) and individual (IID)."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.tables.table import Block, Identifiers, Table

_MISSING = -9
#: Columns that hold IDs of families and relatives, and so are no traits.
_RELATIONS = ("FID", "#FID", "SID", "PAT", "MAT")


def pedigree_ids(families: pa.Array, individuals: pa.Array) -> pa.Array:
    """The IIDs, or FID_IID if they repeat across families."""
    joined = _joined(families, individuals)
    return joined if _n_distinct(joined) > _n_distinct(individuals) else individuals


def with_pedigrees(tables: Sequence[Table]) -> list[Table]:
    """Read as PLINK does those tables that are in its format."""
    known = [ids[1] for table in tables if (ids := table.identifiers.pedigree) and _is_named(table)]
    return [table if table.holds_genotypes else _resolved(table, known) for table in tables]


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


def _is_named(table: Table) -> bool:
    return table.holds_genotypes or table.names[0].upper() in ("FID", "#FID", "#IID")


def _resolved(table: Table, known: list[pa.Array]) -> Table:
    has_columns = table.identifiers.pedigree or table.names[0] == "#IID"
    if has_columns and (_is_named(table) or _has_iids(table, known)):
        return _as_phenotypes(table)
    return replace(table, identifiers=replace(table.identifiers, pedigree=None))


def _has_iids(table: Table, known: list[pa.Array]) -> bool:
    """With no header, the second column must show itself to hold them."""
    if table.has_header or not table.identifiers.pedigree:
        return False
    families, individuals = table.identifiers.pedigree
    if _n_distinct(_joined(families, individuals)) < table.n_samples:
        return False
    return (families.equals(individuals) and not known) or any(
        pc.is_in(individuals, ids).true_count > min(len(individuals), len(ids)) / 2 for ids in known
    )


def _as_phenotypes(table: Table) -> Table:
    def source(positions: np.ndarray) -> Block:
        block = table.source(positions)
        return replace(block, numbers=np.where(block.numbers == _MISSING, np.nan, block.numbers))

    names, identifiers = table.names.copy(), table.identifiers
    if identifiers.pedigree:
        if not table.has_header:
            names[:2] = "FID", "IID"
        # Unless --id-column has named another.
        if identifiers.column in (None, *table.names[:2]):
            ids = pedigree_ids(*identifiers.pedigree)
            identifiers = replace(identifiers, ids=ids, column=names[1], spare={})
    relations = np.flatnonzero([name.upper() in _RELATIONS for name in names])
    names[names == "#FID"] = "FID"
    return replace(
        table,
        names=names,
        positions=np.setdiff1d(table.positions, [*relations, 1 if identifiers.pedigree else 0]),
        source=source,
        identifiers=identifiers,
        annotations=replace(table, names=names, positions=relations),
    )
