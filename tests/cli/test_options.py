from pathlib import Path

import pytest

from cluster_tune.cli.options import parse
from cluster_tune.errors import InputError
from tests.commands import invoke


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
