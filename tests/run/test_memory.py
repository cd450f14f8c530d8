"""Each stage's projection, against the most that it allocates."""

import subprocess
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import hsicscreen
from building import screened
from hsicscreen.run import budget, factoring, memory, screen
from hsicscreen.run.cluster import PROCESS_BYTES
from hsicscreen.run.stages import dearest_stage, stages_of
from hsicscreen.store import scratch

#: In place of the allowance for all that is small, so that it hides no missing term.
WORKSPACE = 20 * 10**6


def normal(n, variables):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(n, variables))).add_prefix("v")


def cauchy(n):
    values = np.random.default_rng(0).standard_cauchy((n, 4))
    return pd.DataFrame(values).add_prefix("v").assign(batch=np.arange(n) % 4)


def categories(n, levels):
    codes = np.random.default_rng(1).integers(levels, size=n)
    table = normal(n, 2).add(codes / levels, axis=0)
    return table.assign(kind=pd.Categorical(codes.astype(str)), batch=np.arange(n) % 4)


@pytest.mark.parametrize("kernel", ["multiscale", "gaussian"])
@pytest.mark.parametrize(
    ("table", "options"),
    [
        (lambda: normal(40, 1000), {}),
        (lambda: normal(40, 800), {"top_k": 300}),
        (lambda: normal(40, 1400), {"target": [f"v{k}" for k in range(700, 1400)]}),
        (lambda: cauchy(15_000), {"strata": "batch"}),
        (lambda: categories(15_000, 150), {"strata": "batch"}),
        (lambda: normal(2000, 3), {"null": "bootstrap", "early_stop": False, "resamples": 3000}),
    ],
    ids=["wide", "top-k", "two sides", "cauchy", "categories", "bootstrap"],
)
def test_no_stage_allocates_more_than_its_projection(monkeypatch, table, options, kernel):
    peaks, foreseen, options = {}, [], options | {"kernel": kernel}

    def measured(stage):
        def run(job, runner):
            tracemalloc.start()
            try:
                stage.run(job, runner)
                peaks[stage.title] = tracemalloc.get_traced_memory()[1], runner.task_bytes
            finally:
                tracemalloc.stop()

        return replace(stage, run=run)

    def measured_stages(job):
        foreseen.append(sum(dearest_stage(job)[1].values()) + sum(memory.driver(job).values()))
        return list(map(measured, stages_of(job)))

    small = options | {"target": options.get("target", [])[-1:]}
    screened(table().iloc[:200, -6:], **small)  # Compiling is no part of a stage.
    monkeypatch.setattr(screen, "stages_of", measured_stages)
    monkeypatch.setattr(scratch, "_WORTH_MAPPING", np.inf)  # Mappings are not traced.
    monkeypatch.setattr(memory, "_WORKSPACE", WORKSPACE)
    monkeypatch.setattr(budget, "_LEAST_BLOCKS", 1)
    screened(table(), workers=1, **options)
    assert len(peaks) == (6 if "null" in options else 9)
    assert {title: found for title, found in peaks.items() if found[0] > found[1]} == {}
    highest = max(peak for peak, _ in peaks.values())
    assert highest <= foreseen[0] <= 3 * highest


READING = """
import pathlib, sys
from hsicscreen.run.reading import Scratch, read_tables
from hsicscreen.settings import resolve
path = pathlib.Path(sys.argv[1])
read_tables(path, resolve({}), Scratch(path.parent))
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the process's peak from /proc")
def test_a_process_that_reads_stays_within_its_projection(tmp_path):
    normal(200_000, 12).round(3).to_parquet(path := tmp_path / "table.parquet")
    peak = 1024 * int(subprocess.check_output([sys.executable, "-c", READING, path]))
    assert peak < PROCESS_BYTES + sum(memory.reading(path.stat().st_size).values()) < 2 * peak


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (lambda: cauchy(100_000), {"strata": "batch"}, "Factoring .* one variable's factors"),
        (lambda: categories(300_000, 128), {"strata": "batch"}, "Factoring"),
        (lambda: normal(20, 10_000), {"top_k": 5000}, "--top-k"),
        (lambda: normal(2000, 2000), {"memory": "400MB"}, "Reading"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_before_any_work(
    tmp_path, monkeypatch, table, options, cause
):
    monkeypatch.setattr(factoring, "make_block", None)
    with pytest.raises(hsicscreen.InputError, match=f"Raise --memory.*{cause}"):
        screened(table(), out=tmp_path / "out", **{"memory": "1GB"} | options)
    assert not (tmp_path / "out").exists()


def test_a_plan_that_cannot_fit_is_refused_before_its_trial(monkeypatch):
    monkeypatch.setattr(factoring, "make_block", None)
    with pytest.raises(hsicscreen.InputError, match="Factoring"):
        hsicscreen.plan(cauchy(100_000), strata="batch", memory="1GB")
