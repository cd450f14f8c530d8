import numpy as np
import pandas as pd
import pytest


@pytest.mark.parametrize("name", ["filtered_feature_bc_matrix", "filtered_feature_bc_matrix.h5"])
def test_10x_output_equals_its_parquet_twin(read, data, name):
    twin = data / "pbmc10x/counts.parquet"
    found = read(data / "pbmc10x" / name, samples=twin)
    found.assert_same(read(twin))
    assert (len(found.left_out), found.notes) == (306, "")


def test_genes_in_rows_equal_their_parquet_twin(read, data):
    folder = data / "leukemia"
    design = {"samples": folder / "samples.csv", "strata": "sex", "covariates": "age"}
    rows = read(folder / "expression_genes_in_rows.tsv.gz", variables_in="rows", **design)
    twin = read(folder / "expression.parquet", include=rows.names, **design)
    assert rows.frame.shape == (123, 2000)
    pd.testing.assert_frame_equal(rows.frame, twin.frame[rows.names], rtol=1e-5)


def test_an_old_h5ad_has_the_cells_and_genes_of_its_counts(read, data):
    pytest.importorskip("anndata")
    folder = data / "pbmc68k"
    raw = read(folder / "reduced.h5ad", layer="raw", covariates="n_counts", exclude="X_*")
    counts = read(folder / "counts.parquet", samples=folder / "cells.csv", covariates="n_counts")
    pd.testing.assert_frame_equal(raw.frame > 0, counts.frame > 0)
    np.testing.assert_array_equal(raw.study.covariates, counts.study.covariates)


def test_the_two_header_file_equals_its_clean_twin(read, data):
    twin = read(data / "small/datasaurus.csv", independent_samples=True)
    read(data / "small/datasaurus_two_header_rows.tsv", independent_samples=True).assert_same(twin)


def test_mouse_families_are_the_same_from_the_fam_file_and_the_sheet(read, data):
    folder = data / "mouse"
    options = {"against": folder / "traits.tsv", "strata": "family"}
    from_fam = read(folder / "genotypes.bed", **options).study
    from_sheet = read(folder / "genotypes.bed", samples=folder / "samples.tsv", **options).study
    np.testing.assert_array_equal(from_fam.strata, from_sheet.strata)
    assert from_fam.variables.left_out.isna().sum() - from_fam.n_left == 6


def test_the_three_files_of_matrix_eqtl_are_read_together(read, data):
    snps, genes, sheet = (data / f"matrixeqtl/{name}.txt" for name in ("SNP", "GE", "Covariates"))
    study = read(
        snps, against=genes, samples=sheet, covariates="gender,age", variables_in="rows"
    ).study
    assert (study.n_left, len(study.variables)) == (15, 25)
    np.testing.assert_array_equal(study.covariates, pd.read_table(sheet, index_col=0).T)


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("small/credit.csv", {"target": "Status"}, (4454, 14)),
        ("small/pbmc_raw.txt", {"variables_in": "rows"}, (80, 230)),
        ("leukemia/samples.csv", {}, (128, 18)),
        ("pbmc68k/cells.csv", {}, (700, 8)),
        ("reference/ties_n150.csv", {}, (150, 6)),
    ],
)
def test_the_other_tables_need_no_repair(read, data, name, options, shape):
    assert read(data / name, **options).frame.shape == shape
