"""Tells a broken set-up from bad calibrations, while no run has worked yet."""

from collections.abc import Callable
from itertools import cycle, islice

from cluster_tune.engine.guard.gate import Arrival, Check, Errand, Errands, Until
from cluster_tune.engine.guard.repeats import crashed
from cluster_tune.engine.guard.session import Session
from cluster_tune.errors import Broken
from cluster_tune.job import Job
from cluster_tune.runs import Run
from cluster_tune.space import Random
from cluster_tune.tuners.protocol import Problem

_RANDOM_RUNS = 10


def first_runs(job: Job) -> list[Run]:
    """The default, the starting calibrations and ten random ones."""
    rng = Random(job.seed, "probes")
    own = [entry.space or job.space for entry in job.entries] or [job.space]
    drawn = (space.sample(rng) for space in islice(cycle(own), _RANDOM_RUNS))
    calibrations = [job.space.default, *job.starts, *drawn]
    problem = Problem(job.space, tuple(i.name for i in job.train), job.target.deterministic)
    pairs = cycle(problem.pairs(len(calibrations), rng))
    return list(dict.fromkeys(Run(calibration, *next(pairs)) for calibration in calibrations))


def try_the_set_up(session: Session, admit: Callable[[Arrival], None]) -> Check[None]:
    """Make the first runs until one does not crash, which is admitted. Raises Broken if all do."""
    gate, runs, crashes = session.gate, first_runs(session.job), list[Arrival]()
    # Quick crashes must not outrun a slow success.
    early = {t for t, f in gate.flights.items() if any(run in gate.needed for run in f.runs)}
    errands, others = [Errand(runs[0], node) for node in gate.open_nodes], map(Errand, runs[1:])
    while errands and not session.record.answered:
        for arrival in filter(None, (yield Errands(errands, "the set-up", controls=False))):
            if crashed(arrival.result):
                session.log.control(arrival.run, arrival.result, "the set-up")
                crashes.append(arrival)
            else:
                admit(arrival)
        errands = list(islice(others, max(1, gate.slots)))
    yield Until(lambda: session.record.answered or early.isdisjoint(gate.flights))
    if crashes and not session.record.answered:
        run, result, *_ = crashes[0]
        raise Broken(
            "The default and ten random calibrations all crashed, so the set-up looks broken. "
            "None of these crashes was kept.\n"
            f"Command: {session.command(run)}\nResult:  {result.stderr or result.status}"
        )
