"""R code in irace's files, which the user's own Rscript evaluates."""

import shutil
from dataclasses import replace

import pytest

import cluster_tune
from benchmarks.simulation import simulate
from cluster_tune.errors import InputError
from cluster_tune.execution.r.rules import described, with_r
from cluster_tune.execution.r.session import Session
from cluster_tune.formats import read_job, read_space
from cluster_tune.formats.rules.expressions import Vocabulary
from cluster_tune.job import Budget, Entry
from cluster_tune.runs import Result
from cluster_tune.space import Random
from cluster_tune.space.expression import compile_expression, truth
from cluster_tune.store.manifest import Manifest
from cluster_tune.tuning.trial import try_run
from tests.commands import cli
from tests.formats.samples import IRACE_SETUP, setup, tried

needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")

RULES = """\
size "--size " i (2, 64)
kind "--kind " c (fast1, slow)
step "--step " i (1, 3) | grepl("fast", kind, fixed = TRUE)
[forbidden]
log2(size) > 5
xor(size < 10, kind == "slow") & size %in% seq(1, 63, by = 2)
"""
ORDERED = 'low "--low " i (5, 9)\nhigh "--high " i (1, 6)\n'
REPAIR = """\
repairConfiguration <- function(configuration, parameters) {
  configuration$low <- min(configuration$low, parameters$domains$high[2])
  configuration$high <- max(configuration$low, configuration$high)
  configuration
}
"""


def irace(folder, more="", parameters=IRACE_SETUP["parameters.txt"], **files):
    files |= {"scenario.txt": IRACE_SETUP["scenario.txt"] + more, "parameters.txt": parameters}
    return setup(folder, IRACE_SETUP | files)


def samples(space):
    rng = Random(1)
    return [space.sample(rng) for _ in range(60)]


@needs_r
def test_r_works_out_the_settings(tmp_path):
    code = (
        'source("more.R")\ninstances = c(paste0("f", 1:2), list.files("d", full.names = TRUE))\n'
        "execDir = getwd()\nif (TRUE) maxExperiments <- twice(50)\n"
        "initConfigurations = data.frame(rate = 0.25)"
    )
    files = {"more.R": "twice <- function(x) 2 * x", 'd/é "x"': ""}
    job = read_job(irace(tmp_path / "my $tuning", code, **files))
    assert [i.given for i in job.train] == ["f1", "f2", 'd/é "x"']
    assert (job.budget.runs, job.space.default, tried(job)) == (100, (0.25,), 7)


@needs_r
def test_rules_may_call_any_function(tmp_path):
    drawn = samples(read_job(irace(tmp_path, parameters=RULES)).space)
    assert {kind for _, kind, _ in drawn} == {"fast1", "slow"}
    for size, kind, step in drawn:
        assert size <= 32 and (step is None) == (kind == "slow")
        assert size % 2 == 0 or (size < 10) == (kind == "slow")


@needs_r
def test_values_stay_text(tmp_path):
    hostile = "a\\\\'); file.create('ran'); ('"
    space = read_job(
        irace(tmp_path, parameters=f'a "" c ("{hostile}", b)\nb "" i (1, 2) | nchar(a) > 1')
    ).space
    assert space.default == (hostile, 2)
    assert not list(tmp_path.glob("ran"))


@needs_r
@pytest.mark.parametrize("tuner", ["model", "clois", "evoca", "focused-ils", "random"])
def test_every_tuner_runs_only_repaired_calibrations(tmp_path, tuner):
    job = read_job(irace(tmp_path, REPAIR, ORDERED))
    job = replace(job, entries=(Entry(tuner, tuner),), budget=Budget(60))
    asked = []

    def perform(run):
        asked.append(run.calibration)
        return Result(run.calibration[1] - run.calibration[0], wall_seconds=1)

    simulate(job, perform)
    assert len(set(asked)) > 1
    assert all(low <= high for low, high in asked)


