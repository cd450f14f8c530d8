from itertools import permutations

import numpy as np
import pytest
from scipy import stats

import naive
from building import block_of, pair_of
from hsicscreen.nulls.tile import Scoring, score_tile


def every_permutation(a, b):
    orders = np.array(list(permutations(range(len(a)))))
    return np.einsum("ij,pij->p", a, b[orders[:, :, None], orders[:, None, :]])


def assert_moments(moments, null, tolerance):
    statistic, mean, variance, third = moments
    assert statistic / mean == pytest.approx(null[0] / null.mean(), rel=tolerance)
    assert variance**0.5 == pytest.approx(null.std() / null.mean(), rel=tolerance)
    assert third / variance**1.5 == pytest.approx(stats.skew(null), rel=tolerance)


@pytest.mark.parametrize("seed", range(4))
def test_moments_equal_those_of_every_permutation(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=7), rng.integers(4, size=7) + np.eye(7)[0] / 2
    null = every_permutation(naive.centred(naive.gram(x)), naive.centred(naive.gram(y)))
    pair = pair_of([x, y], "gaussian", exact_test=True)
    assert_moments(np.ravel(pair.moments()), null, 1e-3)

    block = block_of([x, y], "gaussian", exact_test=True)
    z = score_tile(block, block, Scoring(pair.strata, pair.views, min_samples=4)).winner.z[0, 1]
    assert z == pytest.approx((null[0] - null.mean()) / null.std(), abs=1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_each_view_has_the_moments_of_its_rounded_features(seed):
    rng = np.random.default_rng(seed)
    pair = pair_of([rng.normal(size=7), rng.permutation([0, 0, 1, 2, 3, 4, 5])])
    f, g = pair.centred(pair.x), pair.centred(pair.y)
    for moments, (i, j, *_) in zip(np.hstack(pair.moments()), naive.VIEWS, strict=True):
        a, b = f[:i].T @ f[:i], g[:j].T @ g[:j]
        null = every_permutation(a, b)
        assert naive.relative_spread(a, b) == pytest.approx(null.std() / null.mean())
        if i < 6:  # Six features span every order of x, and leave only rounding to vary.
            assert_moments(moments, null, 1e-4)
