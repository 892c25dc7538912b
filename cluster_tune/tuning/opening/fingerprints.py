"""The facts behind a folder's results, and how a job differs from them in what must not change."""

import json
import re
from dataclasses import asdict, replace
from typing import Any

from cluster_tune.errors import InputError
from cluster_tune.execution.target import instance_facts, same_content
from cluster_tune.execution.target.fingerprints.facts import Fingerprint
from cluster_tune.job import Command, Entry, Instance, Job
from cluster_tune.side_by_side import side_by_side
from cluster_tune.space import Parameter, Space, Value
from cluster_tune.store.manifest import Manifest
from cluster_tune.tuners import make_tuner
from cluster_tune.tuning.opening.placeholders import untuned_values

TRAINING, TEST, FORMER = "training instance", "test instance", "former training instance"
FILES = "instance file"  # facts that may differ between copies of a file, and so are kept apart

Facts = dict[str, Any]
Fingerprints = dict[str, Facts]


def _content(instance: Instance, stored: Facts | None) -> Facts:
    if re.search("[\ud800-\udfff]", instance.name + instance.given):  # Parquet cannot hold it
        raise InputError(f"the name of the instance {instance.given!a} is not UTF-8: rename it")
    if not instance.file:
        return {"content": None}
    try:
        return instance_facts(instance.file, stored)
    except (FileNotFoundError, IsADirectoryError):
        return {"content": None}
    except OSError as error:
        raise InputError(f"cannot read this instance: {error.strerror}", instance.file) from None


def _space(space: Space) -> Facts:
    """Without the fields that say nothing and that format 1 lacks, so that reports pool both."""
    return {
        p.name: {k: v for k, v in asdict(p).items() if v or k not in ("literals", "unset")}
        | {"position": i}
        for i, p in enumerate(space.parameters)
    }


def _tuner(entry: Entry) -> Facts:
    tuner: Any = make_tuner(entry.tuner, entry.settings)
    domains = entry.space and _space(entry.space)
    return {"name": entry.tuner, "revision": tuner.revision, "domains": domains} | asdict(tuner)


def fingerprints(job: Job, stored: Fingerprints | None = None) -> Fingerprints:
    """`stored` saves reading the instances that have not been touched since."""
    target, stored = job.target, stored or {}
    files, instances = stored.get(FILES, {}), list(job.instances.values())
    read = side_by_side(lambda instance: _content(instance, files.get(instance.name)), instances)
    contents = dict(zip(job.instances, read, strict=True))

    def facts(instance: Instance) -> Facts:
        return {"content": contents[instance.name]["content"], "reference": instance.reference}

    found = {
        "job": {
            "seed": job.seed,
            "maximise": target.maximise,
            "deterministic": target.deterministic,
            "failure cost": target.failure_cost,
            "forbidden": job.space.forbidden,
            "start": job.starts,
        },
        "target": Fingerprint(target, stored.get("target")).facts,
        TRAINING: {i.name: facts(i) for i in job.train},
        TEST: {instance.name: facts(instance) for instance in job.test},
        FILES: {name: content for name, content in contents.items() if len(content) > 1},
        "tuner": {entry.label: _tuner(entry) for entry in job.entries},
    }
    plain: Fingerprints = json.loads(json.dumps(found))
    return plain


def _shown(fact: Any) -> str:
    if isinstance(fact, str):
        return fact
    return "none" if fact is None else json.dumps(fact, ensure_ascii=False)


def differences(what: str, old: Any, new: Any) -> list[str]:
    if old == new:
        return []
    if isinstance(old, dict) and isinstance(new, dict):
        keys = [key for key in old | new if old.get(key) != new.get(key)]
        return [d for k in keys for d in differences(f"{what}: {k}", old.get(k), new.get(k))]
    before, after = (_shown(old), _shown(new))
    return [f"{what} was {before}, is {after}" if len(before + after) < 300 else f"{what} changed"]


def _instances(prints: Fingerprints) -> dict[str, Facts]:
    """Every instance that a folder has known, by name."""
    known = prints.get(FORMER, {}) | prints[TEST] | prints[TRAINING]
    return {name: prints.get(FILES, {}).get(name, {}) | facts for name, facts in known.items()}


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


def _called(p: Parameter) -> Facts:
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
