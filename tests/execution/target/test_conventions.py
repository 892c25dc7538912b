import shutil

import pytest

from cluster_tune.errors import InputError, SetupError
from cluster_tune.execution.conventions import CONVENTIONS
from cluster_tune.execution.supervisor.output import Output
from cluster_tune.execution.target import Workload, command_line, flags
from cluster_tune.formats import read_job
from cluster_tune.job import Command, Function, Instance
from cluster_tune.runs import Run
from cluster_tune.space import Expression, Parameter, Space
from tests.execution.target.jobs import command, finish, job_of, results_of, slot_of
from tests.formats.samples import tried
from tests.formats.test_r import irace


def recorded(folder, convention, runs, words=(), **target):
    """The arguments that a real wrapper sees, each in brackets."""
    (folder / "wrapper").write_text("printf '[%s]' \"$@\" >> calls; echo >> calls")
    program = Command(("sh", "wrapper", *words), convention, workdir=str(folder))
    with slot_of(program, folder, **target) as slot:
        finish(slot, runs)
    return (folder / "calls").read_text().splitlines()


def test_irace_arguments_have_the_form_that_irace_4_4_gives(tmp_path):
    """The expected lines were recorded from irace itself, apart from the first number."""
    space = Space(
        [
            Parameter("algorithm", "categorical", values=("as", "mmas"), switch="--"),
            Parameter("ants", "integer", low=5, high=100, switch="--ants "),
            Parameter("alpha", "real", low=0, high=5, switch="--alpha="),
            Parameter("tiny", "real", low=0.0001, high=0.01, switch="-t"),
            Parameter("q0", "real", low=0, high=1, switch="--q0 "),
            Parameter("mode", "categorical", values=("--fast 1", ""), switch=""),
            Parameter("note", "categorical", values=("'a b'", "c d"), switch="--note "),
            Parameter("fixed", "categorical", values=("7",), switch="--fixed "),
            Parameter("big", "integer", low=10**5, high=10**9, switch="--big "),
        ]
    )
    instances = [Instance("a", "/inst/a.cnf", ("--opt", "3")), Instance("b", "/inst/b.cnf")]
    first = ("mmas", 10, 1.0, 0.0001, 0.25, "--fast 1", "'a b'", "7", 10**5)
    second = ("as", 20, 2.5, 0.005, None, "", "c d", "7", 10**9)
    runs = [Run(first, "a", 803234389), Run(second, "b", 1158971242)]
    calls = recorded(tmp_path, "irace", runs, space=space, instances=instances, cutoff=5.0)
    assert [call.partition("]")[2] for call in calls] == [
        "[1][803234389][/inst/a.cnf][--opt][3][5][--mmas][--ants][10]"
        "[--alpha=1][-t0.0001][--q0][0.25][--fast][1][--note][a b][--fixed][7][--big][100000]",
        "[2][1158971242][/inst/b.cnf][5][--as][--ants][20]"
        "[--alpha=2.5][-t0.005][--note][c][d][--fixed][7][--big][1000000000]",
    ]


def test_irace_command_line_can_be_reordered(tmp_path):
    words = ("--seed={seed}", "{targetRunnerArgs}", "{bound}", "{instance}")
    assert recorded(tmp_path, "irace", [Run((3,), "b", 7)], words) == ["[--seed=7][--x][3][b]"]


@pytest.mark.parametrize(
    ("convention", "deterministic", "expected"),
    [
        ("paramils", False, "a||5.0|2147483647|7|-c|no|1|-r|0.5"),
        ("smac", True, "a|0|5.0|2147483647|-1|-c|no 1|-r|0.5"),
        ("aclib", False, "--cutoff|5.0|--instance|a|--seed|7|--config|-c|no 1|-r|0.5"),
        ("smac3", False, "--instance=a|--seed=7|--c=no1|--r=0.5"),
        ("evoca", False, "a|/s/cost.txt|7|-r|0.5000|-c|no 1"),
    ],
)
def test_other_wrappers_arguments(tmp_path, convention, deterministic, expected):
    values = {"r": (0.5,), "c": ("no 1",), "off": (1,)}
    space = Space(Parameter(name, "categorical", values=v) for name, v in values.items())
    job = job_of(
        Command(("w",), convention), tmp_path, space, cutoff=5, deterministic=deterministic
    )
    arguments = Workload.of(job).request(Run((0.5, "no 1", None), "a", 7), "/s").arguments
    assert "|".join(arguments[1:]) == expected


