"""A results folder, opened for reading."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cluster_tune.analysis.ablation.record import Ablation
from cluster_tune.analysis.calibrations import WIDEN, baseline, on_range_ends
from cluster_tune.space import Calibration, Value, text
from cluster_tune.store.files import exists
from cluster_tune.store.manifest import Manifest
from cluster_tune.store.summary import Summary

if TYPE_CHECKING:
    import pyarrow as pa

    from cluster_tune.analysis.study import Study
    from cluster_tune.store.tables import Tables

Location = str | PathLike[str]

_AT_ONCE = 12  # whole columns of parameters in memory
_UNMASKED = ("0.1.0", "0.2.0")  # releases that stored a target's output with any secret in it
_WITHHELD = "(left out: an older release stored it, so it may hold a value of the environment)"


class Results:
    """The job, its answers, and its tables, each of which is read when first used."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.manifest = Manifest.read(folder)
        self.job = self.manifest.job
        self.summary = Summary.read(folder)
        self.columns = self.manifest.columns
        # The target, where the caller gave a Python object. No folder holds that.
        self.function: Callable[..., Any] | None = None

    @property
    def best(self) -> dict[str, Any] | None:
        """The best answer's active parameters. None until a run has succeeded."""
        answer = self.summary.best
        return self.job.space.native(answer.calibration or {}) if answer else None

    @property
    def recommended(self) -> dict[str, Any] | None:
        """The values to use: `best`, or the default's if the test speaks against `best`.

        None if the one that would be chosen has given a wrong result.
        """
        values = self.values_to_use
        return None if values is None else self.job.space.native(values)

    @property
    def values_to_use(self) -> dict[str, Value] | None:
        """`recommended` as the space holds it, with text for values such as None."""
        space, answer = self.job.space, self.summary.best
        if self.keep_default:
            return space.named(space.default)
        sound = answer and answer.calibration_id not in self.summary.wrong
        return answer.calibration if answer and sound else None

    @cached_property
    def evidence(self) -> Summary:
        """The summary, with a verdict on all the tests that the folder holds now.

        The stored one may lack it while work goes on, or have it by another release's rules.
        """
        summary = replace(self.summary)
        if not summary.judged:
            from cluster_tune.analysis.evidence.verdict import record_verdict

            record_verdict(summary, self.study())
        return summary

    @property
    def keep_default(self) -> bool:
        """Whether the test speaks against the answer, and the default can take its place."""
        return bool(self.evidence.keep_default)

    @property
    def cost(self) -> float | None:
        """The best answer's mean training cost, which is optimistic. See `Answer.cost`."""
        answer = self.summary.best
        return answer.cost if answer else None

    @cached_property
    def front(self) -> list[dict[str, Any]]:
        """Each point's `calibration`, its training means (`objectives`) and its `test` means."""
        native = self.job.space.native
        return [
            {"calibration": native(p.calibration), "objectives": p.training, "test": p.test or None}
            for p in (self.study().front[:-1] if self.job.objectives else ())
        ]

    @cached_property
    def ablation(self) -> Ablation | None:
        """What `ablate` found, unless the answer or the default has changed since."""
        found, answer, space = Ablation.read(self.folder), self.summary.best, self.job.space
        ends = (space.named(space.default), answer and answer.calibration)
        return found if found and (found.default, found.answer) == ends else None

    @property
    def range_ends(self) -> list[str]:
        """Sentences on the answer's values that lie on an end of their range, and the remedy."""
        values = self.ablation.minimal if self.ablation else self.values_to_use or {}
        ends = [] if self.keep_default else on_range_ends(self.job.space, values)
        return [*ends, WIDEN] if ends else []

    @property
    def metrics(self) -> list[str]:
        """The names of the target's own measurements."""
        return self._tables.metrics

    @cached_property
    def evaluations(self) -> pa.Table:
        """The runs charged to each tuner, in the order in which it asked for them."""
        return self._in_order("evaluations")

    @cached_property
    def events(self) -> pa.Table:
        return self._in_order("events")

    @cached_property
    def tests(self) -> pa.Table:
        """Every test run, including those of earlier answers."""
        return self.read("tests")

    @cached_property
    def unused(self) -> pa.Table:
        """Runs made ahead that no tuner asked for."""
        return self.read("unused")

    def read(self, table: str, *columns: str, current: bool = False) -> pa.Table:
        """Some columns of a table, or all of them, in the order of writing.

        `current` leaves out outdated rows, and test runs that have since been made again.
        """
        return self._tables.read(table, columns or None, current)

    def parameters(self, table: str, rows: Any) -> pa.Table:
        """The parameters' columns at some rows of a table that may be too large to hold."""
        import pyarrow as pa

        names, columns = list(self.columns.types), []
        for start in range(0, len(names), _AT_ONCE):
            columns += self.read(table, *names[start : start + _AT_ONCE]).take(rows).columns
        return pa.table(columns, names)

    def calibrations(self, table: str, rows: Any) -> list[Calibration]:
        return [self.columns.decode(r.values()) for r in self.parameters(table, rows).to_pylist()]

    def quoted(self, stored: str | None) -> str | None:
        """A stored text that may quote the target, for a page that is passed on."""
        old = any(versions["cluster-tune"] in _UNMASKED for versions in self.manifest.versions)
        secrets = getattr(self.job.target.program, "environment", None)
        return _WITHHELD if stored and old and secrets else stored

    def study(self) -> Study:
        """The analysis of this folder alone."""
        from cluster_tune.analysis.study import Study  # NumPy, which `best` seldom needs

        return Study([self])

    def _in_order(self, table: str) -> pa.Table:
        keys = [(column, "ascending") for column in ("tuner", "repetition", "order")]
        return self.read(table).sort_by(keys)

    @cached_property
    def _tables(self) -> Tables:
        from cluster_tune.store.tables import Tables  # pyarrow, which `best` seldom needs

        return Tables(self.folder, self.columns, self.manifest.edition)

    def __fspath__(self) -> str:
        """So that it serves wherever a folder does."""
        return str(self.folder)

    def __repr__(self) -> str:
        state = "" if self.summary.complete else ", unfinished"
        return f"<Results in {self.folder}{state}: recommended={self.recommended}>"

    def _repr_html_(self) -> str:
        """What a notebook shows: the answer beside the default, and the verdict."""
        space, summary, best = self.job.space, self.evidence, self.summary.best
        tuned, default = (best and best.calibration) or {}, space.named(space.default)
        rows = [("Parameter", "Answer", baseline(space).capitalize())]
        rows += [(n, text(tuned.get(n, "")), text(default.get(n, ""))) for n in space.index]
        cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
        untested = "not tested" if best else "no answer"
        lines = [summary.verdict or untested, *summary.remarks, *summary.comparisons]
        lines.append(f"Results in {self.folder}" + ", unfinished" * (not summary.complete))
        table = f"<table><tr>{'</tr><tr>'.join(cells)}</tr></table>" * bool(best)
        return table + "".join(f"<p>{escape(line)}</p>" for line in lines)


def load(folder: Location) -> Results:
    """Open a results folder, finished or not. It takes no lock and writes nothing."""
    return Results(Path(folder).expanduser())


def results_in(folder: Location) -> list[Path]:
    """A results folder itself, or else those directly within a folder, in a job array's order."""
    home = Path(folder).expanduser()
    if exists(home / "manifest.json"):
        return [home]
    within = (path.parent for path in home.glob("*/summary.json"))
    return sorted(within, key=lambda path: (len(path.name), path.name))
