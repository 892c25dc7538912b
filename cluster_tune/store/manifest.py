"""`manifest.json`: what a folder's results belong to."""

import hashlib
import re
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, cast

from cluster_tune.errors import StoreError
from cluster_tune.job import Command, Job
from cluster_tune.runs import RepetitionId
from cluster_tune.space import Value
from cluster_tune.store.columns import Columns
from cluster_tune.store.files import adapter, exists, newest_path, read_json, write_json
from cluster_tune.store.layout import FORMAT
from cluster_tune.store.stages import Stage


@dataclass(frozen=True)
class Origin:
    """A tuning that `--from` took runs of. They are in the table `inherited`."""

    folder: str  # absolute
    typed: str
    maximise: bool
    answers: list[dict[str, Value]]


@dataclass(frozen=True)
class Manifest:
    """The job of a results folder, and all that is needed to judge another job against it."""

    job: Job  # as last run, with every entry that the folder holds
    # By subject ("target", "tuner", …), then by name: the facts behind the results.
    fingerprints: dict[str, dict[str, Any]] = field(default_factory=dict)
    stages: dict[str, list[list[Stage]]] = field(default_factory=dict)  # by label and repetition
    versions: list[dict[str, str]] = field(default_factory=list)  # each set that has written here
    removed: dict[str, Value] = field(default_factory=dict)  # former parameters' present values
    origins: list[Origin] = field(default_factory=list)
    edition: int = 0  # how often the tables have been rewritten

    @property
    def columns(self) -> Columns:
        return Columns(self.job.space)

    def restaged(self, who: RepetitionId, stages: list[Stage]) -> "Manifest":
        """With other stages for a repetition, or with those of the next one."""
        held = self.stages.get(who.tuner, [])
        own = [*held[: who.repetition], stages, *held[who.repetition + 1 :]]
        return replace(self, stages=self.stages | {who.tuner: own})

    @property
    def repetitions(self) -> dict[RepetitionId, list[Stage]]:
        """The stages of every repetition."""
        return {
            RepetitionId(label, n): stages
            for label, own in self.stages.items()
            for n, stages in enumerate(own)
        }

    def write(self, folder: Path) -> None:
        """A Python caller's function is left out, and so are the values of `environment`."""
        target = self.job.target
        if isinstance(target.program, Command):
            target = replace(target, program=target.program.concealed())
        public = replace(self, job=replace(self.job, target=target))
        hidden = {"job": {"target": {"program": {"callable"}}}}
        stored = adapter(Manifest).dump_python(public, exclude=hidden, warnings=False)
        write_json(folder / "manifest.json", {"format": FORMAT} | stored)

    @classmethod
    def find(cls, folder: Path) -> "Manifest | None":
        """None if the folder is free to use. Files that are not ours are never written over."""
        if exists(newest_path(folder, "manifest.json")):
            return cls.read(folder)
        for name in ("summary.json", "contents.json", "journal", "evaluations"):
            if exists(folder / name):
                raise StoreError(f"{folder} holds {name}, but no manifest.json to go with it")
        return None

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = newest_path(folder, "manifest.json")
        stored = read_json(path)
        if stored is None:
            raise StoreError(f"{folder} holds no results of cluster-tune")
        try:
            if stored["format"] == 1:
                stored |= _from_format_1(stored)
            if stored["format"] < 3:
                _from_format_2(stored["fingerprints"])
            elif stored["format"] > FORMAT:
                raise StoreError(
                    f"{folder} has format version {stored['format']}, and this cluster-tune "
                    f"reads versions up to {FORMAT}. Upgrade cluster-tune."
                )
            # Only the nested fields may be missing, and they then take their defaults.
            whole = {f.name: stored[f.name] for f in fields(cls)}
            return cast(Manifest, adapter(Manifest).validate_python(whole))
        except (KeyError, TypeError, ValueError):
            raise StoreError(f"{path} is damaged, or is not cluster-tune's") from None


def _from_format_2(prints: dict[str, Any]) -> None:
    """Put the fingerprints of formats 1 and 2 into today's terms."""
    target, large = prints.get("target", {}), prints.pop("large instance", {})
    for name, fact in list(target.items()):
        if name.startswith("environment variable "):  # its value, or `$NAME (digest)`
            known = re.fullmatch(r"(?s).*\$.* \(([0-9a-f]{16})\)", fact)
            digest = hashlib.sha256(fact.encode(errors="backslashreplace")).hexdigest()[:16]
            target[name] = known[1] if known else digest
        # Files were either named or used, and a large one was known by its size.
        elif name.startswith("content of ") and not target.pop(name).endswith(("bytes", "able")):
            target[name.removesuffix(", which it uses")] = fact
    if (target.get("cost"), target.get("convention")) == ("runtime", "irace"):
        target["cost"] = "reported"
    for own in (prints[subject] for subject in prints if subject.endswith(" instance")):
        own.update({name: large[name] | own[name] for name in own.keys() & large.keys()})


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one revision for all of a tuner's budgets, always one answer, and no caps."""
    stages = {}
    for label, repetitions in stored["budgets"].items():
        facts = stored["fingerprints"]["tuner"][label]
        settings = {k: v for k, v in facts.items() if k not in ("name", "revision", "domains")}
        code = {"revision": facts["revision"], "settings": settings}
        code |= {"one_answer": True, "capping": False}
        stages[label] = [
            [{"budget": budget, "code": code, "start": None} for budget in budgets]
            for budgets in repetitions
        ]
    return {"stages": stages, "removed": {}, "origins": [], "edition": 0}
