"""The same accidents with the real command, real workers and a real solver."""

import pytest

from tests.commands import cli, evaluations

JOB = """
budget = 80
tuner = "random"

[target]
command = "./solver.sh {x} {seed}"
workdir = "."

[instances]
train.names = ["a", "b"]

[parameters]
x = { range = [0, 1000], default = 500 }
"""
COST = "echo $(( $1 * 1000 + $2 % 1000 ))"
COUNT = "echo >> calls; n=$(wc -l < calls)"


def tune(folder, script, *options, status=0):
    (folder / "solver.sh").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "solver.sh").chmod(0o755)
    (folder / "job.toml").write_text(JOB)
    return cli("run", folder / "job.toml", "--out", folder / "out", *options, status=status)


def is_right(rows):
    return all(row["cost"] == row["params_x"] * 1000 + row["seed"] % 1000 for row in rows)


@pytest.mark.parametrize("symptom", ["echo no licence >&2; exit 3", "echo -1e9; exit"])
def test_an_outage_is_waited_out(tmp_path, symptom):
    script = f"{COUNT}; [ $n -gt 40 -a $n -le 52 ] && {{ {symptom}; }}; {COST}"
    tune(tmp_path, script, "--workers", 2)
    rows = evaluations(tmp_path / "out")
    assert len(rows) == 80
    assert is_right(rows)


def test_a_solver_that_is_replaced_in_mid_tuning_stops_it(tmp_path):
    replace = "printf '#!/bin/sh\\necho 7' > new; chmod +x new; mv new solver.sh"
    script = f"{COUNT}; [ $n = 40 ] && {{ {replace}; }}; {COST}"
    said = tune(tmp_path, script, "--workers", 1, status=1)
    assert "solver.sh has changed" in said
    assert is_right(evaluations(tmp_path / "out"))


def test_a_fixed_file_is_found_and_one_worker_then_tunes_rightly(tmp_path):
    script = f"{COST} > result; sleep 0.03; cat result"
    assert "disturb each other" in tune(tmp_path, script, "--workers", 4, status=1)
    tune(tmp_path, script, "--workers", 1, "--budget", 10)
    assert is_right(evaluations(tmp_path / "out"))
