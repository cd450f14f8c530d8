import numpy as np
import pandas as pd
import pytest

from building import rows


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