@pytest.mark.parametrize(
    ("convention", "cost", "printed", "expected"),
    [
        ("irace", "reported", "12.5\n", ("ok", 12.5, None)),
        ("irace", "reported", " -3 0.5\r\n", ("ok", -3, 0.5)),
        ("irace", "reported", "Inf 0", ("rejected", None, 0)),
        ("irace", "reported", "-Inf", ("rejected", None, None)),
        ("irace", "reported", "cost 3", ("unreadable", None, None)),
        ("paramils", "runtime", "x\nResult for ParamILS: SAT, 1.5, 9, 4, 7\ny", ("ok", 1.5, 1.5)),
        ("paramils", "runlength", "Result for ParamILS: UNSAT, 1.5, 9, 4, 7", ("ok", 9, 1.5)),
        ("paramils", "runtime", "Result for ParamILS: SAT, -1, 9, 4", ("unreadable", None, None)),
        ("paramils", "runtime", "Result for ParamILS: WRONG ANSWER,1,1,1", ("wrong", None, 1)),
        ("smac", "reported", "Result for SMAC: SUCCESS, 2, 0, -4, 7, extra", ("ok", -4, 2)),
        ("smac", "reported", "Result for SMAC: TIMEOUT, 5, 0, 3, 7", ("ok", 3, 5)),
        ("smac", "reported", "Result for SMAC: FINE, 5, 0, 0, 7", ("unreadable", None, None)),
        ("smac", "reported", "3", ("unreadable", None, None)),
        (
            "aclib",
            "reported",
            'Result of this algorithm run: {"status": "SUCCESS", "cost": 3, "runtime": 1}',
            ("ok", 3, 1),
        ),
        ("aclib", "reported", 'Result of this algorithm run: {"st', ("unreadable", None, None)),
        ("smac3", "reported", "cost=0.5; runtime=0.01; status=SUCCESS", ("ok", 0.5, 0.01)),
        ("smac3", "reported", "cost=0.5", ("ok", 0.5, None)),
        ("smac3", "reported", "status=CRASHED; cost=0", ("crashed", None, None)),
        ("evoca", "reported", "1.5D2 9\n", ("ok", 150, None)),
    ],
)
def test_answers(tmp_path, convention, cost, printed, expected):
    plan = Workload.of(job_of(Command(("w",), convention, cost=cost), tmp_path)).plan.program
    convention = CONVENTIONS[convention]
    stream = Output(convention.searches(plan))
    stream.feed(printed.encode())
    stream.search()
    outcome = convention.interpret(plan, convention.answer(stream, Output(), plan))
    assert (outcome.status, outcome.value, outcome.reported_seconds) == expected


def wrapper(folder, body, convention, **fields):
    (folder / "wrapper").write_text(body)
    return Command(("sh", "wrapper"), convention, workdir=str(folder), **fields)


def test_a_result_line_outranks_the_exit_code_and_may_reach_the_cutoff(tmp_path):
    body = "echo Result for SMAC: SAT, $7, 0, 0, 1; exit 1"
    program = wrapper(tmp_path, body, "smac", cost="runtime")
    fast, slow = results_of(program, tmp_path, 2, 5, cutoff=5)
    assert (fast.cost, fast.target_seconds, slow.status) == (2, 2, "timeout")


def test_abort_stops_everything(tmp_path):
    program = wrapper(tmp_path, "echo no licence; echo Result for SMAC: ABORT, 0, 0, 0", "smac")
    with pytest.raises(SetupError, match=r"(?s)ABORT.*no licence"):
        results_of(program, tmp_path, 1)


def test_evoca_reads_its_file(tmp_path):
    program = wrapper(tmp_path, "echo 0; echo $5 99 > $2", "evoca", cost="reported")
    assert results_of(program, tmp_path, 6)[0].cost == 6


def test_irace_retries(tmp_path):
    body = "[ -e tried ] && echo 3 >&2 && exit; touch tried; exit 1"
    program = wrapper(tmp_path, body, "irace", cost="reported", retries=1)
    assert results_of(program, tmp_path, 1)[0].cost == 3


