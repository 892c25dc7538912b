"""Tells a broken set-up from bad calibrations, before any crash is kept as a result."""

from collections.abc import Container, Iterable, Mapping
from itertools import cycle, islice

from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Random
from cluster_tune.tuners.protocol import Problem

RANDOM_PROBES = 10
_NEEDED_PROBES = 20


class Broken(Exception):
    """Every probe crashed. The arguments are the first probe and its result."""


class Probation:
    """Crashes are held back until some run shows that the target works here and now."""

    def __init__(self, job: Job, known: Mapping[Run, Result]) -> None:
        self.held: dict[Run, Result] = {}
        self._passed = False
        self._probes = self._once_good(job, known) or self._fresh(job)

    @staticmethod
    def _once_good(job: Job, known: Mapping[Run, Result]) -> list[Run]:
        """On a resume, the surest probes are runs that worked before."""
        good = (r for r, result in known.items() if result.status == "ok")
        return list(islice((r for r in good if r.instance in job.instances), RANDOM_PROBES))

    @staticmethod
    def _fresh(job: Job) -> list[Run]:
        rng = Random(job.seed, "probes")
        spaces = islice(cycle(entry.space or job.space for entry in job.entries), RANDOM_PROBES)
        probes = [job.space.default, *job.starts, *(space.sample(rng) for space in spaces)]
        problem = Problem(job.space, tuple(i.name for i in job.train), job.target.deterministic)
        pairs = cycle(problem.pairs(len(probes), rng))
        return list(dict.fromkeys(Run(calibration, *next(pairs)) for calibration in probes))

    def include(self, needed: Iterable[Run]) -> None:
        """The first needed runs must crash too, or quick crashes would outrun a slow success."""
        self._probes += islice(needed, _NEEDED_PROBES)

    def probes(self, needed: Container[Run]) -> list[Run]:
        """The runs that would settle the question, once a needed run's crash has raised it."""
        if not any(run in needed for run in self.held):
            return []
        if probes := [run for run in self._probes if run not in self.held]:
            return probes
        raise Broken(self._probes[0], self.held[self._probes[0]])

    def admit(self, run: Run, result: Result) -> list[tuple[Run, Result]]:
        """The results that may be kept now."""
        if not self._passed and result.status in ("crashed", "unreadable"):
            self.held[run] = result
            return []
        released, self.held, self._passed = self.held, {}, True
        return [*released.items(), (run, result)]
