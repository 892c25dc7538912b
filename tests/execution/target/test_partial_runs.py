"""Fidelity, progress and areas, from the job's keys to a slot's results."""

import math
import random
import sys
from contextlib import closing

import numpy as np
import pytest

from cluster_tune.errors import InputError
from cluster_tune.execution.supervisor.messages import Outcome
from cluster_tune.execution.supervisor.trace import Course, Trace
from cluster_tune.execution.target import Slot, Workload, command_line
from cluster_tune.runs import Run, Stop
from tests.execution.target.jobs import finish, job_with, program, runs_of

COUNTED = r"step (?P<effort>\d+) best (?P<cost>\S+)"
BY_CLOCK = r"best (\S+)"


def results(job, *changes):
    runs = [Run((1,), "a", 7)._replace(**change) for change in changes or [{}]]
    with closing(Slot(Workload.of(job), "node/0")) as slot:
        return finish(slot, runs)


def stop(effort, cost, full=10):
    return {"stop": Stop(((np.float64(effort), np.float64(cost)),), np.float64(full))}


def losses(calibration, instance, seed):
    yield from (8, 4, 5, 2, 3)


def test_a_fidelity_reaches_commands_wrappers_and_functions(tmp_path):
    program(tmp_path, 'echo "$1"', "solver")
    program(tmp_path, "echo $CLUSTER_TUNE_FIDELITY", "runner")
    targets = [
        {"command": "./solver {fidelity} {x}"},
        {"wrapper": "./solver {fidelity}", "convention": "irace"},
        {"wrapper": "./runner", "convention": "irace"},
        {"function": lambda c, i, s, fidelity: len(range(fidelity))},
    ]
    for target in targets:
        job = job_with(tmp_path, fidelity=[4, 100], **target)
        full, short, top = results(job, {}, {"fidelity": 11.0}, {"fidelity": 100.0})
        assert (full.status, full.cost, top.status) == ("ok", 100, "ok")
        assert (short.status, short.cost, short.raw_cost) == ("partial", None, 11)
        assert short.progress == ((11, 11),) and not short.failed
    assert command_line(job, (1,)).endswith("fidelity=100)")


def test_a_generator_costs_what_it_last_yielded_and_stops_when_behind(tmp_path):
    job = job_with(tmp_path, function=losses)
    assert job.target.shows_progress and not job.target.progress_by_clock
    full, level, behind, late = results(job, {}, stop(3, 4), stop(3, 3.9), stop(5, 0, full=5))
    assert full.cost == level.cost == late.cost == 3
    assert full.progress == ((1, 8), (2, 4), (3, 4), (4, 2), (5, 3))
    assert (behind.status, behind.cost, behind.raw_cost) == ("partial", None, 4)
    assert behind.progress == full.progress[:3]
    (plain,) = results(job_with(tmp_path, function=losses, progress=False), stop(1, 0))
    assert (plain.cost, plain.progress) == (3, ())


def test_a_modules_generator_is_seen_closed_and_stopped_at_its_cutoff(tmp_path):
    (tmp_path / "solver.py").write_text(f"""
import time, numpy
def solve(calibration, instance, seed):
    try:
        yield 10, numpy.array([50.0])
        yield 20, {{"cost": 41, "size": 3}}
        time.sleep(99)
    finally:
        open("{tmp_path}/closed", "w")
def plain(calibration, instance, seed):
    def inner(): yield 1
    return sum(inner())
""")
    assert not job_with(tmp_path, function="solver:plain").target.shows_progress
    job = job_with(tmp_path, function="solver:solve", cutoff=1)
    stopped, cut = results(job, stop(10, 49, full=100), {})
    assert stopped.progress == ((10, 50),) and (tmp_path / "closed").exists()
    assert (cut.status, cut.cost, cut.metrics) == ("ok", 41, {"size": 3})
    assert cut.progress == ((10, 50), (20, 41))


def test_curves_are_gaps_where_there_is_a_reference(tmp_path):
    def profits(calibration, instance, seed):
        yield from (0.3, 0.6, 0.7)

    job = job_with(tmp_path, function=profits, maximise=True, reference=0.7)
    (full,) = results(job)
    assert [cost for _, cost in full.progress] == pytest.approx([400 / 7, 100 / 7, 0])
    level, behind = results(job, {"stop": Stop(full.progress, 3)}, stop(2, 14))
    assert level.status == "ok" and (behind.raw_cost, behind.progress) == (0.6, full.progress[:2])
    job = job_with(tmp_path, function=profits, maximise=True)
    assert [r.status for r in results(job, stop(2, 0.5), stop(2, 0.65))] == ["ok", "partial"]


