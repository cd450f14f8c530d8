import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from hsicscreen.cli import main
from hsicscreen.settings import Settings, resolve
from hsicscreen.store.manifest import Manifest
from interruptions import write_table

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_table(tmp_path / "table.parquet", 100, 12)


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_run_writes_the_folder_and_speaks_only_on_standard_error(table):
    done = cli("run", table, "-o", "out")
    assert (done.exit_code, done.stdout) == (0, "")
    assert "Testing pairs" in done.stderr
    assert "\r" not in done.stderr
    assert "Testing pairs: done" in Path("out/hsicscreen.log").read_text()
    assert cli("status", "out").stdout.startswith("complete\n100 samples × 12 variables: 66 tests")


def test_only_flags_that_are_given_win_over_the_config_file(table):
    Path("config.toml").write_text("seed = 3\nalpha = 0.2\nranks = true\nexact = true\n")
    cli("run", table, "-o", "out", "--config", "config.toml", "--alpha", "0.05", "--no-exact")
    settings = Manifest.read(Path("out")).settings
    assert [settings[name] for name in ("seed", "alpha", "ranks", "exact")] == [
        3,
        0.05,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv"], "missing.csv"),
        (["table.parquet", "--kernel", "cubic"], "gaussian"),
        (["table.parquet", "--alpha", "2"], "alpha"),
        (["table.parquet", "--memory", "lots"], "memory"),
        (["table.parquet", "--memory", "1MB"], "--memory"),
        (["table.parquet", "--config", "missing.toml"], "missing.toml"),
        (["table.parquet", "--target", "nobody"], "nobody"),
    ],
)
def test_bad_input_gets_one_message_and_exit_2_and_leaves_no_folder(table, arguments, message):
    done = cli("run", *arguments, "-o", "out", "--no-progress")
    assert done.exit_code == 2
    [line] = done.stderr.splitlines()
    assert message in line
    assert not Path("out").exists()


def test_changed_settings_are_refused_until_overwrite(table):
    cli("run", table, "-o", "out")
    refused = cli("run", table, "-o", "out", "--seed", "1")
    assert refused.exit_code == 2
    assert "seed: was 0, now 1" in refused.stderr
    assert cli("run", table, "-o", "out", "--workers", "1").exit_code == 0
    assert cli("run", table, "-o", "out", "--seed", "1", "--overwrite").exit_code == 0
    assert Manifest.read(Path("out")).seed == 1


def test_a_failed_task_gets_its_cause_and_exit_1(table, monkeypatch):
    monkeypatch.setattr("hsicscreen.run.factoring.make_block", lambda *_: 1 / 0)
    done = cli("run", table, "-o", "out", "--no-progress")
    assert done.exit_code == 1
    [line] = done.stderr.splitlines()
    assert "ZeroDivisionError" in line
    status = cli("status", "out")
    assert (status.exit_code, status.stdout.split()[0]) == (1, "failed")


def test_status_of_a_folder_with_no_screen_is_bad_input(tmp_path):
    assert cli("status", tmp_path).exit_code == 2


def test_plan_prints_the_pairs_and_writes_nothing(table):
    done = cli("plan", table)
    assert done.exit_code == 0
    assert "66" in done.stdout
    assert list(table.parent.iterdir()) == [table]


def test_every_setting_but_the_cluster_table_is_a_flag():
    shown = cli("run", "--help").stdout.split()
    missing = [name for name in Settings.model_fields if f"--{name.replace('_', '-')}" not in shown]
    assert missing == ["cluster"]


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "hsicscreen", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "click" in imports
    assert not {"numpy", "dask", "pydantic", "pyarrow"} & set(imports)


@pytest.mark.parametrize("name", ["laptop.toml", "genome-wide.toml"])
def test_example_configs_run(table, name):
    assert cli("run", table, "-o", "out", "--config", CONFIGS / name).exit_code == 0


def test_the_slurm_example_is_valid_with_its_optional_lines_too(tmp_path):
    example, optional = (CONFIGS / "slurm.toml").read_text().split("# These depend on your site:")
    (tmp_path / "all.toml").write_text(example + optional.replace("\n# ", "\n"))
    assert resolve({}, tmp_path / "all.toml").cluster.account == "my-lab"
