"""What a worker offers to runs, in CPUs and GPUs, and how that is divided into slots."""

import os
import re
import subprocess
from collections.abc import Collection, Iterator
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from cluster_tune.execution.slurm.commands import node_name
from cluster_tune.job import Target

# Each lists the devices that a process may use, for one maker's drivers.
_GPU_VARIABLES = [f"{maker}_VISIBLE_DEVICES" for maker in ("CUDA", "ROCR", "HIP")]
_GPU_VARIABLES += ["ZE_AFFINITY_MASK", "GPU_DEVICE_ORDINAL"]
Device = tuple[tuple[str, str], ...]  # one GPU: its name in each of those variables


class Berth(NamedTuple):
    """What one slot has to itself on its machine."""

    number: int
    devices: tuple[Device, ...] = ()

    @property
    def environment(self) -> dict[str, str]:
        columns = zip(*self.devices, strict=True)
        return {column[0][0]: ",".join(name for _, name in column) for column in columns}


class Offer(NamedTuple):
    """What a worker says of itself."""

    host: str
    job: str | None  # SLURM's
    threads: int
    cores: int
    devices: list[Device]
    view: str = ""  # workers of one job with the same view mean the same GPU by the same name

    @classmethod
    def here(cls, threads: int, search: bool) -> "Offer":
        """This process's. With `search`, NVIDIA's driver is asked for the GPUs too.

        Under cgroups, each task or container numbers its own GPUs from 0.
        """
        variables = os.environ
        listing = subprocess.getoutput("nvidia-smi -L") if search else ""
        bound = variables.keys() & {"SLURM_GPUS_PER_TASK", "SLURM_GPU_BIND", "SLURM_TRES_BIND"}
        task = [variables.get(f"SLURM_{name}") for name in ("STEP_ID", "PROCID") if bound]
        view = repr((variables.get("SLURM_STEP_GPUS"), task, listing))
        job = variables.get("SLURM_JOB_ID")
        return cls(node_name(), job, threads, physical_cores(), devices(listing), view)

    def capacity(self, target: Target, whole_cores: bool) -> tuple[int, str]:
        """The runs that fit, and what to say if they leave CPUs idle or share GPUs.

        With `whole_cores`, timed runs get physical cores, as hardware threads slow each other down.
        """
        cpus = min(self.threads, self.cores) if target.timed and whole_cores else self.threads
        fits, gpus = max(1, cpus // target.cpus), len(self.devices)
        if target.gpus and gpus // target.gpus < fits:
            return gpus // target.gpus, f"a run takes {target.gpus} of its {gpus} GPUs"
        if cpus < self.threads:
            return fits, f"timed runs get physical cores, and its {self.threads} CPUs are on {cpus}"
        if cpus % target.cpus:
            return fits, f"a run takes {target.cpus} of its {cpus} CPUs"
        if gpus > 1 and self.job and not target.gpus:
            return fits, f"all runs see its {gpus} GPUs; gpus = 1 under [target] gives each its own"
        return fits, ""

    def berths(self, gpus: int, given: Collection[tuple["Offer", Berth]]) -> Iterator[Berth]:
        """Slot numbers and GPUs that no other worker on the same machine has been given."""
        near = [(other, berth) for other, berth in given if other.host == self.host]
        numbers = {berth.number for _, berth in near}
        alike = [berth for other, berth in near if (other.job, other.view) == (self.job, self.view)]
        taken = {device for berth in alike for device in berth.devices}
        devices = (device for device in self.devices if device not in taken)
        for number in (n for n in count() if n not in numbers):
            if len(own := tuple(islice(devices, gpus))) < gpus:
                return
            yield Berth(number, own)


def usable_cpus() -> int:
    """What SLURM gave this step on this node, else what affinity and cgroup quota leave."""
    from dask.system import cpu_count

    return int(os.environ.get("SLURM_CPUS_ON_NODE") or cpu_count())


def physical_cores() -> int:
    cpus = os.sched_getaffinity(0)
    files = [Path(f"/sys/devices/system/cpu/cpu{n}/topology/thread_siblings_list") for n in cpus]
    return len({file.read_text() if file.exists() else file for file in files})


def devices(listing: str) -> list[Device]:
    """The GPUs that the environment names, or else, outside SLURM, those that nvidia-smi lists."""
    named = {name: os.environ[name] for name in _GPU_VARIABLES if name in os.environ}
    # On AMD's GPUs these number only the devices that ROCR's list leaves, so it has to stay whole.
    if named.keys() & {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}:
        named.pop("ROCR_VISIBLE_DEVICES", None)
    if not named and "SLURM_JOB_ID" not in os.environ:
        named[_GPU_VARIABLES[0]] = ",".join(re.findall(r"^GPU (\d+):", listing, re.M))
    lists = (
        [(name, device) for device in text.replace(",", " ").split()]
        for name, text in named.items()
        if text not in ("", "-1", "NoDevFiles")
    )
    return list(zip(*lists, strict=False))
