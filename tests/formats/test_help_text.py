import argparse
import shutil
import tomllib

import pytest

from cluster_tune.formats import read_job, read_space
from cluster_tune.formats.help_text.job import draft_job
from cluster_tune.space import Random
from cluster_tune.tuning.starter import write_draft
from tests.commands import cli
from tests.formats.samples import tried, write

USES = ("train", "test")
LIKE_MINISAT = """\
USAGE: solve [options] <input-file>, in DIMACS

  -greedy, -no-greedy                     (default: on)

        Take the first move that helps

  -decay     = <double> (   0 ..    1) (default: 0.9)
  -rnd-seed  = <double> (   0 ..  inf) (default: 9.1e+07)
  -period    = <int32>  [   1 .. imax] (default: 100)
  -cpu-lim   = <int32>  [   0 .. imax] (default: 2147483647)
  --help        Print this.
"""
LIKE_CADICAL = """\
  --plain        turn everything off
  --greedy=bool              take the first move that helps [true]
  --mode=1..3                1=slow, 2=even, 3=fast [3]
  --period=1..2e9            moves between restarts [1e3]
  --quiet=bool               say nothing [false]
"""


def drafted(folder, text):
    job = draft_job(["solve"], text, 'train.names = ["a"]').text
    space = read_space(write(folder, {"job.toml": job}) / "job.toml")
    guessed = [
        line.split()[0] for line in job.split("[parameters]")[1].split("\n") if "GUESS" in line
    ]
    described = {p.name: (p.describe(), p.default, p.switch) for p in space.parameters}
    return tomllib.loads(job)["target"], described, guessed


def test_minisats_kind(tmp_path):
    target, parameters, guessed = drafted(tmp_path, LIKE_MINISAT)
    assert target["command"] == "solve {params} -rnd-seed={seed} {instance}"
    assert (target["cost"], target["exit_codes"]) == ("cpu-time", [10, 20])
    assert parameters == {
        "greedy": ("false, true", True, "-greedy|-no-greedy"),
        "decay": ("0.09 to 0.99", 0.9, "-decay="),
        "period": ("10 to 1000", 100, "-period="),
    }
    assert guessed == ["period"]


def test_cadicals_kind(tmp_path):
    target, parameters, guessed = drafted(tmp_path, LIKE_CADICAL)
    assert target["deterministic"] and "exit_codes" not in target
    assert parameters == {
        "greedy": ("false, true", True, "--greedy="),
        "mode": ("1, 2, 3", 3, "--mode="),
        "period": ("100 to 10000", 1000, "--period="),
    }
    assert guessed == ["period"]


