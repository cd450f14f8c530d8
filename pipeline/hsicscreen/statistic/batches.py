"""What the design does to many numeric variables at once.

A variant has two features, and preparing it alone takes far longer in calls than in arithmetic.
This is the twin of `adjustment`, whose way of one variable at a time serves all that do not fit.
Features come as (variables, features, points), filled up with zeros.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hsicscreen.statistic.adjustment import Prepared, prepare, taking_turns
from hsicscreen.statistic.blocks import Marginals, Tables, concatenate, stack, take
from hsicscreen.statistic.design import Design
from hsicscreen.statistic.polynomials import MOST_POINTS
from hsicscreen.statistic.tally import Tallies

T = TypeVar("T")

#: A batch holds this many values. With fewer variables than the second number, it gains nothing.
BATCH_VALUES, _LEAST_VARIABLES = 2**16, 2
#: Under a design, a variable may miss this share of the samples, up to this many.
_MOST_MISSING_SHARE, _MOST_MISSING = 0.2, 128
#: No square of a value below this overflows.
_LARGEST = 1e100
#: Keeps the values that fill gaps finite where they make no difference, as in an empty stratum.
_RIDGE = 1e-10


class PreparedBatch(NamedTuple):
    """Variables before they are given features. Adjusted features take a point per sample."""

    raw: Tallies
    #: The values that get features: the raw ones, or their residuals.
    residual: Tallies
    design: Design
    #: Which variables have `Design.own_curves`, and those, orthonormal and adjusted.
    is_curved: np.ndarray
    curves: np.ndarray

    @classmethod
    def of(cls, raw: Tallies, design: Design) -> "PreparedBatch":
        residual, shifted = raw, np.flatnonzero(raw.is_continuous & design.shifts_values)
        if len(shifted):
            values = raw.values()
            values[shifted] = [design.residual_values(row) for row in values[shifted]]
            residual = Tallies.of(values)
        is_curved, curves = np.zeros(len(raw), bool), np.empty((0, 0, design.n))
        if design.has_several_covariates:
            is_curved, curves = design.own_curves(raw.of_samples(raw.linear[:, None, 1:, 1])[:, 0])
            curves = _orthonormal(removed(curves, raw.rows[is_curved] == 0, design))
        return cls(raw, residual, design, is_curved, curves)

    @property
    def weights(self) -> np.ndarray:
        """(variables, points), of the features that `adjusted` gives."""
        return (self.raw.rows != 0 if self.design.adjusts else self.raw.counts).astype(float)

    @property
    def heights(self) -> np.ndarray:
        """The rows of each variable's table of such features."""
        if self.design.adjusts:
            return np.full(len(self.raw), self.design.n + 1)
        return self.raw.n_distinct + 1

    @property
    def rows(self) -> np.ndarray:
        """The row of that table which each sample takes."""
        if self.design.adjusts:
            return np.arange(1, self.design.n + 1, dtype=np.uint32) * (self.raw.rows != 0)
        return self.raw.rows

    @property
    def marginals(self) -> Marginals:
        raw, numeric = self.raw, np.zeros(len(self.raw), bool)
        return Marginals(
            raw.rows, raw.n, numeric, raw.n_distinct, raw.n - raw.commonest, raw.arrangements
        )

    @property
    def levels(self) -> Tables:
        return Tables.of_padded(self.raw.levels[:, :, None], self.raw.n_distinct)

    def adjusted(self, features: np.ndarray) -> np.ndarray:
        """Features of the residuals' levels, as adjusted features of the samples if any are."""
        return self.remove(self.residual.of_samples(features)) if self.design.adjusts else features

    def remove(self, features: np.ndarray) -> np.ndarray:
        """Adjust features of the samples, each variable among those where it is observed."""
        features = removed(features, self.raw.rows == 0, self.design)
        if len(self.curves):
            features[self.is_curved] -= features[self.is_curved] @ self.curves.mT @ self.curves
        return features


