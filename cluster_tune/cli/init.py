"""`cluster-tune init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the files.")],
) -> None:
    """Write a starter job and batch script that run as they are."""
    from cluster_tune.tuning.starter import write_starter

    print(f"Wrote {', '.join(write_starter(folder))} in {folder}. Next:")
    print(f"  cd {shlex.quote(str(folder))}")
    print("  cluster-tune run job.toml    # or: sbatch tune.sh")
