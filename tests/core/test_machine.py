import psutil
import pytest

from jaxrl_tabular.core import machine

GROUPS = {
    "version 2": (
        "0::/job/step",
        {"job/cpu.max": "50000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": "{}"},
    ),
    "version 1": (
        "4:cpu,cpuacct:/job\n3:memory:/job",
        {
            "cpu,cpuacct/job/cpu.cfs_quota_us": "50000",
            "cpu,cpuacct/job/cpu.cfs_period_us": "100000",
            "memory/memory.limit_in_bytes": "{}",
        },
    ),
}


@pytest.mark.parametrize("version", GROUPS)
def test_a_containers_limits_are_heeded(version, tmp_path, monkeypatch):
    (membership, files), limit = GROUPS[version], psutil.Process().memory_info().rss + 10**8
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(limit))
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_core_quotas", machine._core_quotas.__wrapped__)
    monkeypatch.setattr(machine, "_memory_limits", machine._memory_limits.__wrapped__)
    assert machine.cores() == 1
    assert machine.free_memory() == pytest.approx(10**8, rel=0.2)
