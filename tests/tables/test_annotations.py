import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hsicscreen import InputError

GENOTYPES = Path(__file__).parent / "cases" / "genotypes"
SAMPLES = [f"S{k:02}" for k in range(24)]


def about(found, *columns):
    rows = found.study.variables[list(columns)].astype(object)
    return [tuple(row) for row in rows.where(rows.notna(), None).to_numpy()]


def bed(header, *rows):
    values = np.random.default_rng(0).normal(size=(len(rows), 24)).round(3).astype(str)
    lines = [
        [*header.split(), *SAMPLES],
        *([*r.split(), *v] for r, v in zip(rows, values, strict=True)),
    ]
    return "".join("\t".join(line) + "\n" for line in lines)


@pytest.mark.parametrize(
    ("header", "rows", "names"),
    [
        ("#chr start end gene_id", ["chr1 99 100 A", "chrX 0 50 B"], "AB"),
        ("#Chr start end pid gid strand", ["1 99 100 7 7 -", "23 0 50 9 9 -"], "79"),
        ("#chr start end gene length strand", ["1 99 100 A 1049 +", "X 0 50 B 75 ."], "AB"),
        ("chrom chromStart chromEnd ID", ["1 99 100 A", "X 0 50 B"], "AB"),
        ("#chr start end", ["1 99 100", "X 0 50"], ["1:99-100", "X:0-50"]),
    ],
)
def test_a_phenotype_bed_needs_no_option(read, save, header, rows, names):
    found = read(save(gzip.compress(bed(header, *rows).encode()), "t.bed.gz"))
    assert found.names == list(names) and found.study.n_samples == 24
    assert about(found, "chromosome", "base", "end") == [("1", 100, 100), ("X", 1, 50)]


def test_a_phenotype_bed_may_be_parquet_or_a_frame(read, save, tmp_path):
    text = save(bed("#chr start end id", "1 99 100 A", "X 0 50 B"), "t.txt")
    pd.read_table(text).to_parquet(tmp_path / "t.bed.parquet")
    for other in (tmp_path / "t.bed.parquet", pd.read_table(text)):
        pd.testing.assert_frame_equal(read(other).study.variables, read(text).study.variables)


def test_a_phenotype_without_a_place_is_refused(read, save):
    with pytest.raises(InputError, match=r"no whole start and end.*line 3"):
        read(save(bed("#chr start end id", "1 99 100 A", "X NA 50 B"), "t.bed"))


def test_chromosomes_have_one_name_across_tables(read, save):
    genes = save(bed("#chr start end id", "01 9 10 A", "chr2 9 10 B", "chrM 9 10 C"), "t.bed")
    variables = read(GENOTYPES / "calls.bed", against=genes).study.variables
    assert variables.groupby("is_variant").chromosome.agg(set).tolist() == [
        {"1", "2", "MT"},
        {"1", "2"},
    ]


@pytest.mark.parametrize("covariates", ["*", "age,sex"])
def test_a_sheet_is_turned_by_its_ids(read, save, covariates):
    rng = np.random.default_rng(2)
    sheet = pd.DataFrame({"sex": rng.choice(["F", "M"], 24), "age": rng.normal(size=24)}, SAMPLES)
    studies = [
        read(GENOTYPES / "calls.bed", samples=save(text), covariates=covariates).study
        for text in (sheet.to_csv(), sheet[::-1].T.to_csv(sep=" ", index_label="id"))
    ]
    assert studies[0].covariates.shape == (24, 2)
    np.testing.assert_array_equal(*(study.covariates for study in studies))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "probe,Gene Symbol,chr,start,end\nb,B,chrX,9,5\nz,Z,2,1,1\na,A,1,10,20\n"),
        ("t.csv", "symbol,chrom,s1,s2,id\nA,1,10,20,a\nB,23,5,9,b\nB,23,5,9,b\n"),
        ("t.bed", "#chr\tstart\tend\tid\tgene\n1\t9\t20\ta\tA\nX\t4\t9\tb\tB\n"),
    ],
)
def test_labels_and_places_are_found_by_name(read, save, numbers, name, text):
    found = read(numbers, annotations=save(text, name))
    assert about(found, "label", "chromosome", "base", "end")[:3] == [
        ("A", "1", 10, 20),
        ("B", "X", 5, 9),
        (None, None, None, None),
    ]
    assert "annotates 2 of the 4 variables" in found.study.read_as[-1]


