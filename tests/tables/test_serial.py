import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris, load_wine

from hsicscreen.errors import InputError

SHAPE = (300, 12)


def noise(seed=0, shape=SHAPE):
    return np.random.default_rng(seed).normal(size=shape)


SERIES = {
    "walks": noise().cumsum(axis=0),
    "steep walks": (noise() + 1).cumsum(axis=0),
    "two walks": noise()[:, :2].cumsum(axis=0),
    "long walks": noise(shape=(5000, 3)).cumsum(axis=0),
    "walks with gaps": np.where(noise(1) > 0.6, np.nan, noise().cumsum(axis=0)),
    "two states": (noise() > 1.3).cumsum(axis=0) % 2,
}
SORTED = {
    "by a column": np.sort(noise(1)[:, :1], axis=0) + np.linspace(0, 0.1, 12) * noise(),
    "by small groups": 3 * noise(1)[np.arange(300) // 4] + noise(),
    "by pairs": 3 * noise(1)[np.arange(300) // 2] + noise(),
    "dummies of classes": np.eye(12)[np.arange(300) // 25],
    "sparse counts": (noise() > 2).astype(int),
    "one series": np.c_[noise()[:, 0].cumsum(), np.arange(300), noise(1)[:, 0]],
    "short": noise(shape=(12, 3)).cumsum(axis=0),
    "iris": load_iris(as_frame=True).frame,
    "wine": load_wine(as_frame=True).frame,
}


@pytest.mark.parametrize("name", SERIES)
def test_series_that_nothing_names_are_refused_until_an_option_does(read, name):
    with pytest.raises(InputError, match=r"--time rows.*--independent-samples"):
        read(SERIES[name])
    assert read(SERIES[name], time="rows").study.sampling.time == "rows"
    assert not read(SERIES[name], independent_samples=True).study.sampling.relates


@pytest.mark.parametrize("name", SORTED)
def test_tables_that_are_only_sorted_are_read_as_independent(read, name):
    assert not read(SORTED[name]).study.sampling.relates


def test_the_rows_of_each_subject_are_judged_together(read):
    walks = noise().reshape(30, 10, 12).cumsum(axis=0).reshape(SHAPE)
    with pytest.raises(InputError, match="from row to row of a 'donor'"):
        read(pd.DataFrame(walks).assign(donor=np.arange(300) % 10))


def test_a_shuffled_panel_is_refused_with_the_options_that_it_needs(read):
    walks = pd.DataFrame(noise().reshape(100, 3, 12).cumsum(axis=0).reshape(SHAPE))
    walks.insert(0, "city", ["Oslo", "Rome", "Bern"] * 100)
    walks["seen on"] = pd.date_range("2020", periods=100).repeat(3)
    with pytest.raises(InputError, match="--time 'seen on' --subject city"):
        read(walks.sample(frac=1, random_state=0))