@needs_r
def test_a_stored_space_opens_without_r(tmp_path, monkeypatch):
    job = read_job(irace(tmp_path, REPAIR, ORDERED + 'x "" i (1, 3) | log2(low) > 2.5'))
    Manifest(job).write(tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        space = Manifest.read(tmp_path).job.space
        assert space.default == job.space.default == (6, 6, 2)
    assert samples(with_r(space)) == samples(job.space)


@needs_r
def test_a_runner_that_is_a_function(tmp_path):
    code = """\
instances = list(matrix(1:4, 2), matrix(5:8, 2))
targetRunnerData = list(offset = 100)
targetRunner <- function(experiment, scenario) {
  cat(Sys.getpid(), "\\n", file = "processes", append = TRUE)
  if (experiment$configuration$rate > 0.9) stop("too fast")
  list(cost = sum(experiment$instance) + scenario$targetRunnerData$offset, time = 2)
}
"""
    file = irace(tmp_path, code, 'rate "" r (0, 0.5)')
    results = cluster_tune.run(file, tmp_path / "out", budget=6, tuner="random", workers=1)
    assert set(results.evaluations["cost"].to_pylist()) == {110, 126}
    assert set(results.evaluations["target_seconds"].to_pylist()) == {2}
    assert len(set((tmp_path / "processes").read_text().split())) == 1
    failed = try_run(read_job(irace(tmp_path, code)), {"rate": 1}).result
    assert (failed.status, "too fast" in failed.stderr) == ("crashed", True)


@needs_r
def test_a_function_is_told_its_cap_and_may_reject(tmp_path):
    code = """\
maxExperiments = 0; maxTime = 99; boundMax = 8; boundPar = 10; boundDigits = 1
.run <- function(experiment, scenario) {
  rate <- experiment$configuration$rate
  list(cost = if (rate == 0) Inf else min(10 * rate, experiment$bound), time = 1)
}
targetRunner = ".run"
"""
    job = read_job(irace(tmp_path, code))
    assert (tried(job), tried(job, rate=1)) == (5, 80)
    assert try_run(job, cap=2.25).result.status == "capped"
    assert try_run(job, {"rate": 0}).result.status == "rejected"


@needs_r
def test_our_expressions_agree_with_r(tmp_path):
    rules = [
        "n * 3 %% 2 == n",
        "-n ^ 2 < -4",
        "-n %/% 2 == -1",
        "!n %in% 1:3 | flag == TRUE",
        "round(n / 2) == 2 & !(level != 1)",
        'level %in% c(1, "b") & !is.na(n)',
        "min(n, 2) > 1 | flag == 'true'",
    ]
    text = 'flag "" c (true, TRUE, no)\nlevel "" o (1, 2, b)\nn "" i (-3, 6) | flag != "no"\n'
    space = read_space(irace(tmp_path, parameters=text))
    session, vocabulary = Session(None), Vocabulary(space.parameters, "irace")
    session.describe(described(space.parameters))
    for rule in rules:
        ours = compile_expression(vocabulary.parse(rule), space.index)
        for values in samples(space):
            named = dict(zip(space.index, values, strict=True))
            assert [truth(ours, values)] == session.call("holds", rule, named), (rule, named)


@needs_r
def test_an_error_in_r_is_one_message(tmp_path):
    with pytest.raises(InputError, match=r"scenario\.txt: R says: .*absent"):
        read_job(irace(tmp_path, "seed = absent()"))
    with pytest.raises(InputError, match=r"the rule 'nothing\(rate\)' fails for rate=0\.5"):
        read_job(irace(tmp_path, parameters='rate "" r (0, 1)\n[forbidden]\nnothing(rate)'))


@pytest.mark.parametrize(
    ("more", "parameters", "subject"),
    [
        ("targetRunner <- function(e, s) list(cost = 7)", ORDERED, ":3: 'targetRunner'"),
        ("", RULES, "the rule 'grepl"),
    ],
)
def test_without_r_the_message_names_the_cause(tmp_path, monkeypatch, more, parameters, subject):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=f"{subject}.* needs R, and there is no Rscript"):
        read_job(irace(tmp_path, more, parameters))


@pytest.mark.parametrize(("rule", "message"), [("low = 5", "=="), ("log2(lwo) > 1", "mean 'low'")])
def test_a_mistyped_rule_needs_no_r(tmp_path, monkeypatch, rule, message):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=f"parameters.txt:4: .*{message}"):
        read_job(irace(tmp_path, parameters=f"{ORDERED}[forbidden]\n{rule}"))


def test_space_never_runs_code(tmp_path):
    file = irace(tmp_path, f'file.create("ran")\n{REPAIR}', RULES)
    assert "log2(size) > 5" in cli("space", file)
    assert "never runs" in cli("space", file, "--sample", "1", status=1)
    with pytest.raises(InputError, match=r":3: only R can tell the parameters"):
        read_space(irace(tmp_path, 'parameterFile = toupper(file.create("ran"))'))
    assert not (tmp_path / "ran").exists()
