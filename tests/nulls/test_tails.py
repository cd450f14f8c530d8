import numpy as np
import pytest
from scipy.stats import hypergeom

from building import block_of
from hsicscreen.nulls.floor import log_table_probabilities
from hsicscreen.nulls.overlap import Pair
from hsicscreen.nulls.scores import statistics_at
from hsicscreen.nulls.splitting import Reach, follow_tail
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.strata import Strata


def binary_pair(n, carriers_x, carriers_y, both):
    samples, first = np.arange(n), carriers_x - both
    return [samples < carriers_x, (samples >= first) & (samples < first + carriers_y)]


def mean_tail(block, strata, statistic=None, runs=30):
    """P(a permutation reaches the statistic), by default the pair's own."""
    observed, *moments = Pair.of(block, 0, block, 1, strata).moments()[0]
    edges = statistics_at(np.arange(8192), *moments)
    at = int(edges.searchsorted((statistic or observed) * (1 - 1e-6))) - 1
    tails = (
        follow_tail(Pair.of(block, 0, block, 1, strata, seed), Reach(0, 1e-14, at), seed)
        for seed in np.arange(runs, dtype=np.uint64)
    )
    return np.mean([tail[at] if at < len(tail) else 0 for tail in tails])


@pytest.mark.parametrize(
    ("n", "carriers_x", "carriers_y", "both"),
    [(600, 6, 9, 3), (600, 60, 200, 40), (40, 20, 20, 18), (20_000, 10_000, 10_000, 5170)],
)
def test_splitting_finds_the_hypergeometric_tail(n, carriers_x, carriers_y, both):
    law, expected = hypergeom(n, carriers_x, carriers_y), carriers_x * carriers_y / n
    exact = law.sf(both - 1) + law.cdf(2 * expected - both)
    found = mean_tail(
        block_of(binary_pair(n, carriers_x, carriers_y, both)), Strata(np.array([0, n]))
    )
    assert exact < 1e-3
    assert 0.6 < found / exact < 1.6


@pytest.mark.parametrize("n", [80, 4000])
def test_splitting_within_strata_agrees_with_plain_permutations(n):
    rng = np.random.default_rng(0)
    design = make_design(n, np.arange(n) // 8)
    block = block_of(rng.normal(size=(2, n)), design=design)
    pair = Pair.of(block, 0, block, 1, design.strata)
    orders = (rng.permuted(np.arange(n).reshape(-1, 8), axis=1).ravel() for _ in range(10_000))
    null = [np.sum((pair.x[0] @ pair.y[0].T[order]) ** 2) for order in orders]
    assert mean_tail(block, design.strata, np.quantile(null, 0.99)) == pytest.approx(0.01, rel=0.3)


def test_the_floor_is_the_probability_of_the_table_in_each_stratum():
    first, second = binary_pair(50, 7, 12, 5), binary_pair(30, 4, 9, 1)
    columns = np.hstack([first, second, [[np.nan, 1], [1, np.nan]]])
    block = block_of(columns)
    floor = log_table_probabilities(
        block, block, np.array([0]), np.array([1]), Strata(np.array([0, 50, 82]))
    )
    assert floor[0] == pytest.approx(hypergeom.logpmf(5, 50, 7, 12) + hypergeom.logpmf(1, 30, 4, 9))
