"""What the design does to one variable's values and features, for test and estimates alike."""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from hsicscreen.statistic.design import Design
from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.tally import Tallies, Tally, tally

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


class Joint(NamedTuple):
    """A set's features of (features, levels), and how many lie within each depth."""

    features: np.ndarray
    depths: np.ndarray


class Prepared(NamedTuple):
    """One variable, before it is given features."""

    raw: Tally
    #: The values that get features: the raw ones, or their residuals.
    residual: Tally
    categorical: bool
    adjustment: Adjustment | None
    #: A set counts as categorical, with the codes 0, 1, 2, ... and features of its own.
    joint: Joint | None = None

    def among(self, raw: Tally, design: Design) -> "Prepared":
        """The same variable on other samples, or on subjects."""
        return prepare(raw, self.categorical, design)._replace(joint=self.joint)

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


def taking_turns(design: Design) -> AbstractContextManager:
    """What a thread holds while it prepares variables, one at a time."""
    return _TAKING_TURNS[os.getpid()] if design.n <= SHORT else nullcontext()


def tallied_batches(
    values: Iterable[np.ndarray] | Tallies, categorical: Sequence[bool], design: Design, size: int
) -> Iterator[tuple[Tallies, np.ndarray]]:
    """Tally the rows of `values`, about `size` values at a time. NaN is missing.

    They may come as the tallies of what `Design.arranged` has made of them. Each batch comes with
    which of its variables are categorical.
    """
    rows, count = iter(() if isinstance(values, Tallies) else values), max(1, size // design.n)
    for first in range(0, len(categorical), count):
        kinds = np.array(categorical[first : first + count], bool)
        if isinstance(values, Tallies):
            yield values.take(first + np.arange(len(kinds))), kinds
        else:
            some = np.array(list(islice(rows, len(kinds))), float)
            yield Tallies.of(design.arranged(design.observations(some), kinds)), kinds


def prepared_batches(
    values: Iterable[np.ndarray] | Tallies, categorical: Sequence[bool], design: Design
) -> Iterator[list[Prepared]]:
    """Prepare what `tallied_batches` takes."""
    for tallies, kinds in tallied_batches(values, categorical, design, design.batch_values):
        yield [prepare(tallies[k], kind, design) for k, kind in enumerate(kinds.tolist())]


def tested_values(values: np.ndarray, design: Design) -> np.ndarray:
    """A numeric variable's values as the estimates see them, in input order."""
    (variable,) = next(prepared_batches([values], [False], design))
    found = variable.raw.values()
    if adjustment := variable.adjustment:
        samples = adjustment.samples
        found[samples] = adjustment.design.remove(found[samples], adjustment.basis)
    return found if design.order is None else found[design.order.argsort()]


def prepare(raw: Tally, categorical: bool, design: Design) -> Prepared:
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
    elif not categorical and raw.is_continuous and design.shifts_values:
        values = raw.values()
        if (left := own.residual_values(given := values[samples])) is not given:
            values[samples] = left
            residual = tally(values)
    return Prepared(raw, residual, categorical, Adjustment(own, basis, samples, rows))
