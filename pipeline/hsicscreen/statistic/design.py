"""What strata and covariates do to a screen: which samples are exchangeable, and what is removed.

Features are centred within strata and shuffled within them. With covariates, the given strata are
cut into fine ones of a few neighbours each. Features are also projected off smooth functions of the
covariates, which takes out what is left of their effect inside a stratum. A sample with a wild
covariate is set aside in a stratum of its own, where centring leaves nothing of it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hsicscreen.errors import InputError
from hsicscreen.statistic.covariates import MANY, tame
from hsicscreen.statistic.kernels import ranks_of
from hsicscreen.statistic.scaling import scaled, unscaled
from hsicscreen.statistic.series import Series
from hsicscreen.statistic.strata import Strata

#: Neighbours to a stratum. Fewer cost power, as each stratum's mean is lost.
NEIGHBOURS = 10
#: Curved terms may take this share of the samples' degrees of freedom, and this many in all.
_CURVED_SHARE = 0.08
_MOST_CURVED = 48
_MOST_CURVED_EACH = 8
#: Strata are split by categories first, then by shared mixes of covariates, then by single ones.
_CATEGORY_WEIGHT, _MIX_WEIGHT = 100.0, 8.0
#: Variables, and values in all, from which the design learns what the covariates do.
_EXAMPLES, _EXAMPLE_VALUES = 200, 10**7
#: A variable follows the covariates if they explain this many standard errors more than by chance.
_FOLLOWING = 2.0
#: Degrees of freedom that must remain for a test to mean anything.
_LEAST_FREEDOM = 5
#: Regressing a variable's values must narrow their bulk by this much to be worth it. It fails
#: to when outliers steer the fit.
_USEFUL_NARROWING = 0.95
#: In smaller strata than this, on average, taking off the mean distorts the values.
_LEAST_TO_CENTRE = 5
#: A series is shuffled within stretches of about the first number of samples, or of the second if
#: it is short. A long one is cut into the third number.
_STRETCH, _SHORT_STRETCH, _MOST_STRETCHES = 32, 16, 64
_SHORT_SERIES = 200
#: A stretch widens to hold this many values of a sparse variable, as long as so many are left.
_VALUES_IN_STRETCH, _LEAST_STRETCHES = 4, 6
#: So many values make each step on them far longer than its call.
_BATCH_VALUES = 2**16


@dataclass(frozen=True)
class Design:
    """Samples in the order that makes each stratum contiguous."""

    #: None keeps the input order.
    order: np.ndarray | None
    strata: Strata
    #: Orthonormal functions of the covariates, (functions, samples), centred within strata.
    basis: np.ndarray | None = None
    #: The same centred only as values are, with `n_linear` linear terms first.
    regressors: np.ndarray | None = None
    n_linear: int = 0
    #: The strata that were given, which the fine ones lie in. Samples set aside come after these.
    given: Strata | None = None
    has_several_covariates: bool = False

    @property
    def n(self) -> int:
        return self.strata.n

    @property
    def adjusts(self) -> bool:
        return len(self.strata) > 1 or self.basis is not None

    @property
    def shifts_values(self) -> bool:
        """Whether `residual_values` can do more than centre them."""
        return self.regressors is not None or len(self.coarse_strata) > 1

    @property
    def units(self) -> Strata:
        """The strata that the test shuffles in."""
        return self.strata

    @property
    def notes(self) -> tuple[str, ...]:
        """What the summary should say of it."""
        return ()

    @property
    def batch_values(self) -> int:
        """Variables are prepared this many values at a time."""
        return _BATCH_VALUES

    @property
    def freedom(self) -> int:
        """Degrees of freedom within the strata."""
        return self.strata.freedom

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

    def observations(self, values: np.ndarray) -> np.ndarray:
        """Values of (variables, samples) as they come, with NaN for any that are no new ones."""
        return values

    def arranged(self, values: np.ndarray, categorical: np.ndarray) -> np.ndarray:
        """Values of (variables, samples) as they come, in this design's order."""
        return values if self.order is None else values.take(self.order, axis=1)

    def with_covariate(self, values: np.ndarray) -> "Design":
        """The same order and strata, with one more indicator. `values` are in input order."""
        term = self.arranged(values[None] - values.mean(), categorical=np.ones(1, bool))
        regressors = term if self.regressors is None else np.vstack([term, self.regressors])
        return _with_regressors(self, regressors, self.n_linear + 1)

    def among(self, observed: np.ndarray) -> "Design":
        """The design of the samples where a variable is observed."""
        if observed.all():
            return self
        samples = np.flatnonzero(observed)
        given = None if self.given is None else self.given.among(samples)
        own = replace(self, order=None, strata=self.strata.among(samples), given=given)
        if self.regressors is None:
            return own
        most = self.n_linear + int(2 * _CURVED_SHARE * own.freedom)
        return _with_regressors(own, self.regressors[:most, observed], self.n_linear)

    @cached_property
    def coarse_strata(self) -> Strata:
        """Those that values are centred in: the given ones if large, and each sample set aside."""
        given = Strata.of_sizes([self.n]) if self.given is None else self.given
        bounds = given.bounds[[0, -1]] if given.n < _LEAST_TO_CENTRE * len(given) else given.bounds
        return Strata(np.append(bounds, np.arange(given.n, self.n) + 1))

    def residual_values(self, values: np.ndarray) -> np.ndarray:
        """A continuous variable less its strata's means and its regression, where that helps.

        The test is valid either way, but a bandwidth that spans the batches sees little in them.
        Several variables may come as rows.
        """
        small, power = scaled(values)
        coarse, centred = self.coarse_strata, small - _median(small)
        if self.given is not None:
            centred[..., self.given.n :] = 0
        residual = self.regressed(centred)
        is_left = _largest(residual) >= 1e-9 * _largest(centred)  # Or else only rounding is.
        useful = _USEFUL_NARROWING * math.sqrt(coarse.freedom / self.n) * _median(np.abs(centred))
        if (stays := is_left & (_median(np.abs(residual - _median(residual))) >= useful)).all():
            return values
        return np.where(stays, values, unscaled(residual * is_left, power))

    def regressed(self, features: np.ndarray) -> np.ndarray:
        """Features or values, centred in the coarse strata and projected off the regressors."""
        return _project_off(self.coarse_strata.centred(features), self.regressors)

    def own_basis(self, ranks: np.ndarray) -> np.ndarray | None:
        """`basis`, and a variable's `own_curves`."""
        if self.basis is None or not self.has_several_covariates:
            return self.basis
        _, curves = self.own_curves(ranks[None])
        if not len(curves):
            return self.basis
        return np.vstack([self.basis, _orthonormal(self.remove(curves[0], self.basis))])

    def own_curves(self, ranks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which variables follow a mix of the covariates beyond chance, and curves along each mix.

        `ranks` are centred, of (variables, samples). The curves are (variables, curves, samples).
        """
        assert self.regressors is not None
        assert self.basis is not None
        linear = self.regressors[: self.n_linear]
        loadings = ranks @ linear.T
        chance = (len(linear) + _FOLLOWING * math.sqrt(2 * len(linear))) / self.n
        follows = np.vecdot(loadings, loadings) > chance * np.vecdot(ranks, ranks)
        follows &= self.freedom - len(self.basis) >= 4 * NEIGHBOURS
        index = loadings[follows] @ linear
        bent = np.tanh(index / (2 * index.std(axis=1, keepdims=True)))
        square = bent * bent
        return follows, np.stack([bent, square, square * bent, square * square], axis=1)

    def remove(self, features: np.ndarray, basis: np.ndarray | None) -> np.ndarray:
        """Features of (features, samples), centred within strata and projected off `basis`."""
        return _project_off(self.strata.centred(features), basis)


def example_variables(n_variables: int, n: int) -> list[int]:
    """Those that serve `make_design` as examples."""
    return spaced(n_variables, min(_EXAMPLES, max(1, _EXAMPLE_VALUES // n)))


def spaced(count: int, most: int) -> list[int]:
    return [k * count // min(count, most) for k in range(min(count, most))]


def make_design(
    n: int,
    strata: np.ndarray | None = None,
    covariates: np.ndarray | None = None,
    categorical: Sequence[bool] = (),
    examples: np.ndarray | None = None,
    series: Series | None = None,
) -> Design:
    """The design of n samples, given each one's stratum and its row of covariates.

    `examples` are some of the variables, (variables, samples). Among many covariates no samples
    are near in all, so strata follow the mixes of them that these variables share.
    """
    if strata is None and covariates is None:
        return Design(None, Strata.of_sizes([n]))
    strata = np.zeros(n, int) if strata is None else strata
    design = draw_up(strata, covariates, categorical, examples, series)
    if design.is_exhausted:
        raise InputError(f"{n} samples are too few for these covariates. Use fewer covariates.")
    return design


def draw_up(
    strata: np.ndarray,
    covariates: np.ndarray | None,
    categorical: Sequence[bool],
    examples: np.ndarray | None,
    series: Series | None,
    spacing: int | None = None,
) -> Design:
    """`make_design`, even if it is exhausted. In a series, the covariates' last values count too.

    With the `spacing` of the sparsest variable, a series is shuffled only among samples that are
    near in time, since spreads change.
    """
    n = len(strata)

    def stretches(members: list[np.ndarray], samples: np.ndarray) -> list[np.ndarray]:
        if series is None or spacing is None:
            return members
        time = series.order.argsort()[samples].astype(float)
        size = _SHORT_STRETCH if n < _SHORT_SERIES else max(_STRETCH, n // _MOST_STRETCHES)
        size = max(size, min(_VALUES_IN_STRETCH * spacing, n // _LEAST_STRETCHES))
        return _split(members, time[None], size)

    if covariates is None:
        members = _members(strata)
        fine = stretches(members, np.arange(n))
        return Design(np.concatenate(fine), _strata_of(fine), given=_strata_of(members))

    columns = list(zip(covariates.T, categorical, strict=True))
    aside, numeric = tame([c for c, kind in columns if not kind], n)
    kept = np.flatnonzero(~aside)
    groups = [_by_appearance(c[kept]) for c, kind in columns if kind]
    even = [covariate.even for covariate in numeric]
    straight = even + [term for covariate in numeric for term in covariate.raw]
    mixes = [] if examples is None or len(even) < 2 else _shared_mixes(straight, examples[:, kept])

    places = [ranks_of(c) / n for c in even if len(even) <= MANY]
    places += [_CATEGORY_WEIGHT * c for c in groups]
    places += [_MIX_WEIGHT * ranks_of(mix) / n for mix in mixes]
    members, size = _members(strata[kept]), max(NEIGHBOURS, math.isqrt(n) // 4)
    fine = _split(stretches(members, kept), np.reshape(places, (-1, len(kept))), size)
    fine = [*(kept[some] for some in fine), *np.argwhere(aside)]
    order = np.concatenate(fine)

    indicators = [c == level for c in groups for level in np.unique(c)[1:]]
    budget = min(_MOST_CURVED, int(_CURVED_SHARE * n))
    curved = _curved_terms(mixes, budget // 2)
    curved += _curved_terms(even, budget - len(curved))
    terms = [*straight, *indicators, *curved]
    regressors = np.zeros((len(terms), n))
    regressors[:, kept] = np.reshape(terms, (-1, len(kept)))
    several, n_linear = len(even) + len(indicators) > 1, len(terms) - len(curved)
    if series is not None:
        regressors = np.stack([regressors, regressors[:, series.previous]], 1).reshape(-1, n)
        n_linear *= 2
    design = Design(
        order, _strata_of(fine), given=_strata_of(members), has_several_covariates=several
    )
    return _with_regressors(design, regressors[:, order], n_linear)


def _by_appearance(labels: np.ndarray) -> np.ndarray:
    """Codes in the order in which labels first appear, which no relabelling changes."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse]


def _members(strata: np.ndarray) -> list[np.ndarray]:
    codes = _by_appearance(strata)
    return np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])


