import pytest

from cluster_tune.errors import InputError
from cluster_tune.formats import job_from_dict
from cluster_tune.job import Objective
from cluster_tune.store.manifest import Manifest
from cluster_tune.tuners import TUNERS
from cluster_tune.tuners.random_search import RandomSearch
from tests.formats.samples import write

BARE = {"budget": 9, "target": {"function": "m:f"}, "instances": ["a"], "parameters": {"x": 1}}
COMMAND = {"command": "solver {params}"}


class Willing(RandomSearch):
    def suited_to(self, problem):
        return self


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setitem(TUNERS, "model", f"{__name__}:Willing")
    return lambda **keys: job_from_dict(BARE | keys, tmp_path, "bare")


def test_objectives_are_minimised_unless_they_say_otherwise(job):
    read = job(
        objectives=["cost", "Max accuracy", "minimise size"],
        target={"function": "m:f", "maximise": True},
    )
    assert read.objectives == (("cost", True), ("accuracy", True), Objective("size"))
    assert job(objectives=["cost"]).objectives == ()


def test_constraints_speak_of_means_and_are_stored(job, tmp_path):
    read = job(constraints=["10 >= time", "error / size < 1e-3"], objectives=["cost", "size"])
    Manifest(read).write(tmp_path)
    stored = Manifest.read(tmp_path).job
    assert (stored.constraints, stored.objectives) == (read.constraints, read.objectives)
    means = {"time": 9, "error": 1, "size": 100}
    assert [constraint.holds(means) for constraint in stored.constraints] == [True, False]


@pytest.mark.parametrize(
    "goal", [{"constraints": "memory < 3"}, {"objectives": ["cost", "memory"]}]
)
def test_a_running_time_is_capped_beside_other_goals(job, goal):
    timed = COMMAND | {"cost": "cpu-time"}
    assert job(target=timed, **goal).target.capping
    assert job(target=timed | {"capping": True}, **goal).target.capping


def test_one_answer_is_the_default_where_it_can_hold(job):
    assert job(constraints=["size < 3"]).one_answer
    assert not job(constraints=["memory < 3"]).one_answer
    assert job(objectives=["cost", "time"], reproducible=True).one_answer
    assert not job(reproducible=False).one_answer


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"objectives": ["time"]}, "two or three"),
        ({"objectives": ["a", "b", "c", "d"]}, "two or three"),
        ({"objectives": ["time", "max time"]}, "listed twice"),
        ({"objectives": ["cost", "val-loss"]}, "is called val_loss"),
        ({"objectives": ["max cost", "time"]}, "set by 'maximise'"),
        ({"objectives": ["cost", "tiem"], "target": COMMAND}, "did you mean 'time'"),
        ({"objectives": ["cost", "time"], "tuner": "clois"}, "only the tuner 'model'"),
        ({"constraints": ["gap < 1"], "target": COMMAND}, "metrics.gap = "),
        ({"constraints": ["time == 1"]}, "must compare numbers"),
        ({"constraints": ["time <="]}, "ends too soon"),
    ],
)
def test_mistakes(job, keys, message):
    with pytest.raises(InputError, match=message):
        job(**keys)


@pytest.mark.parametrize(
    "text",
    [
        "instance,size,ratio\na,1,0.5\nb,3,NA\nc,5,1.5\n",
        '\ufeff"a";1;0.5\r\n\r\n"b";3;\r\n"c";5;1.5\r\n;;\r\n',
        "Features\nsize,name,ratio,note,\n1,a,0.5,new,\n3,b,,old,\n5,c,1.5,,",
        ",instance,size,ratio\n0,a,1,0.5\n1,b,3,\n2,c,5,1.5",
        "a 1 0.5\nb 3 nan\nc 5 1.5",
    ],
)
def test_features(job, tmp_path, text):
    write(tmp_path, {"f.csv": text})
    read = job(instances={"train": ["a", "b"], "test": ["z"], "features": "f.csv"})
    assert [i.features for i in read.instances.values()] == [(1, 0.5), (3, 1), ()]


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,1", "no row for b"), ("a,1\nb,1,2", "f.csv:2: .*1 numbers"), ("a;1\nb;1,5", "'1,5'")],
)
def test_faulty_features(job, tmp_path, text, message):
    write(tmp_path, {"f.csv": text})
    with pytest.raises(InputError, match=message):
        job(instances={"train": ["a", "b"], "features": "f.csv"})


def test_a_rows_name_may_have_its_accents_in_another_unicode_form(job, tmp_path):
    write(tmp_path, {"f.csv": "e\u0301,7\n"})
    assert job(instances={"train": ["\u00e9"], "features": "f.csv"}).train[0].features == (7,)
