"""What strata and covariates do to a screen: which samples are exchangeable, and what is removed.

Features are centred within cells and shuffled within them. A cell is a stratum or, with
covariates, a few neighbours inside one. Features are also projected off smooth functions of the
covariates, which takes out what is left of their effect inside a cell. A sample with a wild
covariate is set aside in a cell of its own, where centring leaves nothing of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.statistic.covariates import tame
from hsicscreen.statistic.kernels import ranks_of

#: Neighbours to a cell. Fewer cost power, as each cell's mean is lost.
NEIGHBOURS = 10
#: Curved terms may take this share of the samples' degrees of freedom, and this many in all.
_CURVED_SHARE = 0.08
_MOST_CURVED = 48
_MOST_CURVED_EACH = 8
#: Cells are split by categories first, then by shared mixes of covariates, then by single ones.
_CATEGORY_WEIGHT, _MIX_WEIGHT = 100.0, 8.0
#: Degrees of freedom that must remain for a test to mean anything.
_LEAST_FREEDOM = 5
#: Regressing a variable's values must narrow their bulk by this much to be worth it. It fails
#: to when outliers steer the fit.
_USEFUL_NARROWING = 0.95
#: In smaller strata than this, on average, taking off the mean distorts the values.
_LEAST_TO_CENTRE = 5


@dataclass(frozen=True)
class Design:
    """Samples in the order that makes each cell contiguous."""

    #: None keeps the input order.
    order: np.ndarray | None
    #: Cell c holds the samples bounds[c] to bounds[c + 1].
    bounds: np.ndarray
    #: Orthonormal functions of the covariates, (functions, samples), centred within cells.
    basis: np.ndarray | None = None
    #: The same centred only as values are, with `n_linear` linear terms first.
    regressors: np.ndarray | None = None
    n_linear: int = 0
    #: Like `bounds`, for the strata that the cells lie in. Samples set aside come after the last.
    strata: np.ndarray | None = None
    has_several_covariates: bool = False

    @property
    def n(self) -> int:
        return int(self.bounds[-1])

    @property
    def adjusts(self) -> bool:
        return len(self.bounds) > 2 or self.basis is not None

    @property
    def freedom(self) -> int:
        """Degrees of freedom within the cells."""
        return self.n - len(self.bounds) + 1

    @property
    def is_exhausted(self) -> bool:
        """Whether the covariates leave too little of these samples to test."""
        return self.basis is not None and self.freedom - len(self.basis) < _LEAST_FREEDOM

    @property
    def projected_share(self) -> float:
        """The share of the degrees of freedom that the projection takes.

        Two variables that lost the same directions look that much more alike than their
        shuffled copies do, so real statistics are scaled down by it.
        """
        return 0.0 if self.basis is None else len(self.basis) / max(self.freedom, 1)

    def among(self, observed: np.ndarray) -> "Design":
        """The design of the samples where a variable is observed."""
        if observed.all():
            return self
        before = np.concatenate([[0], observed.cumsum()])
        strata = None if self.strata is None else np.unique(before[self.strata])
        cells = replace(self, order=None, bounds=np.unique(before[self.bounds]), strata=strata)
        if self.regressors is None:
            return cells
        most = self.n_linear + int(2 * _CURVED_SHARE * cells.freedom)
        return _with_regressors(cells, self.regressors[:most, observed], self.n_linear)

    def value_groups(self) -> "Design":
        """The groups that values are centred in: large strata, and each sample set aside."""
        strata = self.bounds[[0, -1]] if self.strata is None else self.strata
        if strata[-1] < _LEAST_TO_CENTRE * (len(strata) - 1):
            strata = strata[[0, -1]]
        return Design(None, np.append(strata, np.arange(strata[-1], self.n) + 1))

    def residual_values(self, values: np.ndarray) -> np.ndarray:
        """A continuous variable less its strata's means and its regression, where that helps.

        The test is valid either way, but a bandwidth that spans the batches sees little in them.
        """
        groups, centred = self.value_groups(), values - _median(values)
        if self.strata is not None:
            centred[self.strata[-1] :] = 0
        residual = groups.remove(centred, self.regressors)
        if np.abs(residual).max() < 1e-9 * np.abs(centred).max():  # Only rounding is left.
            return np.zeros_like(values)
        useful = _USEFUL_NARROWING * math.sqrt(groups.freedom / self.n) * _median(np.abs(centred))
        return residual if _median(np.abs(residual - _median(residual))) < useful else values

    def own_basis(self, ranks: np.ndarray) -> np.ndarray | None:
        """`basis`, and curves along the one mix of covariates that a variable follows."""
        if self.regressors is None or self.basis is None or not self.has_several_covariates:
            return self.basis
        linear = self.regressors[: self.n_linear]
        index = (linear @ ranks) @ linear
        spare = self.freedom - len(self.basis)
        if index.std() == 0 or spare < 4 * NEIGHBOURS:
            return self.basis
        bent = np.tanh(index / (2 * index.std()))
        curves = self.remove(bent ** np.arange(1, 5)[:, None], self.basis)
        return np.vstack([self.basis, _orthonormal(curves)])

    def remove(self, features: np.ndarray, basis: np.ndarray | None) -> np.ndarray:
        """Features of (features, samples), centred within cells and projected off `basis`."""
        centred = features - self.cell_means(features)
        return centred if basis is None else _project_off(centred, basis)

    def cell_means(self, features: np.ndarray) -> np.ndarray:
        sizes = np.diff(self.bounds)
        return np.repeat(np.add.reduceat(features, self.bounds[:-1], axis=-1) / sizes, sizes, -1)

    def null_weights(self, diagonal: np.ndarray) -> np.ndarray:
        """A vector whose product with another variable's is Σ tr A_c · tr B_c/(n_c - 1).

        That sum over cells is the pair's exact mean under shuffles within cells.
        """
        sizes = np.diff(self.bounds)
        inflation = np.sqrt(sizes / np.maximum(sizes - 1, 1))
        return self.cell_means(diagonal) * np.repeat(inflation, sizes)


def make_design(
    n: int,
    strata: np.ndarray | None = None,
    covariates: np.ndarray | None = None,
    categorical: Sequence[bool] = (),
    examples: np.ndarray | None = None,
) -> Design:
    """The design of n samples, given each one's stratum and its row of covariates.

    `examples` are some of the variables, (variables, samples). Among many covariates no samples
    are near in all, so cells follow the mixes of them that these variables share.
    """
    if strata is None and covariates is None:
        return Design(None, np.array([0, n]))
    strata = np.zeros(n, int) if strata is None else strata
    if covariates is None:
        cells = _members(strata)
        return Design(np.concatenate(cells), _bounds_of(cells), strata=_bounds_of(cells))

    columns = list(zip(covariates.T, categorical, strict=True))
    aside, numeric = tame([c for c, kind in columns if not kind], n)
    kept = np.flatnonzero(~aside)
    groups = [_by_appearance(c[kept]) for c, kind in columns if kind]
    even = [covariate.even for covariate in numeric]
    straight = even + [term for covariate in numeric for term in covariate.raw]
    mixes = [] if examples is None or len(even) < 2 else _shared_mixes(straight, examples[:, kept])

    places = [ranks_of(c) / n for c in even] + [_CATEGORY_WEIGHT * c for c in groups]
    places += [_MIX_WEIGHT * ranks_of(mix) / n for mix in mixes]
    members, size = _members(strata[kept]), max(NEIGHBOURS, math.isqrt(n) // 4)
    cells = _split_cells(members, np.reshape(places, (-1, len(kept))), size)
    cells = [*(kept[cell] for cell in cells), *np.argwhere(aside)]
    order = np.concatenate(cells)

    indicators = [c == level for c in groups for level in np.unique(c)[1:]]
    budget = min(_MOST_CURVED, int(_CURVED_SHARE * n))
    curved = _curved_terms(mixes, budget // 2)
    curved += _curved_terms(even, budget - len(curved))
    terms = [*straight, *indicators, *curved]
    regressors = np.zeros((len(terms), n))
    regressors[:, kept] = np.reshape(terms, (-1, len(kept)))
    several = len(even) + len(indicators) > 1
    design = Design(order, _bounds_of(cells), None, None, 0, _bounds_of(members), several)
    design = _with_regressors(design, regressors[:, order], len(terms) - len(curved))
    if design.is_exhausted:
        raise InputError(f"{n} samples are too few for these covariates. Use fewer covariates.")
    return design


def _by_appearance(labels: np.ndarray) -> np.ndarray:
    """Codes in the order in which labels first appear, which no relabelling changes."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse]


