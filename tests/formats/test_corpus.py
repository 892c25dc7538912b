"""Public files, against rules that are read from them here, apart from the readers."""

import json
import re
import shutil

import pytest

from cluster_tune.formats import read_job, read_space
from cluster_tune.space import Random
from tests.formats.samples import CORPUS, needs_corpus, write

pytestmark = needs_corpus
EXPECTED = json.loads((CORPUS / "expected.json").read_text()) if CORPUS.is_dir() else []
SPACES = {entry["path"]: entry for entry in EXPECTED if "parameters" in entry}
ATOM = re.compile(r"([^\s(){=<>!%]+)\s*(%in%\s*c?|in\b|[=!]=|[<>]=?|=)\s*(.*)")


def plain(value):
    spelled = str(value).strip().strip("\"'")
    return float(spelled) if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", spelled) else spelled


def atom(text, space):
    name, op, rest = ATOM.search(text).groups()
    listed = [plain(item) for item in rest.strip("(){} \t").split(",")]
    parameter = space.parameters[space.index[name]]
    rank = [plain(v) for v in parameter.values].index if parameter.kind == "ordinal" else plain
    tests = {
        "!=": lambda x: x not in listed,
        "<": lambda x: rank(x) < rank(listed[0]),
        ">": lambda x: rank(x) > rank(listed[0]),
        "<=": lambda x: x <= listed[0],
        ">=": lambda x: x >= listed[0],
    }
    test = tests.get(op, listed.__contains__)
    return lambda values: name in values and test(values[name])


def rule(text, space):
    """No file of the corpus has an `or` within an `and`."""
    ways = [[atom(a, space) for a in re.split("&+", way)] for way in re.split(r"\|+", text)]
    return lambda values: any(all(test(values) for test in way) for way in ways)


def rules(path, space):
    conditions, forbidden, section = {}, [], None
    if path.suffix == ".json":
        for c in json.loads(path.read_text())["conditions"]:
            conditions[c["child"]] = [rule(f"{c['parent']} == {c['value']}", space)]
        return conditions, forbidden
    for line in (line.split("#")[0].strip() for line in path.read_text().splitlines()):
        head, bar, tail = line.partition("|")
        if line.startswith("["):
            section = line
        elif line.startswith("{") or (line and section == "[forbidden]"):
            forbidden.append(rule(line.replace(",", "&"), space))
        elif bar and tail.strip() != "TRUE":
            conditions.setdefault(head.split()[0], []).append(rule(tail, space))
    return conditions, forbidden


@pytest.mark.parametrize("name", SPACES)
def test_counts_and_samples(name):
    space, rng = read_space(CORPUS / name), Random(name)
    counts = len(space), sum(bool(p.condition) for p in space.parameters), len(space.forbidden)
    assert counts == tuple(SPACES[name][key] for key in ("parameters", "conditional", "forbidden"))
    conditions, forbidden = rules(CORPUS / name, space)
    assert (len(conditions), len(forbidden)) == counts[1:]
    plains = {v: plain(v) for p in space.parameters for v in p.values}
    for _ in range(1000):
        named = space.named(space.sample(rng))
        values = {key: plains.get(value, value) for key, value in named.items()}
        assert not any(clause(values) for clause in forbidden)
        for p in space.parameters:
            assert (p.name in named) == all(test(values) for test in conditions.get(p.name, ()))
            if p.name in named:
                assert p.low <= named[p.name] <= p.high if p.numeric else named[p.name] in p.values
        if "dependent" in name:
            assert named.get("rasrank", 0) <= min(named["ants"], 10)
            assert named.get("elitistants", 0) <= named["ants"]


def set_up(folder, copies, empty):
    write(folder, dict.fromkeys([*copies, *empty], "instance\n"))
    for name, source in copies.items():
        shutil.copy(CORPUS / source, folder / name)
    return read_job(folder / next(iter(copies)))


def test_an_irace_3_scenario(tmp_path):
    copies = {
        "aco/scenario.txt": "irace-scenario/dann-aco.txt",
        "aco/parameters.txt": "irace-parameters/dann-aco.txt",
        "aco/forbidden.txt": "irace-scenario/companions/dann-aco.forbidden.txt",
        "aco/configurations.txt": "irace-scenario/companions/dann-aco.configurations.txt",
    }
    empty = ["execDir/x", "target-runner.bat", "aco/train_instances.txt", "aco/test_instances.txt"]
    job = set_up(tmp_path, copies, empty)
    left_out = sum("is forbidden" in notice for notice in job.notices)
    assert (job.budget.runs, len(job.space.forbidden), len(job.starts) + left_out) == (10000, 7, 9)


def test_an_irace_4_scenario(tmp_path):
    copies = {
        "scenario.txt": "irace-scenario/nsga2-jmetal.txt",
        "parameters-NSGAII.txt": "irace-parameters/nsga2-jmetal.txt",
        "instances-list-ZDT.txt": "irace-scenario/companions/nsga2-jmetal.instances.txt",
    }
    job = set_up(tmp_path, copies, ["execdir/x", "Evolver-2.0-SNAPSHOT-jar-with-dependencies.jar"])
    assert (job.target.program.words[:2], len(job.train), len(job.train[0].extra)) == (
        ("java", "-cp"),
        5,
        6,
    )


def test_a_paramils_scenario(tmp_path):
    copies = {
        "run.txt": "paramils-scenario/mpso-paramils.txt",
        "mpso-params.txt": "pcs/mpso-paramils.txt",
        "mpso-instances.txt": "paramils-scenario/companions/mpso-paramils.instances.txt",
    }
    job = set_up(tmp_path, copies, ["mpso-test-instances.txt"])
    assert (job.target.program.convention, job.target.cutoff, job.budget.seconds) == (
        "paramils",
        None,
        18000,
    )
    assert (job.train[0].given, job.train[0].extra) == ("SphereS1", ("-100,100,-450,0.001",))
