import argparse
import re
import shutil
import tomllib

import pytest

from cluster_tune.errors import InputError
from cluster_tune.formats import read_job, read_space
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


def read_draft(folder):
    """Its [target], each tuned parameter, and the reason for each option that is left out."""
    text = (folder / "job.toml").read_text()
    parameters = read_space(folder / "job.toml").parameters
    assert all(p.unset for p in parameters)
    left_out = re.findall(r"^# (\S+) = \{.*?true \} # (.*)", text, re.MULTILINE)
    described = {p.name: (p.describe(), p.default, p.switch) for p in parameters}
    return tomllib.loads(text)["target"], described, dict(left_out)


def drafted(folder, text):
    """The draft for a solver that accepts everything."""
    write(folder, {"help": text, "x/a": "1"})
    write_draft(folder, "true", folder / "help", str(folder / "x"))
    return read_draft(folder)


def test_minisats_kind(tmp_path):
    target, parameters, _ = drafted(tmp_path, LIKE_MINISAT)
    assert target["command"] == "true {params} -rnd-seed={seed} {instance}"
    assert target["cost"] == "cpu-time"
    assert parameters == {
        "greedy": ("false, true", True, "-greedy|-no-greedy"),
        "decay": ("0.0 to 1.0", 0.9, "-decay="),
        "period": ("10 to 1000", 100, "-period="),
    }


def test_cadicals_kind(tmp_path):
    target, parameters, _ = drafted(tmp_path, LIKE_CADICAL)
    assert target["deterministic"] and "exit_codes" not in target
    assert parameters == {
        "plain": ("false, true", False, "--plain|"),
        "greedy": ("false, true", True, "--greedy="),
        "mode": ("1, 2, 3", 3, "--mode="),
        "period": ("100 to 10000", 1000, "--period="),
    }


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
    target, parameters, _ = drafted(tmp_path, parser.format_help())
    assert target["command"] == "true {params} --seed {seed} --input {instance}"
    assert parameters == {
        "population-size": ("5 to 500", 50, "--population-size "),
        "rate": ("0.03 to 1.0", 0.3, "--rate "),
        "share": ("0.0 to 1.0", 0.5, "--share "),
        "move": ("swap, 2-opt", "2-opt", "--move "),
        "elite": ("false, true", False, "--elite|"),
        "tidy": ("false, true", True, "--tidy|--no-tidy"),
    }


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
    target, parameters, _ = drafted(tmp_path, text)
    assert target["command"] == "true {params} --rng {seed} {instance}"
    assert parameters == {
        "period": ("10 to 1000", 100, "--period "),
        "greedy": ("0, 1", 1, "--greedy "),
        "move": ("swap, shift", "swap", "--move "),
        "share": ("0.01 to 1.0", 0.1, "--share "),
    }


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
        "depth": ("unset, 0, 1, 2", "unset", "--depth="),
        "restarts": ("on, off", "on", "--restarts="),
        "i": ("0, 1, 2, 3", 2, "-i "),
    }


def test_flags_that_belong_together_are_one_parameter(tmp_path):
    text = """\
  -1, --fast   the least effort
  -9, --best   the most
  --tidy       tidy up
  --no-tidy    do not
-piv <rule>  the pivot rule
          -piv0: the first
          -piv1: the steepest
"""
    assert drafted(tmp_path, text)[1] == {
        "tidy": ("unset, false, true", "unset", "--tidy|--no-tidy"),
        "piv": ("unset, 0, 1", "unset", "-piv"),
        "level": ("unset, 1, 9", "unset", "-"),
    }


FUSSY = """\
case $1 in --help) cat <<END; exit;; esac
  --longhelp     list more
  --window=N     (default: 16)
  --move=NAME    how to move
  --rough[=N]    use the rough method [Default: 2]
  --gone         an option of older versions
  --lax          drop the constraints
  --tidy         clean up afterwards
  --notes        keep notes
  --wide         the same as a large window
END
case "$*" in *--window*--wide*) exit 2;; esac
for word; do case $word in
    --longhelp) echo "  --greedy  take the first move"; exit;;
    --window=*) test "${word#*=}" -le 50 || exit 2;;
    --move=swap|--move=shift|--rough=*|--greedy|--wide) ;;
    --move=*) echo "the moves are swap and shift" >&2; exit 2;;
    --lax) value=3;;
    --tidy) tidy=1;;
    --notes) notes=1;;
    -*) echo "unknown option $word";;
    *) file=$word;;
esac; done
test -f "$file" || exit 1
test -z "$tidy" || rm "$file"
test -z "$notes" || touch "$file.notes"
echo "Optimum: ${value:-7}"
"""


def tried_draft(folder, script, arguments=""):
    """The draft for a shell script, which must leave the user's instances as they were."""
    write(folder, {"s.sh": script, "x/a": "1", "x/b": "2"})
    write_draft(folder / "new", f"sh {folder}/s.sh {arguments}", None, str(folder / "x"))
    job = read_job(folder / "new/job.toml")
    assert tried(job) < job.target.cutoff
    assert {p.name: p.read_text() for p in (folder / "x").iterdir()} == {"a": "1", "b": "2"}
    return read_draft(folder / "new")


