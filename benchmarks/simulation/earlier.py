"""Earlier work for a warm start, from a tuning that has no folder."""

from collections.abc import Container, Iterable, Mapping

from cluster_tune.engine.past import Source, earlier, named_values
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Calibration


def source_of(
    job: Job,
    results: Mapping[Run, Result],
    answers: Iterable[Calibration] = (),
    same: Container[str] = (),
) -> Source:
    """From runs made under `job`. On the instances in `same`, nothing has changed since."""
    values = named_values(job.space)
    runs = [earlier(run, r, run.instance in same, values) for run, r in results.items()]
    return Source(runs, [job.space.named(answer) for answer in answers], job.maximise)
