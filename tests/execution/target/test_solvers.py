"""Solvers as they are: `success`, formulas, files of options, copies, and wrappers' guarantees."""

import subprocess
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from cluster_tune.errors import InputError
from cluster_tune.execution.target import Slot, Workload, command_line, flags
from cluster_tune.runs import Run
from tests.execution.target.jobs import finish, job_with, program, runs_of

GAP = {"success": "Optimal", "metrics": {"gap": r"gap (\S+)"}}


def results(job, runs):
    with closing(Slot(Workload.of(job), "node/3")) as slot:
        return finish(slot, runs)


def test_an_unsolved_run_costs_what_the_formula_says(tmp_path):
    program(
        tmp_path, "case $1 in 1) echo Optimal 5;; 2) echo gap 0.5 7;; 3) echo 7;; 4) exit 1; esac"
    )
    formula = "10 * cutoff + max(gap, 0) + cost"
    job = job_with(tmp_path, command="./solver {x}", cutoff=30, failure_cost=formula, **GAP)
    found = results(job, runs_of(1, 2, 3, 4))
    assert [r.status for r in found] == ["ok", "unsolved", "unsolved", "crashed"]
    assert [job.target.counted(r) for r in found] == [5, 307.5, None, None]
    assert found[1].cost is None and "'Optimal'" in found[1].stderr


def test_a_verdict_comes_from_an_exit_code_or_from_the_pattern_of_success(tmp_path):
    program(tmp_path, "case $1 in 1) echo sat 5;; 2) echo unsat 5;; *) echo 5; exit $1; esac")
    job = job_with(tmp_path, command="./solver {x}", success=r"^(?P<verdict>sat|unsat)\b")
    assert [r.verdict for r in results(job, runs_of(1, 2, 0))] == ["SAT", "UNSAT", None]
    job = job_with(tmp_path, command="./solver {x}", exit_codes=[0, 10, 20])
    assert [r.verdict for r in results(job, runs_of(10, 20, 0))] == ["SAT", "UNSAT", None]


def test_a_timed_solver_gets_the_time_to_print_its_gap(tmp_path):
    program(tmp_path, 'sleep "$2"; sleep 0.1; echo gap 3')
    keys = {"cost": "wall-time", "cutoff": 0.2, "failure_cost": "10 * cutoff + gap"} | GAP
    job = job_with(tmp_path, command="./solver {x} {cutoff}", **keys)
    full, capped = results(job, [Run((1,), "a", 7), Run((1,), "a", 7, 0.1)])
    assert (full.status, job.target.counted(full), capped.status) == ("unsolved", 5, "capped")


def test_a_functions_answers(tmp_path):
    answers = [
        np.array([[0.25]]),
        {"cost": np.array([2]), "verdict": "SAT"},
        {"status": "unsolved", "gap": np.float32(0.5)},
        np.array([1.0, 2.0]),
    ]
    job = job_with(tmp_path, function=lambda c, i, s: answers[c["x"]], failure_cost="9 + gap")
    found = results(job, runs_of(0, 1, 2, 3))
    assert [job.target.counted(r) for r in found] == [0.25, 2, 9.5, None]
    assert found[1].verdict == "SAT" and "not one number" in found[3].stderr
    told = [Workload.of(job).from_answer(Run((1,), "a", 7), answer, 1) for answer in answers]
    assert [job.target.counted(r) for r in told] == [0.25, 2, 9.5, None]


def test_a_file_of_options_and_a_copy_of_the_instance(tmp_path):
    (tmp_path / "my data.txt").write_text("40\n")
    program(
        tmp_path,
        'cat "$1" "$2" >"$(dirname "$0")/seen"; echo "${@:3}" >>"${0%/*}/seen"; rm "$2"; echo 1',
    )
    parameters = {
        "x": {"range": [0, 9]},
        "mode": {"values": ["{name} 100%", "b"]},
        "left": {"values": [1, 2], "default": 1, "unset": True},
        "flag": {"values": [3, 4], "switch": "-f"},
    }
    job = job_with(
        tmp_path,
        parameters,
        {"train": "my data.txt"},
        command="./solver {params_file} {instance_copy} {params}",
        params_line="set {name} {{value}}",
    )
    calibration, expected = (5, "{name} 100%", 1, 3), "set x {5}\nset mode {{name} 100%}\n40\n-f3\n"
    assert [r.cost for r in results(job, [Run(calibration, "my data.txt", 7)] * 2)] == [1, 1]
    assert (tmp_path / "seen").read_text() == expected
    (tmp_path / "seen").unlink()
    subprocess.run(command_line(job, calibration), shell=True, cwd=tmp_path, check=True)
    assert (tmp_path / "seen").read_text() == expected and (tmp_path / "my data.txt").exists()
    assert flags(job, {"x": 5, "left": 1, "flag": 4}) == "x=5 -f4"


