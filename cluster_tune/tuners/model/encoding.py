"""Calibrations as points of the unit cube, and the features that the model sees in them."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cluster_tune.space import Calibration, Parameter, Space

Array = NDArray[Any]

MAX_COLUMNS = 48  # of one categorical parameter; more values than that get random codes
# The prior size of each Legendre polynomial in a number's own effect: mostly a slope and a bowl.
DEGREES = np.array([0.7, 0.5, 0.25, 0.17, 0.12]) * np.sqrt(2 * np.arange(1, 6) + 1)
MANY = 24  # parameters; with twice as many numbers, no budget could show more than two degrees


def _levels(parameter: Parameter) -> int:
    """The number of equal cells that its scale falls into, or 0 if it is continuous."""
    if not parameter.numeric:
        return len(parameter.values)
    if parameter.log or (parameter.kind == "real" and parameter.step is None):
        return 0
    return len(parameter.grid) if parameter.high - parameter.low < 1e6 else 0


@functools.lru_cache(maxsize=256)
def _codes(values: int) -> Array:
    """A row for each value, all about equally far apart, and a last row for being inactive."""
    if values == 2:
        codes = np.array([[-1.0], [1.0]])
    elif values <= MAX_COLUMNS:
        codes = (np.eye(values) - 1 / values) * np.sqrt(2)
    else:
        codes = np.random.default_rng(values).normal(
            0, (2 / MAX_COLUMNS) ** 0.5, (values, MAX_COLUMNS)
        )
    return np.vstack([codes, np.zeros(codes.shape[1])])


def snapped(units: Array, levels: Array) -> Array:
    """Each discrete coordinate at the middle of its cell."""
    cells = np.maximum(levels, 1)
    return np.where(
        levels > 0, (np.minimum(np.floor(units * cells), cells - 1) + 0.5) / cells, units
    )


class Encoding:
    """A point has one coordinate per parameter, which is NaN where that is inactive."""

    def __init__(self, space: Space, neutral: bool = False) -> None:
        """With `neutral`, no value of a parameter is expected to be better than another."""
        self.space = space
        parameters = space.parameters
        self._exact: list[dict[float, Any]] = [{} for _ in parameters]  # values, by coordinate
        self._points: dict[Calibration, Array] = {}
        self.levels = np.array([_levels(p) for p in parameters])
        self.free = np.array([not p.fixed for p in parameters])
        # From 0 to 1: how far parameters are so many that most of them will hardly matter.
        self.crowded = min(1, int(self.free.sum()) / MANY)
        self.unordered = np.array([p.kind in ("categorical", "boolean") for p in parameters])
        self._ordered = np.flatnonzero(self.free & ~self.unordered)
        self._degrees = DEGREES[: 2 if len(self._ordered) > 2 * MANY else None].tolist()
        listed = np.flatnonzero(self.free & self.unordered)
        self._codes = {int(i): _codes(int(self.levels[i])) for i in listed}
        coded = [i for i, codes in self._codes.items() for _ in range(codes.shape[1])]
        # The parameter behind each column of `positions` and of `effects`.
        self.position_owners = np.array([*self._ordered, *coded], int)
        self.effect_owners = np.array([*np.tile(self._ordered, len(self._degrees)), *coded], int)
        self.leaning = self._leaning() * (not neutral)

    def _leaning(self) -> Array:
        """The prior mean of each effect, in standard deviations: a bowl around the default.

        The more parameters there are, the likelier each is to be best at its stated default.
        For a switch that takes twice as many, since it is offered because either way may be better.
        """
        parameters, trust, count = self.space.parameters, self.crowded**2, self.free.sum()
        stated = np.array(
            [[np.nan if p.default is None else p.to_unit(p.default) for p in parameters]]
        )
        numbers = np.zeros((len(self._degrees), len(self._ordered)))
        numbers[0] = -trust * np.nan_to_num(2 * stated[0, self._ordered] - 1)
        numbers[1] = trust / 2
        codes = self.features(stated)[1][0, numbers.size :]
        codes[self.levels[self.effect_owners[numbers.size :]] == 2] *= min(1, count / MANY / 2) ** 2
        return np.asarray(np.append(numbers, -trust * codes))

    def points(self, calibrations: Sequence[Calibration]) -> Array:
        for calibration in calibrations:
            if calibration not in self._points:
                own = zip(self.space.parameters, calibration, strict=True)
                units = [np.nan if value is None else p.to_unit(value) for p, value in own]
                self._points[calibration] = np.array(units)
                for exact, unit, value in zip(self._exact, units, calibration, strict=True):
                    exact[unit] = value
        return np.array([self._points[calibration] for calibration in calibrations])

    def calibration(self, point: Array) -> Calibration | None:
        """None if it is forbidden. A value that has been encoded comes back exactly."""
        own = zip(self._exact, self.space.parameters, point.tolist(), strict=True)
        values = [None if u != u else met[u] if u in met else p.from_unit(u) for met, p, u in own]
        return self.space.complete(values)

    @functools.cached_property
    def default(self) -> Array:
        return np.asarray(self.points([self.space.default])[0])

    def features(self, points: Array) -> tuple[Array, Array]:
        """Positions, between which distances count, and a basis for each parameter's effect.

        Both have the precision of the points.
        """
        numbers = 2 * points.take(self._ordered, 1) - 1
        active = ~np.isnan(numbers)
        numbers[~active] = 0
        # Legendre's polynomials, by their recurrence.
        basis = [active.astype(points.dtype), numbers]
        for n in range(1, len(self._degrees)):
            basis.append((2 * n + 1) / (n + 1) * numbers * basis[n] - n / (n + 1) * basis[n - 1])
        effects = [size * own for size, own in zip(self._degrees, basis[1:], strict=True)]
        listed = list(self._codes)
        cells = np.fmax(points.take(listed, 1) * self.levels[listed], -1).astype(int)
        codes = [table[own] for own, table in zip(cells.T, self._codes.values(), strict=True)]
        positions = np.hstack([numbers, *(0.6 * code for code in codes)], dtype=points.dtype)
        return positions, np.hstack([*effects, *codes], dtype=points.dtype)
