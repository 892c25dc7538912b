"""False alarms in healthy simulated tunings, and what is left of injected faults.

    python -m benchmarks.controls healthy [TUNINGS_FOR_EACH_TARGET [FIRST_SEED]]
    python -m benchmarks.controls faults [TUNINGS_FOR_EACH_FAULT [FIRST_SEED]]

A false alarm is any error, pause or untrue notice, or a withdrawal of results that had been kept.
The cost is the controls' share of the time that all runs took. A fault is caught if no wrong
result is left among those that count.
"""

import math
import random
import statistics
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from benchmarks.simulation import simulate_on
from benchmarks.simulation.executor import Place, SimulatedExecutor
from cluster_tune.engine import Ledger
from cluster_tune.errors import ClusterTuneError
from cluster_tune.job import Budget, Entry, Function, Instance, Job, Target
from cluster_tune.runs import Result, Run
from cluster_tune.space import Parameter, Space

SPACE = Space([Parameter(name, "real", low=0, high=1, default=0.5) for name in "wxyz"])
MACHINES = ({"a": 1}, {"a": 8}, {"a": 8, "b": 8, "c": 8})
MINUTE, CUTOFF = 60.0, 600.0


def job_of(seed: int, budget: int, timed: bool = False) -> Job:
    tuner = random.Random(seed).choice(("clois", "evoca", "focused-ils", "random"))
    program = Function("unused:unused", cost="cpu-time" if timed else "returned")
    target, instances = Target(program, ".", cutoff=CUTOFF), (Instance(i, i) for i in "0123456789")
    job = Job("guarded", target, SPACE, tuple(instances), Budget(budget), (Entry(tuner, tuner),))
    # Looking ahead would take most of the benchmark's time.
    return replace(job, seed=seed, reproducible=True, look_ahead=budget < 100)


def exact(run: Run, luck: random.Random, slowness: float = 1) -> Result:
    """The cost depends on the run alone. The time is minutes, and varies by 10% on a repeat."""
    own = random.Random(repr(run[:3]))
    cost = 1 + sum((value - 0.3) ** 2 for value in run.calibration) + own.gauss(0, 0.05)
    hardness = random.Random(run.instance).lognormvariate(0, 0.5) * own.lognormvariate(0, 0.4)
    seconds = min(MINUTE * hardness, CUTOFF / 5) * cost / 2 * slowness * luck.lognormvariate(0, 0.1)
    return Result(cost, "ok", seconds, seconds, seconds)


def noisy(run: Run, luck: random.Random, slowness: float) -> Result:
    result = exact(run, luck, slowness)
    return replace(result, cost=result.cost + luck.gauss(0, 0.1))


def few_values(run: Run, luck: random.Random, slowness: float) -> Result:
    """About ten costs, and a repeat gives the same one four times in five."""
    result = exact(run, luck, slowness)
    return replace(result, cost=round(10 * result.cost) + (luck.random() < 0.1))


def solved_or_not(run: Run, luck: random.Random, slowness: float) -> Result:
    result = exact(run, luck, slowness)
    return replace(result, cost=float(result.cost + luck.gauss(0, 0.1) > 1.3))


def timed(run: Run, luck: random.Random, slowness: float) -> Result:
    seconds = 4 * exact(run, luck, slowness).wall_seconds
    if seconds >= CUTOFF:
        return Result(None, "timeout", CUTOFF, CUTOFF, CUTOFF)
    return Result(seconds, "ok", seconds, seconds, seconds)


def crashing(run: Run, luck: random.Random, slowness: float = 1) -> Result:
    """Three calibrations in ten crash: some at once, and some in the middle of the run."""
    result, (w, x, *_) = exact(run, luck, slowness), run.calibration
    if w > 0.8:
        return Result(None, "crashed", 0.05, stderr="exit code 2")
    late = Result(None, "crashed", result.wall_seconds / 2, stderr="signal 11")
    return late if x < 0.12 else result


def crashing_at_random(run: Run, luck: random.Random, slowness: float) -> Result:
    """Noisy, and half of the calibrations crash in one run of five."""
    result = noisy(run, luck, slowness)
    if run.calibration[0] > 0.5 and luck.random() < 0.2:
        return Result(None, "crashed", result.wall_seconds * luck.random(), stderr="signal 11")
    return result


def time_limited(run: Run, luck: random.Random, slowness: float) -> Result:
    """Its gap shrinks smoothly with the steps that fit into its minute."""
    gap = (exact(run, luck).cost - 0.7) * math.sqrt(slowness)
    return Result(1000 * (1 + int(run.instance)) * (1 + gap / 10), "ok", MINUTE, MINUTE, MINUTE)


