import re
import shutil

import pytest

from cluster_tune.errors import InputError
from cluster_tune.formats import read_job
from cluster_tune.job import Budget
from tests.formats.samples import IRACE_SCENARIO, SMAC_SCENARIO, refusal, write


def irace(folder, more="", **files):
    return read_job(
        write(folder, {"scenario.txt": IRACE_SCENARIO + more, **files}) / "scenario.txt"
    )


def smac(folder, more="", **files):
    return read_job(write(folder, {"smac.txt": SMAC_SCENARIO + more, **files}) / "smac.txt")


def test_an_irace_scenario(folder):
    job = irace(folder)
    assert (job.name, job.budget, job.starts) == ("my tuning", Budget(300), (("acs", 1, 25, None),))
    assert " ".join(job.target.program.words) == (
        f"{folder}/target-runner {{configurationID}} {{instanceID}} {{seed}} {{instance}} "
        "{targetRunnerArgs}"
    )
    assert [i.given for i in job.train] == [f"{folder}/données/{n}.tsp" for n in "ab"]
    assert [(i.given, i.extra) for i in job.test] == [
        ("other/c d.tsp", ()),
        ("other/e.tsp", ("--size", "3")),
    ]
    assert job.space.states_default and job.space.default == job.starts[0]
    assert job.notices == (
        "The first configuration in configurations.txt is taken as the default.",
        "These settings are not used: firstTest.",
    )


@pytest.mark.parametrize(
    ("more", "aggregate"),
    [
        ("", "relative"),
        ('testType = "t-test"', "mean"),
        ("maxTime = 99; boundMax = 5", "mean"),
        ('maxTime = 99; boundMax = 5; testType = "F-test"', "relative"),
    ],
)
def test_a_race_by_ranks_counts_instances_alike(folder, more, aggregate):
    assert irace(folder, more).aggregate == aggregate


def test_crace_gets_both_bounds_and_only_under_capping(folder):
    more = 'domType = "adaptive-dom"; maxTime = 99; boundMax = 5; boundDigits = 1\n'
    words = irace(folder, more + "capping = 1").target.program.words
    assert words[-3:] == ("{bound}", "5.0", "{targetRunnerArgs}")
    assert irace(folder, more).target.program.words[-2] == "{instance}"


def test_a_scenario_can_turn_the_comparison_of_verdicts_off(folder):
    assert irace(folder).target.agree == smac(folder).target.agree == {}
    assert irace(folder, "agree = false").target.agree is None
    for line in ("agree = false", "check-sat-consistency = false", "verifySAT false"):
        assert smac(folder, line).target.agree is None


def test_smac_needs_no_equals_signs(folder):
    plain = smac(folder)
    text = re.sub(" *= *", " ", SMAC_SCENARIO)
    job = read_job(write(folder, {"scenario.txt": text}) / "scenario.txt")
    assert (job.target, job.train, job.budget) == (plain.target, plain.train, plain.budget)


def test_an_empty_test_list_means_no_test(folder):
    job = smac(folder, "test_instance_file = none.txt\n", **{"none.txt": "\n"})
    assert job.train and not job.test


def test_irace_needs_no_setting(folder):
    write(folder, {"scenario.txt": "# defaults\n", "Instances/deep/a": "", "Instances/.hidden": ""})
    job = read_job(folder / "scenario.txt")
    assert ([i.name for i in job.train], job.budget) == (["Instances/deep/a"], Budget(1000))


def test_irace_times(folder):
    job = irace(folder, "maxExperiments = 0; maxTime = 2 * 3600\nboundMax = 5\ncapping = TRUE\n")
    assert (job.budget, job.target.cutoff, job.target.failure_cost) == (Budget(None, 7200), 5, 5)
    assert "{bound}" in job.target.program.words
    assert job.target.capping and job.target.timed
    assert irace(folder, "maxExperiments = 0; maxTime = 99; boundMax = 5").target.capping
    target = irace(folder, "maxExperiments = 0; maxTime = 99; boundMax = 5; capping = 0").target
    assert (target.capping, target.timed, target.failure_cost) == (False, False, None)
    for capping, failure_cost in [("TRUE", 50), ("FALSE", None)]:  # irace's PAR needs capping
        target = irace(folder, f"boundMax = 5\nboundPar = 10L\ncapping = {capping}").target
        assert target.failure_cost == failure_cost


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("targetCmdline = '-cp {targetRunner} Main {targetRunnerArgs}'", ("-cp", "RUNNER", "Main")),
        (
            "targetRunnerLauncherArgs = '-jar {targetRunner} {targetRunnerArgs}'",
            ("-jar", "RUNNER", "{configurationID}"),
        ),
        ("", ("RUNNER", "{configurationID}", "{instanceID}")),
    ],
)
def test_irace_launchers(folder, line, words):
    found = irace(folder, f'targetRunnerLauncher = "java"\n{line}').target.program.words[:4]
    assert found == ("java", *(w.replace("RUNNER", f"{folder}/target-runner") for w in words))


