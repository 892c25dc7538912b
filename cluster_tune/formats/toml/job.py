"""A TOML job, or the same keys from Python."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator

from cluster_tune import validation
from cluster_tune.errors import InputError, shown
from cluster_tune.execution.r.rules import with_r
from cluster_tune.formats.node import Node
from cluster_tune.formats.toml.goals import read_constraints, read_objectives
from cluster_tune.formats.toml.instances import read_instances
from cluster_tune.formats.toml.space import read_calibration, read_domains, read_parameters
from cluster_tune.formats.toml.target import Cpus, read_target
from cluster_tune.job import DEFAULT_TUNER, NO_INSTANCE, Budget, Cluster, Entry, Job, Queue
from cluster_tune.space import Calibration, Space
from cluster_tune.tuners import TUNERS, make_tuner
from cluster_tune.tuners.protocol import Problem
from cluster_tune.validation import Line, Many, Number, Positive, Scalar, Text, table, whole

_DirectiveName = Annotated[Line, AfterValidator(lambda name: name.lstrip("-"))]
_Directive = Annotated[
    Scalar,
    validation.must("be one line of text", lambda value: str(value).isprintable()),
    AfterValidator(lambda value: str(value) if isinstance(value, float) else value),
]
_Queue = table(
    jobs=Cpus, cpus=Cpus, directives=dict[_DirectiveName, _Directive], prologue=Many[Text]
)
_Count = Annotated[int, whole(1, 1_000_000)]
_Seeds = Annotated[int, whole(0, 1_000_000)]
_Cluster = table(workers=_Count, scheduler=Text, interface=Text, dashboard=Text, queue=_Queue)
# The keys that are fields of a Job as they stand.
_FIELDS: dict[str, Any] = {
    "seed": Annotated[int, whole(0, 2**63 - 1)],
    "repetitions": Annotated[int, whole(1, 10_000)],
    "wall_limit": Positive,
    "good_enough": Number,
    "patience": Annotated[int, whole()],
    "look_ahead": bool,
    "reproducible": bool,
    "aggregate": Annotated[str, validation.choice("mean", "relative")],
}
_VALUES = ("budget", "budget_seconds", "tuner", "forbidden", "start", "objectives", "constraints")
_TABLES = ("target", "instances", "parameters", "test", "tuners", "cluster")
_ENTRY_KEYS = ("name", "label", "budget_factor", "parameters")


def read_toml_space(job: Node, folder: Path, notices: list[str]) -> Space:
    job.fields(*_VALUES, *_FIELDS, *_TABLES)
    for name in _TABLES if job.document else ():
        for section in job[name].items():
            _refuse_strays(section)
    return read_parameters(job, folder, notices)


def _refuse_strays(section: Node) -> None:
    """TOML puts a key that is added at the end of a file into its last table."""
    for key in (*_VALUES, *_FIELDS) if section.is_table else ():
        if (node := section[key]) and not node.is_table and node.name != "test.seed":
            stray = f"'{key}' belongs at the top of the file, above every [table]"
            fixed = f"; a fixed parameter of that name is written {key} = {{ value = ... }}"
            raise node.error(stray + fixed * (section.name == "parameters"))


def read_toml_job(job: Node, folder: Path, name: str) -> Job:
    notices: list[str] = []
    with job["parameters"].blame():
        space = with_r(read_toml_space(job, folder, notices))
    train, test = read_instances(job["instances"], folder, notices)
    target = read_target(job["target"], folder, space, (*train, *test))
    template = target.template
    takes_instance = template and template.has_placeholder("instance")
    if takes_instance and train == (NO_INSTANCE,):
        raise job["target"]["command"].error(
            "the command has {instance}, but there are no instances: set 'train' under [instances]"
        )
    if len(train) + len(test) > 1 and template and not takes_instance:
        notices.append("The command has no {instance}, so every instance gives the same problem.")
    entries, compare = _entries(job, space), job["test"]["compare"].entries()
    testing = job["test"].fields("compare", seeds=_Seeds, rank_by_run=bool)
    read = Job(
        name=name,
        target=target,
        space=space,
        train=train,
        budget=_budget(job),
        entries=entries,
        starts=tuple(dict.fromkeys(_start(node, space, entries) for node in job["start"].items())),
        test=test,
        test_seeds=testing.get("seeds"),
        rank_by_run=testing.get("rank_by_run", False),
        compare={label: read_calibration(node, space) for label, node in compare.items()},
        cluster=_cluster(job["cluster"]),
        notices=tuple(notices),
        **job.fields(*_VALUES, *_TABLES, **_FIELDS),
    )
    return _with_goals(read, job)


def _with_goals(job: Job, document: Node) -> Job:
    objectives = read_objectives(document["objectives"], job.target, job.maximise)
    constraints = read_constraints(document["constraints"], job.target)
    if not objectives and not constraints:
        return job
    for key in ("good_enough", "patience") if objectives else ():
        if document[key]:
            raise document[key].error(f"'{key}' needs one answer, and 'objectives' give several")
    problem = Problem(job.space, (), objectives=objectives, constraints=constraints)
    with document["objectives" if objectives else "constraints"].blame():
        for entry in job.entries:
            make_tuner(entry.tuner, entry.settings).suited_to(problem)
    return replace(job, objectives=objectives, constraints=constraints)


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
    return Budget(job["budget"].whole(default=None), job["budget_seconds"].positive())


def _entries(job: Node, space: Space) -> tuple[Entry, ...]:
    if job.one_of("tuner", "tuners") != "tuners":
        name = job["tuner"].choice(*TUNERS, default=DEFAULT_TUNER)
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


def _entry(entry: Node, space: Space) -> Entry:
    name = entry["name"].choice(*TUNERS)
    nodes = {key: node for key, node in entry.entries().items() if key not in _ENTRY_KEYS}
    settings = {key: node.read(Scalar) for key, node in nodes.items()}
    with entry.blame():
        make_tuner(name, settings)
    domains = read_domains(entry["parameters"], space) if entry["parameters"].entries() else None
    factor = entry["budget_factor"].read(Positive, 1.0)
    return Entry(entry["label"].read(Line, name), name, settings, domains, factor)


def _cluster(cluster: Node) -> Cluster:
    fields = cluster.read(_Cluster, {})
    if cluster.one_of("scheduler", "queue") == "queue":
        fields["queue"] = Queue(**fields["queue"])
    return Cluster(**fields)
