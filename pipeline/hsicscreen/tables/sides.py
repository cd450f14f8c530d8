"""The sides of a screen: which columns, sets and indicators are tested against which."""

from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.tables.indicators import SUFFIX, indicator_names
from hsicscreen.tables.names import check_names, counted, distinct, find, listed, matching
from hsicscreen.tables.sets.naming import (
    Listed,
    NamedSet,
    chosen,
    members_of,
    names_of,
    places_of,
    sets_of,
)
from hsicscreen.tables.variables import View, check_variables


@dataclass(frozen=True)
class Roster:
    """Variables that are listed together, and written one after another."""

    view: View
    positions: np.ndarray
    #: Distinct over all sides.
    names: np.ndarray
    source: str
    is_first: bool = False
    is_target: bool = False
    sets: tuple[NamedSet, ...] = ()
    #: The positions of the columns that are there only as members of sets.
    replaced: np.ndarray = field(default_factory=lambda: np.empty(0, int))

    @property
    def are_replaced(self) -> np.ndarray:
        return np.isin(self.positions, self.replaced)

    @property
    def all_names(self) -> np.ndarray:
        """Of its columns, and then of its sets."""
        return np.r_[self.names, names_of(self.sets)]

    def renamed(self, names: np.ndarray) -> "Roster":
        """With other `all_names`."""
        own = zip(self.sets, names[len(self.names) :], strict=True)
        sets = tuple(replace(each, name=name) for each, name in own)
        return replace(self, names=names[: len(self.names)], sets=sets)

    def where(self, keep: np.ndarray) -> "Roster":
        return replace(self, positions=self.positions[keep], names=self.names[keep])


def sides_of(
    screened: list[View], sheets: list[View], listed_sets: Listed | None, settings: Settings
) -> tuple[list[Roster], list[Roster]]:
    """The sides and, under --missingness, their indicators, which still have the sides' views."""

    def roster(view: View, source: str = "against") -> Roster:
        sets = sets_of(view.table, listed_sets)
        return Roster(view, view.table.positions, distinct(view.names), source, sets=sets)

    def indicators(side: Roster, taken: np.ndarray) -> Roster:
        side = side.where(np.full(len(side.names), settings.missingness))
        return replace(side, names=indicator_names(side.names, taken), is_first=False, sets=())

    def offered(side: Roster) -> np.ndarray:
        return np.r_[side.all_names, indicators(side, side.names).names]

    first, rest = roster(screened[0], "table"), list(map(roster, screened[1:]))
    first, indicated = replace(first, is_first=True), None
    if settings.target:
        # Targets are variables of the last table, or else they describe the samples.
        pools = [rest[0] if rest else first, *map(roster, sheets)]
        pool = max(pools, key=lambda side: len(find(offered(side), settings.target)))
        if not find(offered(pool), settings.target):
            _refuse_indicators(settings)
            check_variables([side.view for side in pools], settings.target, "target")
        fault = f"No variable of {pool.view.table.title} matches"
        check_names(offered(pool), settings.target, "target", fault, each=True)
        others, targets = _split(pool, matching(pool.all_names, settings.target))
        first, rest = others if pool is first else first, [targets]
        # A pattern takes indicators only if it matches nothing else.
        unmatched = [*{*settings.target} - {*find(pool.all_names, settings.target)}]
        indicated = replace(indicators(pool, pool.names), is_target=True)
        indicated = indicated.where(matching(indicated.names, unmatched))
    sides, names = [_with_chosen_sets(side, settings) for side in (first, *rest)], first.names
    if rest or first.sets:
        names = distinct(np.concatenate([side.all_names for side in sides]))
        sides = list(map(Roster.renamed, sides, np.split(names, [len(first.all_names)])))
    if not settings.missingness:
        return sides, []
    found = [indicators(first, names)]
    if indicated is not None and indicated.view is first.view:
        found = [found[0].where(~np.isin(found[0].positions, indicated.positions))]
    if rest:
        last, taken = indicated or indicators(sides[1], names), np.r_[names, found[0].names]
        found.append(replace(last, names=distinct(np.r_[taken, last.names])[len(taken) :]))
    return sides, found


def _refuse_indicators(settings: Settings) -> None:
    if settings.target[0].endswith(SUFFIX) and not settings.missingness:
        raise InputError(f"The target {settings.target[0]!r} needs --missingness.")


def _split(pool: Roster, is_target: np.ndarray) -> tuple[Roster, Roster]:
    """The others, and the targets with their members. Other sets do without a target column."""
    is_column, is_set = np.split(is_target, [len(pool.names)])
    columns, sets = pool.positions[is_column], tuple(compress(pool.sets, is_set))
    members = np.setdiff1d(members_of(sets), columns)
    is_moved = is_column | np.isin(pool.positions, members)
    others = tuple(
        replace(each, positions=np.setdiff1d(each.positions, columns, assume_unique=True))
        for each in compress(pool.sets, ~is_set)
    )
    targets = replace(pool.where(is_moved), is_first=False, is_target=True)
    return replace(pool.where(~is_moved), sets=others), replace(
        targets, sets=sets, replaced=members
    )


def _with_chosen_sets(side: Roster, settings: Settings) -> Roster:
    sets = chosen(side.sets, settings, side.is_first)
    return replace(side, sets=sets, replaced=side.replaced if side.is_target else members_of(sets))


def with_absent_sets(sides: list[Roster], given: Listed | None) -> tuple[list[Roster], list[str]]:
    """The first side also lists the sets that have no member, and a line tells what was found."""
    if given is None:
        return sides, []
    members, names = pd.unique(given.members), pd.unique(given.sets)
    entries = [places_of(members, side.view.table)["entry"] for side in sides]
    known = members[np.unique(np.concatenate(entries))]
    present = pd.unique(given.sets[pd.Index(given.members, dtype=object).isin(known)])
    taken = np.concatenate([side.all_names for side in sides])
    absent = distinct(np.r_[taken, names[~pd.Index(names, dtype=object).isin(present)]])
    sets = sides[0].sets + tuple(NamedSet(name, np.empty(0, int)) for name in absent[len(taken) :])
    line = (
        f"{given.title}: {counted(len(names), 'set')}; {len(known):,} of their"
        f" {counted(len(members), 'member')} found"
    )
    if len(lacking := members[~pd.Index(members, dtype=object).isin([*known, ""])]):
        line += f", and not {listed(lacking)}"
    return [replace(sides[0], sets=sets), *sides[1:]], [line]
