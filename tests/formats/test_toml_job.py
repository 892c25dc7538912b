import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from http import HTTPStatus
from pathlib import Path

import numpy as np
import pytest
from pydantic import TypeAdapter

from cluster_tune.errors import InputError
from cluster_tune.formats import job_from_dict, read_job, read_space
from cluster_tune.job import NO_INSTANCE, Job
from cluster_tune.space import Random
from cluster_tune.store.manifest import Manifest
from cluster_tune.tuners import TUNERS
from cluster_tune.tuners.random_search import RandomSearch
from cluster_tune.tuning.trial import try_run
from tests.formats.samples import JOB, refusal, write

TRAIN, COMMAND = 'train = "données/*.tsp"', JOB.splitlines()[5]
BARE = {"budget": 9, "target": {"function": "m:f"}, "instances": ["a"], "parameters": {"x": 1}}


def edited(folder, *changes):
    text = JOB
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    return write(folder, {"job.toml": text}) / "job.toml"


def bare(folder, **keys):
    return job_from_dict(BARE | keys, folder, "bare")


def test_a_job_is_resolved(folder):
    job = read_job(folder / "job.toml")
    assert (job.name, job.budget.runs, job.starts) == ("job", 100, ((1.0, 7, "acs", 0.5),))
    assert [(i.name, i.reference) for i in job.instances.values()] == [
        ("données/a.tsp", 10),
        ("données/b.tsp", 20.5),
        ("other/c d.tsp", 30),
        ("other/e.tsp --size 3", 40),
    ]
    assert (job.test[1].given, job.test[1].extra) == (f"{folder}/other/e.tsp", ("--size", "3"))
    assert [p.kind for p in job.space.parameters] == ["real", "integer", "categorical", "real"]
    assert job.entries[0].settings == {"tabu_size": 0}
    assert job.target.failure_cost is None
    Manifest(job).write(folder)
    dump = TypeAdapter(Job).dump_python
    assert dump(Manifest.read(folder).job) == dump(job)


def test_a_job_needs_no_instances_unless_its_command_takes_one(folder):
    assert bare(folder, instances=None).train == (NO_INSTANCE,)
    assert bare(folder, instances={"train": None, "test": None}).train == (NO_INSTANCE,)
    with pytest.raises(InputError, match="there are no instances"):
        bare(folder, instances=None, target={"command": "solve {instance}"})


def test_the_highs_job_tells_solved_runs_from_unsolved_ones():
    job = read_job(Path(__file__).parents[2] / "jobs/highs.toml")
    assert (len(job.train), len(job.test), list(job.target.agree)) == (16, 16, ["objective"])
    if not shutil.which("highs"):
        pytest.skip("highs is not installed")
    assert try_run(job, {}).result.metrics == {"gap": 0, "objective": 1199}
    program = job.target.program
    hasty = replace(program, words=tuple("0" if w == "4" else w for w in program.words))
    result = try_run(replace(job, target=replace(job.target, program=hasty)), {}).result
    assert result.status == "unsolved"


WEIGHTS = {
    "c": {"equals": "1 - a - b"},
    "b": {"range": [0, "1 - a"]},
    "a": {"range": [0.0, 1.0], "default": 0.7},
}


def test_weights_add_up_to_one(folder):
    space = bare(folder, parameters=WEIGHTS, forbidden="a + b + c != 1").space
    assert space.calibration({"b": 0.2}) == (0.1, 0.2, 0.7)
    drawn = [space.complete([None] * 3, lambda p, i=i: p.sample(Random(i))) for i in range(200)]
    assert all(min(weights) >= 0 and sum(weights) == pytest.approx(1) for weights in drawn)


def test_a_dependent_range_keeps_its_steps(folder):
    ranges = {"n": {"range": [1, 20]}, "k": {"range": ["n - 1", "2 * n + 5"], "step": 5}}
    space = bare(folder, parameters=ranges).space
    drawn = [space.sample(Random(i)) for i in range(200)]
    assert all(type(k) is int and k % 5 == 0 and n - 1 <= k <= 2 * n + 5 for n, k in drawn)


