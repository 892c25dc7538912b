"""Whether a job may carry on in a folder, what has changed, and the manifest that results."""

import math
import platform
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cluster_tune.errors import InputError, SpaceError, StoreError, some
from cluster_tune.identity.job import (
    FORMER,
    TEST,
    TRAINING,
    Fingerprints,
    differences,
    fingerprints,
    instance_differences,
)
from cluster_tune.identity.target import Fingerprint
from cluster_tune.job import Command, Entry, Instance, Job
from cluster_tune.space import Parameter, Space, Value
from cluster_tune.space.translation import Translation
from cluster_tune.store.folder import instances_run
from cluster_tune.store.manifest import Manifest
from cluster_tune.store.store import Store
from cluster_tune.store.summary import Summary
from cluster_tune.tuners import make_tuner
from cluster_tune.tuning.opening.news import job_news
from cluster_tune.tuning.opening.placeholders import untuned_values

_PACKAGES = ("cluster-tune", "dask", "distributed", "numba", "numpy", "pyarrow", "scipy")


@dataclass(frozen=True)
class JobChange:
    """A job, set against the one that a folder was last run with."""

    manifest: Manifest  # for the job, but still with the old stages
    news: list[str] = field(default_factory=list)  # the changes that touch every tuner, in words
    own_domains: frozenset[str] = frozenset()  # the labels whose own domains have changed
    rows: bool = False  # whether the tables must be translated
    constants: dict[str, Value] = field(default_factory=dict)  # parameters' values while not tuned
    stops: bool = False  # whether `good_enough` or `patience` has changed


def first_manifest(job: Job) -> Manifest:
    return Manifest(job, fingerprints(job), versions=[_versions()])


def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def without_written(job: Job, store: Store, summary: Summary, say: Callable[[str], None]) -> Job:
    """The job without the new instances that its own runs have written, such as caches.

    Those were written while runs were under way, and are named after an instance or have another
    ending than any.
    """
    prints = store.manifest.fingerprints
    known = {*prints[TRAINING], *prints[TEST], *prints.get(FORMER, ())}
    endings, stems = {Path(name).suffix for name in known}, {Path(name).stem for name in known}
    results = store.results.values()

    def is_written(instance: Instance) -> bool:
        if instance.name in known or not (instance.file and results):
            return False
        path = Path(instance.file)
        derived = any(path.name[: m.start()] in stems for m in re.finditer(r"[\W_]", path.name))
        return (derived or path.suffix not in endings) and began <= path.stat().st_mtime <= ended

    began = min((result.started for result in results if result.started), default=math.inf)
    ended = max([summary.updated, *(r.started + r.wall_seconds for r in results)])
    if not (written := {name for name, i in job.instances.items() if is_written(i)}):
        return job
    say(f"Note: files that the runs have written are no instances: {some(sorted(written))}.")
    train, test = (tuple(i for i in own if i.name not in written) for own in (job.train, job.test))
    return replace(job, train=train, test=test) if train else job


def change_to(folder: Path, old: Manifest, job: Job) -> JobChange:
    """Raises StoreError, naming the difference, if the job's results don't belong with `old`'s."""
    prints = fingerprints(job, old.fingerprints)
    refusals, constants = target_differences(old, job)
    refusals += _other_refusals(folder, old, job, prints)
    if refusals:
        lines = some((f"\n  {line}" for line in refusals), 5, "")
        raise StoreError(
            f"{folder} holds the results of another job:{lines}\nUndo that to carry on. Or choose "
            f"another folder with --out, and add `--from {folder}` to learn from this one."
        )
    was = old.job
    job = _with_what_it_held(job, was, constants)
    known = old.fingerprints
    former = known.get(FORMER, {}) | known[TRAINING]
    prints[FORMER] = {name: facts for name, facts in former.items() if name not in prints[TRAINING]}
    prints |= {s: known.get(s, {}) | prints[s] for s in (TEST, "tuner", "target")}
    manifest = replace(
        old,
        job=job,
        fingerprints=prints,
        versions=old.versions + [_versions()] * (_versions() not in old.versions),
        removed={name: value for name, value in constants.items() if name not in job.space.index},
    )
    domains = {entry.label: _meaning(entry.space) for entry in job.entries}
    own_domains = frozenset(e.label for e in was.entries if _meaning(e.space) != domains[e.label])
    rows = _meaning(was.space) != _meaning(job.space) or bool(own_domains)
    rows |= known[TRAINING].keys() != prints[TRAINING].keys()
    stops = (was.good_enough, was.patience) != (job.good_enough, job.patience)
    news = list(job_news(was, job, constants))
    return JobChange(manifest, news, own_domains, rows, constants, stops)


