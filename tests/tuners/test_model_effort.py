"""The model tuner where the cost is a running time or a counter."""

import math
import random
from dataclasses import replace

import pytest
from rpds import List

from benchmarks.measured.made_up import hangs, scales_badly
from benchmarks.simulation import simulate
from cluster_tune.engine import Ledger
from cluster_tune.engine.driver import problem_of
from cluster_tune.job import Budget, Function
from cluster_tune.runs import Result, Run
from cluster_tune.space import Parameter, Space
from cluster_tune.tuners.model.backlog import Backlog
from cluster_tune.tuners.model.batch import Batch
from cluster_tune.tuners.model.planner import plan
from cluster_tune.tuners.model.state import Decision, Situation, State
from cluster_tune.tuners.protocol import PastRun
from tests.simulated import MIXED, drive, make_job, quality, sequence

CUTOFF = 50
LISTS = Space(Parameter(f"p{k}", "categorical", tuple(range(6)), default=0) for k in range(6))


def timed(space=MIXED, budget=300, instances=30, cutoff=CUTOFF, target=None, **rest):
    budget = budget if isinstance(budget, Budget) else Budget(seconds=budget)
    limits = {"capping": True, "cutoff": cutoff, "failure_cost": cutoff and 10 * cutoff}
    job = make_job("model", space, budget, None, instances, limits | (target or {}), **rest)
    return replace(job, target=replace(job.target, program=Function("x:x", cost="cpu-time")))


def solver(median, noise=0.3, cutoff=CUTOFF):
    """A `perform` with log-normal times. `median` may give a status in place of a time."""

    def perform(run):
        typical = median(run.calibration, int(run.instance))
        if isinstance(typical, str):
            return Result(None, typical, 0.01, 0.01, 0.01)
        seconds = typical * random.Random(repr(run[:3])).lognormvariate(0, noise)
        if seconds < (limit := run.cap or cutoff or math.inf):
            return Result(seconds, "ok", seconds, seconds, seconds)
        return Result(None, "capped" if run.cap else "timeout", limit, limit, limit)

    return perform


def bowl(calibration, instance):
    return (0.3 + instance / 30) * math.exp(2 * quality(calibration))


@pytest.mark.parametrize("cutoff", [CUTOFF, None])
def test_it_goes_far_from_a_poor_default_within_its_seconds(cutoff):
    driver = drive(timed(budget=400, cutoff=cutoff), solver(bowl, cutoff=cutoff))
    assert quality(driver.answer) < 0.1 < 1 < quality(MIXED.default)
    assert 400 <= driver.account.seconds < 412
    assert any(result.status == "capped" for result in driver.log.results.values())


def test_it_finds_the_one_change_that_solves_the_hard_instances():
    def median(calibration, instance):
        hard = instance % 5 == 0 and (calibration[3] != 4 or calibration[0])
        return 1000 if hard else 0.3

    driver = drive(timed(LISTS, 400), solver(median))
    assert (driver.answer[0], driver.answer[3]) == (0, 4)


def test_among_many_parameters_the_answer_keeps_most_idle_ones_at_their_defaults():
    space = Space(Parameter(f"p{k}", "categorical", (0, 1, 2), default=0) for k in range(24))
    answer = drive(timed(space, 400), solver(lambda c, i: 0.3 if c[3] == 2 else 1)).answer
    assert answer[3] == 2 and answer.count(0) >= 15  # chance would keep 8


@pytest.mark.parametrize("deceiver", [hangs, scales_badly])
def test_a_rival_that_is_faster_under_short_caps_and_worse_on_average_loses(deceiver):
    problem = deceiver(None)
    job = replace(problem.job("model", 6), look_ahead=False)
    (driver,) = simulate(job, problem.perform, controls=False).drivers
    assert driver.answer[0] is False


def test_it_prefers_a_steady_default_to_one_that_is_usually_faster_and_sometimes_times_out():
    def median(calibration, instance):
        return 1 if calibration[0] == 0 else 1000 if instance % 6 == 0 else 0.5

    assert drive(timed(LISTS, 800), solver(median)).answer[0] == 0


