import csv
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from cluster_tune.analysis.findings import Findings, tables
from cluster_tune.analysis.report import write_report
from cluster_tune.analysis.report.charts import charts
from cluster_tune.analysis.report.charts.style import drawing
from cluster_tune.analysis.report.export import latex
from cluster_tune.analysis.study import studies
from cluster_tune.analysis.tables.table import Table
from cluster_tune.job import Command, Entry, Instance, Target
from cluster_tune.space import Expression, Parameter, Space
from cluster_tune.tuning.display import Observer
from tests.analysis.folders import bowl, job, timed_target, tune

NAMES = ["<script>a</script>", "=cmd|' /C x'!A0", r"$\bad$ & 5%"]
STDERR = "=cmd </pre><script>alert(1)</script>\n\x1b[31m$x_1$ & \\input{/x} `it's`\x00"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.ids, self.text = set(), [], set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for key, value in attrs if key.endswith(("href", "src"))]
        self.ids |= {value for key, value in attrs if key == "id"}

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    space = Space(
        [
            Parameter(NAMES[0], "real", low=0.001, high=1, log=True, default=0.9),
            Parameter(NAMES[2], "categorical", (*NAMES, "-1"), default=NAMES[0]),
        ]
    )

    def cost(values, instance, rng):
        x, mode = values.values()
        return STDERR if mode == "-1" else 1 + x + (mode != NAMES[1]) + rng.random() / 9

    tuners = [Entry("_hidden $x$", "clois"), Entry(NAMES[1], "random")]
    tests = tuple(Instance(f"{n}{i}", n, category=n) for n in NAMES for i in range(2))
    made = replace(job(tuners, 150, space), test=tests, name=NAMES[0])
    tune(folder, replace(made, compare={NAMES[0]: (0.5, "-1")}), cost)
    write_report(folder, export=folder / "paper")
    return folder


def test_users_text_stays_text_in_the_page(awkward):
    page = Page(awkward / "report.html")
    assert "script" not in page.tags
    for text in (*NAMES, "</pre><script>alert(1)</script>\n$x_1$ & \\input{/x}"):
        assert text in page.text


def test_the_page_is_self_contained(awkward):
    page = Page(awkward / "report.html")
    assert "svg" in page.tags
    assert {link.removeprefix("#") for link in page.links} <= page.ids


def test_users_text_stays_text_in_figures(awkward):
    def texts(name):
        return set(ElementTree.parse(awkward / "paper" / f"{name}.svg").getroot().itertext())

    assert {"_hidden $x$", NAMES[1]} <= texts("convergence")
    assert {NAMES[0], NAMES[2]} <= texts("effects") & texts("tabu-parameters")
    assert (awkward / "paper" / "effects.pdf").read_bytes().startswith(b"%PDF")


def test_users_text_stays_text_in_csv(awkward):
    cells = set()
    for path in (awkward / "paper").glob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            cells |= {cell for row in csv.reader(file) for cell in row}
    assert {f"'{NAMES[1]}", NAMES[0], "-1"} <= cells
    assert not [cell for cell in cells if cell.startswith(("=", "+", "@"))]


def test_latex():
    table = Table("t", "T", "N", ["a_b", "τ"], [["[$5 & \\x^~]", -1.5], ["--<#%{}", 2]], {(0, 1)})
    assert latex(table).splitlines()[1:7] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & $\tau$ \\",
        r"\midrule",
        r"{[}\$5 \& \textbackslash{}x\textasciicircum{}\textasciitilde{}] & \textbf{$-$1.500} \\",
        r"-{}-\textless{}\#\%\{\} & 2 \\",
    ]


def test_latex_joins_no_characters():
    table = Table("t", "T", "N", ["a"], [["!`x'',,"]])
    written = r"!\textasciigrave{}x\textquotesingle{}\textquotesingle{},{}, \\"
    assert written in latex(table).splitlines()


