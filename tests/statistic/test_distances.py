import numpy as np
import pytest

import naive
from hsicscreen.statistic.kernels import Kernel


@pytest.mark.parametrize("seed", range(40))
def test_the_bandwidth_follows_the_median_of_all_nonzero_distances(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 120)
    marginals = rng.normal(size=n), rng.standard_cauchy(n) ** 3, rng.poisson(0.2, n), np.arange(n)
    x = np.append(marginals[seed % 4], 17.0)
    levels, counts = np.unique(x, return_counts=True)
    assert Kernel().bandwidth_of(levels, counts) == naive.bandwidth(x)
    for form in (levels, levels[:, None]):
        span = np.ptp(Kernel().points(form, counts).values)
        assert np.ptp(x) / span == pytest.approx(naive.bandwidth(x))


@pytest.mark.parametrize("ones", [50, 12])
def test_a_lopsided_binary_column_has_a_positive_bandwidth(ones):
    bandwidth = Kernel().bandwidth_of(np.array([0.0, 1.0]), np.array([250 - ones, ones]))
    assert bandwidth == pytest.approx(0.5**0.5)
