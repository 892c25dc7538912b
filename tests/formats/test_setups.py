"""Other tools' set-ups, as their users have them, down to what the wrapper receives."""

import shutil

import pytest

import cluster_tune
from cluster_tune.errors import InputError
from cluster_tune.formats import read_command_line, read_job, read_space
from cluster_tune.job import Budget
from tests.commands import cli
from tests.formats.samples import IRACE_SETUP, PARAMILS_SETUP, received, setup, tried

SMAC = "algo = ./wrap\npcs-file = space\nrun-obj = QUALITY\nruncount-limit = 9\n"


def irace(folder, more="", **files):
    scenario = IRACE_SETUP["scenario.txt"] + more
    return setup(folder, IRACE_SETUP | {"scenario.txt": scenario} | files)


def paramils(folder, more="", **files):
    scenario = PARAMILS_SETUP["scenario.txt"] + more
    return setup(folder, PARAMILS_SETUP | {"scenario.txt": scenario} | files)


def smac(folder, more="", **files):
    return setup(folder, PARAMILS_SETUP | {"scenario.txt": SMAC + more} | files)


def test_aclib_mode_adds_a_dash_and_keeps_15_digits(tmp_path):
    answer = 'echo \'Result of this algorithm run: {"status": "SUCCESS", "cost": 7}\''
    files = {"parameters.txt": 'rate "-rate " r (0, 1)', "target-runner": answer}
    job = read_job(irace(tmp_path, "aclib = TRUE", **files))
    assert job.space.parameters[0].digits == 15
    assert (tried(job), received(tmp_path)[-2:]) == (7, ["--rate", "0.5"])


def test_irace_expands_variables_and_patterns_in_instance_lines(tmp_path, monkeypatch):
    monkeypatch.setenv("BEST", "/refs")
    files = {"train": "pair.* --ref $BEST/a#note", "pair.a": "", "pair.b": ""}
    job = read_job(irace(tmp_path, **files))
    assert (tried(job), received(tmp_path)[3:7]) == (7, ["pair.a", "pair.b", "--ref", "/refs/a"])
    assert "$BEST" in job.train[0].name


def test_a_pipe_in_the_runners_call(tmp_path):
    call = 'targetCmdline = "{seed} {instance} {targetRunnerArgs} | tail -n 1"'
    assert tried(read_job(irace(tmp_path, call, **{"target-runner": "echo hello; echo 3"}))) == 3


def test_an_evaluator_gives_the_cost(tmp_path):
    files = {"target-runner": 'echo 4 > "$1-$2"', "score": 'cat "$1-$2"'}
    assert tried(read_job(irace(tmp_path, 'targetEvaluator = "./score"', **files))) == 4


def test_irace_takes_the_larger_budget(tmp_path):
    assert read_job(irace(tmp_path, 'minExperiments = "500"')).budget == Budget(500)
    assert read_job(irace(tmp_path, "minExperiments = 5")).budget == Budget(200)


def test_options_override_the_scenario_and_start_from_the_current_folder(tmp_path, monkeypatch):
    irace(tmp_path / "tuning")
    setup(tmp_path, {"other": "echo 5", "few": "a\n"})
    monkeypatch.chdir(tmp_path)
    words = "--target-runner ./other -s tuning/scenario.txt --train-instances-file=few -q"
    job = read_command_line([*words.split(), "--max-experiments", "50", "--parallel", "3"])
    assert (tried(job), list(job.instances)) == (5, ["a"])
    assert (job.budget.runs, job.cluster.workers) == (50, 3)


