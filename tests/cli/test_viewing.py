import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import hsicscreen
from hsicscreen.cli import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewing")
    x, *noise = np.random.default_rng(0).normal(size=(4, 150))
    rare = (np.arange(150) < 4) * 1.0
    columns = {"x": x, "line": x + noise[0] / 5, "bowl": x**2 + noise[1] / 5, "noise": noise[2]}
    pd.DataFrame(columns | {"rare": rare, "rare\x1b[2J": 2 * rare}).to_parquet(folder / "t.parquet")
    hsicscreen.screen(folder / "t.parquet", folder / "out", progress=False)
    return folder / "out"


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_top_prints_hits_to_standard_output_and_remarks_to_standard_error(folder):
    outcome = run("top", folder, "-n", 2)
    header, first, second = map(str.split, outcome.stdout.splitlines())
    assert header[:3] == ["x", "y", "nhsic"]
    assert [*first[:2], first[-1]] == ["rare", r"rare\x1b[2J", "*"]
    assert [*second[:2], second[-1]] == ["x", "line", "150"]
    assert "handful of samples" in outcome.stderr
    assert "biased estimator and the Gaussian kernel" in outcome.stderr


def test_nonlinear_top_starts_with_the_parabola(folder):
    assert run("top", folder, "--nonlinear").stdout.splitlines()[1].split()[:2] == ["x", "bowl"]


def test_top_of_one_variable_says_when_there_is_nothing(folder):
    outcome = run("top", folder, "--variable", "noise")
    assert (outcome.exit_code, outcome.stdout) == (0, "")
    assert "No discovery meets" in outcome.stderr
    assert len(run("top", folder, "--variable", "noise", "--max-q", 1).stdout.splitlines()) == 6


def test_top_works_when_the_input_has_moved(folder, tmp_path):
    table = folder.parent / "t.parquet"
    moved = table.rename(tmp_path / "moved.parquet")
    try:
        without, given = run("top", folder), run("top", folder, "--data", moved)
    finally:
        moved.rename(table)
    assert "could not be marked" in without.stderr
    assert "*" in given.stdout
    assert given.stdout.replace("*", "").split() == without.stdout.split()


def test_report_is_written_in_the_folder_and_replaces_no_other_file(folder, tmp_path):
    (folder / "report.html").write_text("stale")
    assert run("report", folder).exit_code == 0
    assert "What correlation misses" in (folder / "report.html").read_text(encoding="utf-8")
    (tmp_path / "mine.html").write_text("mine")
    assert run("report", folder, "-o", tmp_path / "mine.html").exit_code == 2
    assert (tmp_path / "mine.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-n 3", "3 rows to edges.csv"),
        ("nodes --nonlinear -n 1", "2 rows to nodes.csv"),
        ("graphml --min-nhsic 0.7", "2 edges to network.graphml"),
        ("matrix --column qvalue --variable x --variable bowl -o q.tsv", "2 rows to q.tsv"),
        ("groups --min-nhsic 0.99", "2 rows to groups.csv"),
    ],
)
def test_export_writes_one_file(folder, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in run("export", folder, *arguments.split()).stderr
    assert [path.name for path in tmp_path.iterdir()] == [message.split()[-1]]
    assert run("export", folder, *arguments.split()).exit_code == 2


def test_option_that_does_not_apply_is_refused(folder):
    outcome = run("export", folder, "matrix", "--max-q", 0.01)
    assert outcome.exit_code == 2
    assert "--max-q does not apply to matrix" in outcome.stderr


@pytest.mark.parametrize("command", ["top", "report", "export"])
def test_folder_without_a_screen_is_refused(tmp_path, command):
    outcome = run(command, tmp_path)
    assert outcome.exit_code == 2
    assert "does not hold a screen" in outcome.stderr
