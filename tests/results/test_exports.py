import csv

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import hsicscreen
from hsicscreen import InputError
from hsicscreen.results import network
from hsicscreen.results.groups import clump, stored_arcs


def test_edges_are_the_discoveries_under_cytoscape_names(tiled, tmp_path):
    count = tiled.export.edges(tmp_path / "edges.parquet")
    expected = tiled.pairs(max_q=0.05).rename(columns={"x": "source", "y": "target"})
    assert_frame_equal(pd.read_parquet(tmp_path / "edges.parquet"), expected)
    assert count == tiled.manifest.n_discoveries


def test_streamed_nonlinear_edges_are_those_that_top_ranks(tiled):
    hits = tiled.top(1000, nonlinear=True)
    expected = {frozenset(ends) for ends in zip(hits["x"], hits["y"], strict=True)}
    assert set(map(frozenset, tiled.to_networkx(nonlinear=True).edges)) == expected != set()


def test_nodes_agree_with_networkx(tiled, tmp_path):
    tiled.export.nodes(tmp_path / "nodes.parquet", min_nhsic=0.2)
    nodes = pd.read_parquet(tmp_path / "nodes.parquet").set_index("name")
    graph = nx.from_pandas_edgelist(tiled.pairs(max_q=0.05, min_nhsic=0.2), "x", "y", "nhsic")
    assert nodes["degree"].to_dict() == dict(graph.degree)
    assert nodes["strength"].to_dict() == pytest.approx(dict(graph.degree(weight="nhsic")))


def test_graphml_reads_back_with_its_names_and_weights(result, tmp_path):
    result.export.graphml(tmp_path / "network.graphml")
    graph = nx.read_graphml(tmp_path / "network.graphml")
    assert graph.number_of_edges() == result.manifest.n_discoveries
    assert graph["<u>a</u>"]["=1+1"]["weight"] == result.matrix().loc["<u>a</u>", "=1+1"]
    assert graph.nodes["group"]["kind"] == "categorical"
    assert abs(graph["group"]["=1+1"]["spearman"]) > 0.5


def test_null_attributes_are_left_off_an_edge(result):
    edges = pa.record_batch({"x": ["twin"], "y": ["group"], "nhsic": [0.5], "spearman": [None]})
    graph = network.graph([edges], result.variables)
    assert graph["twin"]["group"] == {"weight": 0.5, "nhsic": 0.5}


def test_graph_too_large_for_memory_is_refused(result, monkeypatch):
    monkeypatch.setattr(network, "MAX_GRAPH_EDGES", 3)
    assert result.to_networkx(3).number_of_edges() == 3
    with pytest.raises(InputError, match="--min-nhsic"):
        result.to_networkx()


@pytest.mark.parametrize("what", ["edges", "nodes", "matrix", "groups"])
@pytest.mark.parametrize(("suffix", "delimiter"), [(".csv", ","), (".tsv", "\t")])
def test_no_cell_is_a_formula(result, tmp_path, what, suffix, delimiter):
    path = tmp_path / f"table{suffix}"
    getattr(result.export, what)(path)
    with path.open(encoding="utf-8", newline="") as file:
        cells = {cell for row in csv.reader(file, delimiter=delimiter) for cell in row}
    assert {"'=1+1", "<u>a</u>"} <= cells
    assert not any(cell.startswith(("=", "'-")) for cell in cells)


def test_matrix_reads_back(result, tmp_path):
    result.export.matrix(tmp_path / "matrix.parquet", "pearson")
    assert_frame_equal(pd.read_parquet(tmp_path / "matrix.parquet"), result.matrix("pearson"))
    result.export.matrix(tmp_path / "matrix.csv", "pearson")
    text = pd.read_csv(tmp_path / "matrix.csv", index_col="variable")
    assert text.to_numpy() == pytest.approx(result.matrix("pearson").to_numpy(), nan_ok=True)


def test_no_rows_still_give_a_header(nothing, tmp_path):
    assert nothing.export.edges(tmp_path / "edges.csv") == 0
    assert list(pd.read_csv(tmp_path / "edges.csv"))[:2] == ["source", "target"]
    assert nothing.export.groups(tmp_path / "groups.csv") == 0


def test_existing_file_is_kept_unless_overwritten(result, tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        result.export.edges(path)
    with pytest.raises(InputError, match="no variable"):
        result.export.edges(path, involving="absent", overwrite=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    result.export.edges(path, overwrite=True)
    assert path.read_text(encoding="utf-8").startswith('"source"')


@pytest.mark.parametrize(("name", "message"), [("a.xlsx", "must end in"), ("no/a.csv", "No such")])
def test_bad_destination_is_explained(result, tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        result.export.edges(tmp_path / name)


def test_groups_hold_the_near_copies(tiled):
    groups = tiled.groups().groupby("group")["name"].agg(set).tolist()
    assert groups == [{"twin", "twin copy", "twin copy 2"}, {"<u>a</u>", "=1+1"}]


def test_a_chain_does_not_become_one_group():
    chain = pa.record_batch({"x": list("abcd"), "y": list("bcde"), "nhsic": [0.95, 0.9, 0.85, 0.8]})
    names = list("abcde")
    groups = clump(stored_arcs([chain], names, "nhsic", "nhsic"), names, "nhsic", 0.8)
    assert groups.groupby("representative")["name"].sum().to_dict() == {"b": "bac", "d": "de"}


def test_groups_need_all_pairs(targeted):
    with pytest.raises(InputError, match="all pairs"):
        targeted.groups()


AWKWARD = ["variable", "variable_", "__index_level_0__", "=a", "'=a", "a b", "a\nb", "a\tb"]
AWKWARD += [r"a\tb", "a\x01", r"a\x01"]


@pytest.fixture(scope="module")
def awkward():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(50, 1)) + 0.2 * rng.normal(size=(50, len(AWKWARD)))
    return hsicscreen.screen(pd.DataFrame(values, columns=AWKWARD), progress=False)


def test_no_name_collides_with_the_labels_of_a_matrix(awkward, tmp_path):
    awkward.export.matrix(tmp_path / "matrix.parquet")
    assert list(awkward.matrix()) == AWKWARD
    for path in (tmp_path / "matrix.parquet", awkward.directory / "matrix" / "nhsic.parquet"):
        assert_frame_equal(pd.read_parquet(path), awkward.matrix())


def test_no_two_names_become_one_node(awkward, tmp_path):
    awkward.export.graphml(tmp_path / "network.graphml")
    graph = nx.read_graphml(tmp_path / "network.graphml")
    assert set(graph) == set(AWKWARD) - {"a\x01"} | {r"a\x01_"}
    awkward.export.nodes(tmp_path / "nodes.csv")
    assert pd.read_csv(tmp_path / "nodes.csv")["name"].nunique() == len(AWKWARD)
