"""`cluster-tune status`."""

import time
from dataclasses import replace

from cluster_tune.analysis import progress
from cluster_tune.cli import words
from cluster_tune.cli.best import Folder
from cluster_tune.store.summary import Summary


def status(folder: Folder) -> None:
    """Show the progress of a running or stopped tuning."""
    from cluster_tune.store.lock import in_use

    running, summary = in_use(folder), Summary.read(folder)
    if running:
        state = "running" if summary.workers else "running, and waiting for workers"
    elif summary.complete:
        state = f"complete: {summary.reason}"
    else:
        reason = (summary.reason or "it was killed").rstrip(".:")
        state = f"stopped: {reason}. The same command carries on."
    present = summary
    if not running:  # a killed tuning's summary still has what ended with it
        summary.slow_run, present = None, replace(summary, workers=0, seconds_left=None)
    age = progress.duration(max(0, time.time() - summary.updated))
    print(f"{summary.job} is {state}", f"{progress.line(present)}, {age} ago", "", sep="\n")
    evidence = words.evidence(summary) if summary.judged else ()
    print(*words.campaign(summary), "", *words.work(summary), *evidence, sep="\n")
