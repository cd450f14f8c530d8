"""Score functions for SelectKBest, SelectFdr and their kin. Each call is one screen."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_X_y

from hsicscreen.api import screen
from hsicscreen.errors import InputError
from hsicscreen.results.scan import DETERMINING, STRONGEST


def hsic_classif(X: Any, y: Any, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    """Test each feature for dependence of any shape on class labels.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (samples, features)
        NaN is a missing value.
    y : array_like of shape (samples,)
    **options
        Options of `screen`, such as ``kernel="distance"``, or ``categorical=[0, 3]`` for the
        positions of features that are codes. Bind them with `functools.partial`.

    Returns
    -------
    scores, pvalues : ndarray of shape (features,)
        The scores are nhsic or, with ``r2=True``, `r2_y`, whose zeros are put in order by taking
        off their p-values. A feature that cannot be tested, such as a constant, gets the least
        score and p = 1.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.feature_selection import SelectFdr
    >>> X = np.random.default_rng(0).normal(size=(200, 20))
    >>> SelectFdr(hsic_classif, alpha=0.01).fit(X, abs(X[:, 7]) > 1).get_support(indices=True)
    array([7])
    """
    return _scores(X, y, "category", options)


def hsic_regression(X: Any, y: Any, **options: Any) -> tuple[np.ndarray, np.ndarray]:
    """Test each feature for dependence of any shape on a numeric target.

    The parameters and results are those of `hsic_classif`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.feature_selection import SelectKBest
    >>> X = np.random.default_rng(0).normal(size=(200, 20))
    >>> SelectKBest(hsic_regression, k=1).fit(X, X[:, 7] ** 2).get_support(indices=True)
    array([7])
    """
    return _scores(X, y, "float64", options)


def _scores(X: Any, y: Any, dtype: str, options: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    for name in ("sets", "missingness"):
        if options.get(name) is not None and options[name] is not False:
            raise InputError(f"Each feature gets one score, so `{name}` cannot be used here.")
    X, y = check_X_y(X, y, accept_sparse=True, ensure_all_finite="allow-nan")
    target = pd.Series(y, name="target").astype(dtype)
    options.setdefault("progress", False)
    result = screen(X, against=target, **options)
    # An array's variables are named by position.
    pairs = result.pairs().astype({"x": int}).set_index("x").reindex(range(X.shape[1]))
    pairs = pairs.fillna({"nhsic": 0.0, "r2_y": 0.0, "pvalue": 1.0})
    scores = (DETERMINING if result.manifest.has_r2 else STRONGEST).of(pairs)
    return scores.astype(float), pairs["pvalue"].to_numpy(float, copy=True)
