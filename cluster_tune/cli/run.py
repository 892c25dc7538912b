"""`cluster-tune run`, `test` and `ablate`, which make runs in a results folder."""

import json
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from cluster_tune.analysis import Results, load
from cluster_tune.cli import PAUSED
from cluster_tune.cli.reading import suggest
from cluster_tune.cli.words import ablation_path, outcome, work
from cluster_tune.errors import InputError
from cluster_tune.execution.dask import Interruptions
from cluster_tune.formats import read_command_line
from cluster_tune.formats.settings import check_options, split_command_line
from cluster_tune.store.summary import Summary
from cluster_tune.tuning import api
from cluster_tune.tuning.display import Typed, display


def run(words: list[str], own: list[str], **options: Any) -> None:
    task = partial(api.run, read_command_line(words, own), **options)
    _follow(task, finished=lambda results: results.summary.complete)


def test(words: list[str], own: list[str], compare: Sequence[str] = (), **options: Any) -> None:
    named, others = split_command_line(words)
    if folder := named and not named.expanduser().is_file() and suggest(named):
        check_options(others, {}, own)
    subject = folder or read_command_line(words, own)
    _follow(
        partial(api.test, subject, dict(map(_named, compare)), **options),
        finished=lambda results: results.summary.tested == results.summary.tests,
        ending="the tests are complete",
    )


def ablate(folder: Path, as_json: bool = False, **options: Any) -> None:
    from cluster_tune.tuning import ablation

    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        _follow(
            partial(ablation.ablate, suggest(folder), **options),
            finished=lambda results: results.ablation is not None,
            describe=ablation_path,
            ending="the ablation is complete",
        )
    if as_json and (found := load(folder).ablation):
        print(json.dumps(asdict(found)))


def _named(typed: str) -> tuple[str, dict[str, str]]:
    try:
        label, rest = typed.split(":", 1)
        return label.strip(), dict(word.split("=", 1) for word in shlex.split(rest))
    except ValueError:
        raise InputError(f"--compare takes 'LABEL: NAME=VALUE …', not '{typed}'") from None


def _follow(
    task: Callable[..., Results],
    finished: Callable[[Results], bool],
    describe: Callable[[Results], Iterable[str]] = outcome,
    ending: str | None = None,
) -> None:
    """Show a task's progress and outcome; on a signal, pause it and see that it carries on.

    `ending` says why a finished task stopped, where that is not why the tuning did.
    """
    executed: list[int] = []  # at the start
    with Interruptions() as interruptions:
        with display(log=True) as shown:

            def progress(summary: Summary) -> None:
                executed[:] = executed or [summary.executed]
                shown.progress(summary)

            results = task(observer=Typed(shown.say, progress, lambda: interruptions.reason))
        summary = results.summary
        print("", *describe(results), "", *work(summary), sep="\n")
        paused = not finished(results)
        reason = (interruptions.reason if paused else ending) or summary.reason
        print(f"Stopped:       {reason}", f"Results:       {results.folder}", sep="\n")
        if paused:
            sys.stdout.flush()  # a requeue ends this process
            command = shlex.join(["cluster-tune", *sys.argv[1:]])
            print(interruptions.carry_on(executed != [summary.executed], command), flush=True)
            sys.exit(interruptions.exit_status or PAUSED)
        if summary.nothing_succeeded:
            sys.exit(1)