def test_a_browser_bed_gives_places(read, save, numbers):
    found = read(numbers, annotations=save("chr1\t9\t20\ta\t0\t+\nchr2\t4\t9\tb\t0\t-\n", "t.bed"))
    assert about(found, "chromosome", "base", "strand")[:2] == [("1", 10, "+"), ("2", 5, "-")]


def test_other_columns_are_carried_and_displace_nothing(read, numbers):
    given = pd.DataFrame(
        {"n": [7, 8], "coding": [True, False], "chr": [1, 1], "position": [0.5, 2.25]}, ["b", "a"]
    )
    found = read(numbers, annotations=given)
    assert about(found, "n", "position", "annotation_n", "annotation_position", "coding")[:3] == [
        (20, 0, 8, 2.25, False),
        (20, 1, 7, 0.5, True),
        (20, 2, None, None, None),
    ]
    assert "base" not in found.study.variables and "no places" in found.study.read_as[-1]


def test_a_series_holds_labels_and_ensembl_versions_do_not_matter(read, numbers):
    table = numbers.set_axis(["ENSG01.3", "ENSG02", "x.1", "x.2"], axis=1)
    labels = {"ENSG01": "A", "ENSG02.9": "B", "x": "C"}
    for given in (labels, pd.Series(labels)):
        assert about(read(table, annotations=given), "label") == [("A",), ("B",), (None,), (None,)]


def test_annotations_move_a_variant_but_never_change_its_alleles(read):
    given = pd.DataFrame({"snp": ["rs1"], "chr": ["chr9"], "pos": [7], "effect_allele": ["A"]})
    found = read(GENOTYPES / "calls.bed", annotations=given)
    assert about(found, "chromosome", "base", "end", "effect_allele")[:2] == [
        ("9", 7, 7, "G"),
        ("1", 200, 200, "T"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\nx,X\ny,Y\n", "names a variable.*'x'"),
        ("id,label\na,A\na,B\n", "disagree.*'a'"),
        ("a,TP53\nb,MYC\nc,EGFR\n", "no header"),
        ("id\na\nb\n", "at least one more"),
    ],
)
def test_annotations_that_do_not_fit_are_refused(read, save, numbers, text, message):
    with pytest.raises(InputError, match=message):
        read(numbers, annotations=save(text))


def test_a_turned_table_keeps_what_describes_its_rows(read, numbers):
    table = numbers.rename(index="s{}".format).T
    table.insert(0, "Description", ["TP53", "TP53", "BRCA1", "na"])
    found = read(table, variables_in="rows")
    assert about(found, "label") == [("TP53",), ("TP53",), ("BRCA1",), (None,)]


def test_a_flag_of_var_includes_or_excludes_genes(read, numbers):
    var = pd.DataFrame(
        {"highly_variable": [True, False, True, True], "mt": [False] * 3 + [True]}, [*"abcd"]
    ).assign(gene_symbols=pd.Categorical([*"ABCD"]))
    cells = pytest.importorskip("anndata").AnnData(numbers.to_numpy(), var=var)
    found = read(cells, include="highly_variable", exclude="mt")
    assert found.left_out == {"b": "not included", "d": "excluded"}
    assert found.study.variables.label.tolist() == [*"ABCD"]


def test_a_flag_of_var_also_applies_to_raw(read, numbers, tmp_path):
    cells = pytest.importorskip("anndata").AnnData(numbers.rename(index=str))
    cells.raw = cells.copy()
    cells = cells[:, ["d", "c", "a"]].copy()
    cells.var["highly_variable"] = [True, False, True]
    cells.write(tmp_path / "t.h5ad")
    for given in (cells, tmp_path / "t.h5ad"):
        assert read(given, layer="raw", include="highly_variable").names == ["a", "d"]


def test_a_flag_may_come_from_a_file(read, save, numbers):
    flags = save("name,coding\na,TRUE\nb,FALSE\nc,NA\nd,TRUE\n")
    assert read(numbers, annotations=flags, include="coding").names == ["a", "d"]
