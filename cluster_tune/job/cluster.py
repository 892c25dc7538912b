"""Where the runs of a job happen."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Queue:
    """Workers as separate SLURM jobs."""

    jobs: int = 1
    cpus: int = 1  # of each job
    # sbatch options without their dashes, such as {"partition": "short", "exclusive": True}.
    directives: Mapping[str, str | int | bool] = field(default_factory=dict)
    prologue: tuple[str, ...] = ()  # lines of the job script, such as "module load gcc"


@dataclass(frozen=True)
class Cluster:
    """Where runs happen. None of it can change an answer."""

    workers: int | None = None  # runs at once
    scheduler: str | None = None
    interface: str | None = None
    dashboard: str | None = None  # an address to serve it on
    queue: Queue | None = None
