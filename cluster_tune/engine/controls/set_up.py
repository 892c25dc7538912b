"""Tells a broken set-up from bad calibrations, while no run has worked yet."""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import cycle, islice

from cluster_tune.engine.controls.baseline import crashed, node_of
from cluster_tune.engine.controls.gate import Arrival, Check, Errand, Errands, Until
from cluster_tune.engine.controls.session import WorkerSession
from cluster_tune.errors import Broken
from cluster_tune.job import Job
from cluster_tune.runs import Result, Run
from cluster_tune.space import Random
from cluster_tune.tuners.protocol import Problem

_RANDOM_RUNS = 10
_CRASHES = 30  # after so many, the question is asked even if the tuner has more runs to give


def first_runs(job: Job) -> list[Run]:
    """The default, the starting calibrations and ten random ones."""
    rng = Random(job.seed, "probes")
    spaces = islice(cycle(entry.space or job.space for entry in job.entries), _RANDOM_RUNS)
    calibrations = [job.space.default, *job.starts, *(space.sample(rng) for space in spaces)]
    problem = Problem(job.space, tuple(i.name for i in job.train), job.target.deterministic)
    pairs = cycle(problem.pairs(len(calibrations), rng))
    return list(dict.fromkeys(Run(calibration, *next(pairs)) for calibration in calibrations))


class SetUpCheck:
    """Crashes are held until some run shows that the target can work. If none does, it raises."""

    def __init__(
        self, session: WorkerSession, held: Collection[Run], release: Callable[[Arrival], None]
    ) -> None:
        self._session, self._gate, self._held, self._release = session, session.gate, held, release
        self.answered: set[str] = set()  # nodes on which some run did not crash
        self._searches = 0  # under way
        self._crashes: dict[Run, Result] = {}

    def await_a_sign(self, node: str) -> Check[None]:
        """Return once there is a success to compare with, or `node`'s failures must stand."""
        gate = self._gate

        def sign() -> bool:
            return bool(self._session.baseline.anchors) or node in self.answered

        def stuck() -> bool:
            waiting = bool(gate.needed) and all(run in self._held for run in gate.needed)
            return not self._searches and (waiting or len(self._held) >= _CRASHES)

        yield Until(math.inf, lambda: sign() or stuck())
        if sign():
            return
        default, *others = first_runs(self._session.job)
        # Quick crashes must not outrun a slow success.
        early = {t for t, f in gate.flights.items() if any(run in gate.needed for run in f.runs)}
        for batch in ([Errand(default, name) for name in gate.nodes], [*map(Errand, others)]):
            errands = iter(batch)
            for _ in range(min(max(1, gate.slots), len(batch))):
                self._searches += 1
                gate.start(self._search(errands, sign))
            yield Until(math.inf, lambda: sign() or not self._searches)
        yield Until(math.inf, lambda: sign() or early.isdisjoint(gate.flights))
        if not self.answered and self._crashes:
            run = default if default in self._crashes else next(iter(self._crashes))
            result = self._crashes[run]
            raise Broken(
                "The default and ten random calibrations all crashed, so the set-up looks broken. "
                "None of these crashes was kept.\n"
                f"Command: {self._session.command(run)}\nResult:  {result.stderr or result.status}"
            )

    def _search(self, errands: Iterator[Errand], found: Callable[[], bool]) -> Check[None]:
        while not found() and (errand := next(errands, None)):
            node = errand.node
            (result,) = yield Errands([errand], "the set-up")
            while result is None and node is None:
                (result,) = yield Errands([errand], "the set-up")
            if result and crashed(result):
                self._crashes[errand.run] = result
            elif result:
                node = node_of(result)
                self.answered.add(node)
                if result.status == "ok":
                    self._release(Arrival(errand.run, result, node, 0, 0, 0))
        self._searches -= 1
