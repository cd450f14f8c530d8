"""A few variables of a finished screen, read again from its tables."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.settings import Settings
from hsicscreen.statistic.members import leading_component
from hsicscreen.tables.descriptors import Descriptor, look_up_one
from hsicscreen.tables.design import DesignColumns
from hsicscreen.tables.inputs import open_inputs
from hsicscreen.tables.kinds import CATEGORICAL, DATE, NUMERIC, TIME_OF_DAY, as_times
from hsicscreen.tables.labels import decode
from hsicscreen.tables.names import listed
from hsicscreen.tables.pieces import to_dense
from hsicscreen.tables.sets.gathering import embedded
from hsicscreen.tables.sets.naming import NamedSet
from hsicscreen.tables.sides import Roster
from hsicscreen.tables.variables import Batch

_HOUR = 3600


@dataclass(frozen=True)
class Reread:
    """Over the samples of the screen, with categories as labels."""

    values: pd.DataFrame
    design: DesignColumns
    #: Dates or numbers, if the samples are a series.
    time: pd.Series | None
    #: Any column that describes the samples, if one was asked for.
    color: pd.Series | None


def reread(
    table: Any,
    settings: Settings,
    names: Sequence[str],
    color: str | None = None,
    unused: Collection[str] = (),
) -> Reread:
    """A set gives its leading component, without the members that the screen left `unused`."""
    columns: dict[str, Any] = {}
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        inputs = open_inputs(table, settings, Path(scratch))
        for side in (*inputs.sides, *inputs.indicators):
            asked = side.where(pd.Index(side.names, dtype=object).isin([*names, color]))
            values = (each for batch in side.view.batches(asked.positions) for each in _raw(batch))
            columns.update(zip(asked.names, values, strict=True))
            for each in (each for each in side.sets if each.name in names):
                columns[each.name] = _component(each, side, inputs.sides, unused)
        if absent := [name for name in names if name not in columns]:
            raise InputError(f"The input has no variable named {listed(absent)}.")
        design, views = inputs.design, inputs.sources.views
        time = None if design.time is None else pd.Series(design.time)
        if time is not None:
            name = str(design.sampling.time)
            is_dated = design.used["used as the time"] and _is_dated(
                look_up_one("time", name, views)
            )
            time = (pd.to_datetime(time, unit="s") if is_dated else time).rename(name)
        shown = None
        if any(color in indicators.names for indicators in inputs.indicators):
            shown = pd.Series(columns[str(color)], name=color)
        elif color is not None:
            shown = _shown(look_up_one("color", color, views))[design.is_kept]
    frame = pd.DataFrame({name: columns[name] for name in names})
    return Reread(frame, design, time, None if shown is None else shown.reset_index(drop=True))


def _raw(batch: Batch) -> Iterator[np.ndarray | pd.Categorical]:
    for row, values in enumerate(to_dense(batch.values).astype(np.float64)):
        yield decode(values, batch.labels[row]) if batch.kinds[row] == CATEGORICAL else values


def _component(
    each: NamedSet, side: Roster, sides: list[Roster], unused: Collection[str]
) -> np.ndarray:
    if each.embedding:
        values = np.vstack([*embedded(each, each.embedding(), side)])
        return leading_component(values, np.zeros(len(values), bool), is_embedding=True)
    own = (other for other in sides if other.source == side.source)
    used = np.concatenate([o.positions[~pd.Index(o.names, dtype=object).isin(unused)] for o in own])
    batches = list(side.view.batches(np.intersect1d(each.positions, used)))
    values = np.vstack([to_dense(batch.values) for batch in batches]).astype(float)
    categorical = np.concatenate([batch.kinds == CATEGORICAL for batch in batches])
    return leading_component(values, categorical, is_embedding=False)


def _is_dated(column: Descriptor) -> bool:
    """Of a column whose `times` can be read: whether they are not its own numbers."""
    numbers = to_dense(column.view.table.read(np.array([column.position])).numbers)[0]
    return not np.isin(column.times, numbers).any()


def _shown(column: Descriptor) -> pd.Series:
    batch = column.read()
    if batch.kinds[0] == DATE:
        return pd.Series(as_times(column.times, DATE), name=column.name)
    if batch.kinds[0] == TIME_OF_DAY:
        return pd.Series(column.times / _HOUR, name=column.name)
    return pd.Series(
        next(_raw(batch if batch.kinds[0] == NUMERIC else column.coded)), name=column.name
    )