@pytest.mark.parametrize(
    ("convention", "cost", "printed", "expected"),
    [
        ("paramils", "runlength", "Result for ParamILS: Theorem, 0.1s, 42, 7, 1", 42),
        ("paramils", "reported", "Result for ParamILS: SAT,1,1,1\nResult for SMAC: SAT,1,1,2", 1),
        ("paramils", "reported", "Final Result for ParamILS: TIMEOUT, 5, 1, 11, 1", 11),
        ("paramils", "runtime", "Result for ParamILS: TIMEOUT, 5, 1, 11, 1", "timeout"),
        ("smac", "reported", "Result for SMAC: TIMEOUT, 5, 1, nan, 1", "timeout"),
        ("smac", "reported", "Result for SMAC: CRASHED, 5, 1, 0, 1", "crashed"),
        ("smac", "reported", "result of this wrapper: sat,1,1,3,1\nas Result for SMAC: x", 3),
        ("smac", "reported", "Result for SMAC: SAT, 1, 1, 1_000, 1", "unreadable"),
        (
            "aclib",
            "runtime",
            '{"status": "SAT", "runtime": 0.12345}\nResult for SMAC: SAT,0.1',
            0.12345,
        ),
        ("aclib", "reported", '{"status": "TIMEOUT", "cost": 4, "runtime": 5}', 4),
        ("irace-aclib", "runtime", '{"status": "SUCCESS", "cost": 4, "runtime": 2}', 4),
        ("irace-aclib", "reported", '{"status": "SUCCESS", "cost": Infinity}', "rejected"),
        ("smac3", "reported", "status=TIMEOUT;\ncost=3", "timeout"),
        ("smac3", "reported", "cost=3;\nstatus=CRASHED", "crashed"),
        ("smac3", "reported", "cost=0,5", "unreadable"),
        ("irace", "cpu-time", "Inf", "rejected"),
    ],
)
def test_answers_are_read_as_their_own_tool_reads_them(
    tmp_path, convention, cost, printed, expected
):
    start = "Result of this algorithm run: " if printed.startswith("{") else ""
    (tmp_path / "answer").write_text(f"{start}{printed}\n")
    (result,) = results_of(wrapper(tmp_path, "cat answer", convention, cost=cost), tmp_path, 1)
    assert (result.status if result.failed else result.cost) == expected


def test_irace_reads_standard_error_too(tmp_path):
    body = "echo 7; [ $6 = 1 ] && echo 0.5 >&2 || echo a warning >&2"
    timed, warned = results_of(wrapper(tmp_path, body, "irace", cost="reported"), tmp_path, 1, 2)
    assert (timed.cost, timed.target_seconds, warned.cost) == (7, 0.5, 7)


@pytest.mark.parametrize(("par", "expected"), [(1, [4, None, 50]), (10, [4, None, None])])
def test_an_irace_runners_own_penalty_stands_where_irace_adds_none(tmp_path, par, expected):
    program = wrapper(tmp_path, "echo $7 5", "irace", cost="runtime")
    results = results_of(program, tmp_path, 4, 5, 50, cutoff=5, failure_cost=5 * par)
    assert [result.cost for result in results] == expected


def test_an_evaluator_gives_the_cost_and_the_runner_the_time(tmp_path):
    (tmp_path / "score").write_text('[ "$4 $6" = "a $1" ] && cat out-$1-$2-$3')
    body = "[ $6 = 9 ] || echo $6 > out-$1-$2-$3; echo 0.25"
    program = wrapper(tmp_path, body, "irace", cost="reported", evaluator=("sh", "score"))
    good, bad = results_of(program, tmp_path, 3, 9)
    assert (good.cost, good.target_seconds) == (3, 0.25)
    assert bad.status == "crashed" and bad.stderr.startswith("its evaluator failed")


@pytest.mark.parametrize(
    ("others", "sign"),
    [
        ("cat out-$id >/dev/null", "looks for another's files"),
        ("cat out-$id >/dev/null || exit", "looks for another's files"),
        ("[ -f out-$id ] || exit", "fails when told"),
        ("until [ -f out-$id ]; do sleep 9; done", "waits when told"),
    ],
)
def test_an_evaluator_that_needs_other_calibrations_is_refused(tmp_path, others, sign):
    (tmp_path / "score").write_text(f"own=$1; shift 5; for id; do {others}; done; cat out-$own")
    (tmp_path / "wrapper").write_text("echo 3 > out-$1")
    fields = {"workdir": str(tmp_path), "cost": "reported", "evaluator": ("sh", "score")}
    program = Command(("sh", "wrapper", "{configurationID}"), "irace", **fields)
    with pytest.raises(SetupError, match=f"compares calibrations: it {sign}"):
        results_of(program, tmp_path, *range(20), cutoff=3 if "waits" in sign else None)


