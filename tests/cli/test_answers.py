import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from hsicscreen.cli import main


def answer(*arguments, code=0):
    outcome = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert outcome.exit_code == code
    return json.loads(outcome.stdout, parse_constant=pytest.fail)


def test_each_command_writes_strict_json_alone_on_standard_output(tmp_path):
    x = np.random.default_rng(0).normal(size=90)
    table, out = tmp_path / "table.csv", tmp_path / "out"
    columns = {"größe": x, "band": pd.qcut(x, 3, [*"lmh"]), "same": 1}
    pd.DataFrame(columns).to_csv(table, index=False)
    assert answer("plan", table)["n_pairs"] == 1
    run = answer("run", table, "-o", out)
    assert (run["n_discoveries"], run["directory"]) == (1, str(out))
    assert run["left_out"] == {"constant": 1}
    status = answer("status", out)
    assert (status["state"], status["screen"]["id"]) == ("complete", run["id"])
    [pair] = answer("top", out)["pairs"]
    assert (pair["x"], pair["n"], pair["spearman"], pair["fragile"]) == ("größe", 90, None, False)
    assert answer("top", out, "--nonlinear")["pairs"] == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["top", "nowhere"], "nowhere"), (["run", "t.csv"], "--out"), (["plan", "--what"], "--what")],
)
def test_an_error_is_json_too(arguments, words):
    error = answer(*arguments, code=2)["error"]
    assert error["kind"] == "input"
    assert words in error["message"]
