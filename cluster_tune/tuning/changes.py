"""Whether a job may carry on in a folder, and the manifest that results."""

import hashlib
import json
import math
import platform
import re
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cluster_tune.errors import InputError, StoreError
from cluster_tune.execution.target import fingerprint
from cluster_tune.job import Budget, Entry, Instance, Job
from cluster_tune.space import Space
from cluster_tune.store.manifest import Manifest
from cluster_tune.store.store import instances_run
from cluster_tune.tuners import make_tuner

_PACKAGES = ("cluster-tune", "dask", "distributed", "numba", "numpy", "pyarrow", "scipy")
_HASHED = 2**23  # bytes from each end of an instance: sets can hold terabytes
_SHOWN = 5
# More of these may come, and a job need not name them all. The other subjects stay as they are.
_OPEN_ENDED = ("test instance", "tuner")

Fingerprints = dict[str, dict[str, Any]]


def _instance(instance: Instance) -> dict[str, Any]:
    content = None
    if re.search("[\ud800-\udfff]", instance.name + instance.given):  # Parquet cannot hold it
        raise InputError(f"the name of the instance {instance.given!a} is not UTF-8: rename it")
    if instance.file and Path(instance.file).is_file():
        try:
            with Path(instance.file).open("rb") as file:
                digest = hashlib.sha256(file.read(_HASHED))
                size = file.seek(0, 2)
                file.seek(max(_HASHED, size - _HASHED))
                digest.update(file.read())
        except OSError as error:
            raise InputError(
                f"cannot read this instance: {error.strerror}", instance.file
            ) from None
        content = f"{size} bytes, digest {digest.hexdigest()[:16]}"
    return {"content": content, "reference": instance.reference}


def _space(space: Space) -> dict[str, Any]:
    return {p.name: asdict(p) | {"position": i} for i, p in enumerate(space.parameters)}


def _tuner(entry: Entry) -> dict[str, Any]:
    tuner: Any = make_tuner(entry.tuner, entry.settings)
    domains = entry.space and _space(entry.space)
    return {"name": entry.tuner, "revision": tuner.revision, "domains": domains} | asdict(tuner)


def fingerprints(job: Job) -> Fingerprints:
    target = job.target
    found = {
        "job": {
            "seed": job.seed,
            "maximise": target.maximise,
            "deterministic": target.deterministic,
            "failure cost": target.failure_cost,
            "forbidden": job.space.forbidden,
            "start": job.starts,
        },
        "target": fingerprint(target),
        "parameter": _space(job.space),
        "training instance": {
            i.name: _instance(i) | {"position": n} for n, i in enumerate(job.train)
        },
        "test instance": {instance.name: _instance(instance) for instance in job.test},
        "tuner": {entry.label: _tuner(entry) for entry in job.entries},
    }
    stored: Fingerprints = json.loads(json.dumps(found))
    return stored


def _shown(fact: Any) -> str:
    if isinstance(fact, str):
        return fact
    return "none" if fact is None else json.dumps(fact, ensure_ascii=False)


def _changes(what: str, old: Any, new: Any) -> list[str]:
    if old == new:
        return []
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old | new if old.get(key) != new.get(key)]
        return [c for key in keys for c in _changes(f"{what}: {key}", old.get(key), new.get(key))]
    before, after = (_shown(old), _shown(new))
    return [f"{what} was {before}, is {after}" if len(before + after) < 300 else f"{what} changed"]


def differences(old: Fingerprints, new: Fingerprints) -> list[str]:
    found = []
    for subject, before in old.items():
        after = new[subject]
        for name in before | after:
            if name in before and name in after:
                found += _changes(f"{subject} '{name}'", before[name], after[name])
            elif subject not in _OPEN_ENDED:
                found.append(f"{subject} '{name}' is {'new' if name in after else 'gone'}")
    # One added instance shifts all those after it, which is not worth saying.
    return [change for change in found if "': position was" not in change] or found


def check_same(folder: Path, old: Fingerprints, new: Fingerprints) -> None:
    if found := differences(old, new):
        more = [f"and {len(found) - _SHOWN} more"] if len(found) > _SHOWN else []
        lines = "".join(f"\n  {change}" for change in found[:_SHOWN] + more)
        raise StoreError(
            f"{folder} holds the results of another job:{lines}\n"
            "Undo that to carry on, or choose another folder with --out."
        )


def describe(budget: Budget) -> str:
    parts = [f"{budget.runs} runs"] if budget.runs else []
    return " or ".join(parts + ([f"{budget.seconds:g} s of target time"] if budget.seconds else []))


def _extended(folder: Path, label: str, stages: list[Budget], budget: Budget) -> list[Budget]:
    if not stages:
        return [budget]
    if any(
        (new or math.inf) < (old or math.inf) for new, old in zip(budget, stages[-1], strict=True)
    ):
        raise StoreError(
            f"{folder}: {label} has a budget of {describe(stages[-1])}, which cannot shrink to "
            f"{describe(budget)}. Ask for at least that, or choose another folder with --out."
        )
    return stages if budget == stages[-1] else [*stages, budget]


def next_manifest(folder: Path, job: Job, old: Manifest | None, extend: bool) -> Manifest:
    """Raises StoreError, naming the difference, if the job's results don't belong with `old`'s."""
    prints = fingerprints(job)
    budgets = {label: list(drivers) for label, drivers in old.budgets.items()} if old else {}
    if old:
        tested = old.fingerprints["test instance"]
        if any(tested.get(name, facts) != facts for name, facts in prints["test instance"].items()):
            used = instances_run(folder, old.job)  # one that never ran may be mended
            old.fingerprints["test instance"] = {n: tested[n] for n in tested if n in used}
        check_same(folder, old.fingerprints, prints)
        prints |= {subject: old.fingerprints[subject] | prints[subject] for subject in _OPEN_ENDED}
    for entry in job.entries if extend or not old else ():
        drivers = budgets.setdefault(entry.label, [])
        drivers += [[] for _ in range(job.repetitions - len(drivers))]
        budget = job.budget.times(entry.budget_factor)
        for repetition in range(job.repetitions):
            drivers[repetition] = _extended(folder, entry.label, drivers[repetition], budget)
    versions = old.versions if old else []
    current = {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}
    if old:
        entries = {entry.label: entry for entry in (*old.job.entries, *job.entries)}
        job = replace(
            job,
            entries=tuple(entries.values()),
            repetitions=max(job.repetitions, old.job.repetitions),
            compare={**old.job.compare, **job.compare},
        )
    return Manifest(job, prints, budgets, versions if current in versions else [*versions, current])
