import gzip
import pickle
import sys
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy import io, sparse

from hsicscreen import InputError


@pytest.fixture
def counts():
    rng = np.random.default_rng(2)
    values = rng.poisson(0.4, (30, 12)) * rng.choice([1, 300], 12)
    values[:, [0, 5, 11]] = 0
    return pd.DataFrame(values, [f"cell-{k}" for k in range(30)], [f"G{k}" for k in range(12)])


def write_dataset(frame, path):
    path.mkdir()
    frame[:10].to_parquet(path / "part-0.parquet", index=False)
    frame[10:].to_parquet(path / "part-1.parquet", index=False)
    (path / "_SUCCESS").touch()


WRITERS = {
    "t.parquet": lambda frame, path: frame.to_parquet(path, row_group_size=7),
    "indexed.parquet": lambda frame, path: frame.set_index("sample_id").to_parquet(path),
    "t.feather": pd.DataFrame.to_feather,
    "folder": write_dataset,
    "t.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_frame_it_was_written_from(read, tmp_path, mixed, small_blocks, name):
    WRITERS[name](mixed, tmp_path / name)
    found = read(tmp_path / name, samples=mixed[["sample_id", "age"]][::-1])
    found.assert_same(read(mixed))
    assert not found.notes.count("position")


def test_an_arrow_table_is_read(read, mixed):
    read(pa.table(mixed)).assert_same(read(mixed))


def test_nested_parquet_columns_shift_no_others(read, tmp_path, numbers):
    nested = pd.DataFrame({"point": [{"x": 1, "y": 2}] * 20})
    pd.concat([nested, numbers], axis=1).to_parquet(tmp_path / "t.parquet")
    found = read(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(found.frame, numbers)
    assert list(found.left_out) == ["point"]


def test_the_folders_of_a_dataset_can_be_strata(read, tmp_path, numbers):
    numbers.assign(batch=["u", "v"] * 10).to_parquet(tmp_path / "t", partition_cols=["batch"])
    assert read(tmp_path / "t", strata="batch").study.strata.tolist() == [0] * 10 + [1] * 10


def test_folders_keep_their_labels_and_parts_need_no_suffix(read, tmp_path, numbers):
    for batch, part in (("01", numbers[:10]), ("1", numbers[10:])):
        (tmp_path / f"t/batch={batch}").mkdir(parents=True)
        part.to_parquet(tmp_path / f"t/batch={batch}/000000_0", index=False)
    (tmp_path / "t/README").write_text("Not a part.")
    found = read(tmp_path / "t", strata="batch")
    pd.testing.assert_frame_equal(found.frame, numbers)
    assert found.study.strata.tolist() == [0] * 10 + [1] * 10


@pytest.mark.parametrize(
    ("index", "name"), [(range(20), "donor"), (range(138, 98, -2), "donor"), (range(5, 25), None)]
)
def test_a_range_index_gives_the_ids_as_it_does_in_a_frame(read, tmp_path, numbers, index, name):
    frame = numbers.set_axis(pd.RangeIndex(index, name=name))
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_feather(tmp_path / "t.feather")
    (tmp_path / "t").mkdir()
    frame[:7].to_parquet(tmp_path / "t/0.parquet")
    frame[7:].to_parquet(tmp_path / "t/1.parquet")
    tables = [tmp_path / "t.parquet", tmp_path / "t.feather", pa.table(frame)]
    for table in [*tables, tmp_path / "t"] if name else tables:
        found = read(table, against=frame.a.rename("y")[::-1]).frame
        np.testing.assert_array_equal(found.y, found.a)


def test_a_default_index_in_another_order_is_not_matched_by_position(read, tmp_path, numbers):
    numbers.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="in another order"):
        read(tmp_path / "t.parquet", against=numbers.a[::-1])


def test_a_range_index_that_partitioning_lost_is_not_matched_by_position(read, tmp_path, numbers):
    frame = numbers.rename_axis("donor").assign(batch=["u", "v"] * 10)
    frame.to_parquet(tmp_path / "t", partition_cols=["batch"])
    assert read(tmp_path / "t").study.n_samples == 20
    with pytest.raises(InputError, match="index=True"):
        read(tmp_path / "t", against=frame.a)
    frame.to_parquet(tmp_path / "u", partition_cols=["batch"], index=True)
    found = read(tmp_path / "u", against=frame.a.rename("y")).frame
    np.testing.assert_array_equal(found.y, found.a)


@pytest.mark.parametrize("kind", [pa.uuid(), pa.binary(16), pa.binary()])
def test_bytes_serve_as_ids(read, tmp_path, numbers, kind):
    ids = [uuid.UUID(int=2**127 + k) for k in range(20)]
    table = pa.table(numbers).add_column(0, "key", pa.array([k.bytes for k in ids], kind))
    parquet.write_table(table, tmp_path / "t.parquet")
    other = pd.Series(numbers.a.to_numpy(), list(map(str, ids)))[::-1]
    found = read(tmp_path / "t.parquet", against=other).frame
    np.testing.assert_array_equal(found, numbers.assign(y=numbers.a))


def test_categories_as_polars_gives_them_are_read(read, mixed):
    codes, labels = pd.factorize(mixed.site)
    site = pa.DictionaryArray.from_arrays(
        pa.array(codes, pa.uint32()), pa.array(list(labels), pa.string_view())
    )
    read(pa.table(mixed).set_column(3, "site", site)).assert_same(read(mixed))


def test_a_footer_past_thrifts_default_limit_is_read(read, tmp_path, numbers):
    table = pa.table(numbers)
    with parquet.ParquetWriter(tmp_path / "t.parquet", table.schema) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"padding": "x" * 101_000_000})
    for path in (tmp_path / "t.parquet", tmp_path):
        read(path).assert_same(read(numbers))


