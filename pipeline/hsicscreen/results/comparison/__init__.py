"""What changed between two screens."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from hsicscreen.errors import InputError
from hsicscreen.results.comparison.differences import critical_z, difference
from hsicscreen.results.comparison.estimates import Sampled
from hsicscreen.results.comparison.joining import Shared, joined
from hsicscreen.results.comparison.refusals import check_comparable
from hsicscreen.results.comparison.turnover import turnover
from hsicscreen.results.queries import Queries
from hsicscreen.results.stored import StoredScreen, row_count
from hsicscreen.results.text import printable

#: Changed pairs that are listed, unless the caller says. All are counted.
LISTED = 10_000
_ESTIMATES = ("nhsic", "spearman", "n")


@dataclass(frozen=True, repr=False)
class Comparison:
    """What changed between two screens. Printing it gives a summary."""

    #: `name`, `change`, `reason`, and `by_chance`: whether sampling explains the change.
    variables: pd.DataFrame
    #: The clearest changes first: `x`, `y`, `change`, `z`, and either screen's estimates.
    pairs: pd.DataFrame
    n_pairs_changed: int
    n_pairs_compared: int
    #: The most that the chance of any false report should be.
    alpha: float

    @property
    def changed(self) -> bool:
        """Whether any variable or pair changed by more than sampling explains."""
        return bool(self.n_pairs_changed or not self.variables["by_chance"].all())

    def summary(self, n: int = 20) -> str:
        """The counts, and the first n variables and pairs."""
        is_chance = self.variables["by_chance"]
        variables = self.variables[~is_chance]
        counts = [f"{k:,} {what}" for what, k in variables["change"].value_counts().items()]
        chance = f"; {is_chance.sum():,} more came or went by chance" * bool(is_chance.any())
        lines = [
            f"Variables  {', '.join(counts) or 'no change'}{chance}",
            f"Pairs      {self.n_pairs_changed:,} of {self.n_pairs_compared:,} changed by more than"
            f" sampling explains (alpha {self.alpha:g})",
        ]
        tables = (
            (variables.drop(columns="by_chance"), len(variables)),
            (self.pairs, self.n_pairs_changed),
        )
        for table, count in (each for each in tables if each[1]):
            lines += ["", (shown := table.head(n)).astype(object).map(_cell).to_string(index=False)]
            lines += [f"and {count - len(shown):,} more"] * (count > len(shown))
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.summary()


def compare(old: Any, new: Any, *, alpha: float = 0.05, n: int = LISTED) -> Comparison:
    """Find the variables that came or went, and the pairs whose dependence changed.

    Parameters
    ----------
    old, new : Result, path or URL
        Screens of different samples, with the same kernel, estimator and adjustments.
    alpha : float
        The chance of any false report, if both tables are samples of one population.
    n : int
        The most pairs to list. All are counted.

    Examples
    --------
    >>> import hsicscreen
    >>> x, y, noise = np.random.default_rng(0).normal(size=(3, 500))
    >>> old = hsicscreen.screen({"x": x, "y": x**2 + noise}, progress=False)
    >>> new = hsicscreen.screen({"x": y, "y": x**2 + noise}, progress=False)
    >>> compare(old, new).pairs[["x", "y", "change"]].to_numpy().tolist()
    [['x', 'y', 'weaker']]
    """
    if not 0 < alpha < 1:
        raise InputError(f"alpha must lie between 0 and 1, and {alpha} does not.")
    n = row_count(n)
    screens = [s.stored if isinstance(s, Queries) else StoredScreen(s) for s in (old, new)]
    check_comparable(*screens)
    shared, count = Shared.of(*screens), 0
    leaders: list[pd.DataFrame] = []
    before, after = (Sampled(screen, shared) for screen in screens)
    least = critical_z(alpha / 2, shared.n_pairs)  # The other half is for the variables.
    for x, y, was, now in joined(screens, shared, least):
        z, change = difference(before.at(x, y, was, after, now), after.at(x, y, now, before, was))
        found = np.flatnonzero(z > least)
        count += len(found)
        columns = {"x": x[found], "y": y[found], "change": change[found], "z": z[found]}
        for name in _ESTIMATES:
            columns |= {f"old_{name}": was[name][found], f"new_{name}": now[name][found]}
        table = pd.concat([*leaders, pd.DataFrame(columns)])
        leaders = [table.sort_values(["z", "x", "y"], ascending=[False, True, True]).head(n)]
    pairs = leaders[0].reset_index(drop=True).astype({"old_n": "Int32", "new_n": "Int32"})
    pairs = pairs.assign(x=shared.names[pairs["x"]], y=shared.names[pairs["y"]])
    return Comparison(turnover(*screens, alpha=alpha / 2), pairs, count, shared.n_pairs, alpha)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "–"
    return (
        printable(value)
        if isinstance(value, str)
        else f"{value:{',' if isinstance(value, int) else 'z.2f'}}"
    )