def compiled(folder, body):
    (folder / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    return subprocess.run(["pdflatex", "-halt-on-error", "paper"], cwd=folder, capture_output=True)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles(awkward, tmp_path):
    inputs = "".join(f"\\input{{{path}}}\n\n" for path in (awkward / "paper").glob("*.tex"))
    done = compiled(tmp_path, inputs)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-1000:]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_forty_parameters_fit_a_page(tmp_path):
    values = tuple(f"value{i}" for i in range(20))
    space = Space(Parameter(f"parameter_{i}", "categorical", values) for i in range(40))
    tune(tmp_path, job(("random", "clois"), 8, space, test=1), lambda *_: 1)
    found = tables(tmp_path)
    boxes = "".join(
        rf"\setbox0\hbox{{{latex(found[name])}}}"
        r"\ifdim\wd0>\textwidth\wide\fi\ifdim\dimexpr\ht0+\dp0>.9\textheight\tall\fi"
        for name in ("answer", "calibrations")
    )
    done = compiled(tmp_path, boxes)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-1000:]


def test_running_times(tmp_path):
    def seconds(values, instance, rng):
        return bowl(values, instance, rng) / 1000

    made = replace(job(budget=40), target=timed_target(3, capping=False))
    tune(tmp_path, made, seconds)
    with drawing():
        found = charts(Findings(studies([tmp_path])[0]))
    assert "4 of the default, and 0 of the answer" in found["scatter"].note
    default, tuned = sorted(
        len(line.get_xdata()) for line in found["cactus"].figure.axes[0].lines[:2]
    )
    assert (default, tuned) == (12, 16)
    assert found["scatter"].figure.axes[0].get_ylabel() == "Tuned: CPU time (s)"
    assert found["convergence"].figure.axes[0].get_ylabel() == "Mean training PAR10 CPU time (s)"


def test_while_the_tuning_runs(tmp_path):
    pages = []

    def look(summary):
        if not summary.tests and (not pages or summary.executed):
            pages.append(Page(write_report(tmp_path)).text)

    def stop():
        return "the user stopped it" if len(list(tmp_path.glob("journal/*"))) else None

    tune(tmp_path, job(budget=500), observer=Observer(progress=look, interruption=stop))
    assert "There is no answer yet" in pages[0]
    assert "it is running" in pages[0]
    paused = Page(write_report(tmp_path)).text
    assert "the user stopped it" in paused
    assert "has not been tested" in paused


@pytest.mark.parametrize("cost", [0, "always"])
def test_nothing_to_tell_apart(tmp_path, cost):
    """Flat costs, or failures everywhere but in the default's training runs."""
    made = job(("clois",), 80, starts=((0.9, 10, "a"),))
    tune(tmp_path, made, lambda v, i, _: 0 if v["x"] == 0.9 and "train" in i else cost)
    assert "no difference was shown" in Page(write_report(tmp_path)).text


def test_every_kind_of_parameter(tmp_path):
    never = Expression.from_json(["==", [["name", ["one"]], ["value", [2]]]])
    space = Space(
        [
            Parameter("one", "categorical", (1,)),
            Parameter("never", "real", low=0, high=1, condition=never),
            Parameter("many", "categorical", tuple(f"v{i}" for i in range(30))),
            Parameter("ordinal", "ordinal", tuple(range(40, 0, -1))),
            Parameter("mixed", "categorical", ("auto", 1.5, True)),
            Parameter("huge", "integer", low=1, high=2**62, log=True),
        ]
    )

    def cost(values, *_):
        return 1e200 * (values["ordinal"] / 20 + len(values["many"]) - (values["mixed"] is True))

    tune(tmp_path, job(("clois",), 600, space), cost)
    text = Page(write_report(tmp_path)).text
    for expected in ("(others)", "from 40", "auto", "Middle of the ranges"):
        assert expected in text


@pytest.mark.parametrize(
    "command", [Command(("true", "{params}")), Command(("true",), "irace", evaluator=("true",))]
)
def test_the_targets_environment_is_not_passed_on(tmp_path, command):
    command = replace(command, environment={"KEY": "it's secret", "PIN": "secret"})
    results = tune(tmp_path, replace(job(budget=5, test=0), target=Target(command, "/")))
    assert 'env KEY="${KEY:?}" PIN="${PIN:?}" true' in results.summary.best.command
    write_report(tmp_path, export=tmp_path / "paper")
    assert not [p for p in tmp_path.rglob("*") if p.is_file() and b"secret" in p.read_bytes()]
