"""Tells a broken set-up from bad calibrations, before any crash is kept as a result."""

from collections.abc import Mapping
from itertools import cycle, islice

from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Random
from cluster_tune.tuners.protocol import Problem

RANDOM_PROBES = 10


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
        rng, space = Random(job.seed, "probes"), job.space
        probes = [space.default, *job.starts, *(space.sample(rng) for _ in range(RANDOM_PROBES))]
        problem = Problem(space, tuple(i.name for i in job.train), job.target.deterministic)
        pairs = cycle(problem.pairs(len(probes), rng))
        return list(dict.fromkeys(Run(calibration, *next(pairs)) for calibration in probes))

    @property
    def probes(self) -> list[Run]:
        """The runs that would settle the question, once a crash has raised it."""
        return [run for run in self._probes if run not in self.held] if self.held else []

    def admit(self, run: Run, result: Result) -> list[tuple[Run, Result]]:
        """The results that may be kept now."""
        if not self._passed and result.status in ("crashed", "unreadable"):
            self.held[run] = result
            if not self.probes:
                raise Broken(self._probes[0], self.held[self._probes[0]])
            return []
        released, self.held, self._passed = self.held, {}, True
        return [*released.items(), (run, result)]
