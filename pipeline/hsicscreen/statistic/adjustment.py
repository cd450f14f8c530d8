"""What the design does to one variable's values and features, for test and estimates alike."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hsicscreen.statistic.blocks import stack
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.tally import Tally, tally

T = TypeVar("T")

#: A variable counts as continuous if two samples tie less often than this.
_RARE_TIES = 0.05
_DELTA = Kernel("delta")
#: A short variable takes many brief steps. Threads that hand each other the GIL at every one of
#: them are slower together than one is alone.
SHORT = 1500
#: By process: a forked child may inherit a lock that no thread of its own will release.
_TAKING_TURNS: dict[int, threading.Lock] = defaultdict(threading.Lock)


class Adjustment(NamedTuple):
    """The design as one variable meets it. Adjusted features take a table row per sample."""

    design: Design
    basis: np.ndarray | None
    #: The samples where the variable is observed, and the table row that each of all takes.
    samples: np.ndarray
    rows: np.ndarray

    def apply(self, rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Features of points, which the samples take by `rows`, as adjusted features of samples."""
        return self.design.remove(features.take(rows[self.samples] - 1, axis=1), self.basis)


class Prepared(NamedTuple):
    """One variable, before it is given features."""

    raw: Tally
    #: The values that get features: the raw ones, or their residuals.
    residual: Tally
    categorical: bool
    adjustment: Adjustment | None

    @property
    def marginals(self) -> dict[str, Any]:
        """The fields of `Marginals`."""
        raw = self.raw
        return {
            "ties": raw.rows,
            "observed": raw.n,
            "categorical": self.categorical,
            "n_distinct": len(raw.levels),
            "n_uncommon": raw.n - raw.commonest,
            "arrangements": raw.arrangements,
        }

    def kernel(self, numeric: Kernel) -> Kernel:
        """The kernel that it takes in a screen whose numeric variables take that one."""
        return _DELTA if self.categorical or len(self.residual.levels) == 1 else numeric


def stack_prepared(
    kind: type[T],
    fields_of: Callable[[Prepared], dict[str, Any]],
    values: Iterable[np.ndarray | Tally],
    categorical: Sequence[bool],
    design: Design,
) -> T:
    """Prepare the rows of `values`, which has NaN where missing, and stack what each becomes.

    A row may come as its tally, with the samples in the design's order.
    """
    order = slice(None) if design.order is None else design.order
    tallies = (row if isinstance(row, Tally) else tally(row[order]) for row in values)
    variables = zip(tallies, categorical, strict=True)
    with _TAKING_TURNS[os.getpid()] if design.n <= SHORT else nullcontext():
        return stack(kind, [fields_of(_prepared(*variable, design)) for variable in variables])


def _prepared(raw: Tally, categorical: bool, design: Design) -> Prepared:
    residual = raw
    if not design.adjusts:
        return Prepared(raw, residual, categorical, None)
    observed = raw.rows != 0
    own, samples = design.among(observed), np.flatnonzero(observed)
    rows = observed.cumsum(dtype=np.uint32) * observed
    basis = own.own_basis(raw.linear[:, 1].take(raw.rows[samples]))
    # Residuals would break up ties, and with them a sparse variable's low rank.
    if own.is_exhausted:
        residual = tally(raw.values() * 0)
    elif not categorical and raw.counts @ raw.counts - raw.n < _RARE_TIES * raw.n**2:
        values = raw.values()
        values[samples] = own.residual_values(values[samples])
        residual = tally(values)
    return Prepared(raw, residual, categorical, Adjustment(own, basis, samples, rows))
