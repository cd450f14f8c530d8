"""Which columns of a table each set stands for, before any value is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from hsicscreen.settings import Settings
from hsicscreen.tables.annotations import as_keys
from hsicscreen.tables.names import distinct, find, matching
from hsicscreen.tables.table import Embedding, Table

#: What follows the name of a set that a column has already.
SUFFIX = ":set"


class Listed(NamedTuple):
    """The entries of --sets: each is a set's name, and one of its members."""

    title: str
    sets: np.ndarray
    members: np.ndarray


@dataclass(frozen=True)
class NamedSet:
    """Some columns of a table, or else one of its embeddings."""

    name: str
    positions: np.ndarray
    embedding: Embedding | None = None
    left_out: str | None = None


def places_of(members: np.ndarray, table: Table) -> pd.DataFrame:
    """The `entry` and the `position` of each match: by name, or else by label, or as a pattern."""
    positions, names = table.positions, table.names[table.positions]
    known = [names, distinct(names)]
    if table.annotations is not None and "label" in table.annotations:
        known.append(table.annotations["label"].to_numpy(object, na_value=None)[positions])

    def keys(texts: np.ndarray) -> pd.Series:
        return as_keys(texts).to_pandas().astype(object).dropna().rename("key")

    found, wanted = [], keys(members).rename_axis("entry").reset_index()
    for texts in known:
        own = keys(texts)
        found.append(wanted.merge(pd.DataFrame({"key": own, "position": positions[own.index]})))
        wanted = wanted[~wanted["entry"].isin(found[-1]["entry"])]
    patterns = (
        wanted[[bool({"*", "?"} & {*key}) for key in wanted["key"]]] if len(wanted) else wanted
    )
    hits = find(names, patterns["key"].tolist())
    rows = [(k, positions[hit]) for k, key in patterns.to_numpy() for hit in hits.get(key, ())]
    matches = [each[["entry", "position"]].to_numpy(int) for each in found]
    return pd.DataFrame(
        np.vstack([*matches, np.array(rows, int).reshape(-1, 2)]), columns=["entry", "position"]
    )


def sets_of(table: Table, listed: Listed | None) -> tuple[NamedSet, ...]:
    """Its embeddings, and the listed sets of which it has a member."""
    sets = [NamedSet(name, np.empty(0, int), each) for name, each in table.embeddings.items()]
    if listed is not None:
        (member_of, members), (set_of, names) = map(pd.factorize, (listed.members, listed.sets))
        entries = pd.DataFrame({"set": set_of, "entry": member_of}).merge(places_of(members, table))
        codes = np.unique(entries["set"].to_numpy() * len(table.names) + entries["position"])
        owners, positions = np.divmod(codes, len(table.names))
        present, starts = np.unique(owners, return_index=True)
        sets += map(NamedSet, names[present], np.split(positions, starts[1:]))
    taken = {*table.names[table.positions]} if sets else ()
    return tuple(replace(each, name=each.name + SUFFIX * (each.name in taken)) for each in sets)


def names_of(sets: Sequence[NamedSet]) -> np.ndarray:
    return np.array([each.name for each in sets], object)


def members_of(sets: Sequence[NamedSet]) -> np.ndarray:
    """The positions of all their members."""
    return np.unique(np.concatenate([np.empty(0, int), *(each.positions for each in sets)]))


def chosen(sets: Sequence[NamedSet], settings: Settings, is_first: bool) -> tuple[NamedSet, ...]:
    """Apply --include and --exclude. An --include that names no listed set picks their members."""
    names, is_listed = names_of(sets), np.array([each.embedding is None for each in sets], bool)
    is_included = matching(names, settings.include) | (not (is_first and settings.include))
    is_included |= is_listed & (not is_included[is_listed].any())
    found = []
    for each, is_in, is_out in zip(
        sets, is_included, matching(names, settings.exclude), strict=True
    ):
        if not is_in:  # Its members stay as they are.
            each = NamedSet(each.name, each.positions[:0], left_out="not included")
        found.append(replace(each, left_out="excluded") if is_out else each)
    return tuple(found)
