"""Figures of the parameters: their importance and effects, and CLOIS's tabu counts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cluster_tune.analysis.report.charts import style
from cluster_tune.analysis.report.charts.style import BLUE, GREY, ORANGE, Chart
from cluster_tune.analysis.search.importance import Effect, Importance
from cluster_tune.analysis.study import Study
from cluster_tune.analysis.tables.table import is_number
from cluster_tune.space import Value, text

_BARS, _PANELS, _TABU_PANELS = 15, 9, 6
_LEAST = 0.005  # of the importance, for an effect to be drawn


def importance(study: Study, found: Importance | None) -> Iterator[Chart]:
    if found is None or not found.effects[0].share:
        return
    effects = [e for e in found.effects if e.share >= _LEAST or len(found.effects) <= _PANELS]
    shares = [(effect.parameter.name, 100 * effect.share) for effect in effects[:_BARS]]
    if rest := found.effects[len(shares) :]:
        shares.append((f"the other {len(rest)}", 100 * sum(effect.share for effect in rest)))
    yield Chart(
        "importance",
        "Importance in the search",
        f"Each parameter's share of the explained variance in cost, among {found.calibrations:,} "
        "calibrations that were tried. A parameter ranks high if bad values of it were tried, so "
        "this is not what the answer's changes are worth: `ablate` measures that. "
        "One by one, the parameters explain "
        f"{found.explained:.0%} of the variance among calibrations that the model had not seen; "
        "the rest is noise and interactions. "
        + "That is little, so take these as hints. " * (found.explained < 0.2)
        + "A share of a few per cent may be chance.",
        _bars(shares, "Share of the explained variance (%)", BLUE),
    )
    best = (study.best.answer.calibration if study.best else None) or {}
    figure, grid = style.panels(len(effects[:_PANELS]))
    reach = 1.15 * max(abs(effect.changes).max() for effect in effects)
    for axes, effect in zip(grid, effects, strict=False):
        _effect(axes, effect, best.get(effect.parameter.name))
        axes.set_ylim(-reach, reach)
    figure.supylabel("Change in cost (%)", fontsize="medium")
    yield Chart(
        "effects",
        "Effects",
        "How each value moves the cost, in per cent of an instance's usual cost, other parameters "
        "being equal. The orange line is the best answer's value.",
        figure,
    )


def _effect(axes: Axes, effect: Effect, best: Value | None) -> None:
    parameter, values = effect.parameter, effect.values
    axes.axhline(0, color=GREY, linewidth=0.6)
    at: Any = best
    if parameter.numeric:
        axes.plot(values, effect.changes, "o-", color=BLUE, markersize=3)
        _scale(axes, np.array(values, float), parameter.log, parameter.kind == "integer")
    else:
        axes.bar(range(len(values)), effect.changes, 0.6, color=BLUE)
        style.name_columns(axes, values)
        at = values.index(text(best)) if best is not None and text(best) in values else None
    if at is not None:
        axes.axvline(at, color=ORANGE, linewidth=1.2, linestyle="--")
    axes.set_title(style.label(parameter.name, 28))


def _scale(axes: Axes, values: np.ndarray, log: bool, whole: bool) -> None:
    """A panel is narrow, so it has few ticks, and only round ones."""
    if log and style.spans_decades(values):
        style.logarithmic(axes, "x")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=whole))


def tabu(study: Study, found: dict[str, dict[str, Counter[str]]]) -> Iterator[Chart]:
    for number, (tuner, counts) in enumerate(found.items(), 1):
        suffix, colour = f"-{number}" if len(found) > 1 else "", style.colour(study, tuner)
        totals = Counter({name: values.total() for name, values in counts.items()}).most_common()
        yield Chart(
            f"tabu-parameters{suffix}",
            f"Tabu insertions by parameter: {tuner}",
            "How often a change to the parameter made a calibration worse, in all."
            + f" These are the first {_BARS} of {len(totals)}." * (len(totals) > _BARS),
            _bars(totals[:_BARS], "Insertions", colour),
        )
        figure, grid = style.panels(min(len(counts), _TABU_PANELS))
        for axes, (name, _) in zip(grid, totals, strict=False):
            _histogram(axes, name, counts[name], colour)
        figure.supylabel("Insertions", fontsize="medium")
        yield Chart(
            f"tabu-values{suffix}",
            f"Tabu insertions by value: {tuner}",
            "The values that were tried and turned out worse, for the parameters most involved.",
            figure,
        )


def _histogram(axes: Axes, name: str, counts: Counter[str], colour: str) -> None:
    """CLOIS takes numbers from a grid, so each one has a stroke of its own."""
    if all(map(is_number, counts)):
        values = np.array(list(counts), float)
        axes.vlines(values, 0, list(counts.values()), colour, linewidth=2)
        _scale(axes, values, log=True, whole=not (values % 1).any())
    else:
        common = dict(counts.most_common(_BARS))
        axes.bar(range(len(common)), list(common.values()), 0.7, color=colour)
        style.name_columns(axes, list(common))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set(title=style.label(name, 28), ylim=(0, None))


def _bars(bars: Sequence[tuple[str, float]], measure: str, colour: str) -> Figure:
    figure, axes = style.canvas(0.7 + 0.23 * len(bars))
    drawn = axes.barh(range(len(bars)), [length for _, length in bars], 0.68, color=colour)
    axes.bar_label(drawn, fmt="{:.0f}", padding=4)
    style.name_rows(axes, [name for name, _ in bars])
    axes.set_xlabel(measure)
    axes.margins(x=0.08)
    return figure
