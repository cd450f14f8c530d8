"""Whole screens from a store to a store."""

import random
from collections import Counter

import dask.dataframe
import pandas as pd
import pytest
from click.testing import CliRunner

import hsicscreen
from buckets import Bucket, contents, new_url, upload
from building import screened
from hsicscreen import InputError, RunError
from hsicscreen.cli import main
from hsicscreen.files import cache, service
from hsicscreen.run import budget, publishing
from hsicscreen.run.progress import Progress
from hsicscreen.store.manifest import Manifest
from interruptions import write_table

QUICK = {"null": "permutation", "resamples": 99}
SECRETS = ("password-1", "signature-2", "option-3", "variable-4")


@pytest.fixture(autouse=True)
def _small_and_impatient(monkeypatch):
    monkeypatch.setattr(budget, "_MOST_VARIABLES", 3)
    monkeypatch.setattr(publishing, "PART_ROWS", 20)
    monkeypatch.setattr(service, "_FIRST_PAUSE_SECONDS", 0)
    Bucket.requests.clear()


@pytest.fixture
def table(tmp_path):
    (tmp_path / "in").mkdir()
    return write_table(tmp_path / "in" / "table.parquet", 40, 12)


def assert_same(result, expected):
    pd.testing.assert_frame_equal(result.pairs(), expected.pairs(), check_exact=True)
    pd.testing.assert_frame_equal(result.variables, expected.variables)
    matrices = (each.stored.frame("matrix/qvalue.parquet") for each in (result, expected))
    pd.testing.assert_frame_equal(*matrices)


def stop_at(monkeypatch, stage, *arguments, **options):
    begin = Progress.stage
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Progress, "stage", lambda *a: 1 / 0 if a[1] == stage else begin(*a))
        screened(*arguments, **options)


@pytest.mark.parametrize("options", [{}, QUICK | {"top_k": 2}])
def test_a_store_that_fails_one_request_in_twenty_gives_the_local_rows(table, monkeypatch, options):
    given, out, dice = upload(table), new_url(), random.Random(0)

    def fail(*_):
        if dice.random() < 1 / 20:
            raise ConnectionResetError

    monkeypatch.setattr(Bucket, "before", fail)
    assert_same(screened(given, out=out, **options), screened(table, **options))
    assert not [name for name in contents(out) if name.startswith(".")]
    assert b"Testing pairs" in contents(out)["hsicscreen.log"]


def test_a_resumed_run_fetches_each_block_once_and_asks_about_none(table, monkeypatch):
    out = new_url()
    stop_at(monkeypatch, "Testing pairs", table, out=out, **QUICK)
    with pytest.raises(InputError, match="not finished"):
        hsicscreen.load(out)
    Bucket.requests.clear()
    assert_same(screened(table, out=out, workers=3, **QUICK), screened(table, **QUICK))
    blocks = {request: n for request, n in Bucket.requests.items() if "/block-" in request[1]}
    assert Counter(name for name, _ in blocks if name != "rm") == {"get_file": 4}
    assert set(blocks.values()) == {1}


def test_a_cache_that_holds_nothing_gives_the_same_rows(table):
    assert_same(screened(upload(table), out=new_url(), cache=1, **QUICK), screened(table, **QUICK))
    assert max(n for (_, path), n in Bucket.requests.items() if "/block-" in path) > 1


def test_a_dask_frame_goes_in_and_comes_out_of_a_store(table):
    frame = dask.dataframe.from_pandas(pd.read_parquet(table), npartitions=2)
    pairs = screened(frame, out=new_url(), **QUICK).to_dask().compute().reset_index(drop=True)
    pd.testing.assert_frame_equal(pairs, screened(table, **QUICK).pairs(), check_dtype=False)


def test_a_run_leaves_no_copy_of_the_data(table):
    screened(upload(table), out=new_url(), **QUICK)
    assert not list(cache.new_path().parent.iterdir())


def test_a_damaged_value_fails_the_run_and_is_made_again(table, monkeypatch):
    out = new_url()
    stop_at(monkeypatch, "Testing pairs", table, out=out, **QUICK)
    name, block = next(file for file in contents(out).items() if "/block-" in file[0])
    Bucket().pipe_file(f"{out}/{name}", block[:-99] + bytes(reversed(block[-99:])) + b"?")
    with pytest.raises(RunError, match="was damaged"):
        screened(table, out=out, **QUICK)
    assert_same(screened(table, out=out, **QUICK), screened(table, **QUICK))


