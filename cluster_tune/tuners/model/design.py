"""Calibrations that need no model: the first ones, and a fallback."""

from collections.abc import Iterator, Sequence

from cluster_tune.space import Calibration, Random, Space


def neighbour(space: Space, centre: Calibration, rng: Random) -> Calibration:
    """Redraw a random share of the parameters."""
    share = max(0.5 * rng.uniform(), 1 / len(space))
    values = [None if rng.uniform() < share else value for value in centre]
    return space.complete(values, lambda parameter: parameter.sample(rng)) or space.sample(rng)


def scattered(space: Space, centres: Sequence[Calibration], rng: Random) -> Iterator[Calibration]:
    """Random calibrations. Every other one lies near one of the centres, if there are any."""
    while True:
        yield space.sample(rng)
        if centres:
            yield neighbour(space, rng.choice(centres), rng)
