"""The exact mean, variance and skewness of tr(AB) over all permutations.

The formulas are those of Kazi-Aoual, Hitier, Sabatier and Lebreton (1995), written for
Ã = A - cH with c = tr A/(n - 1), and d = diag Ã. Each moment is a bilinear form in a short summary
of either variable. The mean is tr A · tr B/(n - 1), and the others are given relative to it.
"""

from functools import cache
from typing import Any

import numpy as np

from hsicscreen.statistic.compiled import compiled, inlined, inner
from hsicscreen.statistic.regression import dot

#: A summary holds T2 and G for the variance, then S, U, D, R and T for the third cumulant.
SUMMARY_LENGTH = 7
#: The third cumulant's formula needs six samples. Below that, any fixed skewness serves a score.
_FEWEST_FOR_SKEWNESS = 6


@inlined
def _four_dots(a: np.ndarray, rows: np.ndarray, first: int, last: int) -> tuple[float, ...]:
    """The products with four rows from `first` on, in one pass. Rows past `last` repeat it."""
    j, k, m = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    one = two = three = four = 0.0
    for i in range(len(a)):
        one += a[i] * rows[first, i]
        two += a[i] * rows[j, i]
        three += a[i] * rows[k, i]
        four += a[i] * rows[m, i]
    return one, two, three, four


@compiled
def summarise(
    features: np.ndarray,
    weights: np.ndarray,
    depths: np.ndarray,
    trace: np.ndarray,
    summary: np.ndarray,
) -> None:
    """Fill tr A and the summary of A = F'F at each depth, given a centred F of (rank, points)."""
    for depth in range(len(depths)):
        if depth and depths[depth] == depths[depth - 1]:
            trace[depth] = trace[depth - 1]
            for k in range(SUMMARY_LENGTH):
                summary[depth, k] = summary[depth - 1, k]
        else:
            trace[depth] = _summarise(features[: depths[depth]], weights, summary[depth])


@inner
def _summarise(factor: np.ndarray, weights: np.ndarray, summary: np.ndarray) -> float:
    rank, size = factor.shape
    n = trace = 0.0
    work = np.zeros((3, size))
    diagonal, weighted, product = work[0], work[1], work[2]
    for a in range(rank):
        for i in range(size):
            diagonal[i] += factor[a, i] ** 2
    for i in range(size):
        n += weights[i]
        trace += weights[i] * diagonal[i]
    c = trace / (n - 1)

    s2 = s = diagonal_cubes = 0.0
    for i in range(size):
        diagonal[i] -= trace / n
        weighted[i] = weights[i] * diagonal[i]
        s2 += weighted[i] * diagonal[i]
        s += weighted[i] * diagonal[i] ** 2
        diagonal_cubes += weights[i] * (diagonal[i] + c) ** 3

    gram = np.zeros((rank, rank))
    d = r = squares = cubes = entry_cubes = 0.0
    for a in range(rank):
        d += dot(weighted, factor[a]) ** 2
        for b in range(a + 1):
            total = with_diagonal = 0.0
            for i in range(size):
                product[i] = weights[i] * factor[a, i] * factor[b, i]
                total += product[i]
                with_diagonal += product[i] * diagonal[i]
            gram[a, b] = gram[b, a] = total
            copies = 1.0 if a == b else 2.0
            squares += copies * total**2
            r += (copies * total - (2 * c if a == b else 0.0)) * with_diagonal
            for first in range(0, b + 1, 4):
                for k, moment in enumerate(_four_dots(product, factor, first, b)):
                    e = first + k
                    orders = 1.0 if a == e else (3.0 if a == b or b == e else 6.0)
                    entry_cubes += orders * moment**2 * (e <= b)
    for a in range(rank):
        for b in range(rank):
            cubes += gram[a, b] * dot(gram[a], gram[b])

    t2 = squares - (n - 1) * c**2
    unit = 1 / trace if trace > 0 else 0.0
    summary[0] = t2 * unit**2
    summary[1] = (n * (n + 1) * s2 - 2 * (n - 1) * t2) * unit**2
    summary[2] = s * unit**3
    summary[3] = (entry_cubes + 3 * c / n * squares + c**3 / n - diagonal_cubes + s) * unit**3
    summary[4] = (d - c * s2) * unit**3
    summary[5] = r * unit**3
    summary[6] = (cubes - 3 * c * squares + 3 * c**2 * trace - (n - 1) * c**3) * unit**3
    return trace


def moment_forms(sizes: np.ndarray) -> np.ndarray:
    """For each sample size, the matrix that joins two summaries: (sizes, 7, 7)."""
    n = sizes.astype(float)
    forms = np.zeros((SUMMARY_LENGTH, SUMMARY_LENGTH, len(n)))
    forms[0, 0] = 2 * (n - 1) ** 2 / ((n + 1) * (n - 2))
    forms[1, 1] = (n - 1) / ((n + 1) * n * (n - 2) * (n - 3))

    s, u, d, r, t = range(2, SUMMARY_LENGTH)
    third = {
        (s, s): n**2 * (n + 1) * (n**2 + 15 * n - 4),
        (u, u): 4 * (n**4 - 8 * n**3 + 19 * n**2 - 4 * n - 16),
        (d, d): 6 * (n**4 - 8 * n**3 + 21 * n**2 - 6 * n - 24),
        (r, r): 12 * (n**4 - n**3 - 8 * n**2 + 36 * n - 48),
        (t, t): 8 * (n**3 - 9 * n**2 + 26 * n - 22),
        (u, d): 24 * (n**2 - n - 4),
        (r, u): 24 * (n**3 - 3 * n**2 - 2 * n + 8),
        (r, d): 24 * (n**3 - 2 * n**2 - 3 * n + 12),
        (s, u): -4 * n * (n - 1) * (n**2 - n + 4),
        (s, d): -6 * n * (n - 1) * (n**2 - n + 4),
        (s, r): -12 * n * (n - 1) ** 2 * (n + 4),
        (s, t): 16 * n * (n - 1) * (n - 2),
        (t, u): -8 * (3 * n**2 - 15 * n + 16),
        (t, d): -24 * (n**2 - 5 * n + 8),
        (t, r): -24 * (n**2 - 5 * n + 8) * (n - 2),
    }
    falling = n * (n - 2) * (n - 3) * (n - 4) * (n - 5)
    scale = np.divide((n - 1) ** 2, falling, np.zeros_like(n), where=n >= _FEWEST_FOR_SKEWNESS)
    for (first, second), coefficient in third.items():
        forms[first, second] = forms[second, first] = coefficient * scale
    return np.ascontiguousarray(forms.transpose(2, 0, 1))


@cache
def moment_form(n: int) -> np.ndarray:
    return moment_forms(np.array([n]))[0]


def lumpiness(summary: np.ndarray, n: int) -> np.ndarray:
    """The squared coefficient of variation of A's diagonal, from summaries on n samples."""
    return np.maximum(summary[..., 1] + 2 * (n - 1) * summary[..., 0], 0) / (n + 1)


@inlined
def cumulants(weighted: Any, summary: Any) -> tuple[Any, Any]:
    """The variance and third cumulant of the statistic over its mean.

    `weighted` is one variable's summary times the form.
    """
    w, s = weighted, summary
    third = w[2] * s[2] + w[3] * s[3] + w[4] * s[4] + w[5] * s[5] + w[6] * s[6]
    return w[0] * s[0] + w[1] * s[1], third
