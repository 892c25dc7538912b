"""Figures of how a tuning went."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes

from cluster_tune.analysis.report.charts import style
from cluster_tune.analysis.report.charts.style import BLUE, GREY, INK, Chart
from cluster_tune.analysis.search import convergence
from cluster_tune.analysis.search.activity import PURPOSES, usage
from cluster_tune.analysis.search.convergence import ENOUGH, Convergence, Curve, in_seconds
from cluster_tune.analysis.search.training import Training
from cluster_tune.analysis.statistics.arrays import Floats
from cluster_tune.analysis.statistics.comparison import LEVEL
from cluster_tune.analysis.study import Study
from cluster_tune.job.target import LARGEST_COST

_BANDS = 3  # more would hide one another
_POINTS = 400
_FOLDERS = 6  # whose workers are drawn
_PURPOSES = dict(zip(PURPOSES.values(), (BLUE, "#009e73", "#e69f00", "#c3c9d1"), strict=True))


def convergence_charts(study: Study, training: Training) -> Iterator[Chart]:
    if study.job.objectives:  # a front has no one cost
        return
    tested, trained = convergence.on_tests(study), convergence.in_training(study, training)
    if tested.curves:
        note = "The mean test cost of each tuner's best calibration so far, where it was tested."
        intervals = f"Bands are {LEVEL:.0%} intervals of the change against the {study.baseline}."
        yield _convergence(study, tested, "test", note, intervals)
    if not trained.curves:
        return
    note = (
        "The mean cost of each tuner's best calibration so far, estimated from all the runs that "
        f"it ever had, and corrected for which instances those met. One with under {ENOUGH} runs "
        "gets no estimate, unless the tuner never makes so many. These runs also chose it, so the "
        "estimate is optimistic"
        + ("." if tested.curves else "; `test --earlier N` gives one that is not.")
        + " A tuner that repeats few runs is flattered most." * (len(study.tuners) > 1)
        + " A capped run counts as what is expected above its cap." * bool(training.capped.any())
        + " A failure counts as the worst cost on its instance."
        * bool(np.isnan(training.costs).any())
    )
    yield _convergence(study, trained, "training", note, f"Bands are {LEVEL:.0%} intervals.")


def _convergence(study: Study, found: Convergence, kind: str, note: str, intervals: str) -> Chart:
    figure, axes = style.canvas(3.5)
    bands, gaps = [], False
    for tuner in dict.fromkeys(curve.tuner for curve in found.curves):
        curves = [curve for curve in found.curves if curve.tuner == tuner]
        spent, costs = _sampled(curves, study.repeated)
        colour, known = style.colour(study, tuner), ~np.isnan(costs[:, 0])
        axes.plot(spent[known], costs[known, 0], ":", color=colour, linewidth=1)
        # The last best may be named as the budget ends, and then has no length as a line.
        (line,) = axes.step(spent, costs[:, 0], "o", where="post", markersize=3, markevery=[-1])
        line.set(color=colour, ls=style.dashes(study, tuner), label=style.entry(tuner))
        bands.append((spent, costs, colour))
        gaps = gaps or not known[known.argmax() :].all()
    if kind == "training" and len(study.job.train) == len(study.tunings) == 1:
        _each_run(axes, study)
    if found.default is not None:
        axes.axhline(found.default, color=GREY, ls="--", lw=1, label=study.baseline)
    least, most = axes.dataLim.intervaly
    reach = max(most - least, abs(most)) or 1  # beyond the estimates: no band may hide them
    for spent, costs, colour in bands if len(bands) <= _BANDS else ():
        _, low, high = costs.clip(least - 2 * reach, most + 2 * reach).T
        axes.fill_between(spent, low, high, step="post", color=colour, alpha=0.15, linewidth=0)
        axes.vlines(spent[-1], low[-1], high[-1], colors=colour, linewidth=1, alpha=0.6)
    style.fit_scale(axes, "y", np.array([least, most]))
    axes.set_xlabel("Target time spent (s)" if in_seconds(study) else "Runs made")
    axes.set_ylabel(style.cost_label(study, f"Mean {kind}"))
    axes.margins(x=0.015)
    axes.update_datalim([(0, least)])
    axes.autoscale_view()
    bottom, top = axes.get_ylim()  # a wider interval runs off the axes, and so is not seen to end
    axes.set_ylim(max(bottom, least - reach), min(top, most + reach))
    axes.grid()
    style.legend(figure)
    if study.repeated:
        note += " Lines are medians over repetitions."
        intervals = "Bands hold their middle halves."
    note += f" {intervals}" * (len(bands) <= _BANDS)
    note += " Dotted lines only join the estimates." * gaps
    name = "convergence" if kind == "training" else "convergence-on-tests"
    return Chart(name, f"Convergence on the {kind} instances", note, figure)


def _each_run(axes: Axes, study: Study) -> None:
    """On a single instance, the runs' own costs can be compared, and show how the search went."""
    (runs,) = study.rows("evaluations", "cost", "target_seconds")
    spent = np.cumsum(runs["target_seconds"] if in_seconds(study) else np.ones(len(runs)))
    costs, many = np.clip(runs["cost"], -LARGEST_COST, LARGEST_COST), len(runs) > style.MARKERS
    axes.plot(spent, costs, ".", color=GREY, ms=3, zorder=1, rasterized=many, label="a run")


def _sampled(curves: Sequence[Curve], repeated: bool) -> tuple[Floats, Floats]:
    """One tuning's estimates with their intervals, at even steps of the budget.

    For repetitions: their median and quartiles, wherever most of them have an estimate.
    """
    spent = np.linspace(0, max(curve.spent[-1] for curve in curves), _POINTS)
    each = np.array([curve.at(spent) for curve in curves])
    if not repeated:
        return spent, each[0]
    missing = np.isnan(each[..., 0]).mean(axis=0)
    costs, most = np.full((_POINTS, 3), np.nan), missing <= max(0.49, missing.min())
    costs[most] = np.nanpercentile(each[:, most, 0], [50, 25, 75], axis=0).T.reshape(-1, 3)
    return spent, costs


def workers(study: Study) -> Iterator[Chart]:
    for number, results in enumerate(study.folders[:_FOLDERS], 1):
        if (used := usage(results)) is None:
            continue
        whole = used.seconds[-1]
        length, unit = (3600, "h") if whole > 5400 else (60, "min") if whole > 600 else (1, "s")
        figure, axes = style.canvas(2.2)
        times, colours = used.seconds / length, [_PURPOSES[purpose] for purpose in used.busy]
        layers = np.pad([*used.busy.values()], ((0, 0), (0, 1)))  # no step follows the last time
        axes.stackplot(times, layers, labels=used.busy, colors=colours, step="post", lw=0)
        if slots := results.summary.workers:
            axes.axhline(slots, color=INK, lw=0.8, ls="--", label="workers at the end")
        for i, pause in enumerate(used.pauses):
            axes.axvline(pause / length, color=INK, ls=":", label=None if i else "pause")
        axes.set(xlabel=f"Wall time ({unit})", ylabel="Busy workers", xlim=(0, times[-1]))
        axes.set_ylim(0, 1.08 * max(slots, layers.sum(axis=0).max()))
        style.legend(figure)
        several, share = len(study.folders) > 1, results.summary.utilisation
        yield Chart(
            f"workers-{number}" if several else "workers",
            f"Workers' use in {results.folder.name}" if several else "Workers' use",
            "How many runs were under way, of those that gave a result."
            + f" They took {share:.0%} of the workers' time." * (share > 0),
            figure,
        )