def assemble(
    kind: type[T],
    batches: Iterable[tuple[Tallies, np.ndarray]],
    design: Design,
    at_once: Callable[[PreparedBatch, np.ndarray], tuple[T, np.ndarray]] | None,
    one: Callable[[Prepared, int], dict[str, Any]],
) -> T:
    """A block or its factors, from batches of tallies with whether each is categorical.

    `at_once` makes a batch, and says which of its variables came out well. `one` gives the fields
    of any other variable. Both also get the variables' numbers.
    """
    parts, numbers, fields, others, first = [], [], [], [], 0
    for tallies, categorical in batches:
        done = _fit(tallies, design) & ~categorical
        if at_once is None or np.count_nonzero(done) < _LEAST_VARIABLES:
            done[:] = False
        else:
            some = np.flatnonzero(done)
            part, done[some] = at_once(PreparedBatch.of(tallies.take(some), design), first + some)
            parts.append(take(part, np.flatnonzero(done[some])))
            numbers.append(first + np.flatnonzero(done))
        with taking_turns(design):
            for k in np.flatnonzero(~done).tolist():
                fields.append(one(prepare(tallies[k], bool(categorical[k]), design), first + k))
                others.append(first + k)
        first += len(tallies)
    if not fields:
        return concatenate(parts)
    rest = stack(kind, fields)
    order = np.concatenate([*numbers, others]).argsort()
    return take(concatenate([*parts, rest]), order) if parts else rest


def _fit(raw: Tallies, design: Design) -> np.ndarray:
    """Which variables a batch can take. Tie-free ones share their features unless adjusted."""
    fit = (raw.n_distinct > 1) & (raw.n_distinct <= MOST_POINTS)
    fit &= np.abs(raw.levels).max(axis=1, initial=0) < _LARGEST
    if not design.adjusts:
        return fit & (raw.commonest > 1)
    return fit & has_few_gaps(raw.n, design) & ((raw.n == design.n) | ~raw.is_continuous)


def has_few_gaps(observed: np.ndarray, design: Design) -> np.ndarray:
    """Which variables, observed at so many samples, `removed` can take."""
    spare = design.freedom - (0 if design.basis is None else len(design.basis))
    most = min(_MOST_MISSING_SHARE * spare, _MOST_MISSING)
    return (design.n - observed <= most) & (not design.is_exhausted)


def removed(features: np.ndarray, missing: np.ndarray, design: Design) -> np.ndarray:
    """`Design.remove` among the samples that are not `missing`, of (variables, samples).

    Gaps are filled with the values that leave no residual there (Yates, 1933), so they have no
    say in the fit, and all variables can share one basis.
    """

    def remove(some: np.ndarray) -> np.ndarray:
        return design.remove(some.reshape(-1, design.n), design.basis).reshape(some.shape)

    residuals = remove(features)
    if not len(gappy := np.flatnonzero(missing.any(axis=1))):
        return residuals
    missing, counts = missing[gappy], missing[gappy].sum(axis=1)
    is_gap = np.arange(counts.max()) < counts[:, None]
    gaps = np.zeros(is_gap.shape, np.intp)
    gaps[is_gap] = missing.nonzero()[1]
    stratum = design.strata.bounds.searchsorted(gaps, side="right") - 1
    fitted = (stratum[:, :, None] == stratum[:, None]) / design.strata.sizes[stratum][:, None]
    if design.basis is not None:
        fitted += (basis := design.basis.T[gaps]) @ basis.mT
    system = (1 + _RIDGE) * np.eye(gaps.shape[1]) - fitted * (is_gap[:, :, None] & is_gap[:, None])
    changes = np.linalg.solve(system, np.take_along_axis(residuals[gappy], gaps[:, None], 2).mT)
    filled = features[gappy]
    filled.mT[missing] -= changes[is_gap]
    residuals[gappy] = remove(filled) * ~missing[:, None]
    return residuals


def _orthonormal(functions: np.ndarray) -> np.ndarray:
    """An orthonormal basis of each variable's rows. Rows that it does without are zeros."""
    energies, directions = np.linalg.eigh(functions @ functions.mT)
    kept = energies > 1e-10 * energies.max(axis=1, initial=1.0, keepdims=True)
    return (directions * (kept / np.sqrt(np.where(kept, energies, 1)))[:, None]).mT @ functions
