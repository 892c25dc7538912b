"""`cluster-tune init`."""

import shlex
from pathlib import Path

from cluster_tune.errors import InputError
from cluster_tune.tuning.starter import write_draft, write_starter


def init(
    folder: Path,
    solver: str | None = None,
    instances: str | None = None,
    help_text: Path | None = None,
) -> None:
    steps = [f"cd {shlex.quote(str(folder))}", "cluster-tune run job.toml    # or: sbatch tune.sh"]
    if solver is None and (instances or help_text):
        raise InputError("--instances and --help-text go with --solver")
    if solver is None:
        written = write_starter(folder)
    else:
        if instances:
            print("Trying the solver's options, on copies of the smallest instance.", flush=True)
        written, options = write_draft(folder, solver, help_text, instances)
        tuned = [option for option in options if not option.refusal]
        print(
            f"Options: {len(tuned)} to tune for running time, "
            f"{sum(bool(option.guess) for option in tuned)} of them with a guess; "
            f"{len(options) - len(tuned)} left out, each with its reason."
        )
        if not instances:
            print("None was tried. With --instances, the solver is asked which ones it accepts.")
        if not tuned:
            print(
                "They are comments in job.toml: uncomment those to tune, and give their values.\n"
                "argparse shows its defaults with formatter_class=ArgumentDefaultsHelpFormatter."
            )
        todo = [] if instances else ["# put instances in instances/train and instances/test"]
        steps[1:1] = [
            *todo,
            "# read the lines marked GUESS in job.toml",
            "cluster-tune check job.toml",
        ]
    print(f"Wrote {', '.join(written)} in {folder}. Next:", *steps, sep="\n  ")
