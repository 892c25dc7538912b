import pytest

from cluster_tune.errors import InputError, SetupError
from cluster_tune.formats import read_job
from cluster_tune.tuning import trial
from tests import commands


def write(folder, target, top="budget = 100\nrepetitions = 3\ntuner = 'random'"):
    (folder / "job.toml").write_text(f"""{top}
[target]
{target}
[instances]
train.names = ["a", "b"]
test.names = ["c", "d"]
[test]
seeds = 5
[parameters]
x = {{ range = [0, 9], default = 1 }}
""")
    return folder / "job.toml"


def invoke(job):
    return commands.invoke("check", job)


def test_a_good_job_gets_its_estimate_and_leaves_nothing(tmp_path):
    job = write(tmp_path, 'command = "echo {x}"')
    result = invoke(job)
    assert result.exit_code == 0 and "Cost:     1\n" in result.stdout
    assert "300 runs to tune and 40 to test" in result.stdout
    assert list(tmp_path.iterdir()) == [job]


def test_a_budget_in_seconds_counts_the_reported_time(tmp_path):
    (tmp_path / "runner").write_text("echo 7 2.5")
    target = 'wrapper = "sh runner"\nconvention = "irace"'
    job = write(tmp_path, target, "budget_seconds = 100\ntuner = 'random'")
    found = trial.check(read_job(job))
    assert (found.tuning_runs, found.seconds_at_cutoff) == (40, None)


@pytest.mark.parametrize(
    ("command", "error", "message"),
    [
        ("false {x}", SetupError, "default calibration fails"),
        ("no-such-program {x}", SetupError, "cannot find or read no-such-program"),
        ("echo {y}", InputError, r"job.toml:5: .*not a placeholder"),
    ],
)
def test_a_broken_job_fails(tmp_path, command, error, message):
    with pytest.raises(error, match=message):
        invoke(write(tmp_path, f'command = "{command}"'))


def test_the_estimate_says_what_it_rests_on(tmp_path):
    printed = invoke(write(tmp_path, 'command = "echo {x}"\ncutoff = 6')).stdout
    assert "1 parameter (1 integer)" in printed and "rests on this one run" in printed
    assert "reached the cutoff, they would take 34 min" in printed


def test_a_run_without_a_measurement_that_the_job_names_is_unreadable(tmp_path):
    (tmp_path / "m.py").write_text("def f(c, i, s): return {'cost': 1, 'size': 2 * c['x'] or None}")
    job = read_job(write(tmp_path, "function = 'm:f'", "budget = 9\nconstraints = ['size < 5']"))
    assert trial.try_run(job).result.metrics == {"size": 2}
    result = trial.try_run(job, {"x": 0}).result
    assert result.status == "unreadable" and "the measurement 'size'" in result.stderr
