"""Runs that take their worker down: on simulated nodes, and with a real tuning that is killed."""

import itertools
import math
import random
import subprocess
import sys
from contextlib import suppress

import pytest

from benchmarks.simulation import simulate_on
from benchmarks.simulation.executor import SimulatedExecutor
from cluster_tune.engine import Engine, Ledger
from cluster_tune.engine.guard.killers import CAUSE
from cluster_tune.errors import ClusterError
from cluster_tune.execution.executor import Lost
from cluster_tune.execution.losses import Losses
from cluster_tune.runs import Result, Run
from tests.engine.guard.machines import Runs
from tests.simulated import make_job, noisy


class Killed(Exception):
    """The tuning itself has died."""


class Mortal(SimulatedExecutor):
    """A node dies when a run for which `kills(run, node)` holds ends. The next wait replaces it."""

    def __init__(self, nodes, kills, cost=lambda run: run.seed, takes_tuning=False):
        def perform(run):
            status = "memout" if kills(run, self.place.node) else "ok"
            return Result(cost(run), status, random.Random(repr(run)).lognormvariate(0, 1))

        super().__init__(perform, nodes)
        self.deaths, self._takes_tuning, self._where, self._away = 0, takes_tuning, {}, {}

    def submit(self, ticket, runs, node=None, others=()):
        self._where[ticket] = node
        super().submit(ticket, runs, node)

    def drop(self, node, why):
        self._away.pop(node, None)
        super().drop(node, why)

    def wait(self, timeout):
        self.nodes |= self._away
        done = super().wait(0 if self._away else timeout)
        dead = {self._where[t] for t, results, _ in done if any(r.failed for r in results)}
        if dead and self._takes_tuning:
            raise Killed
        self.deaths += len(dead)
        for ticket, node in self._where.items():
            if node in dead:
                self.cancel(ticket)
        done += super().wait(0)
        self._away = {node: self.nodes.pop(node) for node in dead & self.nodes.keys()}
        return [Lost(d.ticket, ()) if self._where.pop(d.ticket) in dead else d for d in done]


def make(executor, folder, runs, log=None, say=print, pause=lambda: False):
    """The runs' results. If the tuning is killed, its record of losses is never closed."""
    job, log, losses = make_job("random"), log or Ledger(), Losses(folder)
    assert Engine(job, log, executor, say=say, losses=losses).complete([Runs(runs, log)], pause)
    losses.close()
    return [log.results[run] for run in runs]


def runs_of(calibrations, seeds):
    return [Run((x,), "0", 100 * x + seed) for x in range(calibrations) for seed in range(seeds)]


@pytest.mark.parametrize("seed", range(30))
def test_the_killers_fail_and_no_other_run_does(tmp_path, seed):
    rng, runs = random.Random(seed), runs_of(12, 4)
    nodes = {f"n{i}": rng.randint(1, 6) for i in range(rng.randint(1, 3))}
    calibrations = {(x,) for x in rng.sample(range(12), 2)}
    killers = {run for run in runs if run.calibration in calibrations or rng.random() < 0.05}
    executor = Mortal(nodes, lambda run, node: run in killers)
    results = make(executor, tmp_path, runs[::-1] if seed % 2 else runs)
    assert {r.cost for r in results if not r.failed} == {r.seed for r in set(runs) - killers}
    assert [r.stderr for r in results if r.failed] == [CAUSE] * len(killers)
    assert executor.deaths <= 5 * len(killers)


@pytest.mark.parametrize("seed", range(10))
def test_a_node_that_dies_whatever_it_runs_convicts_nothing(tmp_path, seed):
    rng, runs = random.Random(seed), runs_of(10, 3)
    executor = Mortal({"sick": rng.randint(1, 4), "sound": 2}, lambda run, node: node == "sick")

    def give_up():  # as a seat does, though this one is far more patient
        if executor.deaths > 30:
            executor.drop("sick", "its workers finish no run")

    results = make(executor, tmp_path, runs[seed:], pause=give_up)
    assert executor.deaths >= 4
    assert sorted(result.cost for result in results) == [run.seed for run in runs[seed:]]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("slots", [1, 3, 8])
