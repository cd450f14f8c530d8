"""Put sets in the place of their members, once those have been sieved and saved."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.files import Location
from hsicscreen.statistic.blocks import Tables
from hsicscreen.statistic.members import MOST_MEMBERS
from hsicscreen.tables.kinds import CATEGORICAL, IN_A_SET, SET
from hsicscreen.tables.names import listed
from hsicscreen.tables.pieces import StoredValues, to_dense
from hsicscreen.tables.sets.naming import NamedSet
from hsicscreen.tables.sets.stored import StoredSets
from hsicscreen.tables.sides import Roster
from hsicscreen.tables.table import variables_per_batch

#: The summary names the sets whose members' gaps cost them more than this share of the samples.
_MANY_LOST = 0.5


class Gathered(NamedTuple):
    #: Each side's, with its sets after its columns.
    listings: list[pd.DataFrame]
    values: StoredValues
    sets: StoredSets | None = None
    notes: tuple[str, ...] = ()


class _Saved(NamedTuple):
    """What is known of the saved columns, by their numbers."""

    values: StoredValues
    n: np.ndarray
    categorical: np.ndarray

    def observed(self, members: np.ndarray) -> int:
        """The samples that have them all."""
        if not len(gappy := members[self.n[members] < self.values.n_samples]):
            return self.values.n_samples * bool(len(members))
        return int(np.count_nonzero(~np.isnan(self.values.take(gappy)).any(axis=0)))

    def width(self, members: np.ndarray) -> int:
        if not len(coded := members[self.categorical[members]]):
            return len(members)
        levels = np.nanmax(self.values.take(coded), axis=1) + 1
        return len(members) + int((levels[levels > 2] - 1).sum())


def gathered(
    sides: Sequence[Roster], listings: list[pd.DataFrame], pieces: list[Any], directory: Location
) -> Gathered:
    """The values hold the screened variables, and then the members.

    In a set's own place is its first member, for whatever only surveys the variables.
    """
    n = len(sides[0].view.rows)
    if not any(side.sets for side in sides):
        return Gathered(listings, StoredValues.of(directory, n, pieces))
    kept = pd.concat([each[each["left_out"].isna()][["name", "kind", "n"]] for each in listings])
    counts, found = [kept["n"].to_numpy()], []
    for side in sides:
        numbers = _numbers(side, sides, pd.Index(kept["name"], dtype=object))
        for each in side.sets:
            members, reason = numbers[each.positions], each.left_out
            if each.embedding and not reason:
                reason, own = _save_embedding(each, side, directory, pieces)
                members = sum(map(len, counts)) + np.arange(len(own))
                counts.append(own)
            found.append((side, each, members[members >= 0], reason))
    values, observed = StoredValues.of(directory, n, pieces), np.concatenate(counts)
    categorical = np.isin(np.arange(len(observed)), np.flatnonzero(kept["kind"] == CATEGORICAL))
    saved = _Saved(values, observed, categorical)

    screened: list[tuple[int, np.ndarray, int, bool]] = []
    done, notes, first = [], [], 0
    for side, listing in zip(sides, listings, strict=True):
        is_kept = listing["left_out"].isna().to_numpy()
        is_member = is_kept & listing["name"].isin(side.names[side.are_replaced]).to_numpy()
        columns = first + np.flatnonzero(~is_member[is_kept])
        screened += [(number, columns[:0], 0, False) for number in columns.tolist()]
        first, rows = first + is_kept.sum(), []
        for _, each, members, reason in (entry for entry in found if entry[0] is side):
            rows.append(row := _row(each, members, reason, side, saved))
            if row["left_out"] is None:
                width = _checked_width(each.name, len(members), saved.width(members))
                screened.append((members[0], members, width, each.embedding is not None))
        listing = listing.assign(left_out=np.where(is_member, IN_A_SET, listing["left_out"]))
        if rows:
            sets = pd.DataFrame(rows).astype({"n_members": "Int32", "left_out": object})
            notes += _gaps_note(sets, n)
            listing = pd.concat([listing, sets][not len(listing) :], ignore_index=True)
        done.append(listing)
    return Gathered(done, *_ordered(screened, saved), tuple(notes))


def _numbers(side: Roster, sides: Sequence[Roster], kept: pd.Index) -> np.ndarray:
    """For each column of a side's table, its number among those that were saved, or -1."""
    numbers = np.full(len(side.view.table.names), -1)
    for other in (other for other in sides if other.source == side.source):
        numbers[other.positions] = kept.get_indexer(pd.Index(other.names, dtype=object))
    return numbers


