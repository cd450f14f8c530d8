"""Text formats of the field, as their programs write them. The files in cases/ are made up."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hsicscreen import InputError

CASES = Path(__file__).parent / "cases"
ROWS = {"variables_in": "rows"}


@pytest.mark.parametrize(
    ("name", "parsing", "first_sample"),
    [
        ("gct-1.3/data.gct", {"skiprows": [0, 1, 3, 4], "index_col": 0}, 2),
        ("geo-series-matrix/series_matrix.txt", {"comment": "!", "index_col": 0}, 0),
        ("integer-otu-ids/otus.tsv", {"index_col": 0}, 0),
        ("mzmine-annotation-columns/quant.csv", {"sep": ",", "index_col": 0}, 5),
        ("phenotype-bed-names/expression.bed.gz", {"index_col": 3}, 3),
        ("phenotype-bed-names/expression_chr.bed.gz", {"index_col": 3}, 3),
        ("phenotype-bed-plain/expression.bed", {"index_col": 3}, 3),
    ],
)
def test_a_matrix_gives_its_samples_and_no_more(read, name, parsing, first_sample):
    expected = pd.read_table(CASES / name, **parsing).iloc[:, first_sample:].T
    found = read(CASES / name, samples=expected[::-1], **ROWS)
    assert found.names == list(map(str, expected.columns)) and "position" not in found.notes
    np.testing.assert_array_equal(found.frame, expected)
    assert found.study.n_samples == 14


def test_gct_says_how_many_columns_are_annotations(read, save, numbers):
    table = numbers.rename(index="s{}".format).T.rename_axis("Name")
    table.insert(0, "Description", table.s0 + 1)
    content = "#1.2\n4\t20\n" + table.to_csv(sep="\t")
    read(save(content, "t.gct"), **ROWS).assert_same(read(numbers))


def test_a_long_geo_preamble_with_stray_quotes_is_passed_over(read, save, small_blocks):
    path = CASES / "geo-series-matrix/series_matrix.txt"
    content = '!Series_summary\t"a 5" pot, "dry""\n' * 300 + path.read_text()
    read(save(content), **ROWS).assert_same(read(path, **ROWS))


def test_maxquant_needs_its_samples_named(read):
    path = CASES / "maxquant-protein-groups/proteinGroups.txt"
    with pytest.raises(InputError, match=r"--keep-samples.*'LFQ intensity S\*'.*--skip-columns"):
        read(path, **ROWS)
    expected = pd.read_table(path, index_col=0).filter(like="LFQ").T.astype(float)
    for options in ({"keep_samples": "LFQ intensity *"}, {"skip_columns": "Intensity"}):
        found = read(path, **options, **ROWS)
        assert found.names == expected.columns.tolist()
        np.testing.assert_array_equal(found.frame, expected)


@pytest.mark.parametrize("remark", ["", "#A remark on the study\n"])
def test_a_qiime_map_of_words_keeps_its_header(read, save, remark):
    folder = CASES / "qiime-map-text-only"
    sheet = save((folder / "map.tsv").read_text().replace("\n", f"\n{remark}", 1))
    found = read(folder / "otus.tsv", against=sheet, against_variables_in="columns", **ROWS)
    assert (found.study.n_samples, found.names[8:]) == (30, ["Soil", "Plot"])
    assert len(read(folder / "otus.tsv", samples=sheet, strata="Soil", **ROWS).study.strata) == 30


def test_the_types_row_of_qiime_2_is_no_sample(read):
    folder = CASES / "qiime2-types-row"
    found = read(folder / "otus.tsv", samples=folder / "metadata.tsv", strata="soil", **ROWS)
    assert found.frame.shape == (14, 8) and set(found.study.strata) == {0, 1}
    assert not found.notes


def test_an_rqtl_cross_loses_its_map_and_has_gaps_for_dashes(read):
    path = CASES / "rqtl-cross/cross.csv"
    expected = read(pd.read_csv(path, skiprows=[1, 2], na_values="-"))
    assert expected.frame.count().tolist() == [40, *[30, 40, 40] * 3]
    read(path).assert_same(expected)
    read(CASES / "rqtl-cross-rotated/cross_rot.csv", **ROWS).assert_same(expected)


def test_a_dash_is_no_genotype_without_a_map_either(read, save):
    cross = pd.read_csv(CASES / "rqtl-cross/cross.csv", skiprows=[1, 2], na_values="-")
    cross = cross.rename(index="m{}".format).rename_axis("id")
    read(save(cross.to_csv(na_rep="-"))).assert_same(read(cross))
    read(save(cross.T.to_csv(na_rep="--")), **ROWS).assert_same(read(cross))


def test_an_rqtl_map_is_told_from_numeric_genotypes(read, save):
    content = (CASES / "rqtl-cross/cross.csv").read_text().translate(str.maketrans("AHB", "012"))
    assert read(save(content)).study.n_samples == 40
    header, _, _, *rows = content.splitlines()
    no_map = [header, ",0,0,0,1,1,1,2,2,2", ",1,0,2,1,1,0,2,2,1", *rows]
    assert read(save("\n".join(no_map))).study.n_samples == 42


def test_a_row_of_ids_matches_a_turned_table_with_no_header(read, save, numbers):
    table = numbers.assign(id=range(100, 120))
    turned = save(table[["a", "id"]][::-1].T.to_csv(header=False))
    layout = {"against_variables_in": "rows", "against_layout": "header=no"}
    found = read(table.drop(columns="a"), against=turned, **layout)
    assert found.names == [*"bcda"]
    np.testing.assert_array_equal(found.frame.a, numbers.a)


def test_a_word_in_the_first_row_does_not_unseat_a_commented_header(read, save):
    content = (CASES / "qiime-map-text-only/otus.tsv").read_text().replace("\t7", "\tabout 7", 1)
    with pytest.raises(InputError, match=r"'OTU_0'.*'about 7'"):
        read(save(content), **ROWS)


def test_an_rqtl_map_is_found_wherever_the_phenotypes_stand(read, save):
    cross = pd.read_csv(CASES / "rqtl-cross/cross.csv", dtype=str).iloc[:, ::-1]
    assert read(save(cross.to_csv(index=False))).study.n_samples == 40


def test_a_geo_series_matrix_may_have_its_columns_in_any_order(read, save):
    path = CASES / "geo-series-matrix/series_matrix.txt"
    lines = ["\t".join(line.split("\t")[::-1]) for line in path.read_text().splitlines()]
    found = read(
        save("\n".join(lines)), samples=pd.read_table(path, comment="!", index_col=0).T, **ROWS
    )
    expected = read(path, **ROWS).frame
    pd.testing.assert_frame_equal(found.frame, expected[::-1].reset_index(drop=True))


def test_rows_of_batch_numbers_above_the_header_are_titles(read, save, numbers):
    table = numbers.rename(index="s{}".format).T.rename_axis("name").iloc[:, :12]
    for column in range(14):
        table.insert(0, f"note {'x' * column}", "none")
    above = ["," * 15 + ",".join(map(str, row)) + "\n" for row in ([1] * 12, range(12))]
    read(save("".join(above) + table.to_csv()), **ROWS).assert_same(read(numbers[:12]))


def imputed(genotypes, spell, separator=" "):
    return "".join(
        separator.join([f"snp{k}", f"rs{k}", f"{1000 * k + 7}", "A", "G", *map(spell, row)]) + "\n"
        for k, row in enumerate(genotypes)
    )


GENOTYPES = np.random.default_rng(0).binomial(2, 0.3, (20, 30))
TRIPLES, PAIRS = ["0.98 0.02 0", "0 1 0", "0 0.1 0.9"], ["0 0", "0 1", "1 0"]


@pytest.mark.parametrize(
    "content",
    [
        imputed(GENOTYPES, TRIPLES.__getitem__),
        imputed(GENOTYPES, TRIPLES.__getitem__, "\t"),
        "ID SNP POS A1 A2 "
        + " ".join(f"{k} I{k}" for k in range(30))
        + "\n"
        + imputed(GENOTYPES, PAIRS.__getitem__),
        "".join(f"F{k}->I{k} ML_PROB 0.1 0.9 1.0 0.0\n" for k in range(20)),
    ],
    ids=["Oxford", "tabs between samples", "pairs", "MaCH"],
)
def test_the_probabilities_of_a_genotype_are_not_samples(read, save, content):
    for options in ({}, {"keep_samples": "*"}):
        with pytest.raises(InputError, match=r"genotype probabilities.*(plink2|mldose)"):
            read(save(content, "t.txt"), **options, **ROWS)


def test_dosages_that_never_exceed_one_are_samples(read, save):
    for genotypes in (GENOTYPES / 2, GENOTYPES % 2, np.eye(30, dtype=int)[:20]):
        found = read(save(imputed(genotypes, str)), header="no", **ROWS)
        np.testing.assert_array_equal(found.frame, genotypes.T)


@pytest.mark.parametrize("codes", [["AA", "AG", "GG", "NN"], ["A", "R", "G", "N"]])
def test_an_unknown_call_of_hapmap_is_no_genotype(read, save, codes):
    calls = pd.DataFrame(np.random.default_rng(0).choice(codes, (20, 30))).add_prefix("NA")
    calls = calls.rename(index="rs{}".format).rename_axis("rs#")
    table = pd.DataFrame({"alleles": "A/G", "strand": "+"}, calls.index).join(calls)
    found = read(save(table.to_csv(sep="\t")), **ROWS)
    found.assert_same(read(calls.mask(calls == codes[-1]).T))
