"""A selector of relevant features that do not repeat each other."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data

from hsicscreen.errors import InputError
from hsicscreen.selection.lasso import follow_path
from hsicscreen.settings import resolve
from hsicscreen.statistic.blocks import take
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.factors import make_factors
from hsicscreen.statistic.kernels import Kernel
from hsicscreen.statistic.products import Side, squared_norms
from hsicscreen.statistic.recipe import Recipe

#: Values that are factored at once, and so made dense at once.
_BLOCK_VALUES = 2**19
#: A target of whole numbers with more levels than this is a count or a measurement.
_MOST_GUESSED_CLASSES = 20


class HSICLasso(SelectorMixin, BaseEstimator):
    """Select features that depend on the target, in any shape, and do not repeat each other.

    The target's Gram matrix is fitted as a sparse, non-negative sum of the features' own, as in
    Yamada et al. (2014), "High-dimensional feature selection by feature-wise kernelized Lasso".
    Low-rank factors stand in for those matrices, so the cost is linear in samples and features.

    Parameters
    ----------
    n_features_to_select : int
        If fewer features than this earn a weight, the next best fill the selection. Constant ones
        are never selected.
    target : {"auto", "classes", "numeric"}
        "auto" reads labels, and up to 20 distinct whole numbers, as classes.
    max_redundancy : float
        A feature whose nhsic with one that is already chosen is above this gets no weight. For
        normal features, the default is a correlation of about 0.9. 1 gives the plain HSIC Lasso.
    kernel, bandwidth, ranks
        As for `screen`, for numeric features and a numeric target. "multiscale" is not taken.
    categorical : list of int or str, optional
        The positions or names of features whose values are codes of categories.
    n_jobs : int, optional
        Processes that factor the features.

    Attributes
    ----------
    selected_ : ndarray of int
        Positions of the selected features, by falling weight.
    coef_ : ndarray of shape (features,)
        The weights.
    alpha_ : float
        The penalty at which the path stopped.
    scores_ : ndarray of shape (features,)
        Each feature's nhsic with the target. Missing values lower it.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(300, 50))
    >>> X[:, 1] = 2 * X[:, 0] + 1
    >>> y = X[:, 0] ** 2 + np.sin(2 * X[:, 7])
    >>> chosen = HSICLasso(2).fit(X, y).get_support()
    >>> int(chosen[:2].sum()), bool(chosen[7])
    (1, True)
    """

    def __init__(
        self,
        n_features_to_select: int = 10,
        *,
        target: str = "auto",
        max_redundancy: float = 0.65,
        kernel: str = "gaussian",
        bandwidth: float | None = None,
        ranks: bool = False,
        categorical: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.target = target
        self.max_redundancy = max_redundancy
        self.kernel = kernel
        self.bandwidth = bandwidth
        self.ranks = ranks
        self.categorical = categorical
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Choose among the columns of X, which may be sparse or hold NaN, for the target y."""
        recipe = self._checked_recipe()
        X, y = validate_data(
            self, X, y, accept_sparse="csc", ensure_all_finite="allow-nan", ensure_min_samples=4
        )
        is_categorical, size = self._categorical_mask(), max(1, _BLOCK_VALUES // len(y))
        blocks = Parallel(self.n_jobs)(
            delayed(_factors)(X[:, some], is_categorical[some], recipe)
            for some in gen_batches(X.shape[1], size)
        )

        def similarities(other: Side) -> np.ndarray:
            return np.concatenate([squared_norms(b, other)[:, 0] for b in blocks], dtype=float)

        def feature(position: int) -> Side:
            block, one = blocks[position // size], np.array([position % size])
            return Side(block.rows[one], take(block.tables, one))

        self.scores_ = similarities(self._target_factors(y, recipe))
        varies = np.concatenate([block.tables.width > 0 for block in blocks])
        wanted = min(self.n_features_to_select, int(varies.sum()))
        bar = np.inf if self.max_redundancy == 1 else self.max_redundancy
        solution = follow_path(self.scores_, lambda k: similarities(feature(k)), wanted, bar)
        self.coef_, self.alpha_ = solution.weights, solution.penalty
        self.selected_ = solution.order[varies[solution.order]][:wanted]
        return self

    def _checked_recipe(self) -> Recipe:
        if not isinstance(self.n_features_to_select, Integral) or self.n_features_to_select < 1:
            raise InputError("n_features_to_select must be a whole number of at least 1.")
        if not isinstance(self.max_redundancy, Real) or not 0 < self.max_redundancy <= 1:
            raise InputError("max_redundancy must be above 0 and at most 1.")
        if self.target not in ("auto", "classes", "numeric"):
            raise InputError("target must be 'auto', 'classes' or 'numeric'.")
        settings = resolve({name: getattr(self, name) for name in ("kernel", "bandwidth", "ranks")})
        if settings.kernel == "multiscale":
            raise InputError("The HSIC Lasso takes one kernel, and multiscale is several.")
        return Recipe(Kernel(settings.kernel, settings.bandwidth, settings.ranks))

    def _categorical_mask(self) -> np.ndarray:
        positions: dict[Any, int] = {k: k for k in range(self.n_features_in_)}
        positions |= {name: k for k, name in enumerate(getattr(self, "feature_names_in_", ()))}
        given = np.ravel(np.array([] if self.categorical is None else self.categorical, object))
        if unknown := [one for one in given if one not in positions or isinstance(one, bool)]:
            raise InputError(f"categorical holds {unknown[0]!r}, which is no feature of X.")
        return np.isin(np.arange(self.n_features_in_), [positions[one] for one in given])

    def _target_factors(self, y: np.ndarray, recipe: Recipe) -> Side:
        codes, levels = pd.factorize(y)
        if len(levels) < 2 or codes.min() < 0:
            raise InputError("y needs more than one class or value, and none may be missing.")
        are_labels = pd.api.types.infer_dtype(levels) in ("string", "bytes", "boolean")
        if are_labels and self.target == "numeric":
            raise InputError("target is 'numeric', but y holds labels.")
        are_classes = are_labels or self.target == "classes"
        if self.target == "auto" and not are_labels:
            are_classes = len(levels) <= _MOST_GUESSED_CLASSES and not (levels % 1).any()
        return _factors((codes if are_classes else y)[:, None], np.array([are_classes]), recipe)

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _factors(columns: Any, is_categorical: np.ndarray, recipe: Recipe) -> Side:
    """Factors of norm 1. A missing value has no features, and nor has a constant column."""
    values = np.array((columns.toarray() if hasattr(columns, "toarray") else columns).T, float)
    values[np.isnan(values).all(axis=1)] = 0
    factors = make_factors(values, is_categorical.tolist(), recipe, make_design(values.shape[1]))
    return Side(factors.rows, factors.factor)