def test_a_calibration_that_takes_the_tuning_down_costs_a_few_restarts(tmp_path, slots):
    runs, log, restarts = runs_of(6, 10), Ledger(), 0
    for restarts in range(20):  # noqa: B007
        executor = Mortal({"n": slots}, lambda run, _: run.calibration == (2,), takes_tuning=True)
        with suppress(Killed):
            results = make(executor, tmp_path, runs, log)
            break
    assert 5 <= restarts <= 12
    assert {r.cost for r in results} == {None, *(r.seed for r in runs if r[0] != (2,))}


class Preempted(SimulatedExecutor):
    """One node, whose workers each live for the next of `lifetimes`, whatever they run."""

    def __init__(self, lifetimes, takes_tuning):
        super().__init__(lambda run: Result(run.seed, wall_seconds=run.calibration[0]), 2)
        self._lifetimes, self._takes_tuning = lifetimes, takes_tuning
        self._end = next(lifetimes, math.inf)

    def wait(self, timeout):
        self.nodes = {"sim": 2} if self.now < self._end else {}
        if self.nodes:
            return super().wait(1)
        if self._takes_tuning:
            raise Killed
        self._end = self.now + next(self._lifetimes, math.inf)
        for ticket in self._chunks:
            self.cancel(ticket)
        return [Lost(done.ticket, ()) for done in super().wait(0)]


@pytest.mark.parametrize("takes_tuning", [True, False])
@pytest.mark.parametrize("seed", [None, *range(10)])
def test_kills_from_outside_convict_no_long_run(tmp_path, seed, takes_tuning):
    """They come at a time limit, or at random."""
    rng, results = random.Random(seed), None
    at_a_limit = [100] * (12 if takes_tuning else 5)
    lifetimes = iter(at_a_limit if seed is None else [rng.expovariate(0.01) for _ in range(6)])
    while results is None:
        with suppress(Killed):
            results = make(Preempted(lifetimes, takes_tuning), tmp_path, [Run((1000,), "0", 7)])
    assert [result.cost for result in results] == [7]


def test_workers_whose_time_limit_is_too_short_for_a_run_stop_the_tuning(tmp_path):
    said, executor = [], Preempted(itertools.repeat(100), takes_tuning=False)
    with pytest.raises(ClusterError, match=r"more than \d+ s.*a longer time limit"):
        make(executor, tmp_path, [Run((1000,), "0", 7)], say=said.append)
    assert "to see whether a time limit is the cause" in said[0]


@pytest.mark.parametrize("tuner", ["clois", "focused-ils"])
def test_killers_leave_one_answer_whatever_the_nodes(tmp_path, tuner):
    def evaluations(nodes):
        (folder := tmp_path / str(len(nodes))).mkdir()
        executor = Mortal(nodes, lambda run, _: run.calibration[0] < 0.15 and run.seed % 3, noisy)
        done = simulate_on(make_job(tuner, budget=150), executor, losses=Losses(folder))
        return [(run, done.log.results[run].cost) for run in done.drivers[0].account.order]

    alone = evaluations({"a": 1})
    assert None in dict(alone).values()
    assert evaluations({"a": 4, "b": 3}) == alone


def test_a_damaged_record_is_ignored(tmp_path):
    for text in ("", "[1]\n", '{"a b": {"x": 1}}\n', '{}\n[1, ["a b"]]\n[2, ["c', "\0\0\0"):
        (tmp_path / "losses.jsonl").write_text(text)
        executor = Mortal({"n": 2}, lambda run, node: False)
        assert not any(result.failed for result in make(executor, tmp_path, runs_of(2, 2)))


def test_a_run_that_kills_the_real_tuning_fails_after_a_few_resumes(tmp_path):
    (tmp_path / "job.toml").write_text(
        'budget = 1\ntuner = "random"\n[target]\ncommand = "./solver {x}"\nworkdir = "."\n'
        "[test]\nseeds = 0\n[parameters]\nx = { range = [0, 999], default = 1 }\n"
    )
    (tmp_path / "solver").write_text("#!/bin/sh\nkill -9 $(cat pid); sleep 900")
    (tmp_path / "solver").chmod(0o755)
    line = (
        f"echo $$ > pid; exec {sys.executable} -m cluster_tune run job.toml --out out --workers 1"
    )
    ends = (
        subprocess.run(["sh", "-c", line], cwd=tmp_path, capture_output=True) for _ in range(10)
    )
    last = next(end for end in ends if end.returncode != -9)
    assert CAUSE in last.stdout.decode() + last.stderr.decode()
