"""`manifest.json`: what a folder's results belong to."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cluster_tune.errors import StoreError
from cluster_tune.job import Budget, Job
from cluster_tune.store.files import read_json, write_json

FORMAT = 1


@dataclass(frozen=True)
class Manifest:
    job: Job  # as last run, with every entry that the folder holds
    # By subject ("target", "parameter", …): facts that must not change, by name.
    fingerprints: dict[str, dict[str, Any]]
    budgets: dict[str, list[list[Budget]]]  # by label and repetition: the successive budgets
    versions: list[dict[str, str]]  # of Python and packages: each set that has written here

    def write(self, folder: Path) -> None:
        content = {"format": FORMAT} | vars(self) | {"job": self.job.to_json()}
        write_json(folder / "manifest.json", content)

    @classmethod
    def find(cls, folder: Path) -> "Manifest | None":
        """None if the folder is free to use. Files that are not ours are never written over."""
        if (folder / "manifest.json").exists():
            return cls.read(folder)
        for name in ("summary.json", "contents.json", "journal", "evaluations"):
            if (folder / name).exists():
                raise StoreError(f"{folder} holds {name}, but no manifest.json to go with it")
        return None

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / "manifest.json"
        stored = read_json(path)
        if stored is None:
            raise StoreError(f"{folder} holds no results of cluster-tune")
        try:
            if stored["format"] != FORMAT:
                raise StoreError(
                    f"{folder} has format version {stored['format']}, and this cluster-tune "
                    f"reads version {FORMAT}. Upgrade cluster-tune."
                )
            budgets = {
                label: [[Budget(*budget) for budget in stages] for stages in repetitions]
                for label, repetitions in stored["budgets"].items()
            }
            job = Job.from_json(stored["job"])
            return cls(job, stored["fingerprints"], budgets, stored["versions"])
        except (KeyError, TypeError):
            raise StoreError(f"{path} is damaged, or is not cluster-tune's") from None
