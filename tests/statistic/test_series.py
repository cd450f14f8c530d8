import numpy as np
import pytest
from scipy import linalg

import related
from hsicscreen.statistic.schedules import without_copies
from hsicscreen.statistic.series import Series
from hsicscreen.statistic.trends import steadied


def one_series(n):
    return Series.of(np.arange(n, dtype=float), np.zeros(n, int))


def whitened(values, series, regressors=None):
    features = np.array([values - values.mean()])
    series.whiten(features, np.ones(features.shape, bool), np.array([0, 1]), regressors)
    return features[0]


def steady(values, series=None):
    series = series or one_series(len(values))
    return steadied(np.array([values], float), np.zeros(1, bool), series)[0]


def agreement(a, b):
    return np.corrcoef(a, b)[0, 1]


def test_innovations_are_the_residuals_of_a_regression_on_lags():
    values = related.autoregressive(np.random.default_rng(0), 2000, 1)[:, 0]
    values += 0.5 * np.roll(values, 3)
    lags = linalg.toeplitz(values[19:-1], values[19::-1])
    lags = np.column_stack([lags, np.ones(len(lags))])
    residuals = values[20:] - lags @ np.linalg.lstsq(lags, values[20:])[0]
    assert agreement(whitened(values, one_series(2000))[20:], residuals) > 0.99


def test_short_series_come_out_as_centred_noise_does():
    rng, (count, length) = np.random.default_rng(1), (4000, 4)
    values = related.autoregressive(rng, length, count, 0.7).T + rng.normal(size=(count, 1))
    series = Series.of(np.tile(np.arange(4.0), count), np.arange(count).repeat(length))
    found = whitened(values.ravel(), series).reshape(count, length)
    found -= found.mean(axis=1, keepdims=True)
    np.testing.assert_allclose(np.corrcoef(found.T), (4 * np.eye(4) - 1) / 3, atol=0.1)


def test_a_covariate_leaves_no_trace_at_any_lag():
    rng = np.random.default_rng(2)
    own, covariate = related.autoregressive(rng, 1000, 1)[:, 0], rng.normal(size=1000)
    found = [
        whitened(own + slope * covariate, one_series(1000), covariate[None]) for slope in (0, 0.3)
    ]
    assert agreement(*found) > 0.995


def test_a_long_wait_makes_no_larger_innovation():
    rng = np.random.default_rng(3)
    time = rng.choice([1, 1, 1, 8], 4000).cumsum()
    values = related.autoregressive(rng, time[-1] + 1, 1)[time, 0]
    found = whitened(values, Series.of(time.astype(float), 0 * time))[1:]
    assert found[np.diff(time) > 1].std() == pytest.approx(
        found[np.diff(time) == 1].std(), rel=0.05
    )


@pytest.mark.parametrize("period", [2, 7, 30.4, 100])
def test_a_trend_and_a_season_come_off_the_values(period):
    time, noise = np.arange(600), np.random.default_rng(4).normal(size=600)
    values = noise + 3 * np.cos(2 * np.pi * time / period + 1) + (time / 200) ** 2
    assert agreement(steady(values), noise) > 0.98


def test_a_walk_becomes_its_steps_and_a_steady_series_stays():
    rng = np.random.default_rng(5)
    steps, values = rng.normal(size=500), related.autoregressive(rng, 500, 1)[:, 0]
    np.testing.assert_allclose(steady(steps.cumsum())[1:], steps[1:], atol=1e-12)
    np.testing.assert_allclose(steady(steps.cumsum().cumsum())[2:], steps[2:], atol=1e-9)
    np.testing.assert_array_equal(steady(values), values)


def test_one_wild_value_does_not_hide_a_walk():
    steps = np.random.default_rng(6).normal(size=500)
    values = np.where(np.arange(500) == 100, 1e9, steps.cumsum())
    assert agreement(steady(values)[200:], steps[200:]) > 0.99


def test_a_function_of_time_vanishes_and_a_constant_of_each_series_stays():
    assert np.ptp(steady(np.arange(100) * 0.1 + 7)) == 0
    subject = np.arange(10).repeat(20)
    series = Series.of(np.tile(np.arange(20.0), 10), subject)
    np.testing.assert_array_equal(steady(subject * 0.1, series), subject * 0.1)


@pytest.mark.parametrize("unit", [1e-300, 1e300])
def test_units_do_not_matter(unit):
    values = related.SERIES["sales"](np.random.default_rng(7), 200, 1)[:, 0]
    np.testing.assert_allclose(steady(values * unit) / unit, steady(values), atol=1e-6)


def test_months_are_even_steps():
    days = np.arange("2000-01", "2010-01", dtype="M8[M]").astype("M8[D]").astype(float)
    np.testing.assert_array_equal(Series.of(days, np.zeros(120, int)).steps, np.arange(120))


def test_only_values_on_a_schedule_lose_their_copies():
    rng, day = np.random.default_rng(8), np.arange(200)
    weekly, sporadic = rng.integers(3, size=30)[(day + 2) // 7], (rng.random(200) < 0.05).cumsum()
    values = np.array([weekly, sporadic, day % 7 > 4, day], float)
    is_copy = np.isnan(without_copies(values, one_series(200)))
    np.testing.assert_array_equal(is_copy[0, 1:], (day[1:] + 2) % 7 > 0)
    assert not is_copy[1:].any()