@pytest.mark.parametrize("ending", ["exit 0", "exit 3", "sleep 99"])
def test_a_counter_stops_a_command_at_one_place_whatever_follows(tmp_path, ending):
    program(tmp_path, f"for i in 1 2 3 4 5; do echo step $i best $((10 - i)); done; {ending}")
    job = job_with(tmp_path, command="./solver {x}", progress=COUNTED)
    (result,) = results(job, stop(3, 6))
    assert (result.status, result.progress) == ("partial", ((1, 9), (2, 8), (3, 7)))
    job = job_with(tmp_path, command="./solver {x}", progress=COUNTED, cutoff_length=4)
    assert results(job)[0].cost == 6


@pytest.mark.parametrize(
    ("body", "cost"),
    [
        ("echo best 50; echo best 41 after 7 s; sleep 99", 41),
        (f"{sys.executable} -S -c 'import time; print(\"best 41\"); time.sleep(99)'", 41),
        ("printf '\\rbest 50\\rbest 41'; sleep 99", 41),
        ("echo best 41 >&2; sleep 99", 41),
        ("trap 'echo best 40; exit' TERM; echo best 41; sleep 99 & wait", 40),
        ("trap 'echo best 1' TERM; echo best 41; while :; do sleep 1 & wait; done", 41),
        ("echo best inf; sleep 99", None),
    ],
)
def test_an_anytime_solver_costs_what_it_had_shown_by_the_cutoff(tmp_path, body, cost):
    program(tmp_path, body)
    (result,) = results(job_with(tmp_path, command="./solver {x}", progress=BY_CLOCK, cutoff=0.7))
    assert (result.status, result.cost) == ("ok" if cost else "timeout", cost)
    assert not cost or result.progress[-1] == (0.7, cost)


def test_the_clock_stops_a_quiet_run_but_not_one_whose_output_waits_in_a_buffer(tmp_path):
    job = job_with(tmp_path, command="./solver {x}", progress=BY_CLOCK)
    assert job.target.progress_by_clock
    program(tmp_path, "echo best 50; sleep 99")
    (result,) = results(job, stop(0.5, 10))
    assert result.status == "partial" and 0.5 <= result.progress[-1][0] <= result.wall_seconds
    lines = "for i in range(1200): print('best', 50 if i < 1100 else 5)"
    source = f"import time\n{lines}\ntime.sleep(1.5)"
    program(tmp_path, f'unset PYTHONUNBUFFERED; {sys.executable} -S -c "{source}" | cat')
    assert results(job, stop(1, 10))[0].cost == 5


@pytest.mark.parametrize(
    ("convention", "answer"),
    [("irace", "40 1.5"), ("smac", "Result for SMAC: SUCCESS, 1.5, 0, 40, 1")],
)
def test_a_wrappers_answer_is_its_last_cost(tmp_path, convention, answer):
    program(tmp_path, f"seq -f 'step %g best 50' 500; echo '{answer}'")
    job = job_with(tmp_path, wrapper="./solver", convention=convention, progress=COUNTED)
    full, behind = results(job, {}, stop(9, 45, full=500))
    assert (full.cost, full.target_seconds, full.progress[-1]) == (40, 1.5, (500, 40))
    assert behind.progress[-1] == (9, 50)


def test_a_long_curve_is_stored_small_and_its_numbers_are_read_whole(tmp_path):
    program(tmp_path, "seq -f 'step %g best 2' 100000; echo step 100001 best 1.5e-05")
    job = job_with(tmp_path, command="./solver {x}", progress=r"p (?P<effort>\d+) best ([\d.]+)")
    (result,) = results(job)
    efforts = [effort for effort, _ in result.progress]
    assert result.cost == 1.5e-05 and len(efforts) <= 41 and efforts == sorted(set(efforts))
    for share in (3, 9, 27):
        assert min(abs(math.log(effort * share / 1e5)) for effort in efforts) < 0.1


POURING = """
import os, sys, time
x = int(sys.argv[1])
with open(sys.argv[2], "a") as log:
    print(x, "terminal" if os.isatty(1) else "pipe", file=log)
for step in range(1, (3, 20_001, 20_001, 10**9)[x]):
    print("step", step, "best", 30_000 - step)
if x == 2:
    time.sleep(99)
"""


def streams_and_costs(folder, values, **target):
    (folder / "solver.py").write_text(POURING)
    line = f"{sys.executable} -I -S solver.py {{x}} {folder}/streams"
    with closing(Slot(Workload.of(job_with(folder, command=line, **target)), "node/0")) as slot:
        costs = [result.cost for result in finish(slot, runs_of(*values))]
    return (folder / "streams").read_text().splitlines(), costs


def test_lines_that_are_timed_by_their_arrival_count_only_if_they_poured_through_the_pipe(tmp_path):
    streams, _ = streams_and_costs(tmp_path, [1, 1, 0], progress=BY_CLOCK)
    assert streams == ["1 terminal", "1 pipe", "0 pipe", "0 terminal"]