def test_the_solver_decides_what_is_drafted(tmp_path):
    target, parameters, left_out = tried_draft(tmp_path, FUSSY)
    assert target["command"].endswith("s.sh {params} {instance}") and "success" in target
    assert parameters == {
        "window": ("2 to 48", 16, "--window="),
        "move": ("unset, swap, shift", "unset", "--move="),
        "rough": ("unset, 1, 2, 3", "unset", "--rough="),
        "greedy": ("false, true", False, "--greedy|"),
    }
    assert "unknown option --gone" in left_out["gone"]
    assert "answer changes" in left_out["lax"]
    assert "removes the input" in left_out["tidy"]
    assert "together with window" in left_out["wide"]
    assert "writes other files" in left_out["notes"]


HELP = 'test $1 = --help && echo "  -p N  (default: 9)" && exit\n'


@pytest.mark.parametrize("deed", ["rm $f", "echo 3 >>$f", "touch $f.out"])
def test_a_solver_that_touches_its_input_gets_a_copy(tmp_path, deed):
    target, parameters, _ = tried_draft(tmp_path, f"{HELP}for f; do :; done; {deed}")
    assert target["command"].endswith("{instance_copy}") and list(parameters) == ["p"]


def test_a_slow_solver_is_not_waited_for_and_gets_a_copy(tmp_path, monkeypatch):
    monkeypatch.setattr("cluster_tune.tuning.drafting.call._BARE_SECONDS", 1)
    write(tmp_path, {"s.sh": f"{HELP}for f; do :; done; test -f $f && sleep 99", "x/a.cnf": "1"})
    write_draft(tmp_path, f"sh {tmp_path}/s.sh", None, str(tmp_path / "x"))
    target, parameters, _ = read_draft(tmp_path)
    assert target["command"].endswith("{instance_copy}") and list(parameters) == ["p"]
    assert target["exit_codes"] == [0, 10, 20, 30]


def test_options_go_where_the_solver_takes_them(tmp_path):
    target, _, _ = tried_draft(tmp_path, f"{HELP}test -f $1")
    assert target["command"].endswith("s.sh {instance} {params}")


def test_a_command_may_place_its_options_and_leave_the_instance_out(tmp_path):
    target, _, _ = tried_draft(tmp_path, f"{HELP}for f; do :; done; test -f $f", "{params} go")
    assert target["command"].endswith("s.sh {params} go {instance}")


def test_a_command_that_fails_is_refused_with_a_way_out_that_works(tmp_path):
    script = f'{HELP}for f; do :; done; test $1 = go -a -f $f || {{ echo "go where?"; exit 1; }}'
    with pytest.raises(InputError, match=r"go where.*Give the whole command"):
        tried_draft(tmp_path, script)
    assert list(tried_draft(tmp_path, script, "go {instance}")[1]) == ["p"]


def test_any_help_text_gives_a_valid_job(tmp_path):
    rng = Random("help")
    flags = ["--a", "--a.b", "--a_b", "-c", "--no-a", "--[no-]d", "--params", "-#", "-1", "--é"]
    values = ["", "=N", " <float>", "[=N]", "={x,unset}", "=1..1e30", "=bool", " arg (=1)", " 1|1"]
    texts = ["(default: 24)", "[0, 1]", "[-0.5]", "0: off 1: on", "{1,1.0}", "default 1e99", '"\\']
    for i in range(300):
        lines = (
            f"  {rng.choice(flags)}{rng.choice(values)}  {' '.join(rng.sample(texts, 2))}\n"
            for _ in range(4)
        )
        write(tmp_path, {"help": "  -p N  (default: 9)\n" + "".join(lines)})
        write_draft(tmp_path / str(i), "solve", tmp_path / "help", None)
        space = read_space(tmp_path / str(i) / "job.toml")
        assert set(space.passed(space.default)) == {None}


def test_a_solver_without_a_long_help_option_is_asked_for_the_short_one(tmp_path):
    write(tmp_path, {"s.sh": 'test $1 = -h && echo "  -p N  (default: 9)"; :', "x/a.cnf": ""})
    write_draft(tmp_path / "new", f"sh {tmp_path}/s.sh", None, str(tmp_path / "x"))
    job = read_job(tmp_path / "new/job.toml")
    assert job.space.default == (9,)


def test_odd_options_give_a_valid_job_and_none_goes_unmentioned(tmp_path):
    text = """\
  --random-seed        ask the clock
  --seed SEED          (default: 0)
  --model.lr MODEL.LR  by default it is small (default: 0.01)
  --params n           (default: 20)
  --mix MIX            as in [0.9, 0.1] (default: -0.5)
  --kind [a|b]         [default: b]
  --fast / --no-fast   [default: no-fast]
  --sizes N [N ...]    (default: [])
  --steps STEPS        Default: 1,000
  --max-iter MAX_ITER  (default: 100)
  --dry-run            do nothing
"""
    target, parameters, left_out = drafted(tmp_path, text)
    assert target["command"] == "true {params} --seed {seed} {instance}"
    assert parameters == {
        "model_lr": ("0.001 to 0.1", 0.01, "--model.lr "),
        "params_": ("2 to 200", 20, "--params "),
        "mix": ("-5.0 to 5.0", -0.5, "--mix "),
        "kind": ("a, b", "b", "--kind "),
        "fast": ("false, true", False, "--fast|--no-fast"),
    }
    assert list(left_out) == ["random-seed", "seed_", "sizes", "steps", "max-iter", "dry-run"]


@pytest.mark.parametrize(
    ("text", "domain"),
    [
        ("--a=0..5  x [none]", "unset, 0, 1, 2, 3, 4, 5"),
        ("-a = <uint32> [1 .. umax] (default: 3)", "1 to 30"),
    ],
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
