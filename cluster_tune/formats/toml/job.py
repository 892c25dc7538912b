"""A TOML job, or the same keys from Python."""

from dataclasses import replace
from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.execution.r.rules import with_r
from cluster_tune.formats.node import Node
from cluster_tune.formats.source import shown
from cluster_tune.formats.toml.goals import read_constraints, read_objectives
from cluster_tune.formats.toml.instances import read_instances
from cluster_tune.formats.toml.space import read_calibration, read_domains, read_parameters
from cluster_tune.formats.toml.target import read_target
from cluster_tune.job import DEFAULT_TUNER, Budget, Cluster, Entry, Job, Queue
from cluster_tune.space import Calibration, Space
from cluster_tune.tuners import TUNERS, make_tuner
from cluster_tune.tuners.protocol import Problem

MAX_REPETITIONS = 10_000

_VALUES = ("budget", "budget_seconds", "seed", "repetitions", "tuner", "wall_limit", "look_ahead")
_TABLES = ("target", "instances", "parameters", "test", "tuners", "cluster")
_TOP_KEYS = (*_VALUES, "forbidden", "start", "reproducible", "objectives", "constraints")
_STRAY = "'{}' belongs at the top of the file, above every [table]"
_ENTRY_KEYS = ("name", "label", "budget_factor", "parameters")


def read_toml_space(job: Node, folder: Path, notices: list[str]) -> Space:
    job.only(*_TOP_KEYS, *_TABLES)
    _refuse_strays(job)
    return read_parameters(job, folder, notices)


def _refuse_strays(job: Node) -> None:
    """TOML puts a key that is added at the end of a file into its last table."""
    for table in (job[name] for name in _TABLES if job[name].is_table and job.document):
        for key, node in table.entries().items():
            if key in _TOP_KEYS and not node.is_table and node.name != "test.seed":
                fixed = f"; a fixed parameter of that name is written {key} = {{ value = ... }}"
                raise node.error(_STRAY.format(key) + fixed * (table.name == "parameters"))


def read_toml_job(job: Node, folder: Path, name: str) -> Job:
    notices: list[str] = []
    with job["parameters"].blame():
        space = with_r(read_toml_space(job, folder, notices))
    train, test = read_instances(job["instances"], folder, notices)
    target = read_target(job["target"], folder, space, train)
    template = target.template
    if len(train) + len(test) > 1 and template and not template.has_placeholder("instance"):
        notices.append("The command has no {instance}, so every instance gives the same problem.")
    job["test"].only("seeds", "compare")
    seeds, compare = job["test"]["seeds"], job["test"]["compare"].entries()
    entries = _entries(job, space)
    starts = tuple(dict.fromkeys(_start(node, space, entries) for node in job["start"].items()))
    read = Job(
        name=name,
        target=target,
        space=space,
        train=train,
        budget=_budget(job),
        entries=entries,
        repetitions=job["repetitions"].whole(1, MAX_REPETITIONS) if job["repetitions"] else 1,
        seed=job["seed"].whole(0, 2**63 - 1) if job["seed"] else 1,
        starts=starts,
        test=test,
        test_seeds=seeds.whole(1, 1_000_000) if seeds else None,
        compare={label: read_calibration(node, space) for label, node in compare.items()},
        wall_limit=job["wall_limit"].positive(),
        look_ahead=job["look_ahead"].flag(True),
        reproducible=job["reproducible"].flag() if job["reproducible"] else None,
        cluster=_cluster(job["cluster"]),
        notices=tuple(notices),
    )
    return _with_goals(read, job)


