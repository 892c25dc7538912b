"""Progress while a tuning runs: a bar on a terminal, and plain lines in a batch log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from cluster_tune.cli import words
from cluster_tune.store.summary import Summary

Display = tuple[Callable[[str], None], Callable[[Summary], None]]  # say, progress

_FIRST_LINE, _MOST_SILENCE = 2.0, 300.0  # seconds; the wait doubles from one to the other


def _say(line: str) -> None:
    with suppress(OSError):  # a log that cannot be written is no reason to stop a tuning
        print(line, flush=True)


@contextmanager
def _lines() -> Iterator[Display]:
    wait, last = _FIRST_LINE, time.monotonic()

    def progress(summary: Summary) -> None:
        nonlocal wait, last
        if time.monotonic() > last + wait:
            wait, last = min(2 * wait, _MOST_SILENCE), time.monotonic()
            _say(f"{time.strftime('%H:%M:%S')} {words.progress(summary)}")

    yield _say, progress


@contextmanager
def _bar() -> Iterator[Display]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn())
    with Progress(
        *columns, TextColumn("{task.fields[outlook]}"), transient=True, refresh_per_second=4
    ) as bar:
        task = bar.add_task("Starting", total=None, outlook="")

        def progress(summary: Summary) -> None:
            activity, done, total = words.counts(summary)
            outlook = words.outlook(summary)
            bar.update(task, description=activity, completed=done, total=total, outlook=outlook)

        yield lambda line: bar.console.out(line, highlight=False), progress


def display() -> AbstractContextManager[Display]:
    return _bar() if sys.stdout.isatty() else _lines()