def time_limited_in_jumps(run: Run, luck: random.Random, slowness: float) -> Result:
    """It finds a better solution ever more seldom, at times the optimum. Its steps vary by 3%."""
    own, gap = random.Random(repr(run[:3])), 30 * (exact(run, luck).cost - 0.8)
    at, steps = 1.0, 1000 / slowness * luck.lognormvariate(0, 0.03)
    while (at := at * own.uniform(1, 4)) < steps:
        gap *= own.uniform(0.7, 1)
    return Result(float(100 * (1 + int(run.instance)) + int(gap)), "ok", MINUTE, MINUTE, MINUTE)


BY_THE_CLOCK = (timed, time_limited, time_limited_in_jumps)
TARGETS = (exact, noisy, few_values, solved_or_not, crashing, crashing_at_random, *BY_THE_CLOCK)
CONDITIONS = ("steady", "load that comes and goes", "unequal nodes", "resumed, 3 times as slow")


class Watched(Ledger):
    withdrawals = 0

    def withdraw(self, runs: list[Run], why: str) -> None:
        self.withdrawals += 1
        super().withdraw(runs, why)


def machine(perform: Callable[[Run, Place], Result], nodes: dict[str, int]) -> SimulatedExecutor:
    executor = SimulatedExecutor(lambda run: perform(run, executor.place), nodes)
    return executor


