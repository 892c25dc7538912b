"""A run that reaches its cap is capped, one that only reaches the cutoff times out."""

import functools
import math

import pytest

from cluster_tune.errors import InputError, SetupError
from cluster_tune.execution.supervisor.messages import Outcome
from cluster_tune.execution.target import Workload
from cluster_tune.formats import job_from_dict
from cluster_tune.identity.target import Fingerprint
from cluster_tune.job import Command, Function
from cluster_tune.runs import Run
from tests.execution.target.jobs import command, finish, job_of, module, script, slot_of


def capped(program, folder, *pairs, **target):
    """The results of runs given as (x, cap)."""
    with slot_of(program, folder, **target) as slot:
        return finish(slot, [Run((x,), "a", 7, cap) for x, cap in pairs])


def statuses(results):
    return [result.status for result in results]


def arguments(program, cap, **target):
    request = Workload.of(job_of(program, "/", **target)).request(Run((1,), "a", 7, cap), "/s", "3")
    return " ".join(request.arguments)


@pytest.mark.parametrize("cutoff", [None, 60])
@pytest.mark.parametrize("cost", ["cpu-time", "wall-time"])
def test_a_command_is_stopped_at_its_cap_even_if_it_ignores_term(tmp_path, cost, cutoff):
    body = "case $1 in 0) trap '' TERM; while :; do :; done;; 1) exit 3;; esac"
    program = script(tmp_path, body, cost=cost)
    slow, crash, quick = capped(program, tmp_path, (0, 0.05), (1, 30), (2, 30), cutoff=cutoff)
    assert (slow.status, slow.cost, slow.stderr) == ("capped", None, None)
    assert slow.target_seconds >= 0.05 and slow.cpu_seconds < 0.5
    assert statuses([crash, quick]) == ["crashed", "ok"]


@pytest.mark.parametrize("cost", ["cpu-time", "wall-time"])
def test_each_run_of_a_function_has_its_own_cap(tmp_path, cost):
    source = "def solve(calibration, instance, seed):\n    while calibration['x']: pass"
    pairs = [(0, None), (1, 0.03), (0, 30), (1, 0.02), (0, None)]
    results = capped(module(tmp_path, source, cost=cost), tmp_path, *pairs)
    assert statuses(results) == ["ok", "capped", "ok", "capped", "ok"]
    assert results[1].target_seconds >= 0.03 and results[1].cpu_seconds < 0.5


def test_a_hang_has_not_reached_a_cap_on_cpu_time(tmp_path):
    program = script(tmp_path, "sleep 99", cost="cpu-time")
    assert statuses(capped(program, tmp_path, (0, 0.019), cutoff=0.02)) == ["timeout"]


@pytest.mark.parametrize(("code", "success"), [(0, 10), (0, 0), (1, 0)])
def test_a_solver_that_gives_up_on_its_wall_clock_has_no_cost(tmp_path, code, success):
    program = command("sh -c 'sleep {cap}; exit {x}'", cost="cpu-time", exit_codes=(success,))
    results = capped(program, tmp_path, (code, 0.05), (code, None), cutoff=0.1)
    assert statuses(results) == ["capped", "timeout"]


@pytest.mark.parametrize(
    ("cap", "wall", "expected"),
    [
        (1, 1.01, "capped"),
        (0.3, 0.31, "capped"),
        (0.3, 0.28, "capped"),  # a little early
        (0.3, 0.9, "capped"),  # after a slow start
        (0.3, 0.2, "ok"),
        (None, 2.5, "timeout"),
        (None, 1.9, "ok"),
        (None, 9, "ok"),  # it went on, so its clock is the CPU's
    ],
)
def test_whatever_is_told_a_time_may_give_up_on_its_wall_clock(tmp_path, cap, wall, expected):
    """It has then used less CPU time than its limit, and must not pass for a success."""
    ended = Outcome("ok", 0.0, wall=wall, cpu=0.1, exit_code=0)
    for program in (
        command("p -t {cap} {x}", cost="cpu-time"),
        Command(("w",), "irace", cost="cpu-time", bound_digits=2),
        Function("f:f", callable=lambda c, i, s, cap: 0, cost="cpu-time"),
    ):
        workload = Workload.of(job_of(program, tmp_path, cutoff=2))
        assert workload.result(Run((1,), "a", 7, cap), ended, "n").status == expected


def test_only_a_target_that_reports_its_effort_finds_the_cap_in_its_environment(tmp_path):
    reports = Command(("sh", "-c", 'echo "$CLUSTER_TUNE_CAP - 1" | xargs expr'), "irace")
    measured = script(tmp_path, 'test -z "$CLUSTER_TUNE_CAP"', cost="cpu-time")
    assert capped(reports, tmp_path, (1, 30))[0].cost == 29
    assert statuses(capped(measured, tmp_path, (1, 30))) == ["ok"]