def test_an_unset_parameter_is_not_passed_at_its_default(folder):
    parameters = {
        "window": {"range": [1, 99], "default": 16, "unset": True},
        "mode": {"values": [1, 2], "unset": True},
    }
    space = bare(folder, parameters=parameters).space
    assert (space.default, space.passed(space.default)) == ((16, "unset"), (None, None))
    assert space.passed((17, 1)) == (17, 1)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ({"range": [0, "x"]}, "cyclic"),
        ({"range": [0, "m"]}, "'m' is not a parameter"),
        ({"range": [0, "1 / n"]}, "add type"),
        ({"range": [0, "n"], "default": 9}, "default is outside its dependent bounds"),
        ({"range": [0, 9], "unset": True}, "needs the range's 'default'"),
        ({"values": list(HTTPStatus)}, r"'parameters.x.values\[1\]' is of the type HTTPStatus"),
        ({"values": [(1, sys.version_info)]}, "of the type version_info"),
        ({"values": [min, max]}, "List names instead"),
    ],
)
def test_mistakes_in_a_domain(folder, x, message):
    with pytest.raises(InputError, match=message):
        bare(folder, parameters={"n": {"range": [1, 9], "default": 3}, "x": x})


def test_aggregate_and_a_test_without_seeds(folder):
    job = bare(folder, aggregate="Relative", instances={"train": 1, "test": 2}, test={"seeds": 0})
    assert (job.aggregate, job.test_pairs, bare(folder).aggregate) == ("relative", [], "mean")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("budget", "bugdet", 1, "did you mean 'budget'"),
        ("100\n", "0\n", 1, "whole number from 1"),
        ("100\n", '"100"\n', 1, "not the text '100'"),
        ("100\n", "\n", 1, "not valid TOML"),
        ("budget = 100", "", None, "needs 'budget'"),
        ("alpha == 0", "alpah == 0", 2, "did you mean 'alpha'"),
        ("alpha == 0 & ants > 50", "alpha == 1", 2, "default calibration is forbidden"),
        ("ants = 7", "ants = 700", 3, "outside its domain (5 to 100)"),
        ("{seed}", "{sede}", 6, "{sede}"),
        ("{instance}", "{instance} | tail", 6, "no shell"),
        ("'cost: (\\S+)'", "'cost: (\\S+'", 7, "not a regular expression"),
        ("'cost: (\\S+)'", "'cputime'", 7, "cpu-time"),
        ("'cost: (\\S+)'", '"cost: (\\S+)"', 7, "single quotes"),
        ("cutoff = 10", "par = 10", 8, "needs a cutoff"),
        ("cutoff = 10", "maximize = true", 8, "did you mean 'maximise'"),
        ("cutoff = 10", 'function = "m:f"', 8, "not both"),
        ("*.tsp", "*.cnf", 11, "no instances"),
        (TRAIN, "", 10, "no instances"),
        (TRAIN, 'train = [\n"données", # one, two\n"nothing/*"]', 13, "no instances"),
        (TRAIN, 'train = "$NOT_SET_ANYWHERE/*"', 11, "NOT_SET_ANYWHERE is not set"),
        ('"optima.csv"', "{ a = 1, b = 2, e = 3 }", 13, "no value for other/c d.tsp"),
        ("cutoff = 10", "cutoff =\u00a010", 8, "no-break space"),
        ("[0.0, 5.0]", "[5.0, 0.0]", 16, "is empty"),
        ("default = 1 ", "default = 6 ", 16, "default 6 is outside"),
        ("[5, 100]", "[0, 100]", 17, "log scale"),
        ("{ range = [5, 100], log = true }", "[5, 100]", 17, "a range or a list"),
        ('default = "acs"', 'when = "q0 > 0"', 18, "cyclic"),
        ('== "acs"', '== "mmas"', 19, "never takes the value 'mmas'"),
        ('== "acs"', '== "acs" or "as"', 19, "neither true nor false"),
        ("ants > 50", "ants == 50 | 60", 2, "neither true nor false"),
        ('== "acs"', '= "acs"', 19, "equality is written =="),
        ("\n[[tuners]]", "repetitions = 5\n[[tuners]]", 20, "belongs at the top"),
        ('"clois"', '"cloys"', 22, "must be one of clois"),
        ("tabu_size", "tabu", 23, "did you mean 'tabu_size'"),
        ("tabu_size = 0", "r = 2\ntabu_size = -1", 24, "'clois.tabu_size' must be a whole number"),
        ("tabu_size = 0", "seed = 3", 23, "belongs at the top"),
        ("tabu_size = 0", "[cluster.queue]\njobs = 2\ncpu = 1", 25, "did you mean 'cpus'"),
        ("cutoff = 10", "exit_codes = [\n0,\n256]", 10, "'target.exit_codes[2]' must be a whole"),
        ("cutoff = 10", "[target.metrics]\ncost = 'a(.)'", 9, "a name of its own"),
        ("tabu_size = 0", '[[tuners]]\nname = "clois"', 23, "two tuners have the label"),
        ("tabu_size = 0", 'parameters.algorithm.values = ["x"]', 23, "outside its domain"),
        ("tabu_size = 0", "parameters.ants.values = [7.5]", 23, "whole number"),
        ("tabu_size = 0", "parameters.ants.values = [8, 9]", 3, "cannot try this start"),
    ],
)
def test_a_mistake_is_named_with_its_line(folder, old, new, line, message):
    file, found, text = refusal(read_job, edited(folder, (old, new)))
    assert message in text
    assert (file, found) == ("job.toml", line)


