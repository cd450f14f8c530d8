"""What run.sh does once Slurm is up: the examples of configs/, cut down to two cores."""

import re
import subprocess
import time
from pathlib import Path

import psutil

from interruptions import assert_same_results, running, write_table
from toy_tasks import wait_until

CONFIGS = Path(__file__).parents[2] / "configs"
SAMPLES, VARIABLES = 500, 12_000


def queue(*options):
    command = ["squeue", "--noheader", "--format=%i", *options]
    return subprocess.check_output(command, text=True).split()


def screen_in_one_job(table, out):
    small = ["--cpus-per-task=2", "--mem=2G"]
    script = [CONFIGS / "screen.sbatch", table, "-o", out, "--max-q", "0.05"]
    subprocess.run(["sbatch", "--wait", *small, *script], check=True)
    print("The sbatch script finished a screen")


def screen_losing_a_job(table, out):
    config = (CONFIGS / "slurm.toml").read_text()
    config = re.sub(
        r"(?m)^cores = \d+", "cores = 1", re.sub(r"(?m)^jobs = \d+", "jobs = 2", config)
    )
    Path("slurm.toml").write_text(config + 'host = "127.0.0.1"\n')

    with running(table, out, "--config", "slurm.toml", until="Testing pairs") as process:
        first = wait_until(lambda: queue("--states=running")[1:] and queue())
        listening = [c for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN]
        assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
        subprocess.run(["scancel", first[0]], check=True)
        start = time.monotonic()
        [new] = wait_until(lambda: set(queue("--states=running")) - set(first))
        print(f"Job {first[0]} cancelled; job {new} ran {time.monotonic() - start:.0f} s later")
        _, said = process.communicate()
        assert process.returncode == 0, said
    assert "Registered to: tls://127.0.0.1" in " ".join(
        Path(f"job-logs/hsicscreen-{new}.err").read_text().split()
    )
    wait_until(lambda: not queue())


def screen_with_held_jobs(table, out):
    Path("held.toml").write_text(Path("slurm.toml").read_text() + 'directives = ["--hold"]\n')
    with running(table, out, "--config", "held.toml", until=None) as process:
        _, said = process.communicate()
    assert process.returncode == 1 and "JobHeldUser" in said, said
    wait_until(lambda: not queue())
    print("Held jobs were reported, and cancelled")


if __name__ == "__main__":
    table = write_table(Path("table.parquet"), SAMPLES, VARIABLES)
    screen_in_one_job(table, Path("one job"))
    screen_losing_a_job(table, Path("many jobs"))
    assert_same_results(Path("many jobs"), Path("one job"))
    print("Both gave the same rows, and no job is left")
    screen_with_held_jobs(table, Path("held jobs"))