def test_a_part_of_a_file_is_copied_with_its_file(tmp_path):
    program(tmp_path, 'cat "${2%#*}"; echo "${2##*#}"; rm "${2%#*}"')
    (tmp_path / "all.txt").write_text("4")
    job = job_with(tmp_path, None, {"train": "all.txt#2"}, command="./solver {x} {instance_copy}")
    assert [r.cost for r in results(job, runs_of(1, 2, instance="all.txt#2"))] == [42, 42]
    instances = {"train": "all.txt", "test": {"names": ["b"]}}
    with pytest.raises(InputError, match="needs a file"):
        job_with(tmp_path, None, instances, command="./solver {x} {instance_copy}")


def test_the_command_of_a_functions_short_run_has_its_fidelity(tmp_path):
    job = replace(job_with(tmp_path, function="m:f", fidelity=[1, 9]), file="job.toml")
    assert command_line(job, (1,), fidelity=3).endswith("--seed 1 --fidelity 3")


def test_a_parameter_may_have_the_name_of_a_newer_placeholder(tmp_path):
    parameters = {name: {"range": [1, 9]} for name in ("params_file", "instance_copy", "fidelity")}
    job = job_with(tmp_path, parameters, command="p {params_file} {instance_copy} {fidelity}")
    assert command_line(job, (1, 2, 3)) == "p 1 2 3"


def test_an_irace_runner_never_meets_the_same_numbers_twice(tmp_path):
    program(
        tmp_path, 'set -e; mkdir "run-$1"; test -e killed || { touch killed; kill -9 $$; }; echo $1'
    )
    job = job_with(tmp_path, wrapper="./solver", convention="irace")
    numbers = [r.cost for _ in range(2) for r in results(job, runs_of(1, 1, 1))]
    assert len(set(numbers)) == 6 and 0 < min(numbers) < max(numbers) < 2**31
    assert len(list(tmp_path.glob("run-*"))) == 7
    assert command_line(job, (1,)).endswith("solver 1 1 1 a --x 1)")


def test_a_smac_wrapper_knows_its_slot_and_gives_a_verdict(tmp_path):
    program(tmp_path, 'echo "Result for SMAC: unsatisfiable, 1, 0, $AEATK_CONCURRENT_TASK_ID, 1"')
    (result,) = results(job_with(tmp_path, wrapper="./solver", convention="smac"), runs_of(1))
    assert (result.cost, result.verdict) == (3, "UNSAT")


def test_no_part_of_a_key_is_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE", key := "0123456789abcdef")
    program(
        tmp_path,
        'echo "$KEY" >&2; seq -s "" 700 | head -c 1990 >&2; echo "$URL" "${URL#*@}"; exit 1',
    )
    environment = {"KEY": "literal-licence-key", "URL": "server@$SOURCE"}
    job = job_with(tmp_path, command="./solver {x}", environment=environment)
    (result,) = results(job, runs_of(1))
    assert "<URL> <URL>" in result.stderr and "<KEY>" in result.stderr
    assert key not in result.stderr and "nce-key" not in result.stderr + command_line(job, (1,))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"failure_cost": "10 + gap"}, "metrics.gap = "),
        ({"failure_cost": "10 * cutoff"}, "sets none"),
        ({"failure_cost": "time > 3"}, "must be a number, or a formula"),
        ({"failure_cost": "__import__('os')"}, "is not a measurement"),
        ({"agree": ["optimum"]}, "is not a measurement"),
        ({"params_line": "{name} {value}"}, "has no effect"),
        ({"command": "p {params_file}", "params_line": "{name}"}, r"hold \{value\}"),
        ({"command": "p {x} {instance_copy}"}, "needs a file"),
    ],
)
def test_keys_that_cannot_work_are_refused(tmp_path, target, message):
    with pytest.raises(InputError, match=message):
        job_with(tmp_path, **{"command": "p {x}"} | target)
