"""Words are split and expanded as `sh` does it, and values never become code."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cluster_tune.execution.conventions.shell import expand, needs_shell
from cluster_tune.job import Command
from cluster_tune.runs import Run
from cluster_tune.space import Parameter, Space
from tests.execution.target.jobs import finish, slot_of

PIECES = [" ", " ", "x", "-r=", "''", "'$V *'", '"$V"', '"p*"', '"\\$V\\n"', "\\ ", "\\*", "${V}"]
PIECES += ["${NONE}", "${NONE:-d}", "${STAR}", "p.*", "p.[ab]", "q?", " ~/", "${PWD}"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files").resolve()
    for name in ("p.a", "p.b", "p.c d", ".hidden"):
        (folder / name).touch()
    return folder


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_words_are_those_that_sh_makes(folder, text):
    variables = {"V": "a b", "STAR": "*"}
    script = f"for word in {text}\ndo printf '%s\\0' \"$word\"; done"
    printed = subprocess.check_output(["sh", "-c", script], cwd=folder, env=os.environ | variables)
    assert expand(text, folder, variables) == printed.decode().split("\0")[:-1]


def test_nothing_is_run():
    assert expand("$(id) `id` a;b it's") == ["$(id)", "`id`", "a;b", "it's"]


def test_which_calls_need_a_shell():
    assert all(
        map(needs_shell, ["cd a && b", "a | b", "a 2>&1", 'a "$B"', "~/a", "a '{instance}'"])
    )
    assert not any(map(needs_shell, ["ruby w.rb --x=1", "a 'b | $c'", 'a "b;c" \\&', "a {seed}"]))


@pytest.mark.parametrize(
    ("convention", "call"),
    [
        ("smac", "cd . && sh w"),
        ("irace", "sh w {seed} {instance} {targetRunnerArgs} | tail -n 1"),
        ("irace", "sh w \"{instance}\" '{targetRunnerArgs}' | tail -n 1"),
    ],
)
def test_values_stay_text_in_the_users_own_shell_call(tmp_path, convention, call):
    value = "a;exit|$(id)`id`"
    (tmp_path / "w").write_text('echo "$@" > seen; echo Result for SMAC: SAT, 1, 1, 7, 1; echo 7')
    space = Space([Parameter("v", "categorical", values=(value,))])
    program = Command((call,), convention, str(tmp_path), cost="reported", shell=True)
    with slot_of(program, tmp_path, space=space) as slot:
        assert finish(slot, [Run((value,), "a", 7)])[0].cost == 7
    assert (tmp_path / "seen").read_text().endswith(f"-v {value}\n")
