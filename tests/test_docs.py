"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from cluster_tune.formats import job_from_dict

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)


def blocks(page, language):
    return [code for kind, code in FENCED.findall(page.read_text()) if kind == language]


@pytest.mark.parametrize("page", ["python-api.md", "architecture.md"])
def test_python_examples_run_as_a_script(page, tmp_path):
    code = "\n".join(blocks(ROOT / "docs" / page, "python"))
    assert "cluster_tune.tune(" in code
    (tmp_path / "example.py").write_text(code)
    subprocess.run([sys.executable, "example.py"], cwd=tmp_path, check=True)


def test_toml_examples_are_valid_parts_of_a_job(tmp_path):
    parts = [tomllib.loads(code) for page in PAGES for code in blocks(page, "toml")]
    keys = ("parameters", "forbidden", "tuners", "repetitions", "cluster")
    checked = 0
    for part in parts:
        taken = {key: part[key] for key in keys if isinstance(part.get(key), dict | list | int)}
        rest = {"budget": 1, "target": {"function": len}, "instances": [1]}
        job_from_dict(rest | {"parameters": {"cr": {"range": [0.0, 1.0]}}} | taken, tmp_path, "doc")
        checked += bool(taken)
    assert checked > 5


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\(([^)\s]+)\)", FENCED.sub("", page.read_text())):
        if not link.startswith("http"):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                anchors = [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
                assert anchor in anchors, link