def _with_regressors(design: Design, regressors: np.ndarray, n_linear: int) -> Design:
    centred = design.coarse_strata.centred(regressors)
    linear = _orthonormal(centred[:n_linear])
    regressors = np.vstack([linear, _orthonormal(_project_off(centred[n_linear:], linear))])
    basis = _orthonormal(design.strata.centred(regressors))
    return replace(design, basis=basis, regressors=regressors, n_linear=len(linear))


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


def _split(strata: list[np.ndarray], places: np.ndarray, size: int) -> list[np.ndarray]:
    """Halve strata along their widest covariate until about `size` samples are left in each."""
    done, pending = [], strata[::-1]
    while pending:
        stratum = pending.pop()
        halves = (
            _halve(stratum, places[:, stratum], size // 2) if len(stratum) >= 1.5 * size else None
        )
        if halves is None:
            done.append(stratum)
        else:
            pending += halves[::-1]
    return done


def _halve(stratum: np.ndarray, places: np.ndarray, smallest: int) -> list[np.ndarray] | None:
    for place in places[np.argsort(-places.var(axis=1), kind="stable")]:
        order = place.argsort(kind="stable")
        cuts = np.flatnonzero(np.diff(place[order])) + 1  # Equal values stay together.
        cuts = cuts[(cuts >= smallest) & (cuts <= len(stratum) - smallest)]
        if len(cuts):
            return np.split(stratum[order], [cuts[np.abs(cuts - len(stratum) / 2).argmin()]])
    return None


def _strata_of(members: list[np.ndarray]) -> Strata:
    return Strata.of_sizes([len(some) for some in members])


def _largest(values: np.ndarray) -> np.ndarray:
    return np.abs(values).max(axis=-1, keepdims=True)


def _median(values: np.ndarray) -> np.ndarray:
    """Each row's upper median, at a fifth of np.median's cost on a short column."""
    return np.partition(values, middle := values.shape[-1] // 2)[..., middle, None]


def _project_off(features: np.ndarray, basis: np.ndarray | None) -> np.ndarray:
    return features if basis is None else features - (features @ basis.T) @ basis


def _orthonormal(functions: np.ndarray) -> np.ndarray:
    """An orthonormal basis, strongest first, of rows of about unit length or more."""
    energies, directions = np.linalg.eigh(-functions @ functions.T)
    energies = -energies
    kept = energies > 1e-10 * energies.max(initial=1.0)
    return (directions[:, kept] / np.sqrt(energies[kept])).T @ functions
