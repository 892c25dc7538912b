import re
from pathlib import Path

import pytest

from cluster_tune.analysis import load
from cluster_tune.errors import StoreError
from cluster_tune.store.tables import TABLES

DOCS = Path(__file__).parents[2] / "docs"


def test_load(campaign):
    results = load(str(campaign.folder))
    keys = results.evaluations.select(["tuner", "repetition", "order"]).to_pylist()
    tuners = ("clois", "evoca-paramils", "random")
    expected = [(t, repetition, i) for t in tuners for repetition in (0, 1) for i in range(120)]
    assert [tuple(key.values()) for key in keys] == expected
    assert len(results.tests) == 8 * 16
    assert len(results.unused) == results.summary.unused
    assert {"best", "tabu", "domains"} <= set(results.events["kind"].to_pylist())
    assert results.best["mode"] == "b"
    assert str(results.best) in repr(results)


def test_no_results(tmp_path):
    with pytest.raises(StoreError, match="holds no results"):
        load(tmp_path)


@pytest.mark.parametrize("page", ["results.md", "evidence.md"])
def test_the_manuals_examples_run(page, campaign, tmp_path, monkeypatch, capsys):
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "study").symlink_to(campaign.folder)
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S)
    assert examples
    for example in examples:
        exec(example, {})
        assert "clois" in capsys.readouterr().out


def test_the_manual_names_every_column(campaign):
    page = (DOCS / "results.md").read_text("utf-8")
    for table in TABLES:
        columns = campaign.read(table).column_names if table != "proposals" else []  # internal
        for column in (table, *columns):
            assert f"`{column}`" in page or column.startswith("params_")