@pytest.mark.parametrize(("cap", "expected"), [(20, "capped"), (None, "timeout")])
def test_a_function_that_reports_its_time_may_give_up_with_none(tmp_path, cap, expected):
    program = module(tmp_path, "def solve(c, i, s, cap=None): return None", cost="runtime")
    assert statuses(capped(program, tmp_path, (1, cap), cutoff=30)) == [expected]


COUNTER = """case $1 in
    0) echo conflicts 5; exit 10;;
    1) echo conflicts $2; echo s UNKNOWN;;
    2) echo s UNKNOWN;;
    3) echo conflicts 5;;
    4) echo conflicts 999; kill -SEGV $$;;
    5) echo conflicts 5; exit 1;;
    6) echo conflicts 999; exit 20;;
esac"""


@pytest.mark.parametrize(("cap", "reached"), [(99.5, "capped"), (None, "timeout")])
def test_how_a_counting_solver_gives_up(tmp_path, cap, reached):
    (tmp_path / "s.sh").write_text(COUNTER)
    fields = {"pattern": r"conflicts (\d+)", "exit_codes": (10, 20), "cutoff_length": 200}
    results = capped(
        command("sh s.sh {x} {cap}", **fields), tmp_path, *((x, cap) for x in range(7))
    )
    assert statuses(results) == ["ok", reached, reached, "crashed", "crashed", "crashed", reached]


@pytest.mark.parametrize(
    ("line", "cost", "target", "uncapped", "at_cap"),
    [
        ("p -c {cap} {x}", "output", {}, "p 1", "p -c 3 1"),
        ("p --limit={cap} {x} {slot}", "output", {}, "p 1 3", "p --limit=3 1 3"),
        ("p {cap} {x}", "output", {}, "p 2147483647 1", "p 3 1"),
        ("p -t {cutoff} -c {cap} {x}", "output", {"cutoff": 9}, "p -t 9 1", "p -t 9 -c 3 1"),
        ("p -t {cutoff} {x}", "cpu-time", {"cutoff": 9}, "p -t 9 1", "p -t 3 1"),
        ("p -t {cutoff} {x}", "cpu-time", {"cutoff": 2.5}, "p -t 2.5 1", "p -t 2.071 1"),
        ("p -t {cutoff} {x}", "cpu-time", {}, "p 1", "p -t 3 1"),
        ("p -t {cap} {x}", "wall-time", {"cutoff": 9}, "p -t 9 1", "p -t 2.071 1"),
    ],
)
def test_placeholders(line, cost, target, uncapped, at_cap):
    program = command(line, cost=cost)
    assert [arguments(program, cap, **target) for cap in (None, 2.0701)] == [uncapped, at_cap]


@pytest.mark.parametrize(
    ("convention", "fields", "cutoff", "expected"),
    [
        ("irace", {}, 9, "a 3 --x 1"),
        ("irace", {"bound_digits": 2}, 9, "a 2.08 --x 1"),
        ("irace", {}, 2.5, "a 2.5 --x 1"),  # a runner that stopped at 2 would seem to succeed
        ("irace", {}, None, "a --x 1"),
        ("smac", {}, None, "a 0 2.071 2147483647 7 -x 1"),
        ("paramils", {"cost": "runlength"}, 9, " 9.0 3 7 -x 1"),
        ("aclib", {}, None, "w --cutoff 2.071 --instance a --seed 7 --config -x 1"),
    ],
)
def test_wrappers_are_told_the_cap(convention, fields, cutoff, expected):
    program = Command(("w",), convention, **{"cost": "runtime"} | fields)
    assert arguments(program, 2.0701, cutoff=cutoff).endswith(expected)


@pytest.mark.parametrize(
    ("cost", "said", "cap", "expected"),
    [
        ("runtime", "TIMEOUT, 1.9, 0", 2, "capped"),
        ("runtime", "SAT, 2.5, 0", 2, "capped"),
        ("runtime", "SAT, 1.5, 0", 2, "ok"),
        ("runtime", "CRASHED, 2.5, 0", 2, "crashed"),
        ("runtime", "TIMEOUT, 9, 0", None, "timeout"),
        ("runlength", "TIMEOUT, 1, 50", 50, "capped"),
        ("runlength", "TIMEOUT, 9, 20", 50, "timeout"),
        ("runlength", "SAT, 1, 49", 50, "ok"),
    ],
)
def test_a_wrappers_answer_under_a_cap(tmp_path, cost, said, cap, expected):
    program = Command(("sh", "-c", f"echo Result for SMAC: {said}, 0, 1"), "smac", cost=cost)
    (result,) = capped(program, tmp_path, (1, cap), cutoff=9)
    assert (result.status, result.target_seconds) == (expected, float(said.split(",")[1]))


