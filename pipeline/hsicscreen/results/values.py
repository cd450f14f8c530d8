"""The raw values behind a screen, which its folder does not hold."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.settings import resolve
from hsicscreen.store.manifest import Manifest
from hsicscreen.store.paths import local_path

#: How far a correlation may lie from the screen's, which was computed in float32.
TOLERANCE = 1e-3

#: Variables whose correlations are recomputed: all those of a page of plots.
MOST_CHECKED = 24


class RawValues:
    """Rereads variables from the frames that were screened, or from unchanged files."""

    def __init__(self, manifest: Manifest, tables: Mapping[str, Any]) -> None:
        self._manifest = manifest
        self._in_memory = {
            role: table for role, table in tables.items() if manifest.inputs[role].path is None
        }
        self._columns: dict[str, pd.Series] = {}

    def read(
        self, names: Iterable[str], data: Any, kept: pd.DataFrame, pairs: Callable[[], pd.DataFrame]
    ) -> pd.DataFrame:
        """A column for each name. `data` stands in for the table, or holds tables by role.

        Values that no fingerprint vouches for must agree with `kept` and with the rows of `pairs`.
        """
        names = list(dict.fromkeys(names))
        if data is None and self._columns.keys() >= set(names):
            return pd.DataFrame({name: self._columns[name] for name in names})
        values = self._reread(names, self._by_role(data))
        if names and (data is not None or self._in_memory):
            self._check(values, kept.set_index("name"), pairs())
        if data is None:
            self._columns.update(values.items())
        return values

    @property
    def _adjusts(self) -> bool:
        return bool(self._manifest.settings["strata"] or self._manifest.settings["covariates"])

    def _by_role(self, data: Any) -> dict[str, Any]:
        from hsicscreen.tables import fingerprint

        if data is None:
            return {}
        is_by_role = isinstance(data, Mapping) and data.keys() <= self._manifest.inputs.keys()
        given = dict(data) if is_by_role else {"table": data}
        for role, table in given.items():
            recorded, suffix = self._manifest.inputs[role], None
            if isinstance(table, str | PathLike):
                suffix = local_path(table).suffix
            # Adjusted correlations cannot be recomputed here, so only the fingerprint can tell.
            is_alike = suffix == (recorded.path and Path(recorded.path).suffix)
            if self._adjusts and is_alike and fingerprint(table) != recorded.fingerprint:
                raise _another_table(f"{role!r} has other contents")
        return given

    def _check(self, values: pd.DataFrame, kept: pd.DataFrame, pairs: pd.DataFrame) -> None:
        if len(values) != self._manifest.n_samples:
            raise _another_table(
                f"it has {len(values):,} samples, not {self._manifest.n_samples:,}"
            )
        for name, column in values.items():
            kind = "numeric" if pd.api.types.is_numeric_dtype(column) else "categorical"
            if (kind, column.count()) != tuple(kept.loc[name, ["kind", "n"]]):
                raise _another_table(f"{name!r} has other values")
        if not self._adjusts:
            for x, y, stored in pairs[["x", "y", "pearson"]].dropna().to_numpy():
                if not abs(_correlation(values[[x, y]].dropna()) - abs(stored)) < TOLERANCE:
                    raise _another_table(f"{x!r} and {y!r} have another correlation")

    def _reread(self, names: list[str], given: Mapping[str, Any]) -> pd.DataFrame:
        from hsicscreen.tables import read_variables

        tables = {**self._in_memory, **given}
        tables |= {role: self._file(role) for role in self._manifest.inputs if role not in tables}
        table = tables.pop("table")
        return read_variables(table, resolve(self._manifest.settings | tables), names)

    def _file(self, role: str) -> Path:
        from hsicscreen.tables import fingerprint

        recorded = self._manifest.inputs[role]
        problem = f"The input {role!r} was passed from memory, so there is no file to reread."
        if recorded.path is not None:
            path = Path(recorded.path)
            problem = f"The input {path.name} is no longer readable where it was screened."
            with suppress(InputError):
                if fingerprint(path) == recorded.fingerprint:
                    return path
                problem = f"The input {path.name} has changed since it was screened."
        argument = "--data or data=" if role == "table" else f"data={{{role!r}: ...}}"
        raise InputError(f"{problem} Give the original with {argument}.")


def power_of_two(values: np.ndarray) -> float:
    """A unit that costs the values no digits, and in which their sums cannot overflow."""
    return 2.0 ** (np.frexp(np.abs(values).max())[1] - 1)


def _correlation(pair: pd.DataFrame) -> float:
    """The size of Pearson's r. Its sign would depend on the order of two categories."""
    columns = [
        c.to_numpy(float) if pd.api.types.is_numeric_dtype(c) else pd.factorize(c)[0]
        for _, c in pair.items()
    ]
    with np.errstate(invalid="ignore"):
        return (
            abs(np.corrcoef([c / power_of_two(c) for c in columns])[0, 1]) if len(pair) else np.nan
        )


def _another_table(sign: str) -> InputError:
    return InputError(f"That is not the table that was screened: {sign}. Give the original.")
