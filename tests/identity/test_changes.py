"""A change to what a target uses is seen: on resuming, and while a tuning runs."""

import importlib
import json
import os
import sys
from dataclasses import replace

import pytest

from cluster_tune.identity import contents
from cluster_tune.identity.contents import read, same_content
from cluster_tune.identity.target import Fingerprint, Watch, target_changes
from cluster_tune.job import Command, Function, Target
from cluster_tune.store.manifest import Manifest
from tests.execution.target.jobs import command, module
from tests.simulated import make_job


def fingerprint(target):
    return Fingerprint(target).facts


def program(path, body=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def sees(target, edit):
    before = fingerprint(target)
    assert target_changes(before, fingerprint(target)) == []
    edit()
    return bool(target_changes(before, fingerprint(target)))


@pytest.mark.parametrize(
    ("body", "seen"),
    [
        ('exec ./bin/solver "$6"', True),
        ('"$(dirname "$0")"/bin/solver', True),
        ("HOME_DIR=FOLDER\nEXE=${HOME_DIR}/bin\n$EXE/solver $1", True),
        ("solver $1", True),
        ("run(os.path.join(here, 'bin', 'solver'))", True),
        ("./inner", True),
        ("# ./bin/solver\necho 1", False),
        ("cc -o bin/solver s.c && ./bin/solver", False),
    ],
)
def test_the_solver_behind_a_wrapper(tmp_path, monkeypatch, body, seen):
    if body.startswith("solver"):
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    program(tmp_path / "bin/solver")
    program(tmp_path / "inner", "bin/solver")
    program(tmp_path / "runner", body.replace("FOLDER", str(tmp_path)) + "; date | tee -a log.txt")
    target = Target(Command(("./runner",), "irace", str(tmp_path)), str(tmp_path))
    assert not sees(target, lambda: (tmp_path / "log.txt").write_text("a run"))
    assert sees(target, lambda: program(tmp_path / "bin/solver", "rebuilt")) == seen


@pytest.mark.parametrize("kind", ["script", "-m", "function"])
def test_a_module_on_a_path_that_the_code_adds(tmp_path, kind):
    (tmp_path / "lib/pack").mkdir(parents=True)
    (tmp_path / "lib/pack/__init__.py").write_text("from . import core")
    (tmp_path / "lib/pack/core.py").write_text("A = 1")
    function = module(tmp_path, "import sys\nsys.path.append('lib')\nimport pack, json")
    lines = {"script": "python solver.py {x}", "-m": "python -m solver {x}"}
    target = Target(command(lines[kind]) if kind in lines else function, str(tmp_path))
    assert sees(target, lambda: (tmp_path / "lib/pack/core.py").write_text("A = 2"))


@pytest.mark.parametrize(
    "source",
    [
        "import mine\nf = lambda c, i, s: mine.cost(c)",
        "def f(c, i, s):\n from mine import cost\n return cost(c)",
        "from mine import cost\nf = lambda c, i, s: cost(c)",
    ],
)
def test_a_module_that_a_callable_uses_is_read_from_disk(tmp_path, monkeypatch, source):
    """The workers import it anew, so what this process imported earlier does not count."""
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text("K = 1\ndef cost(c): return K")
    importlib.invalidate_caches()
    exec(source, namespace := {"__name__": "__main__"})
    target = Target(Function("__main__:f", callable=namespace["f"]), str(tmp_path))
    try:
        assert sees(
            target, lambda: (tmp_path / "mine.py").write_text("K = 2\ndef cost(c): return K")
        )
    finally:
        sys.modules.pop("mine", None)


def test_a_fingerprint_without_inferred_facts_is_the_same_target(tmp_path):
    """These are the facts that 0.1.0 stored."""
    program(tmp_path / "solver")
    program(tmp_path / "runner", "./solver")
    stored = {
        "cost": "runtime",
        "cpus": "1",
        "command": "runner",
        "convention": "irace",
        "exit_codes": "[0, 10]",
        "content of runner": contents.read(f"{tmp_path}/runner")["whole"],
        "content of solver, which it uses": "300000000 bytes",
    }
    runner = Command(("./runner",), "irace", cost="runtime", exit_codes=(10,))
    target = Target(runner, str(tmp_path))
    Manifest(replace(make_job("random"), target=target), {"target": stored}).write(tmp_path)
    (file := tmp_path / "manifest.json").write_text(
        json.dumps(json.loads(file.read_text()) | {"format": 2})
    )
    stored = Manifest.read(tmp_path).fingerprints["target"]
    assert target_changes(stored, fingerprint(target)) == []
    assert target_changes(stored, fingerprint(replace(target, cutoff=5))) == [
        "target 'cutoff' was none, is 5.0"
    ]


def test_the_middle_of_a_large_file(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_END_BYTES", 4)
    monkeypatch.setattr(contents, "_SETTLED_NANOSECONDS", -1)
    (file := tmp_path / "big.bin").write_text("head 1 tail")
    stored = read(str(file), {})
    os.utime(file, (1, 1))
    assert same_content(stored, read(str(file), stored))
    target = Target(command("p big.bin {x}"), str(tmp_path))
    assert sees(target, lambda: file.write_text("head 2 tail"))
    assert not same_content(stored, read(str(file), stored))
    assert same_content(
        {"content": stored["content"]}, read(str(file), {})
    )  # all that 0.1.0 knew of it


def test_files_are_watched_while_a_tuning_runs(tmp_path):
    program(tmp_path / "solver")
    for name in ("a", "stats.txt", "trace.txt", "conf.ini"):
        (tmp_path / name).write_text("1")
    found = Fingerprint(Target(command("./solver stats.txt trace.txt conf.ini {x}"), str(tmp_path)))
    read(instance := f"{tmp_path}/a", {})
    files = Watch(found, {"a": instance}, (written := {}).update)
    (tmp_path / "stats.txt").write_text("a run's")
    assert files.changed(["a"]) is None
    (tmp_path / "stats.txt").write_text("another's")
    (tmp_path / "trace.txt").write_text("1 2")
    (tmp_path / "solver").unlink()
    assert files.changed(["a"]) is None
    program(tmp_path / "solver")
    (tmp_path / "a").write_text("22")
    assert files.changed([]) is None and "/a has changed" in files.changed(["a"])
    (tmp_path / "conf.ini").write_text("22")
    assert "conf.ini" in files.changed([])
    program(tmp_path / "solver", "rebuilt")
    (tmp_path / "conf.ini").write_text("1")
    assert "solver" in files.changed([])
    assert [*written] == ["content of stats.txt", "content of trace.txt"]


def test_python_names_a_program_only_in_a_text(tmp_path):
    source = '"""Start it with go.sh."""\ndef solve(c, i, s): return run(join("bin", "solver"))'
    target = Target(module(tmp_path, source), str(tmp_path))
    for name, seen in (("go.sh", False), ("run", False), ("bin/solver", True)):
        program(path := tmp_path / name)
        assert sees(target, lambda path=path: program(path, "edited")) == seen


def test_a_shell_call_is_known_by_its_files_and_keeps_its_secrets(tmp_path, monkeypatch):
    monkeypatch.setenv("HERE", str(tmp_path))
    monkeypatch.setenv("KEY", "secret")
    program(tmp_path / "w")
    found = fingerprint(Target(Command(("$HERE/w $KEY",), "smac", shell=True), str(tmp_path)))
    assert found["command"] == "w $KEY" and "content of w" in found
    assert target_changes(found | {"command": "w secret"}, found) == []