def _save_embedding(
    each: NamedSet, side: Roster, directory: Location, pieces: list[Any]
) -> tuple[str | None, np.ndarray]:
    """Add to `pieces`. Returns any reason to leave it out, and its members' observed samples."""
    assert each.embedding
    matrix, counts = each.embedding(), [np.empty(0, int)]
    if side.view.settings.cis is not None:
        return "no position", counts[0]
    if matrix is None:
        return "lists of unequal length", counts[0]
    if matrix.shape[1] > MOST_MEMBERS:
        return f"over {MOST_MEMBERS:,} members", counts[0]
    for values in embedded(each, matrix, side):
        pieces.append(StoredValues.save_piece(directory, len(pieces), values))
        counts.append(np.count_nonzero(~np.isnan(values), axis=1))
    return None, np.concatenate(counts)


def embedded(each: NamedSet, matrix: Any, side: Roster) -> Iterator[np.ndarray]:
    """An embedding's members that vary, some at a time, among the samples of the screen."""
    view, step = side.view, variables_per_batch(len(side.view.rows))
    for first in range(0, matrix.shape[1], step):
        values = to_dense(matrix[:, first : first + step])[view.rows].T.astype(float, order="C")
        values = view.without_sentinels(values)
        for sample in np.flatnonzero(np.isinf(values).any(axis=0)).tolist():
            raise InputError(
                f"{each.name!r} of {view.table.title} holds an infinite value"
                f" ({view.locate(sample)}). Correct it, or pass --missing inf,-inf to treat such"
                " values as missing."
            )
        yield values[np.fmin.reduce(values, axis=1) < np.fmax.reduce(values, axis=1)]


def _row(
    each: NamedSet, members: np.ndarray, reason: str | None, side: Roster, saved: _Saved
) -> dict[str, Any]:
    """A set's row of a listing. One of variants is on their chromosome, if they share one."""
    table, least = side.view.table, side.view.settings.min_samples
    if (n := saved.observed(members)) < least and not reason:
        reason = (
            f"fewer than {least} samples with all its members" if len(members) else "no members"
        )
    row = {"name": each.name, "source": side.source, "position": -1, "kind": SET, "n": n}
    row |= {"left_out": reason, "n_members": len(members)}
    if table.holds_genotypes and table.annotations is not None:
        own = table.annotations["chromosome"].take(each.positions).unique()
        row |= {"is_variant": True} | ({"chromosome": own[0]} if len(own) == 1 else {})
    return row


def _checked_width(name: str, size: int, width: int) -> int:
    if width > MOST_MEMBERS:
        unit = "members" if width == size else "columns, with one for each category of a member"
        raise InputError(
            f"The set {name!r} has {width:,} {unit}, and the limit is {MOST_MEMBERS:,}. Make it"
            " smaller, or name it in --exclude."
        )
    return width


def _gaps_note(sets: pd.DataFrame, n: int) -> list[str]:
    is_gappy = (sets["n_members"] > 1) & (sets["n"] < (1 - _MANY_LOST) * n)
    note = (
        "A set is missing wherever a member is, which is at most samples for"
        f" {listed(sets['name'][is_gappy].to_numpy())}. --max-missing leaves out members with many"
        " gaps."
    )
    return [note] * bool(is_gappy.any())


def _ordered(
    screened: list[tuple[int, np.ndarray, int, bool]], saved: _Saved
) -> tuple[StoredValues, StoredSets | None]:
    if not screened:
        return saved.values, None
    own, members, widths, is_embedding = zip(*screened, strict=True)
    columns, is_member = np.flatnonzero(np.array(widths) == 0), np.ones(len(saved.n), bool)
    is_member[np.array(own)[columns]] = False
    order = np.append(own, np.flatnonzero(is_member))
    values, place = saved.values.reordered(order), np.empty(len(saved.n), int)
    place[is_member] = np.arange(len(own), len(order))
    place[order[columns]] = columns  # A target may be a member too.
    if not any(widths):
        return values, None
    sizes, every = np.array([*map(len, members)]), np.concatenate(members)
    table, twos = np.column_stack([place[every], saved.categorical[every]]), np.full(len(own), 2)
    packed = Tables(table.ravel(), 2 * (sizes.cumsum() - sizes), sizes, twos, twos)
    return values, StoredSets(values, packed, np.array(widths), np.array(is_embedding))
