import psutil
import pytest

from hsicscreen.run.cluster import allotment, local_capacity
from hsicscreen.settings import resolve

MIB = 2**20


@pytest.fixture
def many_cores(monkeypatch):
    monkeypatch.setattr(psutil.Process, "cpu_affinity", lambda _: range(64), raising=False)


@pytest.mark.parametrize("variable", ["SLURM_CPUS_PER_TASK", "NCPUS", "NSLOTS", "LSB_DJOB_NUMPROC"])
def test_a_batch_job_uses_only_its_own_cores(monkeypatch, many_cores, variable):
    monkeypatch.setenv(variable, "1")
    assert local_capacity(resolve({})).threads == 1


@pytest.mark.parametrize(
    "variables",
    [{"SLURM_MEM_PER_NODE": "200"}, {"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "2"}],
)
def test_a_slurm_job_uses_only_its_own_memory(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert local_capacity(resolve({})).memory == 200 * MIB


@pytest.mark.parametrize(
    ("membership", "limit_file"),
    [
        ("0::/job/step", "job/memory.max"),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes"),
    ],
)
def test_the_limit_of_an_enclosing_control_group_counts(
    monkeypatch, tmp_path, membership, limit_file
):
    (tmp_path / "membership").write_text(membership + "\n")
    limit = tmp_path / limit_file
    (limit.parent / "step").mkdir(parents=True)
    limit.write_text(f"{100 * MIB}\n")
    (limit.parent / "step" / limit.name).write_text("max\n")
    monkeypatch.setattr(allotment, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(allotment, "_CGROUP_ROOT", tmp_path)
    assert local_capacity(resolve({})).memory == 100 * MIB


@pytest.mark.parametrize(
    ("controller", "files", "cores"),
    [
        ("", {"cpu.max": "250000 100000"}, 3),
        ("", {"cpu.max": "max 100000"}, 64),
        ("cpu,cpuacct", {"cpu.cfs_quota_us": "50000", "cpu.cfs_period_us": "100000"}, 1),
        ("cpu,cpuacct", {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_container_uses_only_its_quota_of_cores(
    monkeypatch, tmp_path, many_cores, controller, files, cores
):
    (tmp_path / "membership").write_text(f"0:{controller}:/a/group/of/the/host\n")
    (tmp_path / controller).mkdir(exist_ok=True)
    for name, text in files.items():
        (tmp_path / controller / name).write_text(text + "\n")
    monkeypatch.setattr(allotment, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(allotment, "_CGROUP_ROOT", tmp_path)
    assert local_capacity(resolve({})).threads == cores


def test_settings_win_over_the_allotment():
    capacity = local_capacity(resolve({"workers": 3, "memory": "2GB"}))
    assert (capacity.threads, capacity.memory) == (3, 2 * 10**9)


def test_little_memory_starts_fewer_processes():
    capacity = local_capacity(resolve({"workers": 64, "memory": "3GB", "processes": True}))
    assert capacity.processes * allotment.PROCESS_BYTES <= 1.5 * 10**9
    assert capacity.threads > 1
