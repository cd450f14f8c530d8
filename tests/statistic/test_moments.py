from itertools import permutations

import numpy as np
import pytest
from scipy import stats

import naive
from building import block_of
from hsicscreen.nulls.overlap import Pair
from hsicscreen.nulls.tile import Scoring, score_tile
from hsicscreen.statistic.strata import Strata


def every_permutation(x, y):
    a, b = naive.centred(naive.gram(x)), naive.centred(naive.gram(y))
    orders = np.array(list(permutations(range(len(x)))))
    return np.einsum("ij,pij->p", a, b[orders[:, :, None], orders[:, None, :]])


@pytest.mark.parametrize("seed", range(4))
def test_moments_equal_those_of_every_permutation(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=7), rng.integers(4, size=7) + np.eye(7)[0] / 2
    null = every_permutation(x, y)
    block, strata = block_of([x, y], exact=True, exact_test=True), Strata(np.array([0, 7]))

    statistic, mean, spread, skewness = Pair.of(block, 0, block, 1, strata).moments()[0]
    assert statistic / mean == pytest.approx(null[0] / null.mean(), rel=1e-3)
    assert spread == pytest.approx(null.std() / null.mean(), rel=1e-3)
    assert skewness == pytest.approx(stats.skew(null), rel=1e-3)

    z = score_tile(block, block, Scoring(strata, min_samples=4)).z[0, 1]
    assert z == pytest.approx((null[0] - null.mean()) / null.std(), abs=1e-3)
