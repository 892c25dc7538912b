"""What goes missing in mid-tuning gives a result that says so, and the slot carries on."""

import os
import resource
import shutil
import tempfile

import pytest

from cluster_tune.errors import SetupError
from cluster_tune.execution import ulimits
from cluster_tune.execution.target import NOT_STARTED
from cluster_tune.job import Instance
from tests.execution.target.jobs import command, finish, module, runs_of, script, slot_of


def program_in(folder, kind, **fields):
    if kind == "command":
        return script(folder, "echo $1", **fields)
    return module(folder, "def solve(calibration, i, s): return calibration['x']", **fields)


def not_started(slot):
    (result,) = finish(slot, runs_of(1))
    return result.status == "crashed" and result.stderr.startswith(NOT_STARTED)


@pytest.mark.parametrize("kind", ["command", "function"])
def test_a_vanished_tmpdir_is_made_again(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    with slot_of(program_in(tmp_path, kind), tmp_path) as slot:
        finish(slot, runs_of(1))
        shutil.rmtree(tmp_path / "tmp")
        assert finish(slot, runs_of(2))[0].cost == 2
        shutil.rmtree(tmp_path / "tmp")
        (tmp_path / "tmp").touch()
        assert not_started(slot)
        (tmp_path / "tmp").unlink()
        assert finish(slot, runs_of(3))[0].cost == 3


def test_a_run_that_loses_its_scratch_folder_is_not_to_blame(tmp_path):
    with slot_of(script(tmp_path, 'rm -r "${TMPDIR%/*}"; echo 1 > f && cat f'), tmp_path) as slot:
        assert not_started(slot)


@pytest.mark.parametrize("kind", ["command", "function"])
def test_a_vanished_working_folder(tmp_path, kind):
    (work := tmp_path / "work").mkdir()
    with slot_of(program_in(tmp_path, kind, workdir=str(work)), tmp_path) as slot:
        finish(slot, runs_of(1))
        work.rmdir()
        assert not_started(slot)
        work.mkdir()
        assert finish(slot, runs_of(2))[0].cost == 2


def test_a_vanished_program(tmp_path):
    shutil.copy(shutil.which("echo"), tmp_path / "echo")
    with slot_of(command("./echo {x}"), tmp_path) as slot:
        (tmp_path / "echo").rename(tmp_path / "away")
        assert not_started(slot)
        (tmp_path / "away").rename(tmp_path / "echo")
        assert finish(slot, runs_of(2))[0].cost == 2


def test_an_instance_that_vanishes_before_it_is_prepared(tmp_path):
    file = tmp_path / "a"
    program = module(tmp_path, "def solve(c, i, s): return 5\nsolve.prepare = open")
    with slot_of(program, tmp_path, instances=[Instance("a", str(file), file=str(file))]) as slot:
        assert not_started(slot)
        file.touch()
        assert finish(slot, runs_of(2))[0].cost == 5


@pytest.mark.parametrize(
    ("limit", "message", "named"),
    [
        (resource.RLIMIT_NPROC, "sh: 1: Cannot fork", "ulimit -u"),
        (resource.RLIMIT_AS, "can't start new thread", "ulimit -v"),
        (resource.RLIMIT_AS, "std::bad_alloc", "ulimit -v"),
    ],
)
def test_a_ulimit_is_named_only_where_it_is_in_force(monkeypatch, limit, message, named):
    limits = {}
    monkeypatch.setattr(resource, "getrlimit", lambda n: (limits.get(n, resource.RLIM_INFINITY), 0))
    assert not ulimits.ulimit_advice(message)
    limits[limit] = 2**30
    assert named in ulimits.ulimit_advice(message)
    assert not ulimits.ulimit_advice("no such file")


@pytest.mark.parametrize(
    "source", ["import lacking", "solve.prepare = lambda i: __import__('lacking')"]
)
def test_a_missing_library_may_be_this_nodes_and_may_come_back(tmp_path, source):
    with slot_of(module(tmp_path, f"def solve(c, i, s): return 5\n{source}"), tmp_path) as slot:
        assert not_started(slot)
        (tmp_path / "lacking.py").touch()
        assert finish(slot, runs_of(2))[0].cost == 5


def test_a_tuning_that_cannot_fit_a_ulimit_is_refused_with_the_remedy(monkeypatch):
    limits = {resource.RLIMIT_NPROC: 50, resource.RLIMIT_AS: 2**29}
    monkeypatch.setattr(resource, "getrlimit", lambda which: (limits[which], 0))
    monkeypatch.setattr(os, "getuid", lambda: 2**31 - 7)  # a user who has no process
    ulimits.require_processes(3)
    with pytest.raises(SetupError, match="use --workers 3"):
        ulimits.require_processes(4)
    with pytest.raises(SetupError, match="ulimit -v"):
        ulimits.require_address_space()