@pytest.mark.parametrize("columns", ["50", "200"])
def test_argparses_kind(tmp_path, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", columns)
    parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("-i", "--input", help="the file")
    parser.add_argument("--seed", default=1, help="of the moves")
    parser.add_argument("-p", "--population-size", default=50, help="how many, as with --elite")
    parser.add_argument("--rate", default=0.3, help="of mutation")
    parser.add_argument("--share", default=0.5, help="in [0, 1]")
    parser.add_argument("--move", choices=["swap", "2-opt"], default="2-opt", help="the kind")
    parser.add_argument("--elite", action="store_true", help="keep the best")
    parser.add_argument("--tidy", action=argparse.BooleanOptionalAction, default=True, help="do")
    parser.add_argument("--name", default="run", help="a text")
    parser.add_argument("--threads", default=1, help="at once")
    target, parameters, guessed = drafted(tmp_path, parser.format_help())
    assert target["command"] == "solve {params} --seed {seed} --input {instance}"
    assert parameters == {
        "population-size": ("5 to 500", 50, "--population-size "),
        "rate": ("0.03 to 1.0", 0.3, "--rate "),
        "share": ("0.0 to 1.0", 0.5, "--share "),
        "move": ("swap, 2-opt", "2-opt", "--move "),
        "elite": ("false, true", False, "--elite|"),
        "tidy": ("false, true", True, "--tidy|--no-tidy"),
    }
    assert guessed == ["population-size", "rate"]


def test_boosts_kind(tmp_path):
    text = """\
  -h [ --help ]            Print this
  --morehelp               Print more
  -r [ --rng ] arg (=0)    The random seed
  -p [ --period ] arg (=100)
                           Moves between restarts
  --greedy arg (=1)        Take the first move that
                           helps
  --move arg (=swap)       {swap,shift} The kind of move
  --share arg (=0.10000000000000001)
                           Of the moves
"""
    target, parameters, guessed = drafted(tmp_path, text)
    assert target["command"] == "solve {params} --rng {seed} {instance}"
    assert parameters == {
        "period": ("10 to 1000", 100, "--period "),
        "greedy": ("0, 1", 1, "--greedy "),
        "move": ("swap, shift", "swap", "--move "),
        "share": ("0.01 to 1.0", 0.1, "--share "),
    }
    assert guessed == list(parameters)
    assert draft_job(["solve"], text, "").longer_help == "--morehelp"


def test_descriptions_after_colons_and_values_in_brackets(tmp_path):
    text = """\
  --move,-m <arg>  : Set the default move [swap]
      <arg>: {swap|shift}
        shift: the default of older versions
  --[no-]tidy      : Tidy up [true]
  --depth[={0..2}] : Look ahead [1]
  --restarts=<arg> : Set the schedule [on]
      <arg>: <n>[,<kind {on|off}>]
  -i [0-3]         the first phase (default 2)

 --move=shift
"""
    assert drafted(tmp_path, text)[1] == {
        "move": ("swap, shift", "swap", "--move "),
        "tidy": ("false, true", True, "--tidy|--no-tidy"),
        "depth": ("0, 1, 2", 1, "--depth="),
        "i": ("0, 1, 2, 3", 2, "-i "),
    }


def test_a_bare_flag_may_change_the_problem_so_only_argparses_is_tuned_and_marked(tmp_path):
    text = """\
  --max     maximise
  --lp      read the LP format
  --primal  use it (default)
  --delete  the input
  -k K      as in [1]
  -n N      (default: 5)
"""
    assert list(drafted(tmp_path, text)[1]) == ["n"]
    _, parameters, guessed = drafted(tmp_path, f"  -h  show this help message and exit\n{text}")
    assert list(parameters) == guessed == ["max", "n"]


def test_a_solver_without_a_long_help_option_is_asked_for_the_short_one(tmp_path):
    write(tmp_path, {"s.sh": 'test $1 = -h && echo "  -p N  (default: 9)"', "x/a.cnf": ""})
    write_draft(tmp_path / "new", f"sh {tmp_path}/s.sh", None, str(tmp_path / "x"))
    job = read_job(tmp_path / "new/job.toml")
    assert (job.space.default, job.target.program.exit_codes) == ((9,), (10, 20))


def test_odd_options_give_a_valid_job_and_none_goes_unmentioned(tmp_path):
    text = """\
  --random-seed        ask the clock
  --seed SEED          (default: 0)
  --model.lr MODEL.LR  by default it is small (default: 0.01)
  --params n           (default: 20)
  --mix MIX            as in [0.9, 0.1] (default: -0.5)
  --kind [a|b]         [default: b]
  --fast / --no-fast   [default: no-fast]
  --sizes N [N ...]    (default: [1, 2])
  --steps STEPS        Default: 1,000
  --max-iter MAX_ITER  (default: 100)
  --dry-run            do nothing
"""
    target, parameters, _ = drafted(tmp_path, text)
    assert target["command"] == "solve {params} --seed {seed} {instance}"
    assert parameters == {
        "model_lr": ("0.001 to 0.1", 0.01, "--model.lr "),
        "params_": ("2 to 200", 20, "--params "),
        "mix": ("-5.0 to 5.0", -0.5, "--mix "),
        "kind": ("a, b", "b", "--kind "),
        "fast": ("false, true", False, "--fast|--no-fast"),
    }
    left_out = (tmp_path / "job.toml").read_text().split("# Left out:\n")[1].splitlines()
    names = [line.split()[1] for line in left_out]
    assert names == ["random-seed", "sizes", "steps", "max-iter", "dry-run"]


@pytest.mark.parametrize(
    ("text", "domain"),
    [("--a=0..5  x [none]", "0 to 5"), ("-a = <uint32> [1 .. umax] (default: 3)", "1 to 30")],
)
def test_a_word_may_stand_where_a_number_should(tmp_path, text, domain):
    assert drafted(tmp_path, text)[1]["a"][0] == domain


@pytest.mark.parametrize("solver", ["minisat", "cadical"])
def test_a_real_solver_accepts_its_draft(tmp_path, solver):
    if not shutil.which(solver):
        pytest.skip(f"{solver} is not installed")
    write(tmp_path, {f"my cnf/{i}.cnf": "p cnf 2 2\n1 2 0\n-1 0\n" for i in range(3)})
    cli("init", "new", "--solver", solver, "--instances", "my cnf", cwd=tmp_path)
    job = read_job(tmp_path / "new/job.toml")
    assert (len(job.train), len(job.test), job.target.capping) == (2, 1, True)
    assert tried(job, **job.space.named(job.space.sample(Random(1)))) < job.target.cutoff


@pytest.mark.parametrize("form", ["{use}/test{i}.cnf", "a/{use}ing/{i}.cnf", "sat_{use}{i}.cnf"])
def test_a_draft_keeps_the_users_own_split(tmp_path, form):
    names = {use: {f"test/{form.format(use=use, i=i)}" for i in range(6)} for use in USES}
    write(tmp_path, dict.fromkeys(set().union(*names.values()), "") | {"help": LIKE_MINISAT})
    write_draft(tmp_path, "true", tmp_path / "help", str(tmp_path / "test"))
    assert {use: set((tmp_path / f"{use}.txt").read_text().split()) for use in USES} == names


def test_options_without_values_are_left_for_the_user_to_fill_in(tmp_path):
    write(tmp_path, {"help": "  --rate RATE  of mutation\n"})
    said = cli("init", "new", "--solver", "solve", "--help-text", "help", cwd=tmp_path)
    assert (
        "uncomment those to tune" in said and "# rate = " in (tmp_path / "new/job.toml").read_text()
    )


def test_a_help_text_without_options_is_refused(tmp_path):
    said = cli("init", tmp_path / "new", "--solver", "sh -c :", status=1)
    assert "lists no option" in said and not (tmp_path / "new").exists()
