import numpy as np
import pytest
from scipy.stats import pearson3

import naive
from hsicscreen.nulls.scores import Moments, surprise_of, thresholds_at, winner_of
from hsicscreen.statistic.views import MULTISCALE, SCALES, SINGLE

SKEWNESSES = [0.3, 1.6, 2.9, 11.0, 70.0]


def moments_at(z, skewness):
    """Of statistics with mean 1 and spread 0.1, given their z as (views, pairs)."""
    ones = np.ones_like(z)
    return Moments(1 + 0.1 * z, ones, 0.1**2 * ones, 0.1**3 * skewness * ones)


def scores(z, skewness):
    return winner_of(moments_at(z[None], skewness), SINGLE).score


@pytest.mark.parametrize(
    ("skewness", "tolerance"), list(zip(SKEWNESSES, [0.03, 0.1, 0.15, 0.35, 0.7], strict=True))
)
def test_a_surprise_is_near_the_pearson_iii_tail(skewness, tolerance):
    z = np.geomspace(1, 40, 60)
    expected = -pearson3.logsf(z, skewness)
    np.testing.assert_allclose(
        surprise_of(scores(z, skewness)), expected, atol=tolerance, rtol=0.01
    )


@pytest.mark.parametrize("skewness", SKEWNESSES)
def test_a_score_rises_with_the_statistic_and_can_be_inverted(skewness):
    z = np.linspace(-2.9, 50, 3000)
    found, moments = scores(z, skewness), moments_at(z[None], skewness)
    assert (np.diff(found) > 0).all()
    np.testing.assert_allclose(thresholds_at(found, moments, SINGLE), moments.statistic, rtol=1e-4)


def test_the_view_whose_tail_is_smallest_for_its_weight_wins():
    z = np.random.default_rng(0).uniform(1, 12, (7, 500))
    z[0] /= 1.5
    *_, scales, weights = map(np.array, zip(*naive.VIEWS, strict=True))
    weighed = surprise_of(scores(z.ravel(), 2.0)).reshape(z.shape) + np.log(weights / 0.9)[:, None]
    winner, best = winner_of(moments_at(z, 2.0), MULTISCALE), weighed.argmax(axis=0)
    assert set(best) == set(range(7))
    np.testing.assert_allclose(surprise_of(winner.score), weighed.max(axis=0), rtol=1e-5)
    np.testing.assert_allclose(winner.z, z[best, range(500)], rtol=1e-5)
    np.testing.assert_array_equal(np.take(SCALES, MULTISCALE.scale[winner.number]), scales[best])
