import pytest

from cluster_tune.errors import ClusterTuneError
from tests import commands
from tests.analysis.folders import job, tune


def report(*words):
    return commands.invoke("report", *words)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return tune(tmp_path_factory.mktemp("my results"), job(budget=10, test=1))


def test_one_folder(results):
    assert report(results.folder).stdout == f"Report: {results.folder / 'report.html'}\n"
    assert results.summary.verdict in (results.folder / "report.html").read_text("utf-8")


def test_two_problems_with_exports(results, tmp_path):
    other = tune(tmp_path / "other", job(budget=10, test=0, name="../other"))
    out, paper = tmp_path / "new" / "both.html", tmp_path / "paper"
    assert report(results.folder, other.folder, "--out", out, "--export", paper).exit_code == 0
    page = out.read_text("utf-8")
    assert results.summary.verdict in page
    assert "The job has no test instances" in page
    assert sorted(path.name for path in paper.iterdir()) == ["1-planted", "2--other"]
    names = {path.name for path in (paper / "1-planted").iterdir()}
    assert {"answer.csv", "answer.tex", "convergence.pdf", "convergence.svg"} <= names


def test_mistakes(results, tmp_path):
    with pytest.raises(ClusterTuneError, match="holds no results"):
        report(tmp_path)
    with pytest.raises(ClusterTuneError, match=r"must end in \.html"):
        report(results.folder, "--out", results.folder / "summary.json")
    with pytest.raises(ClusterTuneError, match="cannot write"):
        report(results.folder, "--out", results.folder / "summary.json" / "report.html")


@pytest.mark.parametrize("command", ["best", "status", "test", "ablate"])
@pytest.mark.parametrize("typed", ["results", ".", "job", "jobs/job.toml"])
def test_a_near_miss_names_the_results_folder(results, tmp_path, monkeypatch, command, typed):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").mkdir()
    (tmp_path / "results" / "job").symlink_to(results.folder)
    with pytest.raises(ClusterTuneError, match=r"holds no results.*Did you mean results/job\?$"):
        commands.invoke(command, typed)
