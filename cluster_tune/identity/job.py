"""The facts behind a folder's results, and how a job differs from them in what must not change."""

import json
import re
from dataclasses import asdict
from typing import Any

from cluster_tune.errors import InputError
from cluster_tune.identity.contents import read, same_content
from cluster_tune.identity.target import Fingerprint
from cluster_tune.job import Entry, Instance, Job
from cluster_tune.side_by_side import side_by_side
from cluster_tune.tuners import make_tuner

TRAINING, TEST, FORMER = "training instance", "test instance", "former training instance"

Facts = dict[str, Any]
Fingerprints = dict[str, Facts]


def _instance(instance: Instance, stored: Facts) -> Facts:
    if re.search("[\ud800-\udfff]", instance.name + instance.given):  # Parquet cannot hold it
        raise InputError(f"the name of the instance {instance.given!a} is not UTF-8: rename it")
    try:
        found = read(instance.file, stored) if instance.file else {}
    except (FileNotFoundError, IsADirectoryError):
        found = {}
    except OSError as error:
        raise InputError(f"cannot read this instance: {error.strerror}", instance.file) from None
    return {"content": None, **found, "reference": instance.reference}


def _tuner(entry: Entry) -> Facts:
    """Its domains lack the fields that say nothing, as in format 1, so that reports pool both."""
    tuner: Any = make_tuner(entry.tuner, entry.settings)
    domains = entry.space and {
        p.name: {k: v for k, v in asdict(p).items() if v or k not in ("literals", "unset")}
        | {"position": i}
        for i, p in enumerate(entry.space.parameters)
    }
    return {"name": entry.tuner, "revision": tuner.revision, "domains": domains} | asdict(tuner)


def fingerprints(job: Job, stored: Fingerprints | None = None) -> Fingerprints:
    """`stored` saves reading the instances that have not been touched since."""
    known = _instances(stored := stored or {})
    each = side_by_side(lambda i: _instance(i, known.get(i.name, {})), [*job.instances.values()])
    facts = dict(zip(job.instances, each, strict=True))
    found = {
        "target": Fingerprint(job.target, stored.get("target")).facts,
        TRAINING: {instance.name: facts[instance.name] for instance in job.train},
        TEST: {instance.name: facts[instance.name] for instance in job.test},
        "tuner": {entry.label: _tuner(entry) for entry in job.entries},
    }
    return dict(json.loads(json.dumps(found)))  # as a manifest gives them back


def differences(what: str, old: Any, new: Any) -> list[str]:
    if old == new:
        return []
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old | new if old.get(key) != new.get(key)]
        return [d for k in keys for d in differences(f"{what}: {k}", old.get(k), new.get(k))]
    before, after = (
        x if isinstance(x, str) else "none" if x is None else json.dumps(x, ensure_ascii=False)
        for x in (old, new)
    )
    return [f"{what} was {before}, is {after}" if len(before + after) < 300 else f"{what} changed"]


def _instances(prints: Fingerprints) -> dict[str, Facts]:
    """Every instance that a folder has known, by name."""
    return prints.get(FORMER, {}) | prints.get(TEST, {}) | prints.get(TRAINING, {})


def instance_differences(old: Fingerprints, new: Fingerprints) -> dict[str, list[str]]:
    """For each instance that both have, by name: what has changed of it."""
    before, found = _instances(old), {}
    for name, now in _instances(new).items():
        if was := before.get(name):
            what = f"{TRAINING if name in new[TRAINING] else TEST} '{name}'"
            found[name] = differences(f"{what}: reference", was["reference"], now["reference"])
            if not same_content(was, now):
                told = differences(f"{what}: content", was["content"], now["content"])
                found[name] += told or [f"{what}: content changed"]
    return found
