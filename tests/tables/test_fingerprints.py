import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from hsicscreen import InputError
from hsicscreen.tables import fingerprint


def test_a_file_is_known_by_its_content_alone(save):
    first, copy, edited = save("a,b\n1,2", "1.csv"), save("a,b\n1,2", "2.csv"), save("a,b\n1,3")
    os.utime(copy, (0, 0))
    assert fingerprint(first) == fingerprint(str(copy)) != fingerprint(edited)


@pytest.mark.parametrize(
    ("table", "files"),
    [
        ("t.bed", ["t.bed", "t.bim", "t.fam"]),
        (".", ["matrix.mtx.gz", "barcodes.tsv.gz", "features.tsv.gz"]),
        (".", ["0.parquet", "1.parquet"]),
    ],
)
def test_every_companion_file_counts(save, tmp_path, table, files):
    for name in files:
        save(b"\x6c\x1b before", name)
    seen = {fingerprint(tmp_path / table)}
    save("unrelated", "notes.txt")
    for name in files:
        assert fingerprint(tmp_path / table) in seen
        save(b"\x6c\x1b after", name)
        seen.add(fingerprint(tmp_path / table))
    assert len(seen) == len(files) + 1


def test_any_change_to_a_table_in_memory_counts(mixed, numbers):
    def tables():
        values = numbers.to_numpy()
        return [
            mixed.copy(),
            mixed.assign(site=mixed.site[::-1].to_numpy()),
            mixed.assign(site=mixed.site.astype("category")),
            mixed.assign(income=np.nextafter(mixed.income, 0)),
            mixed.assign(lists=[[1]] * len(mixed)),
            mixed.rename(columns={"age": "years"}),
            mixed.set_axis(mixed.index[::-1]),
            mixed.age,
            mixed.assign(age=202401150000000001),
            mixed.assign(age=202401150000000002),
            pa.table(numbers),
            pa.table(numbers[::-1].reset_index(drop=True)),
            pa.table({"a": pa.array(["u", "v"]).dictionary_encode()}),
            pa.table({"a": pa.array(["u", "w"]).dictionary_encode()}),
            values,
            values.reshape(10, 8),
            np.ma.masked_less(values, 0),
            sparse.csr_array(values),
            sparse.csr_array(values[::-1]),
        ]

    first, again = (list(map(fingerprint, tables())) for _ in range(2))
    assert first == again
    assert len(set(first)) == len(first)


def test_the_layers_and_obs_of_anndata_count(numbers):
    anndata = pytest.importorskip("anndata")
    adata = anndata.AnnData(sparse.csr_matrix(numbers))
    seen = [fingerprint(adata), fingerprint(adata.copy())]
    adata.layers["counts"] = numbers.to_numpy()
    seen.append(fingerprint(adata))
    adata.obs["batch"] = pd.Categorical([1, 2] * 10)
    assert len({*seen, fingerprint(adata)}) == 3


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"No such file: .*absent\.csv"):
        fingerprint(tmp_path / "absent.csv")


@pytest.mark.parametrize("cells", [[["a"], ["b", "c"]], [{"a": 1}, {"a": 2}]])
def test_lists_and_records_of_an_arrow_backed_frame_count(cells):
    tables = (pa.table({"tags": some}) for some in (cells, cells, cells[::-1]))
    first, again, turned = (fingerprint(t.to_pandas(types_mapper=pd.ArrowDtype)) for t in tables)
    assert first == again != turned
