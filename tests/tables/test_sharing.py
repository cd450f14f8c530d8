import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import numpy as np
import pandas as pd
import pytest

from hsicscreen import InputError
from hsicscreen.settings import resolve
from hsicscreen.tables import ingest, sharing
from hsicscreen.tables.sharing import Readers

GENOTYPES = Path(__file__).parent / "cases" / "genotypes"


@pytest.fixture(params=["threads", "processes"])
def read_shared(request, tmp_path, monkeypatch, small_blocks):
    """Ingests with three readers, and counts their tasks."""
    tasks = []

    def pickled(function, calls):
        sent = [cloudpickle.dumps(call) for call in calls]
        tasks.extend(sent)
        if request.param == "processes":
            sharing._in_use.clear()
        with ThreadPoolExecutor(3) as threads:
            return list(threads.map(lambda call: function(*pickle.loads(call)), sent))

    def read(table, **options):
        (directory := tmp_path / "shared").mkdir()
        return ingest(table, resolve(options), directory, Readers(pickled, 3)), len(tasks)

    return read


def assert_same(study, expected):
    pd.testing.assert_frame_equal(study.variables, expected.variables)
    count = expected.variables.left_out.isna().sum()
    np.testing.assert_array_equal(study.values.read(0, count), expected.values.read(0, count))


@pytest.mark.parametrize(
    "options", [{}, {"most_variable": 3}, {"categorical": "a*", "exclude": ["größe", "site"]}]
)
def test_readers_share_a_parquet_file(read, read_shared, mixed, tmp_path, options):
    """A pattern that is a name elsewhere in the table is no pattern in any share."""
    table = mixed.assign(same=1, also=2, square=mixed.age**2, **{"a*": mixed.age % 3})
    table.to_parquet(path := tmp_path / "table.parquet")
    study, n_tasks = read_shared(path, **options)
    assert n_tasks >= 3
    assert_same(study, read(table, **options).study)


@pytest.mark.parametrize("suffix", [".bed", ".pgen"])
def test_readers_share_plink_files(read, read_shared, suffix):
    pytest.importorskip("bed_reader")
    path = GENOTYPES / f"calls{suffix}"
    study, n_tasks = read_shared(path, min_maf=0.2)
    assert n_tasks == 3
    assert_same(study, read(path, min_maf=0.2).study)


def test_readers_share_a_zarr_array(read, read_shared, tmp_path):
    values = np.random.default_rng(0).normal(size=(20, 9))
    pytest.importorskip("zarr").create_array(tmp_path / "a.zarr", data=values, chunks=(20, 2))
    study, n_tasks = read_shared(tmp_path / "a.zarr")
    assert n_tasks == 3
    np.testing.assert_array_equal(study.values.read(0, 9), values.T)


def test_a_reader_names_the_variable_and_the_row_at_fault(read_shared, numbers, tmp_path):
    numbers.loc[4, "d"] = np.inf
    numbers.to_parquet(tmp_path / "table.parquet")
    with pytest.raises(InputError, match=r"'d' of table\.parquet .* infinite value \(row 5\)"):
        read_shared(tmp_path / "table.parquet")
