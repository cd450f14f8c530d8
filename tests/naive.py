"""Textbook HSIC on dense matrices. It imports none of the code that it checks."""

import numpy as np
from scipy import stats


def bandwidth(x):
    distances = np.abs(x[:, None] - x)[np.triu_indices(len(x), 1)]
    distances = np.sort(distances[distances > 0])
    return distances[len(distances) // 2] / np.sqrt(2)


def gram(x, kernel="gaussian", sigma=None):
    """The Gram matrix. Its bandwidth and scale come from all observed values."""
    x = np.asarray(x, float)
    seen = x[~np.isnan(x)]
    distance = np.abs(x[:, None] - x)
    if kernel == "gaussian":
        return np.exp(-(distance**2) / (2 * (sigma or bandwidth(seen)) ** 2))
    if kernel == "laplace":
        return np.exp(-distance / (sigma or bandwidth(seen)))
    if kernel == "linear":
        return np.outer(x - seen.mean(), x - seen.mean())
    if kernel == "polynomial":
        return (1 + np.outer(x - seen.mean(), x - seen.mean()) / seen.var()) ** 3
    if kernel == "distance":
        return -distance
    assert kernel == "delta"
    return (distance == 0).astype(float)


def centred(k):
    return k - k.mean(axis=0) - k.mean(axis=1)[:, None] + k.mean()


def estimate(k, l, unbiased=False):  # noqa: E741
    n = len(k)
    if not unbiased:
        return (centred(k) * centred(l)).sum() / n**2
    k0, l0 = k - np.diag(np.diag(k)), l - np.diag(np.diag(l))
    total = (k0 * l0).sum() + k0.sum() * l0.sum() / ((n - 1) * (n - 2))
    return (total - 2 * k0.sum(axis=0) @ l0.sum(axis=0) / (n - 2)) / (n * (n - 3))


def trimmed(x, shared):
    """Without the values that lie over three ranges of the shared samples away from them."""
    low, high = x[shared].min(), x[shared].max()
    return np.where(np.maximum(low - x, x - high) > 3 * (high - low or np.inf), np.nan, x)


def hsic(x, y, kernel="gaussian", unbiased=False, sigma=None, kernel_y=None):
    """hsic and nhsic on the samples where both are observed."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    shared = np.ix_(*[~np.isnan(x) & ~np.isnan(y)] * 2)
    k, l = gram(x, kernel, sigma)[shared], gram(y, kernel_y or kernel, sigma)[shared]  # noqa: E741
    value = estimate(k, l, unbiased)
    return value, value / np.sqrt(estimate(k, k, unbiased) * estimate(l, l, unbiased))


#: Each view of the multiscale test: the degrees of x and of y, its scale and its weight.
VIEWS = [
    (1, 1, "monotone", 0.9),
    *[(a, b, "broad", 0.1 / 6) for a, b in [(2, 2), (4, 1), (1, 4)]],
    *[(a, b, "fine", 0.1 / 6) for a, b in [(4, 4), (12, 1), (1, 12)]],
]


def bounded_scores(x):
    ranks = stats.rankdata(x, nan_policy="omit")
    return np.tanh(stats.norm.ppf((ranks - 0.5) / np.count_nonzero(~np.isnan(x))) / 1.6)


def rank_gram(x, degree):
    """The Gram matrix of polynomials in the scores, orthonormal but for a cap on each."""
    seen = ~np.isnan(x)
    degree = min(degree, len(set(x[seen])) - 1)
    features = np.full((len(x), degree), np.nan)
    powers = np.polynomial.legendre.legvander(bounded_scores(x)[seen], degree)
    features[seen] = np.linalg.qr(powers)[0][:, 1:]
    cap = np.sqrt(max(6, 0.2 * np.sqrt(seen.sum())) / seen.sum())
    features[:, 1:] = features[:, 1:].clip(-cap, cap)
    return features @ features.T


def view_grams(x, y, categorical=(False, False), strata=None):
    """Each view's two Gram matrices on the shared samples, centred within strata."""
    shared = ~np.isnan(x) & ~np.isnan(y)
    strata = np.zeros(len(x)) if strata is None else strata
    same = strata[shared, None] == strata[shared]
    centring = np.eye(len(same)) - same / same.sum(axis=1)

    def side(values, is_categorical, degree):
        k = gram(values, "delta") if is_categorical else rank_gram(values, degree)
        return centring @ k[np.ix_(shared, shared)] @ centring

    return [(side(x, categorical[0], a), side(y, categorical[1], b)) for a, b, *_ in VIEWS]


def permutation_mean(a, b, strata=None):
    """Of the inner product of two centred Gram matrices, under shuffles within strata."""
    strata = np.zeros(len(a)) if strata is None else strata
    cells = [strata == label for label in set(strata)]
    return sum(a.diagonal()[c].sum() * b.diagonal()[c].sum() / (c.sum() - 1) for c in cells)


def relative_spread(a, b):
    """Its standard deviation over its mean, under free shuffles (Kazi-Aoual et al., 1995)."""
    n = len(a)
    whole, diagonal = 2 / ((n - 1) ** 2 * (n + 1) * (n - 2)), 1 / np.prod(n - np.arange(-1.0, 4))
    for k in (a / a.trace(), b / b.trace()):
        whole *= (n - 1) * np.vdot(k, k) - 1
        diagonal *= n * (n + 1) * (k.diagonal() ** 2).sum() - (n - 1) * (1 + 2 * np.vdot(k, k))
    return (n - 1) * np.sqrt(whole + diagonal)


def share_explained(basis, y):
    """The share of y's variance that the columns of `basis` explain, no sample predicting itself.

    `y` is (samples, columns). Each sample is predicted by least squares on all the others.
    """
    y, n = y - y.mean(axis=0), len(y)
    predicted = [
        basis[i] @ np.linalg.lstsq(np.delete(basis, i, 0), np.delete(y, i, 0))[0] for i in range(n)
    ]
    return 1 - (n - 1) / n * np.sum(y * (y - predicted)) / np.sum(y * y)