def test_options_need_no_scenario(tmp_path, monkeypatch):
    irace(tmp_path).unlink()
    monkeypatch.chdir(tmp_path)
    assert tried(read_command_line(["--train-instances-file", "train"])) == 7


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--budgt 5", "did you mean '--budget'"),
        ("--max-experiment 5", "did you mean '--max-experiments'"),
        ("--max-time", "needs a value"),
        ("--max-time soon", "'--max-time' must be a number"),
        ("--check", "use `cluster-tune check`"),
        ("second.txt", "expected one job"),
    ],
)
def test_mistaken_options(tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        read_command_line([str(irace(tmp_path)), *words.split()], ["--budget"])


def test_paramils_options(tmp_path):
    file = paramils(tmp_path, "instance_seed_file = s<numRun>\ninstance_file =", s3="5 x")
    job = read_command_line(["-scenariofile", str(file), "-numRun", "3", "-maxEvals", "40"])
    assert (job.seed, job.budget.runs, list(job.instances)) == (3, 40, ["x"])
    assert job.target.program.convention == "paramils"


def test_two_scenarios_in_one_folder_have_their_own_names(tmp_path):
    first = irace(tmp_path / "ants")
    second = shutil.copy(first, first.with_name("scenario-b.txt"))
    assert (read_job(first).name, read_job(second).name) == ("ants", "ants-b")


def test_our_results_are_no_instances(tmp_path):
    file = irace(tmp_path)
    (tmp_path / "target-runner").write_text("#!/bin/sh\necho $3\n")
    for budget in (3, 5):
        file.write_text(f'trainInstancesDir = "./"\nmaxExperiments = {budget}')
        options = ("--tuner", "random", "--parallel", "1", "--no-test")
        said = cli("run", "-s", file.name, *options, cwd=tmp_path)
    assert "which holds 3 runs" in said
    assert len(cluster_tune.load(tmp_path / "results" / tmp_path.name).job.train) == 4


def test_paramils_sorts_the_parameters(tmp_path):
    tried(read_job(paramils(tmp_path, space="width {50} [50]\nalpha {1, 2} [1]")))
    assert received(tmp_path)[5:] == ["-alpha", "1", "-width", "50"]


@pytest.mark.parametrize("status", ["TIMEOUT", "Theorem"])
def test_a_quality_counts_whatever_the_status(tmp_path, status):
    wrap = f'echo "Result for ParamILS: {status}, 1, 1, 11, $5"'
    assert tried(read_job(paramils(tmp_path, wrap=wrap))) == 11


def test_a_shell_runs_an_algo_that_needs_one(tmp_path):
    assert tried(read_job(paramils(tmp_path, "algo = cd . && ./wrap"))) == 7


@pytest.mark.parametrize("line", ['"a b.cnf","SAT"', '"12", "a b.cnf", "SAT"', '12 "a b.cnf" SAT'])
def test_smac_lists(tmp_path, line):
    tried(read_job(smac(tmp_path, "instance_file = train", train=line, **{"a b.cnf": ""})))
    assert received(tmp_path)[:2] == ["a b.cnf", "SAT"]


def test_instances_open_from_execdir(tmp_path):
    wrap = 'echo "Result for ParamILS: SAT, 1, 1, $(cat "$1"), $5"'
    files = {"train": "data/a", "data/a": "", "bin/wrap": wrap}
    file = paramils(tmp_path, "execdir = bin", **files)
    (tmp_path / "data/a").write_text("8")
    job = read_job(file)
    assert (tried(job), job.train[0].name) == (8, "data/a")


def test_the_feature_file_may_be_the_training_list(tmp_path):
    job = read_job(smac(tmp_path, "train_instance_file_with_features = f", f="a, 1\nb, 2"))
    assert [i.given for i in job.train] == ["a", "b"]


def test_a_repeated_condition_is_read_as_each_tool_reads_it(tmp_path):
    space = "mode {1,2,3} [2]\ntenure {5,9} [5]\ntenure | mode in {1}\ntenure | mode in {2}"
    for write, default in [(paramils, ("2", "5")), (smac, ("2", None))]:
        job = read_job(write(tmp_path, space=space))
        assert job.space.default == default
        assert "space:4: 'tenure' already has a condition on 'mode'" in job.notices[0]


def test_each_tool_has_its_own_defaults(tmp_path):
    assert read_job(smac(tmp_path)).target.deterministic
    assert not read_job(smac(tmp_path, "instances = train", train="1 a\n2 a")).target.deterministic
    target = read_job(paramils(tmp_path)).target
    assert (target.deterministic, target.cutoff) == (False, 10)


def test_smac_starts_and_retries(tmp_path):
    job = read_job(smac(tmp_path, "initial-incumbent = -depth '3'\nretry-crashed-count 2"))
    assert (job.starts, job.target.program.retries) == ((("3",),), 2)


@pytest.mark.parametrize(
    "line",
    [
        "search-subspace = depth=1",
        "tae = SURROGATE",
        "tae-transform = true",
        "cli-call-params-with-quotes = true",
        "multi_objectives = cost, time",
        "training_list = train",
    ],
)
def test_a_setting_that_changes_the_result_is_refused_by_name(tmp_path, line):
    with pytest.raises(InputError, match=f"scenario.txt:5: .*'{line.split()[0]}"):
        read_job(smac(tmp_path, line))


def test_names_within_r_code_do_not_decide_the_format(tmp_path):
    code = ".f <- function() {\n  algo = 1\n  target.value = 2\n}"
    assert read_space(irace(tmp_path, code)).parameters[0].name == "rate"


def test_configspace_choices_keep_their_types(tmp_path):
    choices = '{"type": "categorical", "name": "sizes", "choices": [[64, 32], null]'
    files = {
        "space.json": f'{{"hyperparameters": [{choices}, "default_value": [64, 32]}}]}}',
        "solve.py": "def f(c, instance, seed):\n    return sum(c['sizes'] or [1])",
        "scenario.txt": 'budget = 9\nparameters = "space.json"\ninstances.train.names = ["a"]\n'
        'target.function = "solve:f"',
    }
    job = read_job(setup(tmp_path, files))
    assert (tried(job), tried(job, sizes=None)) == (96, 1)


def test_none_reaches_a_function_and_can_win(tmp_path):
    results = cluster_tune.tune(
        lambda calibration, instance, seed: calibration["cap"] or 0,
        {"cap": {"values": [3, None, 5]}},
        [1],
        12,
        tuner="random",
        workers=1,
        out=tmp_path,
    )
    assert results.best == {"cap": None}
