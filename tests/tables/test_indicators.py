import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import hsicscreen
from hsicscreen.errors import InputError


@pytest.fixture
def gappy():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)).round(3), columns=[*"xyz"])
    note = pd.Series([f"note {k}" for k in range(80)])
    return table.assign(x=table.x.mask(table.y > 0), note=note.mask(table.z > 0.5))


@pytest.mark.parametrize("form", ["frame", "csv", "parquet"])
def test_each_variable_with_gaps_gets_an_indicator(read, gappy, tmp_path, form, small_blocks):
    table = gappy if form == "frame" else tmp_path / f"table.{form}"
    if form != "frame":
        getattr(gappy, f"to_{form}")(table, index=False)
    found = read(table, missingness=True)
    assert found.names == ["x", "y", "z", "x:missing", "note:missing"]
    assert (found.frame["note:missing"] == gappy.note.isna()).all()
    assert found.study.variables["gaps_of"].dropna().tolist() == ["x", "note"]
    assert read(table).names == [*"xyz"]


def test_the_zeros_of_a_sparse_matrix_are_no_gaps_but_sentinels_are(read):
    matrix = np.random.default_rng(0).integers(0, 3, (40, 2)).astype(float)
    matrix[:7, 1] = -9
    found = read(sparse.csr_array(matrix), missingness=True, missing="-9")
    assert found.names == ["0", "1", "1:missing"]
    assert found.frame["1:missing"].sum() == 7


def test_zeros_that_stand_for_gaps_get_an_indicator(read, gappy):
    found = read(gappy[["x", "y"]].fillna(0), missingness=True, missing="0")
    assert (found.frame["x:missing"] == gappy.x.isna()).all()


def test_a_column_keeps_its_name_in_either_table(read, gappy):
    other = pd.DataFrame({"x:missing": gappy.z, "x": gappy.x})
    found = read(gappy[["x", "y"]], against=other, missingness=True)
    assert found.names == ["x", "y", "x:missing#2", "x:missing", "x#2", "x#2:missing"]
    assert found.study.n_left == 3


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"exclude": "x"}, "y z note:missing"),
        ({"exclude": "*:missing"}, "x y z"),
        ({"include": "x,y"}, "x y x:missing"),
        ({"include": "y,x:missing"}, "y x:missing"),
        ({"max_missing": 0.1}, "y z x:missing note:missing"),
        ({"target": "x*"}, "y z note:missing x"),
        ({"target": "x:missing"}, "x y z note:missing x:missing"),
        ({"target": "y,*:missing"}, "x z y x:missing note:missing"),
    ],
)
def test_options_take_indicators_by_name_or_with_their_variables(read, gappy, options, names):
    assert read(gappy, missingness=True, **options).names == names.split()


def test_an_indicator_as_target_needs_the_option_and_gaps(read, gappy):
    with pytest.raises(InputError, match="needs --missingness"):
        read(gappy, target="x:missing")
    with pytest.raises(InputError, match=r"'y:missing' \(constant\)"):
        read(gappy, target="y:missing", missingness=True)


def test_an_indicator_is_tested_and_shown_like_any_variable(gappy):
    result = hsicscreen.screen(gappy, missingness=True, progress=False)
    top = result.top()
    assert {*zip(top.x, top.y, strict=True)} == {("y", "x:missing"), ("z", "note:missing")}
    assert len(result.pairs()) == result.manifest.n_pairs == result.manifest.n_tests == 9
    assert ((result.values("x:missing")["x:missing"] == "True") == gappy.x.isna()).all()
    assert result.plot.pair("y", "x:missing", color="note:missing") is not None
