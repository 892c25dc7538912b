"""EvoCa finds the domains, and FocusedILS searches them: Riff and Montero, GECCO 2015."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

from cluster_tune.space import Calibration, Random, Value
from cluster_tune.tuners import evoca
from cluster_tune.tuners.paramils import search as paramils
from cluster_tune.tuners.paramils.focused import FocusedIls
from cluster_tune.tuners.protocol import STALE, Evaluate, Problem
from cluster_tune.tuners.raced import Search
from cluster_tune.tuners.settings import (
    Count,
    CountOrZero,
    Multiplier,
    PopulationSize,
    Proportion,
    RunCount,
)

MIN_DOMAIN = 5


@dataclass(frozen=True)
class State:
    """EvoCa's state, and then ParamILS's once its turn has come."""

    first: evoca.State
    second: paramils.State | None = None


def derive_domains(state: evoca.State) -> list[tuple[Value, ...]]:
    """Each parameter's distinct values in the final population, and every category.

    A population that has converged is topped up from the best calibrations evaluated, and then
    from an even spread.
    """
    evaluated = sorted(state.evaluated, key=lambda member: member.score)
    domains = []
    for i, parameter in enumerate(state.problem.space.parameters):
        if parameter.kind in ("categorical", "boolean"):
            domains.append(parameter.values)
            continue
        values = {v for member in state.population if (v := member.calibration[i]) is not None}
        for value in chain((m.calibration[i] for m in evaluated), parameter.spread(MIN_DOMAIN)):
            if len(values) < MIN_DOMAIN and value is not None:
                values.add(value)
        in_order = sorted(values) if parameter.numeric else sorted(values, key=parameter.to_unit)
        domains.append(tuple(in_order))
    return domains


@dataclass(frozen=True)
class EvocaParamIls(Search[State]):
    """EvoCa for a share of the budget, and then FocusedILS."""

    share: Proportion = 0.25  # EvoCa's, of the budget
    r: Count = 10
    max_population: PopulationSize = 20
    finer: bool = False
    n: RunCount = 2000
    initial: CountOrZero = 10
    s: CountOrZero = 3
    p_restart: Proportion = 0.01
    bm: Multiplier = 2
    race: bool = True

    @cached_property
    def _evoca(self) -> evoca.Evoca:
        return evoca.Evoca(self.r, self.max_population, self.finer)

    @cached_property
    def _ils(self) -> FocusedIls:
        return FocusedIls(self.initial, self.s, self.p_restart, bm=self.bm, n=self.n)

    def start(self, problem: Problem, rng: Random) -> State:
        return State(self._evoca.start(problem, rng))

    def step(self, state: State, evaluate: Evaluate, rng: Random) -> State:
        first = state.first
        if state.second:
            evaluate.phase("paramils")
            return replace(state, second=self._ils.step(state.second, evaluate, rng))
        converged = evaluate.idle > STALE
        if not first.population or (
            evaluate.spent < self.share * evaluate.budget and not converged
        ):
            evaluate.phase("evoca")
            return State(self._evoca.step(first, evaluate, rng))
        starts = (first.ranked[0].calibration, *first.problem.starts)
        state = State(
            first, self._ils.start_from(first.problem, derive_domains(first), starts, rng)
        )
        evaluate.note("domains", **self.outputs(state))
        return state

    def finalists(self, state: State) -> list[Calibration]:
        found = self._ils.finalists(state.second) if state.second else []
        return found + self._evoca.finalists(state.first)

    def outputs(self, state: State) -> dict[str, Any]:
        outputs = self._evoca.outputs(state.first)
        if state.second:
            names = state.first.problem.space.index
            domains = map(list, state.second.neighbourhood.domains)
            outputs["domains"] = dict(zip(names, domains, strict=True))
        return outputs
