import numpy as np
import pandas as pd
import pytest

from hsicscreen import InputError

FEW = {"min_samples": 4}


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("site=Oslo, New York", "site != 'Zürich'"),
        (["site=Oslo,Z*", "smoker=true"], "site != 'New York' and smoker"),
        ({"smoker": False}, "not smoker"),
        ({"dose": [0.5, 2]}, "dose != 1"),
        ("dose=1.0", "dose == 1"),
    ],
)
def test_where_reads_what_the_cut_table_would(read, save, mixed, where, query):
    table = mixed.assign(dose=np.resize([0.5, 1, 2], 24))
    found = read(save(table.to_csv(index=False)), where=where, **FEW)
    found.assert_same(read(table.query(query), **FEW))
    assert f"left out by --where: {24 - len(table.query(query))}." in found.notes


def test_where_looks_in_the_sheet_and_in_obs(read, mixed):
    sheet = mixed.set_index("sample_id")
    values = sheet[["age", "income"]].astype(float)
    expected = read(values[sheet.smoker], **FEW)
    read(values, samples=sheet[::-1], where="smoker=True", **FEW).assert_same(expected)
    cells = pytest.importorskip("anndata").AnnData(values, obs=sheet)
    read(cells, where="smoker=True", **FEW).assert_same(expected)


def test_a_date_is_one_however_it_is_stored(read, save, numbers):
    table = numbers.assign(day=pd.to_datetime(["2024-01-31", "2024-02-01"] * 10))
    for given in (table, save(table.to_csv(index=False))):
        assert read(given, where="day=2024-02-01").frame.a.tolist() == numbers.a[1::2].tolist()


def test_one_visit_of_a_long_table_can_be_matched(read, mixed):
    first = mixed[["sample_id", "age"]].assign(visit=1)
    visits = pd.concat([first.assign(visit=2, age=0), first[::-1]], ignore_index=True)
    found = read(mixed[["sample_id", "income"]], against=visits, where="visit=1")
    assert found.frame.age.tolist() == mixed.age.tolist() and "dropped" not in found.notes


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("site=Oslo,oslo", "never 'oslo'.*Did you mean 'Oslo'"),
        ("age=7", "never '7'"),
        ("sight=Oslo", "'sight' .--where"),
        ("site", "NAME=A,B"),
        ("age>=30", "NAME=A,B"),
        (["site=Oslo", "site=Zürich"], "each column once"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused(read, mixed, where, message):
    with pytest.raises(InputError, match=message):
        read(mixed, where=where)
