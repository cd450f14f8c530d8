from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from building import rows

CASES = Path(__file__).parent / "cases"


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_two_categories_correlate_as_0_and_1_and_more_do_not(gaps):
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    table = pd.DataFrame({"x": x, "flag": x > 0.5, "three": rng.choice(list("abc"), 80)})
    table["x"] = table.x.mask(rng.random(80) < gaps)
    found = rows(table)
    for name in ("pearson", "spearman"):
        expected = table.x.corr(table.flag.astype(float), method=name)
        assert found.loc[("x", "flag"), name] == pytest.approx(expected, abs=1e-5)
        assert found[name].count() == 1


def test_spearman_ranks_within_the_overlap():
    (row,) = rows(CASES / "spearman-with-gaps.csv").itertuples()
    assert (row.n, row.spearman) == (37, pytest.approx(1, abs=1e-6))


def test_two_functions_of_a_covariate_have_no_spearman_correlation():
    (row,) = rows(CASES / "spearman-functions-of-covariate.csv", covariates=["z"]).itertuples()
    assert not abs(row.spearman) > 0.2


def test_spearman_keeps_what_a_covariate_does_not_explain():
    z, a, b = np.random.default_rng(0).normal(size=(3, 300))
    own = pd.DataFrame({"x": a, "y": a + b})
    (row,) = rows(own.add(3 * z, axis=0).assign(z=z), covariates=["z"]).itertuples()
    assert row.spearman == pytest.approx(own.x.corr(own.y, "spearman"), abs=0.05)
