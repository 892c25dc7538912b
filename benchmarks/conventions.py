"""Compares how other configurators call a wrapper and read its answer with how we do.

python -m benchmarks.conventions [--irace RSCRIPT] [--paramils DIR] [--smac2 DIR] [--smac3 PYTHON]

Each tool runs one calibration on a set-up whose instances are named after canned answers. The
wrapper logs its arguments and prints that answer. We then run the same files, and every difference
in the arguments or the cost is printed. Seeds and irace's numbers for runs are left out.

Tool          Arguments  Cost  What differs here
irace 4.4.1   31 of 31   29    `1D2`, and a cost beside a warning, are read
ParamILS 2.3  42 of 42   41    CRASHED is a failure whatever its quality
SMAC 2.10.03  28 of 28   27    1.0E-4 is written 0.0001; an unreadable runtime spoils no quality
SMAC3 2.4     0 of 6     6     --instance comes first, and --instance_features only if there are any
"""

import argparse
import csv
import math
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from cluster_tune.formats import read_job
from cluster_tune.tuning.trial import try_run

Costs = dict[str, float | None]  # by instance; None is a failure

WRAPPER = """#!/bin/sh
printf '%s\\t' "$@" >> calls; echo >> calls
for word; do case $word in *case[0-9]*) name=case${word##*case};; esac; done
. ./$name.sh
"""
PARAMETERS = """width "--width " i (1, 1000000)
Alpha "--alpha=" r (0, 1)
mode "" c ("--fast 1", "")
note "--note " c ("'a b'", plain)
data "--data $DATA/" c (x, y)
glob "" c ("param*.t?t", none)
off "--off " i (1, 5) | note == "plain"
fixed "-f" c (7)
"""
FIRST = """width Alpha mode note data glob off fixed
100000 0.25 '--fast 1' "'a b'" x param*.t?t NA 7
"""
PCS = """width {10, 50} [50]
Zeta {1, 2} [2]
alpha {0.50, 1e-06} [1e-06]
note {no 1, yes 1} [no 1]
beta {1, 2} [1]
off {1, 2} [1]
Conditionals:
beta | width in {50}
off | width in {10}
"""
IRACE_ANSWERS = [
    *["echo 7", "echo 7 0.5", "echo 7; echo 0.5", "echo 7; echo 0.5 >&2", "echo 7 >&2"],
    *["echo -1.5e2", "echo 1D2", "echo Inf", "echo -Inf", "echo NaN", "echo 1,5", "echo 1_0"],
    *["echo cost 7", "echo 1 2 3", "echo 7; exit 1", "true", "echo 7; echo careful >&2"],
]
RESULT_LINES = [
    *["SAT, 1.5, 40, 7", "UNSAT, 1.5, 40, -7", "SUCCESS, 1.5, 40, 7e2", "sat, 1.5, 40, 7"],
    *["OK, 1.5, 40, 7", "TIMEOUT, 5, 40, 7", "TIMEOUT, 1, 40, 7", "CRASHED, 1.5, 40, 7"],
    *["SAT, 6, 40, 7", "SAT, 1.5s, 40, 7"],
]
PARAMILS_ANSWERS = [
    *(f"echo Result for ParamILS: {line}, $5" for line in RESULT_LINES),
    "echo Final Result for ParamILS: SAT, 1.5, 40, 7, $5, more text; exit 1",
    "echo noise; echo Result for SMAC: SAT, 1.5, 40, 7, $5; echo 3",
    "echo 7",
]
JSON_ANSWERS = [
    f"echo 'Result of this algorithm run: {{{fields}}}'; echo Result for ParamILS: SAT, 1, 1, 1, 1"
    for fields in (
        '"status": "SUCCESS", "cost": 7.5, "runtime": 1',
        '"status": "TIMEOUT", "cost": 7.5, "runtime": 5',
        '"status": "CRASHED", "cost": 7.5, "runtime": 1',
        '"status": "SUCCESS", "cost": Infinity, "runtime": 1',
    )
]
SMAC3_ANSWERS = [
    *["echo cost=7", "echo 'cost=7; runtime=1; status=SUCCESS'", "echo 'cost = 7; status=CRASHED'"],
    *["echo 'cost=7; status=TIMEOUT'", "echo 'status=CRASHED;'; echo cost=7", "echo 7"],
]

IRACE_SCRIPT = """
s <- irace::checkScenario(irace::readScenario("scenario.txt"))
first <- irace::readConfigurationsFile("first.txt", s$parameters)
for (instance in s$instances) {
  s$testInstances <- c("1t" = instance)
  cost <- tryCatch(irace::testConfigurations(first, s)$experiments[1], error = function(e) NA)
  cat("\\nCOST", instance, cost, "\\n")
}
"""
SMAC3_SCRIPT = """
from ConfigSpace import ConfigurationSpace, EqualsCondition
from smac import Scenario
from smac.runner.target_function_script_runner import TargetFunctionScriptRunner
space = ConfigurationSpace({"width": [50, 10], "on": [True, False], "beta": ["a b", "c"]})
space.add(EqualsCondition(space["beta"], space["width"], 50))
space.to_json("space.json")
runner = TargetFunctionScriptRunner("./wrapper", Scenario(space), ["seed", "instance"])
for instance in open("train.txt").read().split():
    print("COST", instance, runner.run(space.get_default_configuration(), instance, seed=1)[1])
"""


