"""GA-NK: a genetic algorithm on NK landscapes. The cost is the evaluations to reach the optimum."""

import functools
from collections.abc import Iterator, Mapping

from ..compilation import compile_once
from ..progress import next_report
from ..randomness import Stream, stream
from ..settings import Setting, read_settings
from .genetic import evolve, unborn
from .landscape import generate
from .optimum import find_optimum

REVISION = 1

_PARAMETERS = {"cr": Setting(0, 1), "mr": Setting(0, 1), "ps": Setting(1, 10**6, whole=True)}
_OPTIONS = {"evaluations": Setting(1, 10**12, whole=True, default=10**6)}

_landscape = functools.lru_cache(maxsize=256)(generate)


def prepare(instance: str, progress: bool = False, **options: object) -> None:
    """Load the kernels, generate the instance and find its optimum."""
    read_settings(options, _OPTIONS, "GA-NK option")
    _compile()
    _landscape(instance)
    _optimum(instance)


def run(
    calibration: Mapping[str, object],
    instance: str,
    seed: int,
    progress: bool = False,
    **options: object,
) -> float | Iterator[tuple[int, float]]:
    """The evaluations spent until the optimum was found, or their limit.

    With `progress`, those are its effort, and its cost is the gap to the optimum in per cent.
    """
    cr, mr, ps = read_settings(calibration, _PARAMETERS, "GA-NK parameter")
    (limit,) = read_settings(options, _OPTIONS, "GA-NK option")
    state = stream("ga-nk", instance, seed)
    if progress:
        return _gaps(instance, cr, mr, ps, limit, state)
    spent, *_ = evolve(*_landscape(instance), _optimum(instance), cr, mr, unborn(ps), limit, state)
    return float(min(spent, limit))


def _gaps(
    instance: str, cr: float, mr: float, ps: int, limit: int, state: Stream
) -> Iterator[tuple[int, float]]:
    """The evaluations spent and the best gap so far, at each improvement and now and then."""
    optimum, children, done, best = _optimum(instance), unborn(ps), 0, -1
    while done < limit and best < optimum:
        wanted = next_report(done, limit) - done
        spent, _, fitness = evolve(*_landscape(instance), best + 1, cr, mr, children, wanted, state)
        done, best = done + spent, max(best, fitness)
        yield min(done, limit), 100 * (optimum - best) / optimum


@functools.lru_cache(maxsize=2**15)  # holds the paper's 15,000 test instances
def _optimum(instance: str) -> int:
    return find_optimum(_landscape(instance))


@compile_once
def _compile() -> None:
    run({"cr": 0.5, "mr": 0.5, "ps": 2}, "nk_2_4:1", 1, evaluations=2)
