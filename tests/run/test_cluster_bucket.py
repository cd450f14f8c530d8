"""The quick form of benchmarks/bucket.py."""

import threading
from pathlib import Path

import pytest

from building import screened
from interruptions import write_table

pytest.importorskip("s3fs")
cloud = pytest.importorskip("cloud", reason="it needs moto")

EXAMPLE = Path(__file__).parents[2] / "configs" / "cloud.toml"


def test_workers_that_share_no_folder_screen_from_a_bucket_to_a_bucket(tmp_path, monkeypatch):
    """The driver is killed and then a worker, and one request in twenty fails."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    table, is_midway = write_table(tmp_path / "table.parquet", 30, 1700), threading.Event()
    with cloud.Cloud(tmp_path, boto_attempts=1) as sky:  # Its pauses last seconds.
        _, worker, _ = sky.start_scheduler(), *map(sky.start_worker, ["first", "second"])
        screened(table, out=tmp_path / "local", max_q=0.05)
        sky.s3.put_object(Bucket="lab", Key="table", Body=table.read_bytes())
        sky.failing_share = 1 / 20
        sky.watch = lambda _key, _method, path: "/pool-" in path and is_midway.set()
        with sky.running("table", "out", "--config", EXAMPLE):
            assert is_midway.wait(120)
        sky.requests.clear()
        sky.watch = lambda key, _method, path: key == "first" and ".kept" in path and worker.kill()
        with sky.running("table", "out", "--config", EXAMPLE) as driver:
            _, said = driver.communicate()
        assert driver.returncode == 0, said
        assert worker.poll() and sky.n_failed
        assert max(sky.fetches("/block-")) == 1
        cloud.assert_same_rows(found := sky.download("out"), tmp_path / "local")
    assert cloud.SECRET not in said + (found / "manifest.json").read_text()
