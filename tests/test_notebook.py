from pathlib import Path

import nbformat
from nbclient import NotebookClient

import cluster_tune

NOTEBOOK = Path(__file__).parents[1] / "examples" / "digits.ipynb"


def test_the_example_notebook(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    results = cluster_tune.load(tmp_path / "results" / "digits")
    assert results.summary.complete and ": −" in results.summary.verdict
    assert "partial" in results.evaluations["status"].to_pylist()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert "Tuning" in shown or "Testing" in shown
    assert results.summary.verdict in shown
    report = (results.folder / "report.html").read_text("utf-8")
    assert "The cost within a run" in report and "Partial runs saved" in report
