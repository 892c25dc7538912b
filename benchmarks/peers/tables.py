"""The outcomes at one budget, as Markdown."""

from collections.abc import Mapping
from statistics import fmean

import numpy as np
from scipy.stats import mannwhitneyu, rankdata

Scores = dict[str, dict[str, list[float]]]  # by scenario and tuner, one for each repetition


def _mean(scores: list[float]) -> float:
    return fmean(scores) if scores else np.inf


def _cell(scores: Mapping[str, list[float]], tuner: str, repetitions: int) -> str:
    """The mean, in bold if it is the best, and marked if it differs significantly from model's."""
    own, model = scores[tuner], scores.get("model", scores[tuner])
    if not own:
        return ""
    text = f"{fmean(own):.3g}"
    if fmean(own) == min(map(_mean, scores.values())):
        text = f"**{text}**"
    if model and len({*own, *model}) > 1 and (test := mannwhitneyu(own, model)).pvalue < 0.05:
        text += " −" if test.statistic > len(own) * len(model) / 2 else " +"
    return text if len(own) == repetitions else f"{text} ({len(own)})"


def defaults_kept(table: Scores, defaults: Mapping[str, float]) -> str:
    """How often `model` answered with the default, as its score shows."""
    own = {name: table[name].get("model", []) for name in defaults}
    counts = (f"{name} {own[name].count(defaults[name])} of {len(own[name])}" for name in own)
    return f"The default was model's answer in: {', '.join(counts)}"


def tables(table: Scores, defaults: Mapping[str, float], repetitions: int) -> str:
    tuners = list(next(iter(table.values())))
    rows = [["Scenario", "Default", *tuners], ["---"] + ["---:"] * (len(tuners) + 1)]
    for name, scores in table.items():
        default = f"{defaults[name]:.3g}" if name in defaults else ""
        rows.append([name, default, *(_cell(scores, tuner, repetitions) for tuner in tuners)])
    if all(own for scores in table.values() for own in scores.values()):
        ranks = np.mean([rankdata(list(map(fmean, s.values()))) for s in table.values()], axis=0)
        rows.append(["Mean rank", "", *(f"{rank:.2f}" for rank in ranks)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