def test_a_run_gets_a_pipe_after_one_that_poured_out_lines(tmp_path):
    streams, costs = streams_and_costs(tmp_path, [1, 1, 0, 1], progress=COUNTED)
    assert streams == ["1 terminal", "1 pipe", "0 pipe", "1 terminal"]
    assert costs == [10_000, 10_000, 29_998, 10_000]


def test_a_run_that_is_stopped_with_lines_in_its_buffer_is_repeated_on_a_terminal(tmp_path):
    streams, costs = streams_and_costs(tmp_path, [1, 2, 1, 1], progress=COUNTED, cutoff=3)
    assert streams == ["1 terminal", "2 pipe", "2 terminal", "1 terminal", "1 terminal"]
    assert costs == [10_000] * 4


def test_a_solver_that_goes_on_until_its_cutoff_keeps_its_terminal(tmp_path):
    streams, _ = streams_and_costs(tmp_path, [3, 3], progress=COUNTED, cutoff=1)
    assert streams == ["3 terminal"] * 2


@pytest.mark.parametrize(
    "target",
    [{"progress": BY_CLOCK, "cost": "area"}, {"progress": COUNTED, "cutoff_length": 50_000}],
)
def test_no_run_gets_a_pipe_if_its_end_or_its_cost_depends_on_prompt_lines(tmp_path, target):
    assert streams_and_costs(tmp_path, [1, 1], **target)[0] == ["1 terminal"] * 2


@pytest.mark.parametrize("seed", range(40))
def test_how_lines_are_grouped_changes_nothing(seed):
    rng = random.Random(seed)
    bounds = tuple((effort, rng.uniform(-3.5, -2)) for effort in (300, 700))
    sign, is_area, end = rng.choice([1, -1]), seed % 4 == 0, rng.choice([900, math.inf])
    one, many = (Trace(Course(sign, False, is_area, None, end, bounds, 1000)) for _ in range(2))
    efforts = [i + rng.choice([0, 0, -5]) for i in range(1, 1000)]
    costs = [rng.gauss(0, 1) for _ in efforts]
    costs[rng.randrange(900)], efforts[rng.randrange(900)] = -sign * math.inf, math.nan
    for pair in zip(efforts, costs, strict=True):
        one.add(*pair)
    for at in range(0, len(costs), size := rng.randrange(2, 30)):
        many.extend(efforts[at : at + size], costs[at : at + size])
    assert many.ended(Outcome("ok"), 0) == one.ended(Outcome("ok"), 0)


def area(points, end=math.inf, silence=None, by_clock=False, seconds=0):
    trace = Trace(Course(1, by_clock, True, silence, end, (), math.inf))
    for effort, cost in points:
        trace.add(effort, cost)
    return trace.ended(Outcome("ok"), seconds).value


@pytest.mark.parametrize("seed", range(10))
def test_an_area_is_the_mean_of_the_best_so_far(seed):
    rng = random.Random(seed)
    costs = [rng.uniform(-5, 5) for _ in range(200)]
    bests = [min(costs[: i + 1]) for i in range(200)]
    assert area(enumerate(costs, 1)) == pytest.approx(sum(bests) / 200)
    improvements = [(i, cost) for i, cost in enumerate(costs, 1) if cost == bests[i - 1]]
    assert area(improvements, end=200) == pytest.approx(sum(bests) / 200)


def test_an_area_rewards_neither_silence_nor_going_on_for_nothing(tmp_path):
    clock = {"end": 10, "by_clock": True}
    assert area([(0, 100), (5, 50)], seconds=6, **clock) == 75
    assert area([(0.1, 100), (5, 50)], **clock) == pytest.approx(75.1)
    assert area([(5, 50)], **clock) == 175
    assert area([(5, 50)], silence=200, **clock) == 125
    (result,) = results(job_with(tmp_path, function=losses, cost="area"))
    assert result.cost == 4 and result.progress[:2] == ((1, 8), (2, 6))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"command": "p {x}", "fidelity": [1, 9]}, r"needs \{fidelity\}"),
        ({"command": "p {x} {fidelity}"}, "sets no fidelity"),
        ({"command": "p {x} {fidelity}", "fidelity": [9, 1]}, "0 < low < high"),
        ({"function": losses, "fidelity": [1, 9]}, "needs a parameter `fidelity`"),
        ({"command": "p {x}", "cost": "area"}, "needs 'progress'"),
        ({"command": "p {x}", "progress": r"(\d+) (\d+)"}, "name its groups"),
        ({"command": "p {x}", "progress": BY_CLOCK, "cost": "cpu-time"}, "capping"),
        ({"command": "p {x}", "progress": BY_CLOCK, "cutoff_length": 5}, "an effort"),
    ],
)
def test_keys_that_cannot_work_are_refused(tmp_path, target, message):
    with pytest.raises(InputError, match=message):
        job_with(tmp_path, **target)