def _with_goals(job: Job, document: Node) -> Job:
    objectives = read_objectives(document["objectives"], job.target, job.maximise)
    constraints = read_constraints(document["constraints"], job.target)
    if not objectives and not constraints:
        return job
    if (capping := document["target"]["capping"]).flag():
        raise capping.error(
            "capping does not go with 'objectives' or 'constraints', "
            "since a capped run has no measurements"
        )
    problem = Problem(job.space, (), objectives=objectives, constraints=constraints)
    with document["objectives" if objectives else "constraints"].blame():
        for entry in job.entries:
            make_tuner(entry.tuner, entry.settings).suited_to(problem)
    target = replace(job.target, capping=False)
    return replace(job, target=target, objectives=objectives, constraints=constraints)


def _start(node: Node, space: Space, entries: tuple[Entry, ...]) -> Calibration:
    """Every tuner tries it, so it must lie in each one's domains."""
    start = read_calibration(node, space)
    for entry in entries:
        try:
            (entry.space or space).calibration(space.named(start))
        except InputError as error:
            raise node.error(f"'{entry.label}' cannot try this start: {error.message}") from None
    return start


def _budget(job: Node) -> Budget:
    if not job["budget"] and not job["budget_seconds"]:
        raise job.error("the job needs 'budget' (runs) or 'budget_seconds' (total target time)")
    return Budget(
        job["budget"].whole() if job["budget"] else None, job["budget_seconds"].positive()
    )


def _entries(job: Node, space: Space) -> tuple[Entry, ...]:
    if job.one_of("tuner", "tuners") != "tuners":
        name = job["tuner"].choice(*TUNERS) if job["tuner"] else DEFAULT_TUNER
        return (Entry(name, name),)
    entries: dict[str, Entry] = {}
    for node in job["tuners"].items():
        if isinstance(node.value, str):
            node = Node({"name": node.value}, node.document, node.keys)
        entry = _entry(node, space)
        if entries.setdefault(entry.label, entry) is not entry:
            raise node["label"].error(
                f"two tuners have the label {shown(entry.label)}; give each its own 'label'"
            )
    if not entries:
        raise job["tuners"].error("'tuners' is empty")
    return tuple(entries.values())


def _entry(table: Node, space: Space) -> Entry:
    name = table["name"].choice(*TUNERS)
    label = table["label"].text() if table["label"] else name
    if not label.strip() or not label.isprintable():
        raise table["label"].must("be one line of text")
    nodes = {key: node for key, node in table.entries().items() if key not in _ENTRY_KEYS}
    for key, node in nodes.items():
        if key in _TOP_KEYS:
            raise node.error(_STRAY.format(key))
    settings = {key: node.scalar() for key, node in nodes.items()}
    try:
        make_tuner(name, settings)
    except InputError as error:
        named = (node for key, node in nodes.items() if f"'{key}'" in error.message)
        raise next(named, table).error(error.message) from None
    domains = read_domains(table["parameters"], space) if table["parameters"].entries() else None
    return Entry(label, name, settings, domains, table["budget_factor"].positive() or 1.0)


def _cluster(table: Node) -> Cluster:
    table.only("workers", "scheduler", "interface", "dashboard", "queue")
    scheduler, interface, dashboard = (
        table[key].text() if table[key] else None for key in ("scheduler", "interface", "dashboard")
    )
    table.one_of("scheduler", "queue")
    workers = table["workers"].whole(1, 1_000_000) if table["workers"] else None
    queue = _queue(table["queue"]) if table["queue"] else None
    return Cluster(workers, scheduler, interface, dashboard, queue)


def _queue(table: Node) -> Queue:
    table.only("jobs", "cpus", "directives", "prologue")
    directives: dict[str, str | int | bool] = {}
    for key, node in table["directives"].entries().items():
        value = node.scalar()
        if not f"{key}{value}".isprintable():
            raise node.must("be one line of text")
        directives[key.lstrip("-")] = str(value) if isinstance(value, float) else value
    return Queue(
        jobs=table["jobs"].whole(1, 100_000) if table["jobs"] else 1,
        cpus=table["cpus"].whole(1, 100_000) if table["cpus"] else 1,
        directives=directives,
        prologue=tuple(line.text() for line in table["prologue"].items()),
    )
