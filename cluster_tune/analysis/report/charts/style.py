"""What all figures share."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from cluster_tune.analysis import units
from cluster_tune.analysis.statistics.arrays import Floats
from cluster_tune.analysis.study import Study

WIDTH = 7.0  # inches: across a page, so that a paper need hardly shrink the text
MARKERS = 1000  # more are drawn as one picture, which keeps the files small
INK, GREY, BLUE, ORANGE = "#1d2430", "#79818d", "#0072b2", "#d55e00"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c6d31")
_DASHES = ("-", "--", "-.")
_LOG_FROM = 30  # the ratio of the extremes at which an axis becomes logarithmic
_SETTINGS: dict[str, Any] = {
    "text.parse_math": False,  # users' dollars are text
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "cluster-tune",
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
}


class Chart(NamedTuple):
    """A figure with its caption."""

    name: str  # of its files
    title: str
    note: str
    figure: Figure


@contextmanager
def drawing() -> Iterator[None]:
    """Figures are made and saved within this, so that no matplotlibrc can change them."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # a browser has other fonts
        yield


def canvas(height: float, width: float = WIDTH) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots()


def panels(count: int, height: float = 2.0) -> tuple[Figure, list[Axes]]:
    across = min(count, 2 if count == 4 else 3)
    down = -(-count // across)
    figure = Figure((min(WIDTH, 4.5 * across), 0.2 + height * down), layout="constrained")
    return figure, [figure.add_subplot(down, across, i + 1) for i in range(count)]


def label(text: str, length: int = 36) -> str:
    """A user's text, on one line, with no character that XML forbids. Long ones keep both ends."""
    text = re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)
    half = length // 2
    return text if len(text) <= length else f"{text[: half - 1]}…{text[-half:]}"


def colour(study: Study, tuner: str | None) -> str:
    return GREY if tuner is None else _COLOURS[study.tuners.index(tuner) % len(_COLOURS)]


def dashes(study: Study, tuner: str) -> str:
    return _DASHES[study.tuners.index(tuner) // len(_COLOURS) % len(_DASHES)]


def cost_label(study: Study, what: str) -> str:
    return units.heading(study.job, what) + ", higher is better" * study.job.maximise


def entry(name: str) -> str:
    """A user's text as an artist's label. Matplotlib would hide one that began with "_"."""
    return f" {label(name, 28)}"


def legend(figure: Figure) -> None:
    """Of all that was drawn with a label."""
    for shown in figure.legend(loc="outside right upper").get_texts():
        shown.set_text(shown.get_text().removeprefix(" "))


def spans_decades(values: Floats) -> bool:
    values = values[np.isfinite(values)]
    return bool(len(values)) and 0 < _LOG_FROM * values.min() < values.max()


def logarithmic(axes: Axes, which: str) -> None:
    """With plain numbers: Matplotlib's own labels are mathematics, which is switched off."""
    axes.set(**{f"{which}scale": "log"})
    axis: Axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_view_interval()
    if 0 < high < 300 * low:
        axis.set_major_locator(LogLocator(subs=(1, 3) if high > 20 * low else (1, 2, 5)))
    axis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:.7g}"))
    axis.set_minor_formatter(NullFormatter())


def fit_scale(axes: Axes, which: str, values: Floats) -> None:
    """A log scale on the axes named, such as "x" or "xy", if the values call for one."""
    for one in which if spans_decades(values) else "":
        logarithmic(axes, one)


def name_rows(axes: Axes, names: Sequence[str], length: int = 36) -> None:
    axes.set_yticks(range(len(names)), [label(name, length) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def name_columns(axes: Axes, names: Sequence[str]) -> None:
    shown = [label(name, 14) for name in names]
    crowded = len(shown) * max(map(len, shown)) > 30
    turned: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(shown)), shown, **turned if crowded else {})