def test_a_workbook_with_two_tables_needs_a_choice(read, tmp_path, mixed, numbers):
    def workbook(**sheets):
        with pd.ExcelWriter(tmp_path / "t.xlsx") as writer:
            for name, frame in sheets.items():
                frame.to_excel(writer, sheet_name=name, index=False)
        return tmp_path / "t.xlsx"

    read(workbook(notes=pd.DataFrame({"Read me": ["x"]}), data=numbers)).assert_same(read(numbers))
    path = workbook(one=mixed, two=numbers)
    with pytest.raises(InputError, match=r"'one', 'two'.*--sheet"):
        read(path)
    read(path, sheet="two").assert_same(read(numbers))


@pytest.mark.parametrize("text", ["1,2", "1.234,5"])
def test_the_numbers_of_a_workbook_are_not_read_as_its_text_is(read, tmp_path, text):
    stored = pd.DataFrame(np.arange(1001, 1081, 2).reshape(20, 2) / 1000, columns=["a", "b"])
    stored.loc[3, "b"] = 7
    stored.assign(c=[text, "0,5"] * 10).to_excel(tmp_path / "t.xlsx", index=False)
    expected = stored.assign(c=[float(text.replace(".", "").replace(",", ".")), 0.5] * 10)
    pd.testing.assert_frame_equal(read(tmp_path / "t.xlsx").frame, expected)
    stored.to_excel(tmp_path / "t.xlsx", index=False)
    for decimal in ("auto", "comma"):
        pd.testing.assert_frame_equal(read(tmp_path / "t.xlsx", decimal=decimal).frame, stored)


def test_arrays_are_read_in_any_layout(read, tmp_path, numbers, small_blocks):
    values = numbers.to_numpy()
    np.save(tmp_path / "t.npy", np.ascontiguousarray(values))
    for table in (values, values.tolist(), values.astype(object), tmp_path / "t.npy"):
        np.testing.assert_array_equal(read(table).frame, values)
    np.testing.assert_array_equal(read(values.T, variables_in="rows").frame, values)
    masked = np.ma.masked_greater(values, 1)
    np.testing.assert_array_equal(read(masked).frame, masked.filled(np.nan))
    assert set(read(values > 0).kinds.values()) == {"categorical"}


def test_records_and_single_columns_are_read(read, numbers):
    for table in (numbers.to_records(index=False), numbers.to_dict("list")):
        read(table).assert_same(read(numbers))
    for column in (list(numbers.a), pa.array(numbers.a), pd.array(numbers.a), pd.Index(numbers.a)):
        np.testing.assert_array_equal(read(numbers, against=column).frame.iloc[:, -1], numbers.a)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_matrix_equals_its_dense_twin(read, counts, small_blocks, kind):
    for values in (counts.to_numpy(), counts.to_numpy() > 0, np.where(counts == 2, np.nan, counts)):
        read(kind(values)).assert_same(read(values))


