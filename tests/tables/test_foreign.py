import gzip
import json
import pickle

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from scipy.io import arff

from hsicscreen import InputError, hsic_test
from hsicscreen.tables import fingerprint

VCF = "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\tA\n1\t5\t.\tA\tG\t.\t.\t.\tGT\t0|1\n"
ARFF = (
    "% Trees\n\n@RELATION trees\n\n@attribute girth numeric\n@attribute kind {oak,ash}\n\n@data\n"
    + "".join(f"{k}.5,{('oak', 'ash', '?')[k % 3]}\n" for k in range(30))
)
BIOM = json.dumps({"id": "None", "format": "Biological Observation Matrix 1.0.0", "rows": []})
HDF5 = b"\x89HDF\r\n\x1a\n\0"


@pytest.fixture
def refusal(read):
    """Check that a table is refused both when it is hashed and when it is read."""

    def refusal(table, message):
        for use in (fingerprint, read):
            with pytest.raises(InputError, match=message):
                use(table)

    return refusal


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.txt", VCF, "VCF.*##fileformat"),
        ("t.vcf", "\N{BYTE ORDER MARK}##fileformat=VCFv4.2\n" + VCF, "byte order mark"),
        ("t", gzip.compress(b"BCF\4", mtime=0), "BCF"),
        ("t.bgen", b"\x14\0\0\0", "BGEN"),
        ("t.ped.gz", gzip.compress(b"f i 0 0 1 2 A G\n", mtime=0), "ped.*plink2 --pedmap"),
        ("t.tped", "1 rs1 0 5 A G A A\n", "tped.*plink2 --tfile"),
        ("t.arff", ARFF, "ARFF"),
        ("t.biom", BIOM, "BIOM.*JSON"),
        ("t.biom", HDF5, "BIOM.*binary"),
        ("t.txt", '[\n {"a": 1}]', "JSON"),
        ("t.jsonl", '{"a": 1}\n{"a": 2}\n', "JSON"),
        ("t.rds", gzip.compress(b"X\n\0\0\0\3", mtime=0), "RDS"),
        ("t.rda", gzip.compress(b"RDX3\nX\n", mtime=0), "RData"),
        ("t.loom", HDF5, "loom"),
        ("t.h5mu", HDF5, "HDF5"),
        ("t.sav", b"$FL2@(#)", "SPSS"),
        ("t.dta", b"<stata_dta>", "Stata"),
        ("t.sas7bdat", b"\0\0", "SAS"),
        ("t", pickle.dumps([1]), "pickle"),
        ("t.npz", b"PK", "npz"),
        ("t.db", b"SQLite format 3\0", "SQLite"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_format_that_is_not_read_is_named(refusal, save, name, content, message):
    refusal(save(content, name), f"not read: .*{message}")


@pytest.mark.parametrize("first", ["[mM]", "{a}", "X", "@relations", "<5", "PAR1", "BCF"])
def test_a_header_is_not_taken_for_a_signature(read, save, numbers, first):
    table = save(numbers.rename(columns={"a": first}).to_csv(index=False), "t.biom")
    assert read(table).names == [first, *"bcd"]


def test_the_advice_for_arff_gives_its_table(read, save, tmp_path):
    pd.DataFrame(arff.loadarff(save(ARFF))[0]).to_parquet(tmp_path / "t.parquet")
    found = read(tmp_path / "t.parquet")
    assert found.kinds == {"girth": "numeric", "kind": "categorical"}
    assert found.frame.count().tolist() == [30, 20]


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
    ],
)
def test_a_folder_that_may_hold_removed_rows_is_refused(refusal, tmp_path, numbers, marker, name):
    (tmp_path / "t/data").mkdir(parents=True)
    numbers.to_parquet(tmp_path / "t/data/0.parquet")
    (tmp_path / "t" / marker).parent.mkdir(exist_ok=True)
    (tmp_path / "t" / marker).touch()
    for folder in ("", "t", "t/data"):
        refusal(tmp_path / folder, name)


def test_one_pair_refuses_dask_collections_by_name(numbers):
    frame = dask.dataframe.from_pandas(numbers, npartitions=2)
    for table in (frame, frame.a, dask.array.from_array(numbers.to_numpy())):
        with pytest.raises(InputError, match=r"Dask.*\.compute\(\)"):
            hsic_test(table, numbers.a)


def test_an_unknown_type_is_not_turned_into_an_array(refusal, numbers):
    class Labelled:
        shape = (20, 20)

        def __array__(self, dtype=None, copy=None):
            return np.eye(20)

        def __arrow_c_stream__(self, requested_schema=None):
            return numbers.stack().to_frame().__arrow_c_stream__()

    refusal(Labelled(), "Labelled is not read")
    refusal([numbers.a, numbers.b[::-1]], "list is not read")
    refusal([[1, 2], [3]], "Cannot read")
