"""Matching the samples of several tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.tables.names import check_names, listed, matching
from hsicscreen.tables.pedigrees import comparable_ids
from hsicscreen.tables.subjects import rows_by_subject
from hsicscreen.tables.table import Table

#: IDs that were not recognised are looked for this far into a table.
_SEARCHED_COLUMNS = 100
_ORIENTATION = "Check --variables-in and --against-variables-in."


@dataclass(frozen=True)
class Alignment:
    #: (tables, samples): where each table holds the shared samples, in the order of the first.
    rows: np.ndarray
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def align(
    tables: Sequence[Table],
    wanted: Sequence[Sequence[str]],
    meets: Sequence[np.ndarray],
    settings: Settings,
) -> Alignment:
    """Match by ID where there are IDs, and otherwise by position in the first table.

    For each table, `wanted` holds --keep-samples, and `meets` the samples that --where keeps.
    One of the screened tables may have several rows for each row of another.
    """
    first = anchor = tables[0]
    rows, notes, warnings = [np.arange(first.n_samples)], [], []
    for table in tables[1:]:
        if (by_subject := rows_by_subject(first, table, settings)) is not None:
            rows.append(np.r_[by_subject, -1][rows[0]])
            continue
        is_against = len(rows) == 1 and settings.against is not None
        if is_against and (by_subject := rows_by_subject(table, first, settings)) is not None:
            rows = [by_subject, np.arange(table.n_samples)]
            continue
        if anchor.identifiers.ids is not None and table.identifiers.ids is not None:
            rows.append(np.r_[_by_id(anchor, table), -1][rows[0]])
            continue
        _check_positions(first, table)
        rows.append(rows[0])
        notes.append(
            f"{first.title} and {table.title} were matched by position, since they do not both"
            " have sample IDs."
        )
        if anchor.identifiers.ids is None:
            anchor = table
    is_wanted = list(map(_are_wanted, tables, wanted))
    warnings += _check_wanted(tables, wanted)
    shared = np.array(rows)[:, np.min(rows, axis=0) >= 0]
    for table, matched, mask in zip(
        tables, shared, map(np.logical_and, is_wanted, meets), strict=True
    ):
        is_matched = np.bincount(matched, minlength=len(mask)) > 0
        if len(dropped := np.flatnonzero(mask & ~is_matched)):
            notes.append(
                f"{len(dropped):,} of the {mask.sum():,} samples of {table.title} are not in"
                " every table, and were dropped."
            )
            if (ids := table.identifiers.ids) is not None:
                warnings.append(f"Unmatched in {table.title}: {_shown(ids.take(dropped))}.")
    for option, masks in (("keep-samples", is_wanted), ("where", meets)):
        is_kept = np.all([mask[matched] for matched, mask in zip(shared, masks, strict=True)], 0)
        if not is_kept.all():
            notes.append(f"Samples left out by --{option}: {(~is_kept).sum():,}.")
        shared = shared[:, is_kept]
    if first.identifiers.are_real and not settings.subject:
        ids = cast(pa.Array, first.identifiers.ids).take(shared[0]).drop_null()
        if n_repeated := pc.greater(ids.value_counts().field("counts"), 1).true_count:
            notes.append(f"Sample IDs that occur more than once: {n_repeated:,}.")
    return Alignment(shared, tuple(notes), tuple(warnings))


def _as_names(ids: pa.Array) -> np.ndarray:
    return ids.fill_null("").to_numpy(zero_copy_only=False)


def _shown(ids: pa.Array) -> str:
    return listed(_as_names(ids))


def _are_wanted(table: Table, patterns: Sequence[str]) -> np.ndarray:
    if not patterns or table.identifiers.ids is None:
        return np.ones(table.n_samples, bool)
    return matching(_as_names(table.identifiers.ids), patterns)


def _check_wanted(tables: Sequence[Table], wanted: Sequence[Sequence[str]]) -> list[str]:
    patterns = list(dict.fromkeys(chain(*wanted)))
    ids = [table.identifiers.ids for table in tables if table.identifiers.ids is not None]
    if patterns and ids:
        names = _as_names(pa.concat_arrays(ids))
        return check_names(names, patterns, "keep-samples", "No sample matches", each=False)
    # With variables in rows, the reader has picked the columns by their numbers.
    if patterns and not any(table.read_as for table in tables):
        raise InputError("--keep-samples needs sample IDs. Name their column with --id-column.")
    return []


def _share_within(ids: pa.Array | None, others: pa.Array | None) -> float:
    """The share of the shorter list that is also in the longer."""
    if ids is None or others is None:
        return 0.0
    fewer, more = sorted((ids, others), key=len)
    return pc.is_in(fewer, more, skip_nulls=True).true_count / max(1, len(fewer))


def _check_orientation(one: Table, other: Table) -> None:
    for table, partner in ((other, one), (one, other)):
        names = pa.array(table.names[table.positions], pa.string())
        if table.has_header and _share_within(names, partner.identifiers.ids) > 0.5:
            raise InputError(
                f"{table.title} seems to be transposed: what were read as its variables are the"
                f" samples of {partner.title}. {_ORIENTATION}"
            )


def _by_id(anchor: Table, table: Table) -> np.ndarray:
    one, other = anchor.identifiers, table.identifiers
    ids, others = comparable_ids(one, other)
    # A frame with a column of IDs, and a Series cut from it, have only their index in common.
    if not (one.are_real and other.are_real):
        if not _share_within(ids, others) and _share_within(one.numbering, other.numbering) == 1:
            ids, others = one.numbering, other.numbering
        if ids.equals(others):
            return np.arange(len(ids))
    # One pass over the text gives both the matches and the repeats. A gap has the code -1.
    coded = pa.concat_arrays([ids, others]).dictionary_encode()
    codes, other_codes = np.split(np.asarray(coded.indices.fill_null(-1)), [len(ids)])
    places = np.full(len(coded.dictionary) + 1, -1)
    places[other_codes], places[-1] = np.arange(len(others)), -1
    rows = places[codes]
    if (rows < 0).all():
        _check_orientation(anchor, table)
        raise InputError(
            f"{anchor.title} and {table.title} have no sample in common. IDs are compared as text:"
            f" the first has {_shown(ids)}; the second has {_shown(others)}. If those are not the"
            " IDs, name their column with --id-column."
        )
    for each, keys in ((anchor, codes), (table, other_codes)):
        if len(repeats := np.flatnonzero(np.bincount(keys[keys >= 0]) > 1)):
            raise InputError(
                f"{each.title} repeats the sample IDs {_shown(coded.dictionary.take(repeats))}, so"
                " its samples cannot be matched. Keep one row for each. If the rows are repeated"
                " measurements, and the other table has one for each subject, pass --subject NAME."
            )
    return rows


def _is_reordered(ids: pa.Array | None, others: pa.Array | None, least: float) -> bool:
    if ids is None or others is None or len(ids) != len(others):
        return False
    return not ids.equals(others) and _share_within(ids, others) >= least


def _spare_ids(table: Table, partner: Table) -> dict[str, pa.Array]:
    """Columns of a table that might hold the IDs of its partner."""
    if partner.identifiers.ids is None:
        return table.identifiers.spare
    positions = table.batches(table.positions[:_SEARCHED_COLUMNS])[0]
    words = table.read(positions).words
    return {table.names[positions[k]]: words[k] for k in words} | table.identifiers.spare


def _check_positions(first: Table, table: Table) -> None:
    """Refuse to match by position where there are signs that the orders differ."""
    _check_orientation(first, table)
    both_ways = (first, table), (table, first)
    for one, other in both_ways:
        if _is_reordered(one.identifiers.numbering, other.identifiers.numbering, least=1):
            raise InputError(
                f"The index of {one.title} is that of {other.title} in another order. Sort it to"
                " match by label, or reset it to match by position."
            )
        for name, spare in _spare_ids(one, other).items():
            ids = other.identifiers.spare.get(name, other.identifiers.ids)
            if ids is not other.identifiers.numbering and _is_reordered(spare, ids, least=0.5):
                raise InputError(
                    f"The column {name!r} of {one.title} seems to hold the sample IDs of"
                    f" {other.title} in another order. Pass --id-column {name} to match on it."
                )
    if first.n_samples != table.n_samples:
        is_turned = any(one.n_samples == len(other.positions) for one, other in both_ways)
        raise InputError(
            f"{first.title} has {first.n_samples:,} samples and {table.title} has"
            f" {table.n_samples:,}, and they do not both have IDs to match them by. "
            + (f"One seems to be transposed. {_ORIENTATION}" if is_turned else "See --id-column.")
        )