class SetUp(NamedTuple):
    title: str
    files: dict[str, str]  # the first is the job
    answers: list[str]
    perform: Callable[[Path], Costs]  # by the other tool
    hidden: str  # a pattern for the arguments that may differ
    information: str = ""  # on each instance's line


def output_of(folder: Path, *command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise SystemExit(f"{words[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def costs_in(text: str, pattern: str = r"COST \S*(case\d+)(?: .*)? (\S+) *$") -> Costs:
    return {name: as_cost(value) for name, value in re.findall(pattern, text, re.MULTILINE)}


def as_cost(text: str) -> float | None:
    """The tools give a crash a huge cost."""
    return None if text == "NA" or not abs(float(text)) < 1e9 else float(text)


def irace_set_ups(rscript: str) -> Iterator[SetUp]:
    base = 'targetRunner = "./wrapper"\ntrainInstancesDir = ""\ntrainInstancesFile = "train.txt"\n'
    base += 'configurationsFile = "first.txt"\n'
    runs, timed = "maxExperiments = 1000\n", "maxTime = 1000\nboundMax = 5\n"
    piped = 'targetCmdline = "-s {seed} --i={instance} {targetRunnerArgs} | tail -n 1"'
    evaluator = "#!/bin/sh\nprintf '%s\\t' \"$@\" >> calls; echo >> calls; echo 9"
    times = ["echo 2 2", "echo 5 5", "echo 50 5", "echo Inf 1"]
    aclib = {
        "parameters.txt": 'z "-z " r (0, 1)\na "a" c (x, y)\n',
        "first.txt": "z a\n0.123456789 y\n",
    }
    for title, settings, answers, files in [
        ("plain", runs, IRACE_ANSWERS, {}),
        ("bound", timed, times, {}),
        ("PAR10", f"{timed}boundPar = 10", times, {}),
        ("pipe", runs + piped, ["echo noise; echo 7"], {}),
        ("evaluator", f'{runs}targetEvaluator = "./score"', ["echo 1"], {"score": evaluator}),
        (
            "AClib mode",
            f"{runs}aclib = TRUE\ndeterministic = 1\nfirstTest = 2",
            JSON_ANSWERS,
            aclib,
        ),
    ]:
        yield SetUp(
            f"irace, {title}",
            {
                "scenario.txt": f"{base}{settings}\n",
                "parameters.txt": PARAMETERS,
                "first.txt": FIRST,
            }
            | files,
            answers,
            lambda folder: costs_in(output_of(folder, rscript, "-e", IRACE_SCRIPT)),
            r"^\w+\t\w+\t\d+\t|(?<=-s\t)\d+|(?<=--seed\t)\d+|\t(1|2\t\d+)\t\d+\t$",
            " --opt $DATA",
        )


def scenario(objective: str, more: str = "") -> str:
    return (
        f"algo = ./wrapper\nexecdir = .\ndeterministic = 1\nrun_obj = {objective}\n"
        "overall_obj = mean\ncutoff_time = 5\ntunerTimeout = 100\nparamfile = space.txt\n"
        f"instance_file = train.txt\ntest_instance_file = test.txt\noutdir = out\n{more}"
    )


def paramils_set_ups(home: Path) -> Iterator[SetUp]:
    def perform(folder: Path) -> Costs:
        program = ["ruby", "-I", home, home / "param_ils_2_3_run.rb", "-numRun", 0]
        printed = output_of(folder, *program, "-scenariofile", "scenario.txt", "-maxEvals", 0)
        return costs_in(printed, r"^test-(case\d+): (\S+)$")

    twice = "echo Result for ParamILS: SAT, 1, 1, 1, $5; echo Result for ParamILS: SAT, 2, 2, 2, $5"
    for objective in ("qual", "runtime", "runlength"):
        files = {"scenario.txt": scenario(objective, "cutoff_length = 40\n"), "space.txt": PCS}
        yield SetUp(
            f"ParamILS, {objective}", files, [*PARAMILS_ANSWERS, twice], perform, "test-", " 3 x"
        )


def smac2_set_ups(home: Path) -> Iterator[SetUp]:
    def perform(folder: Path) -> Costs:
        java = ["java", "--add-opens=java.base/java.lang=ALL-UNNAMED", f"-Duser.home={folder}"]
        java += ["-cp", f"{home}/lib/*", "ca.ubc.cs.beta.smac.executors.ValidatorExecutor"]
        options = "--scenario-file scenario.txt --configuration DEFAULT --num-run 1"
        options += " --cli-listen-for-updates false --abort-on-first-run-crash false"
        output_of(folder, *java, *options.split())
        with next(folder.rglob("validationObjectiveMatrix*")).open() as file:
            rows = list(csv.reader(file))[1:]
        return {row[0].removeprefix("test-"): as_cost(row[-1]) for row in rows}

    space = PCS.replace("note", "# note") + "rate [0.00001, 1] [0.0001]l\nsize [1, 9] [3]i\n"
    for objective in ("quality", "runtime"):
        files = {"scenario.txt": scenario(objective), "space.txt": space}
        answers = [*PARAMILS_ANSWERS, "echo Result of this wrapper: SAT, 1, 1, 3, $5"]
        yield SetUp(f"SMAC 2, {objective}", files, answers, perform, "test-")


def smac3_set_ups(python: str) -> Iterator[SetUp]:
    job = 'budget = 9\nparameters = "space.json"\n[target]\nwrapper = "./wrapper"\n'
    job += f'convention = "smac3"\n[instances]\ntrain.names = ["case{{1..{len(SMAC3_ANSWERS)}}}"]\n'
    yield SetUp(
        "SMAC3",
        {"job.toml": job},
        SMAC3_ANSWERS,
        lambda folder: costs_in(output_of(folder, python, "-c", SMAC3_SCRIPT)),
        r"--seed=1\t",
    )


def calls_in(folder: Path, hidden: str) -> dict[str, list[str]]:
    """The last call of each program on each instance. The log is then emptied."""
    calls: dict[str, dict[bool, str]] = {}
    for line in (folder / "calls").read_text().splitlines():
        name = re.findall(r"case\d+", line)[0]
        call = re.sub(hidden, "", line.replace(f"{folder}/", ""))
        calls.setdefault(name, {})["-" in call] = call
    (folder / "calls").unlink()
    return {name: "".join(found.values()).split("\t") for name, found in calls.items()}


def as_values(words: list[str]) -> list[object]:
    """SMAC 2 writes 0.0001 as 1.0E-4, which is the same argument to whatever reads a number."""
    return [float(word) if re.fullmatch(r"\d+\.\d+(E-?\d+)?", word) else word for word in words]


def compare(set_up: SetUp, folder: Path) -> tuple[int, int, int]:
    """The number of runs, of those with the same arguments, and of those with the same cost."""
    answers = {f"case{i}": answer for i, answer in enumerate(set_up.answers, 1)}
    files = set_up.files | {f"{name}.sh": answer for name, answer in answers.items()}
    for listing, prefix in (("train.txt", ""), ("test.txt", "test-")):
        files[listing] = "".join(f"{prefix}{name}{set_up.information}\n" for name in answers)
    for name, text in (files | {"wrapper": WRAPPER}).items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    their_costs = set_up.perform(folder)
    their_calls = calls_in(folder, set_up.hidden)
    job = read_job(folder / next(iter(set_up.files)))
    results = {i.name.split()[0]: try_run(job, {}, i.name).result for i in job.train}
    calls, same_calls, same_costs = calls_in(folder, set_up.hidden), 0, 0
    reported = set()
    for name, result in results.items():
        same_calls += as_values(calls[name]) == as_values(their_calls[name])
        ours, theirs = (" ".join(c[name]).replace(name, "I") for c in (calls, their_calls))
        if calls[name] != their_calls[name] and ours not in reported:
            reported.add(ours)
            print(
                f"{set_up.title}: it passes {theirs}\n{' ' * len(set_up.title)}  we pass   {ours}"
            )
        cost = None if result.status == "rejected" else job.target.counted(result)
        other = their_costs[name]
        # ParamILS adds up to 0.001 to break ties.
        if cost == other or (cost and other and math.isclose(cost, other, abs_tol=0.002)):
            same_costs += 1
        else:
            print(f"{set_up.title}: `{answers[name]}` costs {other}; here {cost} ({result.status})")
    return len(results), same_calls, same_costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--irace", type=irace_set_ups, help="an Rscript that has irace")
    parser.add_argument("--paramils", type=lambda path: paramils_set_ups(Path(path).absolute()))
    parser.add_argument("--smac2", type=lambda path: smac2_set_ups(Path(path).absolute()))
    parser.add_argument("--smac3", type=smac3_set_ups, help="a Python that has SMAC3")
    os.environ["DATA"] = "/data"
    rows = []
    for set_ups in filter(None, vars(parser.parse_args()).values()):
        for set_up in set_ups:
            with tempfile.TemporaryDirectory() as folder:
                rows.append((set_up.title, *compare(set_up, Path(folder).resolve())))
    for row in [("\nSet-up", "runs", "same arguments", "same cost"), *rows]:
        print(f"{row[0]:<24}{row[1]:>6}{row[2]:>16}{row[3]:>12}")


if __name__ == "__main__":
    main()