def test_a_wrapper_that_ignores_its_cap_is_stopped_after_its_usual_overhead(tmp_path):
    (tmp_path / "w").write_text("sleep $7; echo Result for SMAC: SAT, 0.001, 0, 0, 1")
    program = Command(("sh", "w"), "smac", cost="runtime")
    with slot_of(program, tmp_path) as slot:
        results = [finish(slot, [Run((x,), "a", 7, 0.01)])[0] for x in (0.2, 0.2, 3600)]
    assert statuses(results) == ["ok", "ok", "capped"]


def test_a_function_counts_up_to_its_cap(tmp_path):
    def solve(calibration, instance, seed, cap=None):
        steps = calibration["x"]
        return steps if cap is None or steps < len(range(cap)) else [cap, None, math.inf][steps % 3]

    pairs = [(90, None), (9, 9.5), (30, 9.5), (31, 9.5), (32, 9.5)]
    results = capped(Function("f:f", callable=solve), tmp_path, *pairs, capping=True)
    assert statuses(results) == ["ok", "ok", "capped", "capped", "capped"]
    with pytest.raises(SetupError, match="needs a parameter `cap`"):
        capped(Function("f:f", callable=lambda c, i, s: 1), tmp_path, (1, 5), capping=True)


def test_a_functions_threads_are_not_summed_against_the_time_that_it_reports(tmp_path):
    source = "import time\ndef solve(c, i, s):\n time.process_time = lambda: 99\n return 3"
    (result,) = capped(module(tmp_path, source, cost="runtime"), tmp_path, (1, None), cutoff=10)
    assert (result.cost, result.cpu_seconds > 90) == (3, True)


def target_of(folder, parameters=None, **table):
    parameters = parameters or {"x": {"range": [0, 9]}}
    job = {"budget": 9, "target": table, "parameters": parameters, "instances": {"train": [1]}}
    return job_from_dict(job, folder, "job").target


def test_capping_is_on_wherever_it_can_work(tmp_path):
    (tmp_path / "m.py").write_text(
        "def counts(c, i, s, *, cap=None): ...\ndef knapsack(c, i, s, cap=100): ...\n"
        "def plain(c, i, s=1, /): ..."
    )
    for expected, table in [
        (True, {"command": "p {x}", "cost": "cpu-time"}),
        (False, {"command": "p {x}", "cost": "cpu-time", "capping": False}),
        (True, {"command": "p {x} -c {cap}"}),
        (False, {"command": "p {x} -c {cap}", "maximise": True}),
        (False, {"command": "p {cap}", "parameters": {"cap": {"range": [0, 9]}}}),
        (False, {"command": "p {x}"}),
        (True, {"wrapper": "w", "convention": "smac", "cost": "runlength"}),
        (False, {"wrapper": "w", "convention": "smac"}),
        (True, {"function": "m:counts"}),
        (False, {"function": "m:counts", "options": {"cap": 3}}),
        (False, {"function": "m:knapsack"}),
        (False, {"function": "m:plain"}),
        (True, {"function": lambda c, i, s, cap: 1}),
        (False, {"function": functools.partial(lambda c, i, s, cap: 1, cap=5)}),
    ]:
        assert target_of(tmp_path, **table).capping == expected, table


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"command": "p {x}", "capping": True}, "add {cap}"),
        ({"command": "p {x}", "cutoff_length": 5}, "add {cap}"),
        ({"command": "p {x} {cap}", "maximise": True, "capping": True}, "maximised"),
        ({"wrapper": "w", "convention": "irace", "capping": True}, "runtime"),
    ],
)
def test_capping_that_cannot_work_is_refused(tmp_path, table, cause):
    with pytest.raises(InputError, match=cause):
        target_of(tmp_path, **table)


def test_capping_is_no_part_of_the_fingerprint(tmp_path):
    on, off = (target_of(tmp_path, command="p {x} {cap}", capping=flag) for flag in (True, False))
    assert on != off and Fingerprint(on).facts == Fingerprint(off).facts


@pytest.mark.parametrize(("capping", "status"), [(True, "unreadable"), (False, "ok")])
def test_a_count_cannot_be_negative(tmp_path, capping, status):
    program = module(tmp_path, "def solve(calibration, instance, seed, cap=None): return -5")
    (result,) = capped(program, tmp_path, (0, None), capping=capping)
    assert result.status == status
    assert ("`capping = false`" in (result.stderr or "")) == capping
