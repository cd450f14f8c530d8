"""The raw values behind a screen, which its folder does not hold."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from hsicscreen.errors import InputError, StoreError
from hsicscreen.files import Location, Url, is_path
from hsicscreen.results.stored import StoredScreen
from hsicscreen.settings import resolve
from hsicscreen.statistic.scaling import scaled

if TYPE_CHECKING:
    from hsicscreen.results.tested import TestedValues
    from hsicscreen.tables.rereading import Reread

#: How far a correlation may lie from the screen's, which was computed in float32.
TOLERANCE = 1e-3

#: Variables whose correlations are recomputed: all those of a page of plots.
MOST_CHECKED = 24

#: By role.
Tables = dict[str, Any]


class RawValues:
    """Rereads variables from the frames that were screened, or from unchanged files."""

    def __init__(
        self, stored: StoredScreen, tables: Mapping[str, Any], compute: Callable[[Tables], Tables]
    ) -> None:
        self._compute = compute
        self._stored, self._inputs = stored, stored.manifest.inputs
        self._in_memory = {role: t for role, t in tables.items() if self._inputs[role].path is None}
        #: These have the credentials that the manifest lacks.
        self._urls = {role: table for role, table in tables.items() if isinstance(table, Url)}
        self._columns: dict[str, pd.Series] = {}
        self._last: Reread | None = None

    def read(
        self, names: Iterable[str], data: Any, hits: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """A column for each name. `data` stands in for the table, or holds tables by role.

        Values that no fingerprint vouches for must agree with `hits`, or with their stored pairs.
        """
        names = list(dict.fromkeys(names))
        return self._read(names, data, hits, None).values[names]

    def tested(self, names: Iterable[str], data: Any, color: str | None = None) -> "TestedValues":
        """As `read`, with all that it takes to adjust them, and a column to colour them by."""
        from hsicscreen.results.tested import TestedValues
        from hsicscreen.statistic.design import example_variables

        manifest, kept = self._stored.manifest, self._stored.kept
        # They matter only to mixes of covariates.
        chosen = example_variables(len(kept), manifest.n_samples) * (len(manifest.covariates) > 1)
        examples = kept["name"][chosen].tolist()
        is_on_x = kept["is_variant"] & (kept["chromosome"] == "X") if manifest.sampling.sex else []
        read = self._read(list(dict.fromkeys([*names, *examples])), data, None, color)
        return TestedValues(read, examples, kept["name"][is_on_x].tolist())

    def _read(
        self, names: list[str], data: Any, hits: pd.DataFrame | None, color: str | None
    ) -> "Reread":
        if data is None and color is None and self._last and self._columns.keys() >= set(names):
            values = pd.DataFrame({name: self._columns[name] for name in names})
            return replace(self._last, values=values, color=None)
        read = self._reread(names, {} if data is None else self._by_role(data), color)
        if names and (data is not None or self._in_memory):
            self._check(read.values, hits)
        if data is None:
            self._last = read
            self._columns.update(read.values.items())
        return read

    def _by_role(self, data: Any) -> dict[str, Any]:
        from hsicscreen.tables import fingerprint

        is_by_role = isinstance(data, Mapping) and data.keys() <= self._inputs.keys()
        given = self._compute(dict(data) if is_by_role else {"table": data})
        for role, table in given.items():
            recorded = self._inputs[role]
            given[role] = table = self._stored.location(table) if is_path(table) else table
            suffix = table.suffix if isinstance(table, Location) else None
            # Adjusted correlations cannot be recomputed here, so only the fingerprint can tell.
            is_alike = suffix == (recorded.path and Path(recorded.path).suffix)
            if self._stored.adjusts and is_alike and fingerprint(table) != recorded.fingerprint:
                raise _another_table(f"{role!r} has other contents")
        return given

    def _check(self, values: pd.DataFrame, hits: pd.DataFrame | None) -> None:
        kept, n_samples = self._stored.kept.set_index("name"), self._stored.manifest.n_samples
        if len(values) != n_samples:
            raise _another_table(f"it has {len(values):,} samples, not {n_samples:,}")
        for name, column in values.items():
            kind, count = kept.loc[name, ["kind", "n"]]
            if is_numeric_dtype(column) == (kind == "categorical") or column.count() != count:
                raise _another_table(f"{name!r} has other values")
        if self._stored.changes_values:
            return
        if hits is None:
            hits = self._stored.rows(among=values.columns[:MOST_CHECKED]).read_pandas()
        for x, y, pearson in hits[["x", "y", "pearson"]].dropna().to_numpy():
            if not abs(_correlation(values[[x, y]].dropna()) - abs(pearson)) < TOLERANCE:
                raise _another_table(f"{x!r} and {y!r} have another correlation")

    def _reread(self, names: list[str], given: Mapping[str, Any], color: str | None) -> "Reread":
        from hsicscreen.tables import reread
        from hsicscreen.tables.kinds import IN_A_SET

        tables = {**self._in_memory, **given}
        tables |= {role: self._file(role) for role in self._inputs if role not in tables}
        table = tables.pop("table")
        manifest = self._stored.manifest
        # What the screen did not detect, as those of formats 1 and 2 could not, drops no sample.
        plain = {} if manifest.sampling.relates else {"independent_samples": True}
        unused = []
        if not self._stored.sets.isdisjoint(names):
            left_out = self._stored.variables().dropna(subset="left_out")
            unused = left_out["name"][left_out["left_out"] != IN_A_SET].tolist()
        return reread(table, resolve(manifest.settings | plain | tables), names, color, unused)

    def _file(self, role: str) -> Location:
        from hsicscreen.tables import fingerprint

        recorded = self._inputs[role]
        problem = f"The input {role!r} was passed from memory, so there is no file to reread."
        if recorded.path is not None:
            path = self._urls.get(role) or self._stored.location(recorded.path)
            problem = f"The input {path.name} is no longer readable where it was screened."
            with suppress(InputError, StoreError):
                if role not in self._urls and _is_in_another_store(path, self._stored.path):
                    problem = f"The input {path} is in another kind of store than the screen."
                elif fingerprint(path) == recorded.fingerprint:
                    return path
                else:
                    problem = f"The input {path.name} has changed since it was screened."
        argument = "--data or data=" if role == "table" else f"data={{{role!r}: ...}}"
        raise InputError(f"{problem} Give the original with {argument}.")


def _is_in_another_store(table: Location, folder: Location) -> bool:
    """Others may write a manifest in a store, so it cannot send us to any server it likes."""
    return isinstance(folder, Url) and isinstance(table, Url) and table.service != folder.service


def _correlation(pair: pd.DataFrame) -> float:
    """The size of Pearson's r. Its sign would depend on the order of two categories."""
    x, y = (c if is_numeric_dtype(c) else c.factorize()[0] for _, c in pair.items())
    return abs(pd.DataFrame(scaled(np.array([x, y], float))[0].T).corr().iat[0, 1])


def _another_table(sign: str) -> InputError:
    return InputError(f"That is not the table that was screened: {sign}. Give the original.")
