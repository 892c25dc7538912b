"""What a target writes is no change to its job, and untouched instances are not read again."""

import pytest

import cluster_tune
from cluster_tune.errors import StoreError
from cluster_tune.formats.instances.folders import matching
from cluster_tune.identity import contents


@pytest.fixture
def tune(tmp_path):
    (tmp_path / "inst").mkdir()
    for i in range(3):
        (tmp_path / f"inst/p{i}.tsp").write_text(str(i))
    (tmp_path / "conf.ini").write_text("a")
    (tmp_path / "job.toml").write_text(
        'tuner = "random"\nbudget = 4\n[target]\nworkdir = "."\n'
        'command = "sh solver {instance} {x} inst/stats.txt conf.ini"\n'
        '[instances]\ntrain = "inst"\n[test]\nseeds = 0\n[parameters]\nx = { range = [0, 99] }\n'
    )
    (tmp_path / "solver").write_text(
        "echo 1 > $1.cache; echo 1 > ${1%.tsp}_b.tsp; echo $$ > $3; echo $2"
    )
    return lambda budget: cluster_tune.run(
        tmp_path / "job.toml", tmp_path / "out", budget=budget, workers=1
    )


def test_caches_and_statistics_are_not_the_user_s_changes(tmp_path, tune):
    for budget in (4, 8, 12):
        assert len(tune(budget).job.train) == 3
    (tmp_path / "inst/more.txt").write_text("7")
    assert len(tune(13).job.train) == 4
    (tmp_path / "conf.ini").write_text("b")
    with pytest.raises(StoreError, match=r"conf\.ini"):
        tune(14)


def test_an_untouched_instance_is_not_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "_SETTLED_NANOSECONDS", -1)
    (file := tmp_path / "a").write_text("1")
    stored = contents.read(str(file), {})
    contents.last_read.clear()
    monkeypatch.setattr(contents.hashlib, "file_digest", None)
    assert contents.read(str(file), stored) == stored


def test_a_cache_is_no_instance_of_a_fresh_tuning_either(tmp_path):
    kept = ["a.tsp", "a.tsp.2", "b", "b.tsp", "c.1", "c.1.tsp", "d.tsp.gz"]
    for name in (*kept, "a.tsp.cache", "d.tsp.gz.idx"):
        (tmp_path / name).touch()
    notices = []
    assert [instance.name for instance in matching("*", tmp_path, notices)] == kept
    assert "a.tsp.cache" in notices.pop()
    assert len(matching("*.cache", tmp_path, notices)) == 1 and not notices