@pytest.mark.parametrize("kind", [np.array, sparse.csr_matrix, sparse.csc_matrix])
def test_anndata_gives_the_chosen_layer_and_its_obs(read, tmp_path, counts, small_blocks, kind):
    anndata = pytest.importorskip("anndata")
    obs = pd.DataFrame({"batch": pd.Categorical([*"uvw"] * 10)}, counts.index.astype(object))
    adata = anndata.AnnData(kind(counts.to_numpy() * 0.5), obs, counts.T[[]])
    adata.raw = adata
    adata = adata[:, 2:].copy()
    adata.layers["counts"] = kind(counts.to_numpy()[:, 2:])
    adata.write_h5ad(tmp_path / "t.h5ad")
    for table in (adata, tmp_path / "t.h5ad", anndata.read_h5ad(tmp_path / "t.h5ad", backed="r")):
        read(table).assert_same(read(counts.iloc[:, 2:] / 2))
        read(table, layer="counts").assert_same(read(counts.iloc[:, 2:]))
        read(table, layer="raw").assert_same(read(counts / 2))
        assert read(table, strata="batch").study.strata.tolist() == [0, 1, 2] * 10
        assert read(table, target="batch").names[-1] == "batch"
        with pytest.raises(InputError, match="'X', 'counts', 'raw'"):
            read(table, layer="spliced")