@pytest.mark.parametrize("status", ["crashed", "rejected"])
def test_a_quick_failure_does_not_pass_for_speed(status):
    perform = solver(lambda c, i: status if c[0] < 0.5 else bowl(c, i) / 10)
    answers = [drive(timed(seed=seed), perform).answer[0] for seed in (1, 2, 3)]
    assert 0.5 <= min(answers) < 0.8


@pytest.mark.parametrize(("met", "wins"), [(2, False), (12, True)])
def test_even_at_the_end_a_faster_rival_must_have_met_the_answers_instances(met, wins):
    job, rival = timed(LISTS, instances=12), (1, 0, 0, 0, 0, 0)
    problem = problem_of(job, job.entries[0])
    perform = solver(lambda c, i: (1 + i / 10) * (0.6 if c == rival else 1), noise=0.05)
    runs = [Run(LISTS.default, i, 1) for i in problem.instances]
    runs += [Run(rival, i, 1) for i in problem.instances[:met]]
    past = List([PastRun(run, perform(run).cost, perform(run)) for run in runs])
    state = State(problem, 1, Backlog(False), past, Decision(LISTS.default))
    situation = Situation(state, job.budget, len(runs), job.budget.seconds, {}, None, seed=1)
    assert (plan(situation, Batch(situation)).answer == rival) == wins


def test_the_answer_has_finished_on_the_few_slow_instances_that_decide_the_mean():
    def median(calibration, instance):
        return (15 if instance < 3 else 0.5) * math.exp(quality(calibration) / 4)

    driver = drive(timed(budget=1000), solver(median))
    results = driver.log.results.items()
    finished = {
        r.instance for r, x in results if r.calibration == driver.answer and not x.failed and x.cost
    }
    assert finished & {"0", "1", "2"}


def test_it_leaves_a_default_that_never_finishes():
    driver = drive(timed(LISTS), solver(lambda c, i: 1e6 if c[0] == 0 else 1))
    assert driver.answer[0] != 0


def test_caps_grow_until_long_runs_finish():
    driver = drive(timed(LISTS, 3000), solver(lambda c, i: 30 if c[0] == 0 else 15, noise=0.1))
    assert driver.answer[0] != 0


def test_without_capping_no_run_has_a_cap():
    driver = drive(timed(budget=700, target={"capping": False}), solver(bowl))
    assert {run.cap for run in driver.log.results} == {None}
    assert quality(driver.answer) < 0.5


def counter(timing):
    clock = random.Random(timing)
    count = solver(lambda c, i: 100 * bowl(c, i), cutoff=None)

    def perform(run):
        seconds = clock.expovariate(1)
        return replace(count(run), wall_seconds=seconds, target_seconds=seconds)

    return perform


def test_a_counter_gives_one_answer_on_any_slots_and_after_a_pause():
    job = make_job("model", budget=120, target={"capping": True})
    alone, log = drive(job, counter(1)), Ledger()
    assert drive(job, counter(2), 9, log, pause=lambda: len(log.results) > 50).stopped is None
    resumed = drive(job, counter(3), 24, log)
    assert (sequence(resumed), resumed.answer) == (sequence(alone), alone.answer)
    assert len(sequence(alone)) == 120 and any(run.cap for run in sequence(alone))


def test_a_resume_keeps_every_run_though_their_order_was_free():
    job, log = timed(), Ledger()
    first = sequence(drive(job, solver(bowl), 7, log, pause=lambda: len(log.results) > 60))
    resumed = drive(job, solver(bowl), 3, log)
    assert len(first) > 50 and sequence(resumed)[: len(first)] == first
    assert resumed.stopped == "budget spent"


def test_slow_runs_leave_no_slot_idle():
    perform = solver(lambda c, i: bowl(c, i) * 1.1**i, noise=0.7)
    assert simulate(timed(budget=4000), perform, 24, controls=False).speed_up > 21