def _members(strata: np.ndarray) -> list[np.ndarray]:
    codes = _by_appearance(strata)
    return np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])


def _with_regressors(cells: Design, regressors: np.ndarray, n_linear: int) -> Design:
    centred = cells.value_groups().remove(regressors, None)
    linear = _orthonormal(centred[:n_linear])
    regressors = np.vstack([linear, _orthonormal(_project_off(centred[n_linear:], linear))])
    basis = _orthonormal(cells.remove(regressors, None))
    return replace(cells, basis=basis, regressors=regressors, n_linear=len(linear))


def _shared_mixes(covariates: list[np.ndarray], examples: np.ndarray) -> list[np.ndarray]:
    """Up to two mixes of the covariates that the examples follow, well beyond chance."""
    basis = _orthonormal(np.array(covariates))
    loadings = np.empty((len(basis), len(examples)))
    for k, values in enumerate(examples):
        observed = ~np.isnan(values)
        ranks = ranks_of(values[observed])
        loadings[:, k] = basis[:, observed] @ (ranks - ranks.mean()) / (ranks.std() or 1)
    directions, strengths, _ = np.linalg.svd(loadings, full_matrices=False)
    chance = np.sqrt(loadings.shape).sum()  # The edge of Marchenko and Pastur's law.
    shared = directions.T[:2][strengths[:2] > 1.5 * chance]
    return list(math.sqrt(basis.shape[1]) * shared @ basis)