def test_a_10x_folder_is_read_and_checked(read, tmp_path, counts, small_blocks):
    folder = tmp_path / "10x"
    folder.mkdir()
    io.mmwrite(folder / "GSM1_matrix.mtx", sparse.coo_array(counts.T))
    (folder / "GSM1_barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(counts.index).encode()))
    (folder / "GSM1_genes.tsv").write_text("".join(f"{g}\t{g.lower()}\n" for g in counts))
    read(folder).assert_same(read(counts))
    assert read(folder, gene_names="symbol").names[0] == "g1"

    lines = (folder / "GSM1_matrix.mtx").read_text().splitlines()
    (folder / "GSM1_matrix.mtx").write_text("\n".join(lines[:-3]))
    with pytest.raises(InputError, match=r"of its .* entries"):
        read(folder)
    (folder / "GSM1_genes.tsv").unlink()
    with pytest.raises(InputError, match=r"needs features\.tsv"):
        read(folder)


def test_layers_that_are_stored_by_number_are_found_by_name(read, tmp_path, counts):
    anndata, h5py = pytest.importorskip("anndata"), pytest.importorskip("h5py")
    anndata.AnnData(counts * 0.5).write_h5ad(tmp_path / "t.h5ad")
    with h5py.File(tmp_path / "t.h5ad", "a") as file:  # As anndata writes with compat="0.14".
        layers = file.require_group("layers")
        layers.attrs["encoding-version"] = "0.2.0"
        layers.update(keys=["keys", "a/b"], item_0=counts * 2, item_1=counts)
    read(tmp_path / "t.h5ad", layer="a/b").assert_same(read(counts))
    read(tmp_path / "t.h5ad", layer="keys").assert_same(read(counts * 2))


def test_only_the_genes_of_10x_data_are_read_unless_more_is_asked(read, tmp_path, counts):
    h5py = pytest.importorskip("h5py")
    types = ["Gene Expression"] * 8 + ["Antibody Capture"] * 3 + ["Multiplexing Capture"]
    io.mmwrite(tmp_path / "matrix.mtx", sparse.coo_array(counts.T))
    (tmp_path / "barcodes.tsv").write_text("\n".join(counts.index))
    pd.DataFrame([counts.columns, counts.columns, types]).T.to_csv(
        tmp_path / "features.tsv", sep="\t", header=False, index=False
    )
    matrix = sparse.csr_array(counts)
    with h5py.File(tmp_path / "t.h5", "w") as file:
        group = file.create_group("matrix")
        group.update({key: getattr(matrix, key) for key in ("data", "indices", "indptr")})
        group.update({"features/id": list(counts), "features/feature_type": types})
        group["barcodes"] = list(counts.index)
    for path in (tmp_path / "matrix.mtx", tmp_path / "t.h5"):
        read(path).assert_same(read(counts.iloc[:, :8]))
        assert "4 features of the types 'Antibody Capture'" in read(path).notes
        read(path, feature_types="Antibody Capture").assert_same(read(counts.iloc[:, 8:11]))
        read(path, feature_types="*").assert_same(read(counts))
        with pytest.raises(InputError, match=r"'Peaks'.*only 'Gene Expression'"):
            read(path, feature_types="Peaks")


def test_genotypes_keep_their_gaps_and_take_a_byte_each(read, tmp_path):
    bed_reader = pytest.importorskip("bed_reader")
    values = np.random.default_rng(3).choice([0, 1, 2, np.nan], (200, 100))
    bed_reader.to_bed(tmp_path / "t.bed", values, properties={"fid": ["f", "g"] * 100})
    found = read(tmp_path / "t", strata="family")
    np.testing.assert_array_equal(found.frame, values)
    assert found.study.strata.tolist() == [0, 1] * 100
    assert size_on_disk(found) < 1.1 * values.size


def test_a_fileset_is_read_as_plink_reads_it(read, tmp_path):
    bed_reader = pytest.importorskip("bed_reader")
    values = np.random.default_rng(3).choice([0.0, 1, 2], (24, 4))
    bed_reader.to_bed(tmp_path / "t.bed", values)
    (tmp_path / "t.bim").write_text('1 rs#1 0 5 A G\n1  . 0\t7 A G\n1 c 0 -9 A G\nX "d 0 1 A G\n\n')
    sexes = ["M", "F", "1", "2", "NA", "0"] * 4
    people = [(f"f{k // 2}", f"#{k % 2}", sex) for k, sex in enumerate(sexes)]
    (tmp_path / "t.fam").write_text("".join(f"{f}\t{i} 0 0 {s} -9\n" for f, i, s in people))
    trait = pd.Series(range(24), [f"{f}_{i}" for f, i, _ in people], name="y")
    found = read(tmp_path / "t.bed", against=trait[::-1], strata="sex")
    assert found.names == ["rs#1", "1:7", '"d', "y"]
    is_known = np.arange(24) % 6 < 4
    np.testing.assert_array_equal(found.frame, np.c_[values[:, [0, 1, 3]], trait][is_known])
    assert found.study.strata.tolist() == [0, 1] * 8

    (tmp_path / "t.fam").write_text("".join(f"f i{k} 0 0 1 -9\n" for k in range(19)))
    with pytest.raises(InputError, match=r"t\.bed"):
        read(tmp_path / "t.bed")


def test_a_bed_without_plinks_magic_bytes_is_text(read, save, numbers):
    read(save(numbers.to_csv(sep="\t", index=False), "t.bed")).assert_same(read(numbers))


def size_on_disk(found):
    return sum(path.stat().st_size for path in found.study.values.directory.rglob("*"))


def test_sparse_values_stay_sparse_on_disk(read):
    matrix = sparse.random_array((2000, 500), density=0.01, random_state=0)
    assert size_on_disk(read(matrix)) < 15 * matrix.nnz


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_any_run_of_variables_is_read_back_after_pickling(read, small_blocks, kind):
    rng = np.random.default_rng(4)
    values = rng.integers(-128, 128, (12, 30)) * rng.choice([1, 0.5, 0.1], 30)
    stored = pickle.loads(pickle.dumps(read(kind(values)).study)).values
    for start, stop in np.sort(rng.integers(0, 31, (40, 2))):
        part = stored.read(start, stop)
        np.testing.assert_array_equal(part, values[:, start:stop].T)
        assert part.dtype == np.float64 and part.flags.c_contiguous


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [("t.xlsx", "python_calamine", "excel"), ("t.h5ad", "anndata", "singlecell")],
)
def test_a_missing_extra_names_the_install_command(read, save, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(InputError, match=rf"pip install .hsicscreen\[{extra}\]"):
        read(save("x", name))


@pytest.mark.parametrize(
    "suffix", ["parquet", "feather", "xlsx", "npy", "h5ad", "h5", "bed", "zip"]
)
@pytest.mark.parametrize("content", ["", "a,b\n1,2\n"])
def test_a_damaged_file_gets_a_message_with_its_name(read, save, suffix, content):
    if suffix == "h5ad":
        pytest.importorskip("anndata")
    save("1 rs1 0 1 A G\n".replace(" ", "\t"), "t.bim")
    save("f i 0 0 1 0\n", "t.fam")
    with pytest.raises(InputError, match=rf"t\.{suffix}"):
        read(save(content, f"t.{suffix}"))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("absent.csv", "No such file: absent.csv"),
        (pd.DataFrame(), "no samples"),
        (pd.DataFrame({"a": [], "b": []}), "no samples"),
        (pd.DataFrame({"a": range(20)}), "only one variable"),
        (pd.DataFrame({"a": range(20), "b": 1}), r"only one variable.*'b' \(constant\)"),
        (np.eye(5), "Too few samples.* 5"),
        (np.zeros((12, 2, 2)), "3 dimensions"),
        (None, "NoneType"),
        (sparse.coo_array((12, 60_000_000)), "over 50,000,000 variables"),
        (np.broadcast_to(1.0, (60_000_000, 2)), "over 50,000,000 samples"),
    ],
)
def test_a_table_with_nothing_to_test_is_refused(read, table, message):
    with pytest.raises(InputError, match=message):
        read(table)
