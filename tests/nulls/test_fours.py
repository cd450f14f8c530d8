import itertools

import numpy as np
import pandas as pd
import pytest

import hsicscreen
from hsicscreen.nulls.fours import _log_bound


@pytest.mark.parametrize("is_delta", [False, True])
def test_the_bound_holds_over_all_permutations(is_delta):
    levels = np.array([1, 1, 2, 2, 3, 3, 1, 1], np.uint32)
    ranks = np.array([1, 1, 2, 2, 3, 3, 9, 9], np.uint32)
    fixed = is_delta, np.arange(8), np.array([0, 8])
    orders = {*itertools.permutations(ranks)}
    found = np.exp([_log_bound(levels, np.array(order), *fixed) for order in orders])
    assert found.min() == pytest.approx(np.exp(-1))
    assert all((found <= p).mean() <= p for p in np.unique(found))


@pytest.mark.parametrize("strata", [(), "site"])
def test_dependence_over_thousands_of_levels_is_found_and_none_by_order_or_strata(strata):
    rng, n = np.random.default_rng(0), 8000
    code = rng.integers(0, 4000, n)
    site = code % 3
    table = pd.DataFrame({"code": code, "site": site, "sorted": np.sort(rng.normal(size=n))})
    table["y"] = 0.6 * rng.normal(size=4000)[code] + rng.normal(size=n)
    table["by_site"] = 3 * site + rng.normal(size=n)
    options = {"categorical": "code", "target": "code", "strata": strata}
    found = hsicscreen.screen(table, progress=False, **options).pairs().set_index("x")
    assert found.pvalue["y"] < 1e-12
    assert found.method["y"] == "bound"
    assert found.pvalue["sorted"] > 0.01
    assert (found.pvalue["by_site"] > 0.01) == bool(strata)
