"""Progress while a tuning runs: a bar in a terminal or a notebook, or plain lines for a log."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from cluster_tune.analysis import progress
from cluster_tune.errors import ClusterTuneError
from cluster_tune.store.summary import Summary

_FIRST_LINE, _MOST_SILENCE = 2.0, 300.0  # seconds; the wait doubles from one to the other
_KEYWORDS = {
    r"`--from ([^`]+)`": r"`start_from='\1'`",
    r"--from\b": "`start_from`",
    r"`cluster-tune try`": "`tuning.trial.try_run`",
    r"--workers (\d+)": r"`workers=\1`",
    r"--(out|budget|workers|scheduler|finish)(?![\w=-])": r"`\1`",
    r"same command": "same call",
}


@dataclass(frozen=True)
class Observer:
    """How a caller follows a tuning, and stops it."""

    say: Callable[[str], None] = lambda line: None
    progress: Callable[[Summary], None] = lambda summary: None
    interruption: Callable[[], str | None] = lambda: None  # a reason to pause now


class Typed(Observer):
    """The observer of a command, whose user is told of options and not of keywords."""


@contextmanager
def from_python(observer: Observer | None) -> Iterator[Observer]:
    """For a function of the API: its observer, and errors that name what its caller can give."""
    try:
        with nullcontext(observer) if observer else display() as shown:
            yield shown
    except ClusterTuneError as error:
        if not isinstance(observer, Typed):
            error.args = (_in_keywords(str(error)),)
        raise


def _in_keywords(message: str) -> str:
    """Indented lines quote the target, whose own options stay as they are."""
    lines = message.split("\n")
    for pattern, keyword in _KEYWORDS.items():
        lines = [line if line[:1] == " " else re.sub(pattern, keyword, line) for line in lines]
    return "\n".join(lines)


def display(log: bool = False) -> AbstractContextManager[Observer]:
    """A bar. A pipe gets nothing, or with `log` plain lines."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if (notebook := hasattr(shell, "kernel")) or (sys.stdout and sys.stdout.isatty()):
        return _bar(notebook)
    return nullcontext(_lines() if log else Observer())


def _say(line: str) -> None:
    with suppress(OSError):  # a log that cannot be written is no reason to stop a tuning
        print(line, flush=True)


def _lines() -> Observer:
    wait, last = _FIRST_LINE, time.monotonic()

    def show(summary: Summary) -> None:
        nonlocal wait, last
        if time.monotonic() > last + wait:
            wait, last = min(2 * wait, _MOST_SILENCE), time.monotonic()
            _say(f"{time.strftime('%H:%M:%S')} {progress.line(summary)}")

    return Observer(_say, show)


@contextmanager
def _bar(notebook: bool) -> Iterator[Observer]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn())
    outlook = TextColumn("{task.fields[outlook]}")
    bar = Progress(*columns, outlook, transient=True, refresh_per_second=4)
    task = bar.add_task("Starting", total=None, outlook="")
    # In a notebook, rich's own live display would need ipywidgets.
    cell: Any = notebook and sys.modules["IPython"].display.display(
        bar.make_tasks_table(bar.tasks), display_id=True
    )

    def show(summary: Summary) -> None:
        activity, done, total, _ = progress.counts(summary)
        rest = progress.outlook(summary)
        bar.update(task, description=activity, completed=done, total=total, outlook=rest)
        if cell:
            cell.update(bar.make_tasks_table(bar.tasks))

    with nullcontext() if notebook else bar:
        yield Observer(_say, show)  # the live bar keeps printed lines above itself
