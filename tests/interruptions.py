"""Screens in a process of their own, to interrupt. The benchmarks use these too."""

import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pandas as pd
import psutil


def write_table(path, n_samples, n_variables):
    """Normal and skewed columns, every tenth a noisy square of the one before."""
    values = np.random.default_rng(0).normal(size=(n_samples, n_variables))
    values[:, 1::10] += values[:, :-1:10] ** 2
    values[:, 2::7] = np.exp(values[:, 2::7])
    pd.DataFrame(values).add_prefix("v").to_parquet(path)
    return path


@contextmanager
def running(table, out, *options, until):
    """Yield the process of `hsicscreen run` once it has said a line that starts with `until`."""
    command = [sys.executable, "-m", "hsicscreen", "run", table, "-o", out, *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = []
            for line in process.stderr if until else ():
                said.append(line)
                if line.startswith(until):
                    break
            assert not until or said[-1].startswith(until), "".join(said)
            yield process
        finally:
            process.kill()


def kill_a_worker(process):
    """Dask's workers are the processes that `multiprocessing` has spawned."""
    family = psutil.Process(process.pid).children(recursive=True)
    next(member for member in family if "--multiprocessing-fork" in member.cmdline()).kill()


def assert_same_results(folder, expected):
    """Exactly the same rows in the same order, and nothing left over."""
    files, expected_files = (
        sorted(path.relative_to(root) for path in root.rglob("*")) for root in (folder, expected)
    )
    assert files == expected_files
    for file in files:
        if file.suffix == ".parquet":
            pd.testing.assert_frame_equal(
                pd.read_parquet(folder / file), pd.read_parquet(expected / file), check_exact=True
            )
