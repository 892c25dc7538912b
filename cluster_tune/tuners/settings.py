"""The types of the tuners' settings, with the ranges that `make_tuner` holds them to."""

from typing import Annotated

from cluster_tune.validation import Number, must, whole

MAX_GRID = 10_000

Count = Annotated[int, whole(1, 10_000)]
CountOrZero = Annotated[int, whole(0, 10_000)]
RunCount = Annotated[int, whole(1, 100_000)]
GridSize = Annotated[int, whole(2, MAX_GRID)]
PopulationSize = Annotated[int, whole(3, 10_000)]
Proportion = Annotated[Number, must("lie between 0 and 1", lambda x: 0 <= x <= 1)]
Multiplier = Annotated[Number, must("be 0, or from 1 to 1e6", lambda x: x == 0 or 1 <= x <= 1e6)]
