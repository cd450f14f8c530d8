import numpy as np
import pytest
from scipy.stats import hypergeom

import naive
from building import block_of, pair_of
from hsicscreen.nulls.floor import log_table_probabilities
from hsicscreen.nulls.pvalues import own_tail
from hsicscreen.nulls.scores import N_BINS, winner_of
from hsicscreen.nulls.splitting import Reach, follow_tail
from hsicscreen.nulls.standin import stand_in
from hsicscreen.statistic.design import make_design
from hsicscreen.statistic.strata import Strata


def binary_pair(n, carriers_x, carriers_y, both):
    samples, first = np.arange(n), carriers_x - both
    return [samples < carriers_x, (samples >= first) & (samples < first + carriers_y)]


def mean_tail(pair, score=None, runs=30):
    """P(a permutation reaches the score), by default the pair's own."""
    at = int(score or winner_of(pair.moments(), pair.views).score[0])
    seeds = np.arange(runs, dtype=np.uint64)
    tails = (follow_tail(pair, Reach(0, 1e-14, at), seed) for seed in seeds)
    return np.mean([tail[at] if at < len(tail) else 0 for tail in tails])


def two_sided(n, carriers_x, carriers_y, both):
    law, expected = hypergeom(n, carriers_x, carriers_y), carriers_x * carriers_y / n
    return law.sf(both - 1) + law.cdf(2 * expected - both)


@pytest.mark.parametrize("kernel", ["multiscale", "gaussian"])
@pytest.mark.parametrize("table", [(600, 6, 9, 3), (600, 60, 200, 40), (40, 20, 20, 18)])
def test_splitting_finds_the_hypergeometric_tail(table, kernel):
    exact = two_sided(*table)
    assert exact < 1e-3
    assert 0.6 < mean_tail(pair_of(binary_pair(*table), kernel)) / exact < 1.6


@pytest.mark.parametrize(
    ("table", "is_thinned"),
    [
        ((20_000, 10_000, 10_000, 5170), True),
        ((200_000, 60_000, 100_000, 30_600), True),
        ((200_000, 10_000, 80_000, 4270), True),
        ((200_000, 20_000, 20_000, 2230), True),
        ((200_000, 30, 2000, 8), True),
        ((200_000, 200, 200, 7), True),
        ((20_000, 100, 200, 10), False),
    ],
)
def test_the_stand_in_of_a_tall_pair_has_its_hypergeometric_tail(table, is_thinned):
    pair, exact = pair_of(binary_pair(*table)), two_sided(*table)
    assert (stand_in(pair, np.random.default_rng(0)).strata.n < table[0] / 2) == is_thinned
    assert exact < 1e-5
    assert 0.6 < mean_tail(pair) / exact < 1.6


@pytest.mark.parametrize(
    ("n", "kernel"), [(80, "multiscale"), (80, "gaussian"), (4000, "multiscale")]
)
def test_splitting_within_strata_agrees_with_plain_permutations(n, kernel):
    rng = np.random.default_rng(0)
    pair = pair_of(rng.normal(size=(2, n)), kernel, make_design(n, np.arange(n) // 8))
    f, g = pair.centred(pair.x), pair.centred(pair.y).T.copy()
    orders = (rng.permuted(np.arange(n).reshape(-1, 8), axis=1).ravel() for _ in range(10_000))
    squares = np.square([f @ g.take(order, axis=0) for order in orders])
    views = naive.VIEWS if kernel == "multiscale" else [(None, None)]
    null = np.array([squares[:, :a, :b].sum(axis=(1, 2)) for a, b, *_ in views])
    scores = winner_of(pair.moments()._replace(statistic=null), pair.views).score
    assert mean_tail(pair, np.quantile(scores, 0.99)) == pytest.approx(0.01, rel=0.3)


def test_the_floor_is_the_probability_of_the_table_in_each_stratum():
    first, second = binary_pair(50, 7, 12, 5), binary_pair(30, 4, 9, 1)
    columns = np.hstack([first, second, [[np.nan, 1], [1, np.nan]]])
    both = block_of(columns).marginals
    floor = log_table_probabilities(
        both, both, np.array([0]), np.array([1]), Strata(np.array([0, 50, 82]))
    )
    assert floor[0] == pytest.approx(hypergeom.logpmf(5, 50, 7, 12) + hypergeom.logpmf(1, 30, 4, 9))


def test_a_score_off_the_scale_gets_a_vanishing_pvalue():
    pair = pair_of(binary_pair(20_000, 10_000, 10_000, 9000))
    score = winner_of(pair.moments(), pair.views).score[0]
    assert score == N_BINS - 1
    assert own_tail(pair, score, 1e-6, np.uint64(0))[0] < np.log(1e-300)
