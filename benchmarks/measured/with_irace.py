"""irace with adaptive capping, on any problem whose cost is a running time."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.peers.outside import ask
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration


def irace(job: Job, perform: Callable[[Run], Result], rscript: str) -> tuple[Calibration, float]:
    """Its answer, and the target seconds that it spent. Raises RuntimeError if it refuses."""
    cutoff, spent = job.target.cutoff, 0.0

    def time(calibration: Any, instance: str, given: Any) -> str:
        nonlocal spent
        seed, bound = given
        result = perform(Run(calibration, instance, seed, bound if bound < cutoff else None))
        spent += result.target_seconds
        return f"{max(bound if result.cost is None else result.cost, 1e-4):f}"

    settings = (job.budget.seconds, cutoff, job.seed, int(job.target.deterministic))
    command = [rscript, Path(__file__).with_suffix(".R"), *settings]
    (answer,), _ = ask(job.space, [i.name for i in job.train], time, command, sys.maxsize)
    return answer, spent