def _other_refusals(folder: Path, old: Manifest, job: Job, prints: Fingerprints) -> list[str]:
    was = old.job
    found = differences("the job's 'seed'", was.seed, job.seed)
    found += differences("deterministic", was.target.deterministic, job.target.deterministic)
    if (was.objectives, was.constraints) != (job.objectives, job.constraints):
        found.append("the objectives or constraints have changed")
    changed = {n: d for n, d in instance_differences(old.fingerprints, prints).items() if d}
    used = instances_run(folder, old) if changed else set()  # one that never ran may be mended
    found += [line for name, lines in changed.items() if name in used for line in lines]
    held = {entry.label: entry for entry in was.entries}
    for entry in job.entries:
        if before := entry.label in held and _settings(held[entry.label]):
            existed = old.fingerprints["tuner"][entry.label]  # a later setting may be chosen freely
            after = {key: v for key, v in (_settings(entry) or {}).items() if key in existed}
            before = {key: value for key, value in before.items() if key in existed}
            found += differences(f"tuner '{entry.label}'", before, after)
    return found


def _settings(entry: Entry) -> dict[str, Any] | None:
    """By today's defaults, so that only the user's changes show. None if they are of the past."""
    try:
        tuner: Any = make_tuner(entry.tuner, entry.settings)
    except InputError:
        return None
    return {"name": entry.tuner} | asdict(tuner)


def _meaning(space: Space | None) -> object:
    return space and (space.parameters, space.forbidden)


def _with_what_it_held(job: Job, was: Job, constants: dict[str, Value]) -> Job:
    """The job, and the folder's other tuners, repetitions and named calibrations."""
    entries = {entry.label: entry for entry in (*was.entries, *job.entries)}
    for label in entries.keys() - {entry.label for entry in job.entries}:
        entries[label] = _moved(entries[label], was.space, job.space)
    compare = dict(was.compare)
    if _meaning(was.space) != _meaning(job.space):
        translation = Translation(job.space, constants)
        moved = {name: translation.same(was.space.named(c)) for name, c in compare.items()}
        compare = {name: calibration for name, calibration in moved.items() if calibration}
    return replace(
        job,
        entries=tuple(entries.values()),
        repetitions=max(job.repetitions, was.repetitions),
        compare=compare | dict(job.compare),
    )


def _moved(entry: Entry, old: Space, space: Space) -> Entry:
    """An entry in a changed space. It keeps its own domains for unchanged parameters."""
    if entry.space is None or _meaning(old) == _meaning(space):
        return entry
    own = dict(zip(old.parameters, entry.space.parameters, strict=True))
    try:
        return replace(entry, space=space.with_parameters(own.get(p, p) for p in space.parameters))
    except SpaceError:
        return replace(entry, space=None)


def _called(p: Parameter) -> dict[str, Any]:
    """How the target is told of a parameter."""
    return {"switch": p.switch, "value that is not passed": p.default if p.unset else None}


def target_differences(old: Manifest, job: Job) -> tuple[list[str], dict[str, Value]]:
    """Why the same values would no longer make the same run.

    A command may gain and lose the placeholders of parameters. So this also gives the value of
    each parameter while it is not tuned, where that is not a present parameter's default.
    """
    before, target = old.job.space, job.target
    gone = (p for p in before.parameters if p.name not in job.space.index)
    constants = old.removed | {p.name: p.usual() for p in gone if p.default is not None or p.fixed}
    was, program = old.job.target.program, target.program
    if isinstance(was, Command) and isinstance(program, Command) and was.words != program.words:
        spelled = untuned_values(was.words, before, program.words, job.space)
        if spelled is not None and not program.is_wrapper:
            constants |= spelled
            target = replace(target, program=replace(program, words=was.words))
    found = Fingerprint(target, old.fingerprints["target"]).changes
    found += differences("repairConfiguration", before.r_code.repair, job.space.r_code.repair)
    found += differences("maximise", old.job.target.maximise, target.maximise)
    for p in job.space.parameters:
        if p.name in before.index:
            was_called = _called(before.parameters[before.index[p.name]])
            found += differences(f"parameter '{p.name}'", was_called, _called(p))
    return found, constants
