import numpy as np
import pandas as pd
import pytest

import hsicscreen

N = 600


def leaks(found):
    return {(x, y): r2 for x, y, r2 in found.study.leaks}


def noise(n=N, count=2):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, count))).add_prefix("x")


@pytest.mark.parametrize("kind", ["boolean", "tail", "middle", "class"])
def test_gaps_that_give_a_target_away_are_named(read, kind):
    rng, table = np.random.default_rng(1), noise()
    y = rng.normal(size=N)
    classes = rng.choice([*"abcdefghijkl"], N)
    target, is_gap = {
        "boolean": (y > 1, y > 1),
        "tail": (y, y > 1.8),
        "middle": (y, abs(y) < 0.5),
        "class": (classes, classes == "c"),
    }[kind]
    table = table.assign(y=target, leak=table.x0.mask(is_gap), x1=table.x1.mask(table.x0 > 0))
    assert leaks(read(table, target="y")) == {("leak", "y"): pytest.approx(1, abs=0.1)}


def test_variables_that_are_left_out_leak_too_unless_they_are_excluded(read):
    table = noise()
    y = table.x0 > 0
    gappy = {"flag": 1.0, "remark": [f"see note {k}" for k in range(N)], "known": table.x1}
    table = table.assign(y=y, **gappy)
    table[[*gappy]] = table[[*gappy]].where(y)
    found = read(table, target="y", exclude="known", most_variable=1)
    assert [leak[0] for leak in found.study.leaks] == ["flag", "remark"]
    assert found.left_out["flag"] == "constant"


@pytest.mark.parametrize("n_classes", [2, 15, None])
def test_chance_names_no_leak_in_a_short_wide_table(read, n_classes):
    rng, table = np.random.default_rng(2), noise(30, 4000)
    table = table.mask(rng.random(table.shape) < 0.1)
    y = np.arange(30) if n_classes is None else (np.arange(30) // 3 % n_classes == 0)
    y = pd.Categorical(np.arange(30) // 2) if n_classes == 15 else y
    assert not leaks(read(table.assign(y=y), target="y", independent_samples=True))


def test_the_summary_names_leaks_and_untested_pairs_whichever_rows_are_kept():
    table = noise(100)
    y = table.x0 > 0
    table = table.assign(y=y, delay=table.x1.where(y), rare=table.x1.where(table.index < 12))
    table["y"] = table["y"].astype("boolean").mask(table.index < 5)
    result = hsicscreen.screen(table, target="y", max_q=0.05, progress=False)
    assert "gaps give away y: delay (r² 1.00)" in str(result)
    assert "delay × y (one does not vary" in str(result)
    assert "rare × y (they share under 10 samples" in str(result)
