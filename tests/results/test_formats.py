"""Folders that releases wrote, one for each format. They are never regenerated."""

import shutil
from pathlib import Path

import pytest

import hsicscreen
from hsicscreen.results.methods import methods_paragraph
from hsicscreen.results.text import remarks
from hsicscreen.store.manifest import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_screen_of_each_format_opens_whole(version):
    result = hsicscreen.load(Path(__file__).parent / f"format-{version}")
    assert result.manifest.format_version == version
    assert (
        len(result.pairs()) == result.manifest.n_tests == result.pvalue_counts["count"].sum() == 3
    )
    assert result.top(1)[["x", "y"]].to_numpy().tolist() == [["x", "square"]]
    assert result.matrix("nhsic").loc["x", "square"] == pytest.approx(0.45365, abs=1e-5)
    assert result.variables["left_out"].notna().tolist() == [False, False, False, True]
    assert "80 samples × 3 variables" in result.summary()
    assert ("took all samples as independent" in result.summary()) == (version < 3)


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))
def test_a_screen_from_format_2_on_names_the_view_that_won(version):
    result = hsicscreen.load(Path(__file__).parent / f"format-{version}")
    assert result.manifest.has_views
    assert result.pairs()["scale"].tolist() == ["fine", "monotone", "monotone"]


def test_a_screen_of_format_3_says_which_variable_explains_the_other():
    row = hsicscreen.load(Path(__file__).parent / "format-3").top(1).iloc[0]
    assert [row.r2_y, row.r2_x] == pytest.approx([0.70534, 0.03189], abs=1e-5)


def test_the_multiscale_test_of_format_1_is_not_described_as_the_seven_views(tmp_path):
    folder = shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "out")
    manifest = hsicscreen.load(folder).manifest
    manifest.settings["kernel"] = "multiscale"
    manifest.write(folder)
    result = hsicscreen.load(folder)
    methods = methods_paragraph(manifest, result.stored.kept)
    assert "best of three kernels" in methods and "best of three kernels" in result.summary()
    page = result.report().read_text(encoding="utf-8")
    for text in (page, result.summary(), *remarks(result.top(), result.stored)):
        assert "seven" not in text and "gaussian" not in text.lower()