def _curved_terms(covariates: list[np.ndarray], budget: int) -> list[np.ndarray]:
    """Cubic splines of each covariate, and products of two where the budget allows."""
    if not covariates:
        return []
    products = [a * b for k, a in enumerate(covariates) for b in covariates[:k]]
    terms = products if len(products) <= budget // 3 else []
    each = min(_MOST_CURVED_EACH, (budget - len(terms)) // len(covariates))
    for values in covariates:
        terms += [values**2, values**3][:each]
        knots = np.quantile(values, np.linspace(0, 1, max(each, 2))[1:-1])
        terms += [np.maximum(values - knot, 0) ** 3 for knot in knots]
    return [term / term.std() for term in terms if term.std() > 0]


def _split_cells(cells: list[np.ndarray], places: np.ndarray, size: int) -> list[np.ndarray]:
    """Halve cells along their widest covariate until about `size` samples are left in each."""
    done, pending = [], cells[::-1]
    while pending:
        cell = pending.pop()
        halves = _halve(cell, places[:, cell], size // 2) if len(cell) >= 1.5 * size else None
        if halves is None:
            done.append(cell)
        else:
            pending += halves[::-1]
    return done


def _halve(cell: np.ndarray, places: np.ndarray, smallest: int) -> list[np.ndarray] | None:
    for place in places[np.argsort(-places.var(axis=1), kind="stable")]:
        order = place.argsort(kind="stable")
        cuts = np.flatnonzero(np.diff(place[order])) + 1  # Equal values stay together.
        cuts = cuts[(cuts >= smallest) & (cuts <= len(cell) - smallest)]
        if len(cuts):
            return np.split(cell[order], [cuts[np.abs(cuts - len(cell) / 2).argmin()]])
    return None


def _bounds_of(cells: list[np.ndarray]) -> np.ndarray:
    return np.cumsum([0, *map(len, cells)])


def _median(values: np.ndarray) -> float:
    """The upper median, at a fifth of np.median's cost on a short column."""
    return np.partition(values, len(values) // 2)[len(values) // 2]


def _project_off(features: np.ndarray, basis: np.ndarray) -> np.ndarray:
    return features - (features @ basis.T) @ basis


def _orthonormal(functions: np.ndarray) -> np.ndarray:
    """An orthonormal basis, strongest first, of rows of about unit length or more."""
    energies, directions = np.linalg.eigh(-functions @ functions.T)
    energies = -energies
    kept = energies > 1e-10 * energies.max(initial=1.0)
    return (directions[:, kept] / np.sqrt(energies[kept])).T @ functions
