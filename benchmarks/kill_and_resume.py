"""Kill a screen at 20 seeded moments, resume each, and compare with an unbroken screen.

    python benchmarks/kill_and_resume.py [options of `hsicscreen run`]

Each moment is a random time within a stage, and the stages take turns. A last screen loses a
worker process instead.
"""

import json
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from hsicscreen.store.status import read_status
from interruptions import assert_same_results, kill_a_worker, running, write_table

KILLS = 20
SAMPLES, VARIABLES = 150, 1900


def finish(table: Path, out: Path, *options: str) -> None:
    with running(table, out, *options, until=None) as process:
        _, said = process.communicate()
        assert process.returncode == 0, said


def main(directory: Path, options: list[str]) -> None:
    table = write_table(directory / "table.parquet", SAMPLES, VARIABLES)
    unbroken, out = directory / "unbroken", directory / "out"
    finish(table, unbroken, *options)
    stages = list(json.loads((unbroken / "manifest.json").read_text())["timings"].items())

    rng = random.Random(0)
    for kill in range(KILLS):
        stage, seconds = stages[kill % len(stages)]
        delay, workers = rng.uniform(0, seconds), rng.choice("123")
        with running(table, out, *options, until=stage):
            time.sleep(delay)
        state = read_status(out).state if (out / "manifest.json").exists() else "not begun"
        if (out / "pairs").exists():
            assert_same_results(out / "pairs", unbroken / "pairs")
        finish(table, out, *options, "--workers", workers)
        assert_same_results(out, unbroken)
        shutil.rmtree(out)
        print(f"{delay:5.2f} s into {stage!r} ({state}), resumed on {workers}: same rows")

    with running(table, out, *options, "--processes", until="Testing pairs") as process:
        kill_a_worker(process)
        _, said = process.communicate()
        assert process.returncode == 0, said
    assert_same_results(out, unbroken)
    print("A worker process killed: same rows")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), sys.argv[1:])
