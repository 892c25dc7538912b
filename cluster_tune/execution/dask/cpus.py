"""How many runs fit on the CPUs that this process may use."""

import os
from pathlib import Path


def usable_cpus() -> int:
    """What SLURM gave this job on this node, else what affinity and cgroup quota leave."""
    from dask.system import cpu_count

    return int(os.environ.get("SLURM_CPUS_ON_NODE") or cpu_count())


def capacity(cpus: int, cpus_per_run: int, timed: bool) -> int:
    """Timed runs get a physical core each, since hardware threads slow each other down."""
    if timed:
        cpus = min(cpus, _physical_cores())
    return max(1, cpus // cpus_per_run)


def _physical_cores() -> int:
    cpus = os.sched_getaffinity(0)
    files = [Path(f"/sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list") for n in cpus]
    return len({file.read_text() if file.exists() else file for file in files})