@pytest.mark.parametrize(("keys", "cost"), [("", 100), ("par = 2", 20), ("failure_cost = 7", 7)])
def test_timed_failures_cost_par_k(folder, keys, cost):
    job = read_job(edited(folder, ("'cost: (\\S+)'", f'"cpu-time"\n{keys}')))
    assert (job.target.timed, job.target.failure_cost) == (True, cost)


def test_a_wrapper_runs_in_the_jobs_folder(folder):
    changes = (
        (COMMAND, "wrapper = \"sh 'a b.sh'\""),
        ("cost = 'cost: (\\S+)'", 'convention = "evoca"'),
    )
    program = read_job(edited(folder, *changes)).target.program
    assert (program.words, program.cost, program.workdir) == (
        ("sh", "a b.sh"),
        "reported",
        str(folder),
    )


def test_a_tuners_domains_inherit_conditions_and_types(folder):
    own = "[tuners.parameters]\nq0.values = [0, 1]\nalpha.range = [1, 9]"
    job = read_job(edited(folder, ("tabu_size = 0", own), ("start = [{ ants = 7 }]", "")))
    alpha, _, _, q0 = job.entries[0].space.parameters
    assert (alpha.kind, alpha.high, alpha.default) == ("real", 9, 1)
    assert (repr(q0.values), q0.condition) == ("(0.0, 1.0)", job.space.parameters[3].condition)


def test_names_do_not_depend_on_the_folder(folder, tmp_path, monkeypatch):
    edited(folder, (TRAIN, 'train = ["$DATA/a.tsp", "./other/../données/b.tsp"]'))
    names = []
    for place in (folder, shutil.copytree(folder, tmp_path / "[moved]")):
        monkeypatch.setenv("DATA", str(place / "données"))
        names.append([i.name for i in read_job(place / "job.toml").train])
    assert names == [["$DATA/a.tsp", "données/b.tsp"]] * 2


def test_a_test_instance_that_was_trained_on_is_noticed(folder):
    test = [str(folder / "données/a.tsp"), "other/e.tsp"]
    job = bare(folder, instances={"train": "données", "test": test})
    assert job.notices[0].startswith("1 of the 2 test instances")


def test_names_expand_and_have_categories(folder):
    table = {"train": {"names": ["a{1..2}:{09..10}"]}, "category": r"(a\d)"}
    found = [(i.given, i.category) for i in bare(folder, instances=table).train]
    assert found == [("a1:09", "a1"), ("a1:10", "a1"), ("a2:09", "a2"), ("a2:10", "a2")]


def test_one_file_may_hold_several_instances(folder):
    job = bare(folder, instances={"train": "other/e.tsp#{1..2}", "test": "other/e.tsp#3"})
    assert (job.train[1].given, job.train[1].file) == (
        f"{folder}/other/e.tsp#2",
        f"{folder}/other/e.tsp",
    )
    assert job.notices == ()


@pytest.mark.parametrize(
    "text",
    [
        "a 10\nb 20",
        "a : 1e1\nb : 20",
        "Title\nValue,Instance\n10,a\n20,b",
        "name;n;optimum\na.tsp;5;10\nb;5;20\n;;",
    ],
)
def test_reference_files(folder, text):
    job = bare(write(folder, {"r": text}), instances={"train": "données", "references": "r"})
    assert [i.reference for i in job.train] == [10, 20]


@pytest.mark.parametrize("text", ["a,10,5\nb,2", "a;10,5\nb;2", "a,0\nb,2", "a,1\na,2\nb,2"])
def test_ambiguous_references_are_refused(folder, text):
    with pytest.raises(InputError):
        bare(write(folder, {"r": text}), instances={"train": "données", "references": "r"})


def test_one_reference_cannot_serve_two_files(folder):
    table = {"train": ["données/a.tsp", "other/a.tsp"], "references": {"a": 1}}
    with pytest.raises(InputError, match="several instances"):
        bare(write(folder, {"other/a.tsp": ""}), instances=table)


