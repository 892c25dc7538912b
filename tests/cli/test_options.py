import subprocess
from pathlib import Path

import pytest

from cluster_tune.cli.options import parse
from cluster_tune.errors import InputError
from tests.commands import CLI, cli, invoke, write_job


def test_another_tool_s_options_keep_their_order_and_values():
    theirs = ["-s", "a b.txt", "-hookRun", "x", "--see", "-1", "--max-time=5", "-seed", "4"]
    name, options = parse(["run", *theirs[:4], "--budget", "7", *theirs[4:], "--no-test"])
    assert "--look-ahead" in options.pop("own")
    assert (name, options) == ("run", {"words": theirs, "budget": 7, "test": False})


def test_options_may_stand_between_folders():
    folders = parse(["report", "a", "--out", "r.html", "b"])[1]["folders"]
    assert folders == [Path("a"), Path("b")]


@pytest.mark.parametrize("line", ["rn", "run", "best", "best a --jsn", "run a --budget x"])
def test_a_mistaken_command_line_exits_with_2(line):
    done = invoke(*line.split())
    assert done.exit_code == 2 and "usage: cluster-tune" in done.stderr


def test_a_mistyped_option_beside_a_folder_is_named(tmp_path):
    with pytest.raises(InputError, match="--sedds; did you mean '--seeds'"):
        invoke("test", tmp_path, "--sedds", 3)


def test_a_reader_that_leaves_gets_no_error(tmp_path):
    words = [*CLI, "space", write_job(tmp_path), "--sample", "100000"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_the_status_of_a_folder_that_holds_only_a_test(tmp_path):
    cli("test", write_job(tmp_path), "--compare", "mine: x=3", "--out", tmp_path / "out")
    said = invoke("status", tmp_path / "out").stdout
    assert "complete: the tests are complete" in said and "tuner" not in said
