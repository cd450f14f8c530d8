"""Textbook HSIC on dense matrices. It imports none of the code that it checks."""

import numpy as np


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
