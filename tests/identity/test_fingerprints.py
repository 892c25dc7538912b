import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from cluster_tune.identity.target import Fingerprint, target_changes
from cluster_tune.job import Function, Target
from tests.execution.target.jobs import command, module, script


def fingerprint(target):
    return Fingerprint(target).facts


def changed(before, after):
    return {key for key in before | after if before.get(key) != after.get(key)}


def test_a_command_may_move_but_not_change(tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    here.mkdir()
    target = Target(script(here, "echo 1"), str(here), cutoff=5)
    before = fingerprint(target)
    shutil.copytree(here, there)
    assert fingerprint(replace(target, folder=str(there), cutoff=5.0)) == before
    assert changed(before, fingerprint(replace(target, cutoff=6))) == {"cutoff"}
    other = replace(target, program=command("sh target.sh -v {x}", pattern="c (.)"))
    assert changed(before, fingerprint(other)) == {"command", "cost pattern"}
    script(here, "echo 2")
    assert changed(before, fingerprint(target)) == {"content of target.sh"}


def test_a_module_is_followed_to_its_local_imports_and_never_run(tmp_path):
    (tmp_path / "helper.py").write_text("A = 1")
    target = Target(module(tmp_path, "import os\nfrom helper import A\n1 / 0"), str(tmp_path))
    before = fingerprint(target)
    (tmp_path / "helper.py").write_text("A = 2")
    other = replace(target, program=replace(target.program, options={"n": 1}))
    assert changed(before, fingerprint(other)) == {"content of helper.py", "option n"}


def test_a_callable_is_known_by_its_code_and_data():
    def of(source):
        namespace = {"__name__": "__main__"}
        exec(source, namespace)
        return fingerprint(Target(Function("__main__:f", callable=namespace["f"]), "/"))

    source = "W = [1, 2]\nclass K:\n def g(self): return 3\ndef f(c, i, s): return K().g() * W[0]"
    assert of(source) == of(f"# moved\n\nunused = 1\n{source}")
    for old, new in [("2]", "4]"), ("3", "5"), ("*", "+")]:
        assert changed(of(source), of(source.replace(old, new))) == {"code of the function"}


def test_fingerprints_agree_between_processes_and_need_no_numba():
    code = """
import sys
from cluster_tune.identity.target import Fingerprint
from cluster_tune.job import Function, Target
names, thing = {"a", "b", "c", "d"}, object()
f = lambda c, i, s: (i in {"x", "y", "z"}, names, thing)
print(Fingerprint(Target(Function("m:f", callable=f), "/")).facts)
assert Fingerprint(Target(Function("ga-nk"), "/")).facts["revision of the builtin"].isdigit()
assert "numba" not in sys.modules
"""
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    }
    assert len(printed) == 1


def test_a_file_that_an_option_names_may_move_but_not_change(tmp_path):
    def of(folder, content):
        folder.mkdir(exist_ok=True)
        (folder / "optima.csv").write_text(content)
        (tmp_path / "run.log").write_text(content)
        options = {"tables": [str(folder / "optima.csv")], "log_file": str(tmp_path / "run.log")}
        return fingerprint(Target(Function("ga-nk", options), "/job"))

    before = of(tmp_path / "here", "a,1")
    assert of(tmp_path / "there", "a,1") == before
    assert changed(before, of(tmp_path / "here", "a,2")) >= {"option tables"}


def test_whether_exit_code_0_is_a_success_is_part_of_the_target():
    lenient, strict = (
        fingerprint(Target(command("p {x}", exit_codes=codes), "/")) for codes in ((0, 10), (10,))
    )
    assert target_changes(lenient, strict)


def test_a_closure_with_an_unset_variable_or_an_array_that_refuses():
    class OnAnotherDevice:
        def __array__(self):
            raise TypeError("copy it to the host first")

    def solve(calibration, instance, seed):
        return weights, later

    weights = OnAnotherDevice()
    later = fingerprint(Target(Function("m:solve", callable=solve), "/"))
    assert "code of the function" in later


def of_script(source, folder="/", **values):
    exec(
        f"from argparse import Namespace\n{source}", namespace := {"__name__": "__main__"} | values
    )
    return fingerprint(Target(Function("__main__:f", callable=namespace["f"]), str(folder)))


@pytest.mark.parametrize(
    "source",
    [
        "args = Namespace(centre=C, budget=B, log=B)\nf = lambda c: args.centre",
        "args = {'deep': {'centre': C, 'log': B}}\nf = lambda c: args['deep']['centre']",
        "args = Namespace(centre=C, budget=B)\ng = lambda a: a.centre\nf = lambda c: g(args)",
        "args = Namespace(centre=C, n_trials=B)\ng = lambda a: a.centre\nf = lambda c: g(args)",
        "args = Namespace(budget=C, out=B)\ng = lambda a: a.budget\nf = lambda c: g(args)",
        "def m(args): return lambda c: args.centre\nf = m(Namespace(centre=C, log=B))",
        "from functools import partial\nf = partial(lambda a: 1, Namespace(centre=C, budget=B))",
        "from fractions import Fraction\nk = Fraction(C, 7)\nf = lambda c: k",
        "DATA = f'/data/set-{C}'\nf = lambda c: DATA",
    ],
)
def test_only_what_a_callable_reads_counts(source):
    before = of_script(source, C=2, B=30)
    assert not target_changes(before, of_script(source, C=2, B=60))
    assert target_changes(before, of_script(source, C=8, B=30))


def test_loggers_generators_and_scratch_folders_are_no_part_of_a_callable():
    source = """
import logging, random, tempfile, threading, numpy
things = logging.getLogger("a"), random.Random(), numpy.random.default_rng(), threading.Lock()
scratch = tempfile.mktemp()
f = lambda c: (things, scratch)"""
    assert of_script(source) == of_script(source)


def test_a_file_that_a_callable_names_is_part_of_it(tmp_path):
    (tmp_path / "data.csv").write_text("1")
    before = of_script("f = lambda c: open('data.csv')", tmp_path)
    (tmp_path / "data.csv").write_text("2")
    assert target_changes(before, of_script("f = lambda c: open('data.csv')", tmp_path))