def test_a_small_deterministic_space_is_solved_exactly():
    space = Space([Parameter("a", "categorical", (0, 1, 2), default=0)])
    times = {0: (1, 1, 9), 1: (3, 3, 3), 2: (2, 2, 6)}
    job = timed(space, 1e5, instances=3, target={"deterministic": True})
    driver = drive(job, solver(lambda c, i: times[c[0]][i], noise=0))
    assert (driver.answer, driver.stopped) == ((1,), "space exhausted")


@pytest.mark.parametrize("seed", range(12))
def test_any_small_job_ends_with_an_answer_that_ran(seed):
    pick = random.Random(seed).choice
    budget = pick([Budget(1), Budget(7), Budget(40, 30), Budget(seconds=0.5), Budget(seconds=25)])
    scale, cutoff = pick([0, 0.2, 5]), pick([None, CUTOFF])
    job = timed(
        pick([MIXED, LISTS]),
        budget if scale else Budget(budget.runs or 20),
        pick([1, 3, 2000]),
        cutoff,
        {"deterministic": pick([True, False]), "capping": pick([True, True, False])},
        reproducible=pick([None, True]),
        seed=seed,
    )
    perform = solver(lambda c, i: scale * (1 + i % 3), cutoff=cutoff)
    driver = drive(job, perform, pick([1, 5, 200]))
    assert driver.stopped == "budget spent"
    ran = {run.calibration for run in sequence(driver) if driver.log.results[run].status == "ok"}
    # A stated default stays the answer until it has been compared.
    unmet = {job.space.default} - {run.calibration for run in sequence(driver)}
    assert driver.answer in ran | unmet or not ran


@pytest.mark.parametrize(
    ("budget", "instances", "median"),
    [
        (1000, 1, lambda c, i: (20, 10, 30)[c[0]]),  # every first cap is too short
        (1e6, 20, lambda c, i: 1 if c[0] == 1 and i < 2 else 1e4),  # hardly any run finishes
    ],
)
def test_a_small_space_is_not_given_up_in_the_opening(budget, instances, median):
    space = Space([Parameter("a", "categorical", (0, 1, 2), default=0)])
    job = timed(space, budget, instances, target={"deterministic": True})
    assert drive(job, solver(median, noise=0)).answer == (1,)


def test_a_raised_budget_goes_back_to_searching():
    job, log = timed(budget=100), Ledger()
    first = drive(job, solver(bowl), 4, log)
    drive(job, solver(bowl), 4, log, [job.budget, Budget(seconds=180)])
    phases = [phase for _, phase in log.charged[first.id][first.spent :]]
    assert phases.count("search") > len(phases) / 4


def test_it_nears_the_edge_where_a_faster_setting_hangs_and_does_not_cross_it():
    space = Space([Parameter(name, "real", low=0, high=1, default=0.1) for name in "gab"])

    def perform(run):
        greed = run.calibration[0]
        stuck = greed > 0.6 and random.Random(run.seed).random() < 0.15
        return solver(lambda c, i: 1e9 if stuck else (1 + i / 10) * math.exp(-2 * greed))(run)

    answers = [drive(timed(space, 1000, seed=seed), perform).answer[0] for seed in range(1, 7)]
    assert 0.3 < max(answers) <= 0.6  # with twenty cutoffs of budget, some seeds keep the default


def test_a_budget_of_a_few_passes_leaves_a_poor_default_by_way_of_the_cheap_instances():
    space = Space(Parameter(f"p{k}", "boolean", default=False) for k in range(24))
    sizes = (0.3, 0.5, 3, 8, 10, 12, 20, 30, 45)

    def slowdown(calibration):  # ten switches help, and ten harm; the least is 0.2
        return 0.85 ** sum(calibration[:10]) * 1.3 ** sum(calibration[10:20])

    perform = solver(lambda c, i: sizes[i] * slowdown(c), noise=0.1)
    answers = [drive(timed(space, 300, len(sizes), seed=s), perform).answer for s in range(4)]
    assert max(map(slowdown, answers)) < 0.3
