"""The summary, and the words that are made of it."""

import json

import pytest

from cluster_tune.analysis import progress
from cluster_tune.analysis.calibrations import on_range_ends
from cluster_tune.errors import StoreError
from cluster_tune.space import Parameter, Space
from cluster_tune.store.summary import Answer, Summary


def test_another_releases_summary_is_read(tmp_path):
    answer = {"tuner": "t", "repetition": 0, "spent": 1, "budget": 2, "stopped": None, "new": 1}
    stored = {"job": "j", "maximise": False, "answers": [answer], "later": [1]}
    (tmp_path / "summary.json").write_text(json.dumps(stored))
    assert Summary.read(tmp_path) == Summary("j", False, [Answer("t", 0, 1, 2, None)])


@pytest.mark.parametrize("content", ["[]", "3", '{"answers": [3]}', '{"answers": []}'])
def test_a_damaged_summary_is_named(tmp_path, content):
    (tmp_path / "summary.json").write_text(content)
    with pytest.raises(StoreError, match="is damaged"):
        Summary.read(tmp_path)


@pytest.mark.parametrize(
    ("runs", "seconds", "shown"),
    [(40, None, "10/40 runs"), (40, 100, "25/100 s"), (12, 100, "10/12 runs")],
)
def test_progress_is_in_the_unit_that_will_run_out(runs, seconds, shown):
    answer = Answer("t", 0, 10, runs, None, seconds=25.2, budget_seconds=seconds)
    assert progress.line(Summary("j", False, [answer])) == f"Tuning: {shown}"


def test_ends_of_ranges():
    space = Space(
        [
            Parameter("switch", "integer", low=0, high=1),
            Parameter("inside", "integer", low=1, high=10),
            Parameter("stepped", "integer", low=0, high=10, step=3),
            Parameter("rate", "real", low=0.001, high=10, log=True),
        ]
    )
    assert on_range_ends(space, {"switch": 1, "inside": 9, "stepped": 9, "rate": 0.0011}) == [
        "stepped = 9 is at the top of its range, 0 to 10.",
        "rate = 0.0011 is at the bottom of its range, 0.001 to 10.",
    ]
    assert not on_range_ends(space, {"rate": 0.01})


@pytest.mark.parametrize(
    ("default", "value", "named"),
    [(0.0, 0.0, False), (0.999, 0.999, False), (1.0, 1.0, True), (0.5, 0.999, True)],
)
def test_an_unchanged_default_is_named_only_on_the_very_end(default, value, named):
    space = Space([Parameter("x", "real", low=0.0, high=1.0, default=default)])
    assert bool(on_range_ends(space, {"x": value})) == named