def test_python_callers_give_functions_and_plain_instances(folder):
    job = bare(folder, target={"function": max}, instances=["small", 3, folder / "other/e.tsp"])
    assert job.target.program.callable is max
    assert [(i.given, i.number) for i in job.train] == [
        ("small", None),
        ("3", 3),
        (f"{folder}/other/e.tsp", None),
    ]


@dataclass(frozen=True)
class Custom(RandomSearch):
    stream: Random | None = None


def test_an_added_tuner_may_have_settings_of_any_type(folder, monkeypatch):
    monkeypatch.setitem(TUNERS, "custom", f"{__name__}:Custom")
    assert bare(folder, tuners=[{"name": "custom", "r": 2}]).entries[0].settings == {"r": 2}
    with pytest.raises(InputError, match=r"'custom\.r' must be a whole number"):
        bare(folder, tuners=[{"name": "custom", "r": 0}])


def test_numpys_values_are_made_plain(folder):
    parameters = {"x": {"range": np.array([1, 9])}, "y": np.True_, "z": {"values": np.array(["a"])}}
    job = bare(folder, parameters=parameters, seed=np.int8(3), look_ahead=np.False_)
    assert repr((job.space.default, job.seed, job.look_ahead)) == "((5, True, 'a'), 3, False)"


def test_names_may_differ_only_in_case(folder):
    parameters = {
        "t": {"range": [0, 9]},
        "T": {"range": [0, 9]},
        "u": {"value": 1, "when": "T > t"},
    }
    space = bare(folder, parameters=parameters).space
    assert [space.complete([t, 5, None])[2] for t in (4, 6)] == [1, None]


def test_parameters_may_come_from_another_tools_file(folder):
    space = bare(folder, parameters="space.pcs", forbidden=["q-0 > 0.9"]).space
    assert space.complete(["acs", 1, 20, 0.95]) is None
    assert space.complete(["as", 1, 5, None]) is None


def test_a_space_is_read_without_its_instances(folder):
    shutil.rmtree(folder / "données")
    assert [len(read_space(folder / f)) for f in ("job.toml", "scenario.txt", "smac.txt")] == [
        4
    ] * 3


def test_a_job_without_expressions_needs_no_parser_library():
    code = (
        "import sys; from cluster_tune.formats import job_from_dict;"
        f"job_from_dict({BARE!r}, '.', 'x'); print('lark' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_paths_among_options_are_made_absolute(folder):
    kept = {"word": "other", "dot": ".", "version": "1.2", "log": "optima.csv", "n": 3}
    options = kept | {"file": "optima.csv", "more": {"folders": ["./other"]}}
    found = bare(folder, target={"function": "m:f", "options": options}).target.program.options
    assert found == kept | {
        "file": f"{folder}/optima.csv",
        "more": {"folders": [f"{folder}/other"]},
    }


def test_a_command_that_ignores_its_instances_gets_a_notice(folder):
    assert read_job(folder / "job.toml").notices == ()
    assert "no {instance}" in read_job(edited(folder, (" {instance}", ""))).notices[0]
    assert bare(folder, target={"command": "solver {x}"}).notices == ()


def test_none_tuples_and_lists_are_values(folder):
    listed = [None, (64, 32), [16, "a"], {1: None}, "auto", 1, 0.5]
    parameters = {
        "x": {"values": listed, "default": None},
        "y": {"values": [1, 0.5], "when": "x != None"},
        "z": None,
    }
    job = bare(folder, parameters=parameters, start=[{"x": (64, 32)}])
    Manifest(job).write(folder)
    space = Manifest.read(folder).job.space
    assert [space.parameters[0].native(value) for value in space.parameters[0].values] == listed
    assert space.native(space.named(space.default)) == {"x": None, "z": None}
    assert repr(space.native(space.named(job.starts[0]))) == "{'x': (64, 32), 'y': 1, 'z': None}"


@pytest.mark.parametrize("ends", [[0, 1], [-1, 1], [1, 2]])
def test_a_bare_range_of_hardly_any_whole_numbers_is_ambiguous(folder, ends):
    with pytest.raises(InputError, match=r"'parameters\.x' is ambiguous"):
        bare(folder, parameters={"x": {"range": ends}})
    for settled, kind in [
        ({"type": "integer"}, "integer"),
        ({"type": "real"}, "real"),
        ({"default": 1}, "integer"),
        ({"default": 1.0}, "real"),
        ({"step": 0.5}, "real"),
    ]:
        space = bare(folder, parameters={"x": {"range": ends} | settled}).space
        assert space.parameters[0].kind == kind
