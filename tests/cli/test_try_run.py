import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cluster_tune.errors import InputError
from tests import commands

JOBS = Path(__file__).parents[2] / "jobs"
JOB = """
budget = 10
[target]
command = "sh solve.sh {instance} {seed} {x} --y {y}"
[instances]
train = "data/*.txt"
references = { "data/a.txt" = 100, "data/b.txt" = 200 }
[parameters]
x = { range = [0, 9], default = 1 }
y = { range = [0, 9], default = 5, when = "x > 2" }
"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    folder = tmp_path / "my job"
    (folder / "data").mkdir(parents=True)
    (folder / "data/a.txt").write_text("100")
    (folder / "data/b.txt").write_text("200")
    (folder / "solve.sh").write_text(
        '[ $3 = 9 ] && echo too high >&2 && exit 3; echo $(($(cat "$1") + $2 + $3 + ${5:-0}))'
    )
    (folder / "job.toml").write_text(JOB)
    monkeypatch.chdir(tmp_path)
    return "my job/job.toml"


def invoke(*arguments):
    return commands.invoke("try", *arguments)


def test_defaults_and_a_command_that_gives_the_same_value(job):
    fields = json.loads(invoke(job, "--json").stdout)
    assert (fields["status"], fields["cost"], fields["raw_cost"]) == ("ok", 2, 102)
    assert fields["calibration"] == {"x": 1} and fields["cpu_seconds"] >= 0
    assert subprocess.check_output(fields["command"], shell=True) == b"102\n"


@pytest.mark.parametrize("instance", ["data/b.txt", "my job/data/../data/b.txt"])
def test_a_listed_instance_keeps_its_reference(job, instance):
    result = invoke(job, "--instance", instance, "--seed", 2, "--set", "x=3")
    assert "Cost:     5 (the gap in per cent between 210 and the reference, 200)" in result.stdout


def test_another_file_and_an_inactive_value_are_remarked_on(job):
    Path("new.txt").write_text("40")
    result = invoke(job, "--instance", "new.txt", "--set", "y=2", "--json")
    assert json.loads(result.stdout)["cost"] == 42
    assert "'y' is inactive" in result.stderr and "not a gap" in result.stderr


def test_a_failure_shows_its_cause(job):
    result = invoke(job, "--set", "x=9")
    assert result.exit_code == 1 and "exit code 3" in result.stdout and "too high" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "x"], "NAME=VALUE"),
        (["--set", "z=1"], "'z' is not a parameter"),
        (["--set", "x=10"], "outside its domain"),
        (["--set", "x=1", "--set", "x=2"], "two values"),
        (["--seed", "0"], "between 1 and"),
        (["--instance", "c.txt"], "no instance 'c.txt'"),
    ],
)
def test_mistakes(job, arguments, message):
    with pytest.raises(InputError, match=message):
        invoke(job, *arguments)


@pytest.mark.skipif(not shutil.which("minisat"), reason="minisat is not installed")
def test_the_minisat_job_reports_minisats_conflicts():
    fields = json.loads(invoke(JOBS / "minisat.toml", "--set", "elim=false", "--json").stdout)
    printed = subprocess.run(fields["command"], shell=True, capture_output=True, text=True).stdout
    assert "-no-elim" in fields["command"] and "-grow" not in fields["command"]
    assert fields["cost"] == int(printed.split("\nconflicts")[1].split()[1])


def test_the_minisat_instances_are_the_generators(tmp_path):
    subprocess.run([sys.executable, JOBS / "random_cnf.py", tmp_path], check=True)
    made, kept = (
        {path.relative_to(root): path.read_text() for path in root.rglob("*.cnf")}
        for root in (tmp_path, JOBS / "cnf")
    )
    assert made == kept and len(kept) == 32
