"""Labels in the results, and results in an AnnData."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import hsicscreen
from hsicscreen import InputError
from hsicscreen.cli import main

LABELS = {"p0": "TP53", "p1": "TP53", "p2": "=<b>$\\x{$\x01", "p5": "MYC"}


@pytest.fixture(scope="module")
def probes():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(80, 1)) + [0.1, 0.1, 0.4, 0.5, 0.6, 50] * rng.normal(size=(80, 6))
    return pd.DataFrame(values).rename(columns="p{}".format, index="s{}".format)


@pytest.fixture(scope="module")
def labelled(probes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("probes")
    probes.to_csv(folder / "t.csv")
    about = pd.DataFrame({"gene": LABELS, "size": {"p0": 7}, "coding": {"p1": True}})
    about.to_parquet(folder / "about.parquet")
    options = {"annotations": folder / "about.parquet", "progress": False}
    return hsicscreen.screen(folder / "t.csv", folder / "out", **options)


def test_top_shows_labels_and_can_skip_pairs_that_share_one(labelled, result):
    every, distinct = labelled.top(), labelled.top(distinct_labels=True)
    assert every.iloc[0, :4].tolist() == ["p0", "p1", "TP53", "TP53"]
    pd.testing.assert_frame_equal(distinct, every[1:].reset_index(drop=True))
    assert ("p3", "p4") in zip(distinct.x, distinct.y, strict=True)
    assert len(labelled.pairs(distinct_labels=True)) == 14
    shown = CliRunner().invoke(main, ["top", str(labelled.directory), "--distinct-labels"]).stdout
    assert "TP53 (p0)" in shown and "\\x01" in shown and len(shown.splitlines()) == len(every)
    assert "x_label" not in result.top(check=False)
    with pytest.raises(InputError, match="needs labels"):
        result.top(distinct_labels=True)


def test_plots_go_by_labels_and_keep_variables_apart(labelled):
    ax = labelled.plot.pair("p0", "p5")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("TP53 (p0)", "MYC")
    ticks = {label.get_text() for label in labelled.plot.heatmap().get_xticklabels()}
    assert ticks >= {"TP53 (p0)", "TP53 (p1)", "MYC", "p3"}
    assert {"TP53 (p0)", "TP53 (p1)"} <= {text.get_text() for text in labelled.plot.network().texts}


def test_labels_stay_text_in_the_report_and_the_exports(labelled, tmp_path):
    page = labelled.report(tmp_path / "r.html").read_text()
    assert "=&lt;b&gt;" in page and "<b>$" not in page
    labelled.export.edges(tmp_path / "e.csv")
    edges = pd.read_csv(tmp_path / "e.csv")
    assert edges.query("target == 'p2'").target_label.tolist() == ["'" + LABELS["p2"]] * 2
    labelled.export.nodes(tmp_path / "n.csv")
    assert pd.read_csv(tmp_path / "n.csv").loc[0, ["label", "size"]].tolist() == ["TP53", 7]
    networkx = pytest.importorskip("networkx")
    labelled.export.graphml(tmp_path / "g.graphml")
    nodes = networkx.read_graphml(tmp_path / "g.graphml").nodes
    assert nodes["p1"]["label"] == "TP53" and nodes["p1"]["coding"] and "label" not in nodes["p3"]


def test_other_annotations_make_another_screen(labelled):
    table, out = labelled.manifest.inputs["table"].path, labelled.directory
    with pytest.raises(InputError, match="annotations"):
        hsicscreen.screen(table, out, annotations=pd.Series({"p0": "A"}), progress=False)


def test_varp_is_aligned_with_any_genes(labelled, probes, tmp_path):
    anndata, genes = pytest.importorskip("anndata"), ["p4", "new", "p1", "p0", "p5"]
    cells = anndata.AnnData(probes.reindex(columns=genes))
    assert labelled.to_anndata(cells) is cells
    cells.write(tmp_path / "t.h5ad")
    varp = anndata.read_h5ad(tmp_path / "t.h5ad").varp
    nhsic, q = (labelled.matrix(c).reindex(genes, columns=genes) for c in ("nhsic", "qvalue"))
    np.testing.assert_allclose(varp["nhsic"].toarray(), nhsic.where(q <= 0.05, 0))
    np.testing.assert_allclose(10 ** -varp["neg_log10_qvalue"].toarray(), q.where(q <= 0.05, 1))
    assert varp["nhsic"].nnz == 6
    assert labelled.to_anndata(cells, "z", prefix="best_", n=1).varp["best_z"].nnz == 2
    with pytest.raises(InputError, match="No pair has both"):
        labelled.to_anndata(anndata.AnnData(np.ones((2, 2))))


@pytest.mark.parametrize("option", ["target", "exclude", "covariates"])
def test_a_label_in_place_of_a_name_leads_to_the_name(probes, labelled, option):
    with pytest.raises(InputError, match=f"label of 'p0', 'p1', and --{option} takes names"):
        hsicscreen.screen(probes, annotations=LABELS, **{option: "TP*"})
    with pytest.raises(InputError, match="'MYC' matches the label of 'p5'"):
        labelled.partners("MYC")
