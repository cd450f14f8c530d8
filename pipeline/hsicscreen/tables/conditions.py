"""The samples that --where keeps."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.tables.dates import to_seconds
from hsicscreen.tables.descriptors import Descriptor, keys_of, look_up_one
from hsicscreen.tables.kinds import CATEGORICAL, NUMERIC, TRUTHS, WHENS
from hsicscreen.tables.names import as_names, find, suggestion
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.table import Table
from hsicscreen.tables.variables import View


def meeting(tables: dict[str, Table], settings: Settings) -> list[np.ndarray]:
    """Which samples of each table meet the conditions on its own columns."""
    masks = {role: np.ones(table.n_samples, bool) for role, table in tables.items()}
    roles = [role for role in ("samples", "table", "against") if role in tables and settings.where]
    views = [(role, View(tables[role], np.arange(len(masks[role])), settings)) for role in roles]
    searched = [
        *views,
        *((role, sheet) for role, view in views for sheet in view.own_sheets()),
        *((role, keys_of(view)) for role, view in views),
    ]
    for name, values in settings.where.items():
        column = look_up_one("where", name, [view for _, view in searched])
        role = next(role for role, view in searched if view is column.view)
        masks[role] &= _has_any(column, values)
    return list(masks.values())


def without_unwanted_repeats(table: Table, is_wanted: np.ndarray) -> Table:
    """A table that has a row for each visit can be matched, once one visit is chosen."""
    found = table.identifiers
    if is_wanted.all() or not found.are_real:
        return table
    is_repeated = pd.Series(found.ids, dtype=pd.ArrowDtype(pa.string())).duplicated(keep=False)
    is_hidden = is_repeated.to_numpy() & ~is_wanted
    ids = pc.if_else(is_hidden, None, found.ids)
    pedigree = found.pedigree and (
        found.pedigree[0],
        pc.if_else(is_hidden, None, found.pedigree[1]),
    )
    return replace(table, identifiers=replace(found, ids=ids, pedigree=pedigree))


def _has_any(column: Descriptor, wanted: Sequence[str]) -> np.ndarray:
    """Numbers and dates are compared as such, and labels as they were written."""
    plain, coded = column.read(), column.read(CATEGORICAL)
    numbers, codes = to_dense(plain.values)[0], to_dense(coded.values)[0]
    labels, is_met = as_names(coded.labels[0]), np.zeros(len(codes), bool)
    for value in wanted:
        spelling = value.capitalize() if coded.labels[0] == TRUTHS else value
        hits = np.isin(codes, find(labels, [spelling]).get(spelling, []))
        if plain.kinds[0] == NUMERIC or coded.labels[0] == TRUTHS:
            with suppress(ValueError):
                number = float(value)
                # A column that was stored as float32 holds 0.1 only roughly.
                rough = float(np.float32(number)) if number % 1 else number
                hits |= np.isin(numbers, [number, rough])
        if plain.kinds[0] in WHENS and (seconds := to_seconds(pa.array([value]))) is not None:
            hits |= to_dense(column.read(NUMERIC).values)[0] == seconds[0]
        if not hits.any():
            hint = (
                suggestion(value, labels).replace("The names", "Its values") if len(labels) else ""
            )
            raise InputError(f"{column.title} is never {value!r} (--where). {hint}".strip())
        is_met |= hits
    return is_met