def test_irace_3_has_digits_and_a_forbidden_file(folder):
    files = {
        "f": "# rule\nants == 25\n",
        "p": 'ants "" i (5, 99)\nalpha "" r (0, 1)',
        "c": "ants\n25\n26",
    }
    job = irace(
        folder,
        'digits = 1\nforbiddenFile = "f"\nparameterFile = "p"\nconfigurationsFile = "c"',
        **files,
    )
    assert (job.space.parameters[1].digits, job.starts) == (1, ((26, 0.5),))
    assert "c:2: the configuration is forbidden" in job.notices[0]


def test_irace_lists_lie_under_their_folder(folder):
    more = '.base <- "other"\ntrainInstancesDir = file.path(".", .base)\ntrainInstancesFile = "l"'
    job = irace(folder, more, l="e.tsp -n 1\ne.tsp -n 2 # again\ne.tsp -n 1")
    assert [i.name for i in job.train] == ["other/e.tsp -n 1", "other/e.tsp -n 2"]
    assert "count once" in job.notices[0]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('targetEvaluator = "./evaluate"', "there is no file"),
        ('batchmode = "slurm"', "'batchmode' is not supported"),
        ('instanceFile = "list"', "it is irace 1's"),
        ("maxExperiment = 5", "did you mean 'maxExperiments'"),
        ('targetRunner = "absent"', "there is no file"),
        ('trainInstancesDir = "absent"', "no instances"),
        ('targetCmdline = "{sead} {targetRunnerArgs}"', "did you mean '{seed}'"),
    ],
)
def test_irace_refusals(folder, line, message):
    file, number, said = refusal(lambda _: irace(folder, line), None)
    assert message in said
    assert (file, number) == ("scenario.txt", 7)


def test_a_smac_scenario(folder):
    job = smac(folder, "wallclock_limit = 60\nfeature_file = f.csv\nalgo-deterministic = true")
    program = job.target.program
    assert (program.words, program.convention) == (("python", "wrapper.py", "--quiet"), "smac")
    assert (job.budget, job.target.failure_cost, job.target.deterministic) == (
        Budget(200, 60),
        50,
        True,
    )
    assert job.train[1].extra == ("--size 3",)
    assert "feature_file" in job.notices[-1]


def test_a_mistyped_setting_is_offered_in_its_usual_spelling(folder):
    with pytest.raises(InputError, match="did you mean 'cutoff_time'"):
        smac(folder, "cuttof_time = 5")


def test_smac_capping(folder):
    assert smac(folder).target.capping
    assert not smac(folder, "adaptive-capping = false").target.capping
    assert not smac(folder, "run_obj = quality").target.capping


@pytest.mark.parametrize(
    ("lines", "cost", "failure"),
    [
        ("overall_obj = mean", "runtime", 5),
        ("overall_obj = PAR10", "runtime", 50),
        ("overallObj = MEAN1000", "runtime", 5000),
        ("cutoff_time = max", "runtime", None),
        ("run_obj = QUALITY\noverall_obj = mean10", "reported", None),
        ("run_obj = quality\ncost_for_crash = 99", "reported", 99),
        ("run_obj = runlength\ncutoff_length = 400\noverall_obj = mean10", "runlength", 4000),
    ],
)
def test_objectives(folder, lines, cost, failure):
    target = smac(folder, lines).target
    assert (target.program.cost, target.failure_cost) == (cost, failure)


@pytest.mark.parametrize("line", ["overall_obj = median", "run_obj = approx", "cutof_time = 3"])
def test_smac_refusals(folder, line):
    _, number, said = refusal(lambda _: smac(folder, line), None)
    assert (number, line.split()[0] in said) == (7, True)


def test_paramils_paths_start_where_it_was_started(folder):
    text = "algo = ruby w.rb\nparamfile = ex/p\ninstance_seed_file = ex/i\ntunerTimeout = 30"
    write(folder, {"ex/s.txt": text, "ex/p": "a {1, 2} [1]", "ex/i": "7 x info\n8 x info\n9 y"})
    job = read_job(folder / "ex/s.txt")
    assert (job.target.program.convention, job.target.program.workdir) == ("paramils", str(folder))
    assert [(i.given, i.extra) for i in job.train] == [("x", ("info",)), ("y", ())]


@pytest.mark.parametrize("name", ["scenario.txt", "smac.txt"])
def test_names_do_not_depend_on_the_folder(folder, tmp_path, name):
    moved = shutil.copytree(folder, tmp_path / "moved")
    assert list(read_job(folder / name).instances) == list(read_job(moved / name).instances)
