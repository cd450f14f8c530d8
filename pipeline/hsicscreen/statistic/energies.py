"""Each variable's energy, the sum of its squared features, on the samples that a partner shares.

A partner is visited only where it is missing or, if those samples are fewer, where it is observed.
"""

import numpy as np

from hsicscreen.statistic.blocks import Block, Tables
from hsicscreen.statistic.compiled import compiled, inlined, inner

#: So many samples and variables are gathered at once, and stay in cache for all partners.
_SAMPLES, _VARIABLES = 2048, 16
#: What is left of a total after a subtraction is rounding error below this share.
_ROUNDING = 1e-12


def overlap_energies(left: Block, right: Block) -> np.ndarray:
    """(2, depths, x, y): the energies of x, and then those of y."""
    energies = np.zeros((2, left.trace.shape[1], len(left), len(right)), np.float32)
    for side, (block, partners) in enumerate([(left, right), (right, left)]):
        _fill(block.features.rows, block.energies, partners.features.rows, energies[side], side)
    return energies


@compiled
def _fill(
    rows: np.ndarray, tables: Tables, partners: np.ndarray, out: np.ndarray, side: int
) -> None:
    n_depths = len(out)
    sums = np.empty((len(partners), n_depths, _VARIABLES), np.float32)
    for first in range(0, rows.shape[1], _SAMPLES):
        visits, counts, inverted = _visits(partners[:, first : first + _SAMPLES])
        n = min(_SAMPLES, rows.shape[1] - first)
        gathered = np.zeros((n + 1, n_depths * _VARIABLES))
        for start in range(0, len(rows), _VARIABLES):
            count = min(_VARIABLES, len(rows) - start)
            for k in range(count):
                table, stride = tables.values[tables.start[start + k] :], tables.stride[start + k]
                for i in range(n):
                    at = rows[start + k, first + i] * stride
                    for depth in range(n_depths):
                        gathered[i, depth * _VARIABLES + k] = table[at + depth]
            _sum_visits(gathered, visits, counts, inverted, sums.reshape(len(partners), -1))
            _spread(sums, out, start, count, side)


@inner
def _visits(partners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The samples to visit, padded with n to fours; their count; and if they are the missing."""
    n = partners.shape[1]
    visits = np.empty((len(partners), n // 2 + 4), np.uint16)
    counts, inverted = np.zeros(len(partners), np.int64), np.empty(len(partners), np.bool_)
    for p in range(len(partners)):
        missing = count = 0
        for i in range(n):
            missing += partners[p, i] == 0
        inverted[p] = 2 * missing < n
        for i in range(n):
            visits[p, count] = i
            count += (partners[p, i] == 0) == inverted[p]
        for i in range(4):
            visits[p, count + i] = n
        counts[p] = count
    return visits, counts, inverted


@inner
def _sum_visits(
    gathered: np.ndarray,
    visits: np.ndarray,
    counts: np.ndarray,
    inverted: np.ndarray,
    sums: np.ndarray,
) -> None:
    total, visited = np.zeros(gathered.shape[1]), np.empty(gathered.shape[1])
    for i in range(len(gathered)):
        for k in range(len(total)):
            total[k] += gathered[i, k]
    for p in range(len(visits)):
        for k in range(len(total)):
            visited[k] = -total[k] if inverted[p] else 0.0
        for j in range(0, counts[p], 4):
            a, b, c, d = visits[p, j], visits[p, j + 1], visits[p, j + 2], visits[p, j + 3]
            for k in range(len(total)):
                visited[k] += gathered[a, k] + gathered[b, k] + gathered[c, k] + gathered[d, k]
        for k in range(len(total)):
            energy = abs(visited[k])
            sums[p, k] = energy if energy > _ROUNDING * total[k] else 0.0


@inlined
def _spread(sums: np.ndarray, out: np.ndarray, start: int, count: int, side: int) -> None:
    """Add sums of (partners, depths, variables) to their places, along the rows of `out`."""
    for depth in range(len(out)):
        if side:
            for p in range(len(sums)):
                line = out[depth, p][start : start + count]
                for k in range(count):
                    line[k] += sums[p, depth, k]
        else:
            for k in range(count):
                line = out[depth, start + k]
                for p in range(len(sums)):
                    line[p] += sums[p, depth, k]