def tune_in_health(target: Callable[..., Result], seed: int) -> tuple[list[str], bool, float]:
    """Its false alarms, whether a held result was made again, and the cost of its controls."""
    luck, log, alarms = random.Random(seed), Watched(), []
    condition, budget = CONDITIONS[seed % 4], (50, 300, 1000)[seed // 4 % 3]
    nodes = MACHINES[2] if condition == "unequal nodes" else luck.choice(MACHINES)
    job, spell = job_of(seed, budget, target is timed), luck.uniform(2, 20) * MINUTE
    resumed = condition.startswith("resumed") or luck.random() < 0.2
    for stop in (budget // 2, math.inf) if resumed else (math.inf,):

        def perform(run: Run, at: Place, later: bool = stop == math.inf) -> Result:
            load = random.Random(f"{seed} {at.node} {at.time // spell}").choice((1, 1, 1.3, 2))
            ways = (1, load, {"a": 1, "b": 1.7, "c": 0.7}[at.node], 3 if later else 1)
            return target(run, luck, ways[seed % 4])

        try:
            executor = machine(perform, nodes)
            done = simulate_on(job, executor, log, pause=lambda n=stop: len(log.results) >= n)
            moved = condition != "steady" and target in BY_THE_CLOCK
            true = ("other results", "times as long") if moved else ()
            true += ("never changes", "changed after all") * (target is solved_or_not)
            alarms += [line for line in done.said if not any(words in line for words in true)]
            alarms += filter(None, [done.paused])
        except ClusterTuneError as error:
            alarms.append(str(error))
    alarms += ["a withdrawal"] * bool(log.withdrawals)
    for alarm in alarms[:1]:
        print(target.__name__, seed, condition, nodes, budget, alarm[:150], file=sys.stderr)
    runs = sum(result.wall_seconds for result in log.results.values())
    checks = sum(result.wall_seconds for _, result, _ in log.controls)
    return alarms, bool(log.withdrawn), checks / (checks + runs)


def healthy(each: int = 56, first: int = 0) -> None:
    print("| Target | False alarms | Made a held run again | Cost: 50 runs | 300 | 1000 |")
    print("| --- " * 6 + "|")
    for target in TARGETS:
        seeds = range(first, first + each)
        alarms, again, costs = zip(*(tune_in_health(target, seed) for seed in seeds), strict=True)
        by_budget = (
            [c for s, c in zip(seeds, costs, strict=True) if s // 4 % 3 == i] for i in range(3)
        )
        shares = " | ".join(f"{statistics.fmean(own):.1%}" if own else "" for own in by_budget)
        name = target.__name__.replace("_", " ")
        print(
            f"| {name} | {sum(map(bool, alarms))} of {each} | {sum(again)} | {shares} |", flush=True
        )


def rebuilt(run: Run, true: Result) -> Result:
    return replace(true, cost=true.cost + 0.5 * run.calibration[0] - 0.1)


def some_time_outs(run: Run, luck: random.Random) -> Result:
    return Result(None, "timeout", CUTOFF) if run.calibration[1] > 0.9 else exact(run, luck)


def outage(symptom: Result, spells: int = 2) -> Callable[..., Result]:
    """Each spell lasts for a third of a minute up to a minute and a half."""

    def fault(run: Run, true: Result, at: Place, length: float, rng: random.Random) -> Result:
        spans = [(rng.uniform(0.1, 1) * length, rng.uniform(20, 90)) for _ in range(spells)]
        return symptom if any(0 <= at.time - start < span for start, span in spans) else true

    return fault


def change(affects: Callable[[Run, Place, float], bool]) -> Callable[..., Result]:
    return lambda run, true, at, length, _: rebuilt(run, true) if affects(run, at, length) else true


NO_LICENCE = Result(None, "crashed", 0.5, stderr="exit code 3")
HANG = Result(None, "timeout", CUTOFF)
# By name: the healthy target, the budget, the machines to choose from, and the fault.
FAULTS = {
    "outage: crashes": (exact, 150, MACHINES, outage(NO_LICENCE)),
    "outage: like the real crashes": (
        crashing,
        300,
        MACHINES,
        outage(Result(None, "crashed", 0.05, stderr="exit code 2")),
    ),
    "outage: one absurd cost": (exact, 150, MACHINES, outage(Result(0.0, "ok", 0.5))),
    "outage: one plausible cost": (exact, 300, MACHINES, outage(Result(1.5, "ok", 20, 20))),
    "outages: hangs, in a short tuning": (exact, 60, MACHINES, outage(HANG, 5)),
    "outages: hangs, beside real time-outs": (some_time_outs, 150, MACHINES, outage(HANG, 5)),
    "a node crashes": (
        exact,
        150,
        MACHINES[2:],
        lambda run, true, at, *_: NO_LICENCE if at.node == "b" else true,
    ),
    "a node crashes some calibrations": (
        exact,
        300,
        MACHINES[2:],
        lambda run, true, at, *_: (
            NO_LICENCE if at.node == "b" and run.calibration[2] > 0.5 else true
        ),
    ),
    "a node has another build": (
        exact,
        300,
        MACHINES[2:],
        change(lambda run, at, _: at.node == "b"),
    ),
    "a change, in no file": (exact, 600, MACHINES, change(lambda run, at, end: at.time > end / 2)),
    "a change of one instance": (
        exact,
        600,
        MACHINES,
        change(lambda run, at, end: at.time > end / 3 and run.instance == "0"),
    ),
    "a change of some calibrations": (
        exact,
        600,
        MACHINES,
        change(lambda run, at, end: at.time > end / 2 and run.calibration[2] > 0.4),
    ),
}
SHARED_FILE = {
    "a shared file: another run's cost": lambda run, own, other: replace(
        own, cost=exact(other, random.Random()).cost
    ),
    "a shared file: another run's values": lambda run, own, other: replace(
        own, cost=exact(run._replace(calibration=other.calibration), random.Random()).cost
    ),
    "a shared file: it is gone": lambda run, own, other: replace(NO_LICENCE, worker=own.worker),
}


def count_wrong(job: Job, executor: SimulatedExecutor, target: Callable[..., Result]) -> int:
    log = Ledger()
    with suppress(ClusterTuneError):
        simulate_on(job, executor, log)
    truths = ((target(run, random.Random()), result) for run, result in log.results.items())
    return sum((true.status, true.cost) != (found.status, found.cost) for true, found in truths)


def wrong_after_fault(name: str, seed: int) -> int:
    target, budget, machines, fault = FAULTS[name]
    job, nodes, luck = job_of(seed, budget), machines[seed % len(machines)], random.Random(seed)
    plain = machine(lambda run, at: target(run, luck), nodes)
    length = simulate_on(job, plain, controls=False).seconds

    def perform(run: Run, at: Place) -> Result:
        return fault(run, target(run, luck), at, length, random.Random(seed))

    return count_wrong(job, machine(perform, nodes), target)


def wrong_after_sharing(name: str, seed: int) -> int:
    """Each run is affected by the one that started last before it ends."""
    luck, starts = random.Random(seed), []

    def perform(run: Run, at: Place) -> Result:
        starts.append(run)
        return replace(exact(run, luck), started=len(starts))

    def read(own: Result) -> Result:
        alone = own.started == len(starts)
        return own if alone else SHARED_FILE[name](starts[own.started - 1], own, starts[-1])

    executor = machine(perform, ({"a": 2}, *MACHINES[1:])[seed % 3])
    wait = executor.wait
    executor.wait = lambda time: [d._replace(results=[*map(read, d.results)]) for d in wait(time)]
    return count_wrong(job_of(seed, 300), executor, exact)


def faults(each: int = 24, first: int = 0) -> None:
    print("| Fault | Caught | Wrong results left |\n| --- | --- | --- |")
    for name in (*FAULTS, *SHARED_FILE):
        tune = wrong_after_fault if name in FAULTS else wrong_after_sharing
        wrong = [tune(name, seed) for seed in range(first, first + each)]
        print(f"| {name} | {wrong.count(0)} of {each} | {sum(wrong)} |", flush=True)


if __name__ == "__main__":
    {"healthy": healthy, "faults": faults}[sys.argv[1]](*map(int, sys.argv[2:]))