def test_an_input_that_changes_in_its_store_while_it_is_read_is_refused(table, monkeypatch):
    given, begin = upload(table), Progress.stage

    def replace_and_begin(*arguments):
        Bucket().pipe_file(given, write_table(table, 50, 12).read_bytes())
        return begin(*arguments)

    monkeypatch.setattr(Progress, "stage", replace_and_begin)
    with pytest.raises(InputError, match="changed while it was read"):
        screened(given, out=(out := new_url()))
    assert not contents(out)


def test_an_open_result_never_reads_the_screen_that_replaced_it(table):
    first = screened(table, out=(out := new_url()), **QUICK)
    second = screened(table, out=out, seed=1, overwrite=True, **QUICK)
    for read in (first.pairs, lambda: first.variables):
        with pytest.raises(InputError, match="has been replaced"):
            read()
    assert_same(second, screened(table, seed=1, **QUICK))


def test_a_screen_opens_after_a_copy_to_or_from_a_store(table, tmp_path):
    local = screened(table, out=tmp_path / "local" / "out", **QUICK)
    assert_same(hsicscreen.load(upload(local.directory)), local)
    for name, held in contents(str(screened(table, out=new_url(), **QUICK).directory)).items():
        (file := tmp_path / "copy" / name).parent.mkdir(exist_ok=True, parents=True)
        file.write_bytes(held)
    assert_same(hsicscreen.load(f"file://{tmp_path}/copy"), local)


def test_every_command_takes_urls_and_none_shows_a_credential(table, monkeypatch):
    def check_key(_request, _path, options):
        if options.get("key") != SECRETS[2]:
            raise PermissionError("no key")

    def signed(url):
        return url.replace("://", f"://me:{SECRETS[0]}@") + f"?signature={SECRETS[1]}"

    def command(*words, code=0):
        words = [signed(word) if "://" in word else word for word in words]
        outcome = CliRunner().invoke(main, [*words, "--storage-options", f"key={SECRETS[2]}"])
        assert outcome.exit_code == code, outcome.output
        shown.append(outcome.output)
        return outcome.output

    def fail_with_secrets(_request, path, _options):
        if "/rows-" in path:
            raise OSError(f"{signed('https://host/x')} refused {' and '.join(SECRETS)}")

    given, out, shown = upload(table), new_url(), []
    monkeypatch.setenv("SOME_SECRET", SECRETS[3])
    monkeypatch.setattr(Bucket, "before", fail_with_secrets)
    assert "refused ***" in command("run", given, "-o", out, code=1)
    assert command("status", out, code=1).startswith("failed")
    shown += map(repr, contents(out).values())
    monkeypatch.setattr(Bucket, "before", check_key)
    assert "66" in command("plan", given)
    assert out in command("run", given, "-o", out)
    assert command("status", out).startswith("complete")
    assert "Give the original" not in command("top", out)
    command("report", out)
    command("export", out, "-o", f"{out}/edges.csv")
    assert "exists" in command("export", out, "-o", f"{out}/edges.csv", code=2)
    assert "No such file" in command("run", f"{given}.gz", "-o", out, code=2)
    assert "does not hold a screen" in command("top", f"{out}/none", code=2)
    files = contents(out)
    assert b"v0" in files["edges.csv"] and b"v0" in files["report.html"]
    everything = " ".join([*shown, *map(repr, files.values())])
    assert not [secret for secret in SECRETS if secret in everything]


def test_a_manifest_in_a_store_cannot_send_a_reader_to_another_kind_of_store(table):
    out = str(screened(given := upload(table), out=new_url()).directory)
    manifest = contents(out)["manifest.json"].replace(given.encode(), b"memory://elsewhere/t.csv")
    Bucket().pipe_file(f"{out}/manifest.json", manifest)
    with pytest.raises(InputError, match="another kind of store"):
        hsicscreen.load(out).plot.pair("v0", "v1")


@pytest.mark.parametrize(
    "settings",
    [{"against": "/a"}, {"include": "@/a"}, {"samples_layout": {"keep_samples": "@memory://a"}}],
)
def test_a_manifest_cannot_name_a_file_among_its_settings(settings):
    plain = Manifest(format="hsicscreen", settings={}, estimator="", seed=0, inputs={}, versions={})
    forged = plain.model_copy(update={"settings": settings, "state": "complete"})
    Bucket().pipe_file(f"{(out := new_url())}/manifest.json", forged.as_json().encode())
    with pytest.raises(InputError, match="does not hold a screen"):
        hsicscreen.load(out)
