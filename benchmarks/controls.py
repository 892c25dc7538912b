"""False alarms, and what control runs cost, in healthy simulated tunings.

    python benchmarks/controls.py [TUNINGS_FOR_EACH_TARGET]

One tuning in five is interrupted, so that the checks on carrying on are included. A false alarm
is any error, pause or notice; withdrawals are counted apart. The cost is the controls' share of
the time that all runs took. The delay is how much longer a tuning took than without controls.
"""

import random
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from cluster_tune.engine import MemoryLog, simulate_on
from cluster_tune.errors import ClusterTuneError
from cluster_tune.execution.simulated import SimulatedExecutor
from cluster_tune.job import Budget, Entry, Function, Instance, Job, Target
from cluster_tune.runs import Result, Run
from cluster_tune.space import Parameter, Space

SPACE = Space([Parameter(name, "real", low=0, high=1, default=0.5) for name in "wxyz"])
BUDGETS = (50, 300, 1000)
MACHINES = ({"a": 1}, {"a": 8}, {"a": 8, "b": 8, "c": 8})
TUNERS = ("clois", "evoca", "focused-ils")
MINUTE = 60.0
CUTOFF = 10 * MINUTE

Perform = Callable[[Run, random.Random], Result]


def exact(run: Run, luck: random.Random) -> Result:
    """The cost depends on the run alone. The time is minutes, and varies by 10% on a repeat."""
    own = random.Random(repr(run[:3]))
    cost = 1 + sum((value - 0.3) ** 2 for value in run.calibration) + own.gauss(0, 0.05)
    hardness = random.Random(run.instance).lognormvariate(0, 0.7)
    seconds = MINUTE * cost * hardness * own.lognormvariate(0, 0.5) * luck.lognormvariate(0, 0.1)
    return Result(cost, "ok", seconds, seconds, seconds)


def noisy(run: Run, luck: random.Random) -> Result:
    result = exact(run, luck)
    return replace(result, cost=result.cost + luck.gauss(0, 0.1))


def whole_numbers(run: Run, luck: random.Random) -> Result:
    """Few distinct costs, and a repeat gives the same one four times in five."""
    result = exact(run, luck)
    return replace(result, cost=round(10 * result.cost) + (luck.random() < 0.1))


def timed(run: Run, luck: random.Random) -> Result:
    seconds = exact(run, luck).wall_seconds
    if seconds >= CUTOFF:
        return Result(None, "timeout", CUTOFF, CUTOFF, CUTOFF)
    return Result(seconds, "ok", seconds, seconds, seconds)


def crashing(run: Run, luck: random.Random) -> Result:
    """Three calibrations in ten crash: some at once, and some in the middle of the run."""
    result, (w, x, *_) = exact(run, luck), run.calibration
    if w > 0.8:
        return Result(None, "crashed", 0.05, stderr="exit code 2")
    return (
        Result(None, "crashed", result.wall_seconds / 2, stderr="signal 11") if x < 0.12 else result
    )


def crashing_at_random(run: Run, luck: random.Random) -> Result:
    """Noisy, and half of the calibrations crash in one run of five."""
    result = noisy(run, luck)
    if run.calibration[0] > 0.5 and luck.random() < 0.2:
        return Result(None, "crashed", result.wall_seconds * luck.random(), stderr="signal 11")
    return result


TARGETS: tuple[Perform, ...] = (exact, noisy, whole_numbers, timed, crashing, crashing_at_random)


class WatchedLog(MemoryLog):
    withdrawals = 0

    def withdraw(self, runs: Sequence[Run], why: str) -> None:
        self.withdrawals += 1
        super().withdraw(runs, why)


class Outcome(NamedTuple):
    alarms: list[str]
    withdrawals: int
    run_seconds: float
    control_seconds: float
    clock: float


def tune(perform: Perform, number: int, controls: bool) -> Outcome:
    budget, nodes = BUDGETS[number % 3], MACHINES[number // 3 % 3]
    tuner = TUNERS[number // 9 % 3]
    program = Function("unused:unused", cost="cpu-time" if perform is timed else "returned")
    target = Target(program, ".", cutoff=CUTOFF if perform is timed else None)
    instances = tuple(Instance(str(i), str(i)) for i in range(10))
    job = Job(
        "healthy", target, SPACE, instances, Budget(budget), (Entry(tuner, tuner),), seed=number
    )
    job = replace(job, look_ahead=budget < max(BUDGETS))  # it would take most of the CPU time
    log, alarms, clock, made = WatchedLog(), [], 0.0, Counter()

    def make(run: Run) -> Result:
        """A run's first result is the same with and without controls."""
        made[run] += 1
        return perform(run, random.Random(repr((run, made[run]))))

    for stop in (budget // 2, None) if number % 5 == 0 else (None,):
        executor = SimulatedExecutor(make, nodes)
        try:
            done = simulate_on(
                job, executor, log, controls, lambda n=stop: bool(n) and len(log.results) >= n
            )
            alarms += [*done.said, *filter(None, [done.paused])]
        except ClusterTuneError as error:
            alarms.append(str(error))
        clock += executor.now
    runs = sum(result.wall_seconds for result in log.results.values())
    checks = sum(result.wall_seconds for _, result, _ in log.controls)
    return Outcome(alarms, log.withdrawals, runs, checks, clock)


def share(outcomes: Sequence[Outcome]) -> str:
    shares = [o.control_seconds / (o.control_seconds + o.run_seconds) for o in outcomes]
    return f"{statistics.fmean(shares):.1%}"


def main(each: int) -> None:
    print(
        "| Target | False alarms | Withdrew |",
        *(f"Cost, {b} runs |" for b in BUDGETS),
        f"Delay, {BUDGETS[1]} runs |",
    )
    print("| --- " * (4 + len(BUDGETS)) + "|")
    for perform in TARGETS:
        outcomes = [tune(perform, number, True) for number in range(each)]
        delay = statistics.fmean(
            outcome.clock / tune(perform, number, False).clock - 1
            for number, outcome in list(enumerate(outcomes))[1 :: len(BUDGETS)]
        )
        alarms = [o for o in outcomes if o.alarms]
        withdrew = sum(o.withdrawals > 0 for o in outcomes)
        costs = (f"{share(outcomes[i :: len(BUDGETS)])} |" for i in range(len(BUDGETS)))
        name = perform.__name__.replace("_", " ")
        print(
            f"| {name} | {len(alarms)} of {each} | {withdrew} |",
            *costs,
            f"{delay:.1%} |",
            flush=True,
        )
        for outcome in alarms:
            print(outcomes.index(outcome), *outcome.alarms, file=sys.stderr)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 36)
