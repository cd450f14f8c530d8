"""A low-rank root of a Gram matrix that is never formed."""

import math

import numpy as np

from hsicscreen.statistic.compiled import compiled, inner
from hsicscreen.statistic.kernels import evaluate

_evaluate = inner(evaluate)

#: Steps of the golden ratio spread pivots as random numbers would, but evenly and repeatably.
_GOLDEN = (math.sqrt(5) - 1) / 2
#: A residual below this share of its diagonal entry is rounding error.
_ROUNDING = 1e-13
#: The fewest recent pivots from which the residual's norm is estimated.
_WINDOW = 8


def pivoted_cholesky(
    code: int, points: np.ndarray, weights: np.ndarray, tolerance: float, max_rank: int
) -> tuple[np.ndarray, bool]:
    """L of (rank, points) with HKH ≈ L'L, and whether it met `tolerance` within `max_rank`.

    Each point stands for `weights` samples. The tolerance is on the Frobenius norm of the
    residual, relative to that of the centred Gram matrix.
    """
    root = np.empty((min(max_rank, len(points)), len(points)))
    work = np.empty((4, len(points)))
    rank, converged = _factor(code, points, weights, tolerance, root, work)
    root = root[:rank]
    root -= work[2, :rank, None]
    return root, converged


@compiled
def many_roots(
    code: int, points: np.ndarray, weights: np.ndarray, tolerance: float, max_rank: int
) -> tuple[np.ndarray, np.ndarray]:
    """The same for (variables, points) that zero weights fill up, and zeros fill up the roots."""
    roots = np.zeros((len(points), min(max_rank, points.shape[1]), points.shape[1]))
    converged, highest = np.empty(len(points), np.bool_), 1
    for k in range(len(points)):
        size = int(np.count_nonzero(weights[k]))
        root, work = np.empty((min(max_rank, size), size)), np.empty((4, size))
        rank, converged[k] = _factor(
            code, points[k][:size], weights[k][:size], tolerance, root, work
        )
        if converged[k]:
            highest = max(highest, rank)
            for a in range(rank):
                for i in range(size):
                    roots[k, a, i] = root[a, i] - work[2, a]
    return roots[:, :highest].copy(), converged


@compiled
def _factor(
    code: int,
    points: np.ndarray,
    weights: np.ndarray,
    tolerance: float,
    root: np.ndarray,
    work: np.ndarray,
) -> tuple[int, bool]:
    """Pivots are drawn in proportion to the residual E's diagonal, so that a column's expected
    squared length is ‖E‖²/tr E. That estimates ‖E‖, which lies far below its bound tr E for rough
    kernels and for outliers."""
    size = len(points)
    residual, noise, means, energies = work[0], work[1], work[2], work[3]
    n = trace = norm_squared = 0.0
    for i in range(size):
        residual[i] = _evaluate(code, points[i], points[i])
        noise[i] = _ROUNDING * residual[i]
        trace += weights[i] * residual[i]
        n += weights[i]

    for rank in range(len(root)):
        target = (0.5 + rank * _GOLDEN) % 1.0 * trace
        pivot = 0
        for i in range(size):
            if residual[i] > 0:
                pivot = i
                target -= weights[i] * residual[i]
                if target <= 0:
                    break

        column = root[rank]
        for i in range(size):
            column[i] = _evaluate(code, points[i], points[pivot])
        for earlier in range(rank):
            share = root[earlier, pivot]
            # Under a rough kernel, a pivot has no share in columns beyond its two neighbours.
            if share * share > _ROUNDING * noise[pivot]:
                for i in range(size):
                    column[i] -= share * root[earlier, i]

        scale = 1 / math.sqrt(residual[pivot])
        residual[pivot] = trace = energy = total = 0.0
        for i in range(size):
            value = column[i] * scale
            column[i] = value
            left = residual[i] - value * value
            residual[i] = left if left > noise[i] else 0.0
            trace += weights[i] * residual[i]
            energy += weights[i] * value * value
            total += weights[i] * value
        energies[rank], means[rank] = energy, total / n
        norm_squared += (energy - total * total / n) ** 2  # A lower bound, after centring.

        recent = trace
        window = max(_WINDOW, rank // 3)
        if rank >= window:
            recent = 0.0
            for earlier in range(rank + 1 - window, rank + 1):
                recent += energies[earlier] / window
        if trace * min(trace, recent) <= tolerance**2 * norm_squared:
            return rank + 1, True
    return len(root), len(root) == size