def test_an_evaluator_that_fails_for_its_own_run_is_not_refused(tmp_path):
    (tmp_path / "score").write_text('cat out-$1 && rm out-$1 || { echo "no run: $*"; exit 1; }')
    program = wrapper(
        tmp_path, "[ $6 = 9 ] || echo $6 > out-$1", "irace", evaluator=("sh", "score")
    )
    assert [r.cost for r in results_of(program, tmp_path, 9, 3, 9, 4)] == [None, 3, None, 4]


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_an_evaluator_in_r_that_uses_other_calibrations_is_refused(tmp_path):
    code = """
targetRunner <- function(experiment, scenario) list(time = 1)
targetEvaluator <- function(experiment, count, ids, scenario, call) list(cost = COST)
"""
    assert tried(read_job(irace(tmp_path, code.replace("COST", "7")))) == 7
    with pytest.raises(InputError, match="compares calibrations: it uses 'ids'"):
        read_job(irace(tmp_path, code.replace("COST", "max(ids)")))


def test_irace_in_aclib_mode_adds_a_dash_and_keeps_the_order(tmp_path):
    switches = {"z": "-z ", "a": "a"}
    space = Space(Parameter(n, "real", low=0, high=1, switch=s) for n, s in switches.items())
    runs = [Run((1.0, 0.123456789012345), "a", 7)]
    assert recorded(tmp_path, "irace-aclib", runs, space=space, cutoff=5, deterministic=True) == [
        "[--cutoff][5][--instance][a][--seed][7][--config][--z][1][-a][0.123456789012345]"
    ]


def test_smac3_passes_parents_first_and_booleans_as_python_prints_them(tmp_path):
    child = Parameter("a", "integer", low=0, high=9, condition=Expression("name", ("on",)))
    space = Space([Parameter("z", "boolean"), Parameter("on", "boolean"), child])
    (call,) = recorded(tmp_path, "smac3", [Run((False, True, 3), "a", 7)], space=space)
    assert call.endswith("[--on=True][--z=False][--a=3]")


def test_a_wrappers_threads_are_held_only_if_the_job_gives_cpus(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    program = wrapper(tmp_path, "echo ${OMP_NUM_THREADS:-0}", "irace", cost="reported")
    costs = [results_of(program, tmp_path, 1, states_cpus=flag)[0].cost for flag in (False, True)]
    assert costs == [0, 1]


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (command("p {params}"), "--x 3"),
        (command("p -n {x}"), "-n 3"),
        (command("sh -c 'p --n={x} | q'"), "--n=3"),
        (command("p {x}"), "x=3"),
        (Command(("w",), "paramils"), "-x 3"),
        (Function("m:f"), "x=3"),
    ],
)
def test_flags(program, expected):
    assert flags(job_of(program, "/"), {"x": 3}) == expected


def test_a_command_line_of_only_some_parameters():
    space = Space(Parameter(name, "integer", low=0, high=9) for name in "abc")
    job = job_of(command("p {a} {params}"), "/", space)
    assert command_line(job, (1, 2, 3), only=["c"]) == "p 1 --c 3"
    job = job_of(command("p -v -a={a} --b {b} -c {c} -s {seed}"), "/", space)
    assert command_line(job, (1, 2, 3), only=["c"]) == "p -v -c 3 -s 1"


def test_a_wrappers_variables_are_needed_only_where_the_job_starts(tmp_path, monkeypatch):
    space = Space([Parameter("x", "categorical", values=("$KEY",))])
    job = job_of(Command(("w",), "paramils", environment={"KEY": "$LICENCE"}), tmp_path, space)
    monkeypatch.setenv("LICENCE", "secret")
    workload = Workload.of(job)
    assert "secret" not in command_line(job, ("$KEY",))
    monkeypatch.delenv("LICENCE")
    assert workload.request(Run(("$KEY",), "a", 7), "/s").arguments[-1] == "secret"
    assert command_line(job, ("$KEY",)).startswith('env KEY="$LICENCE" w')
