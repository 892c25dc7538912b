"""Which instances and seeds an observation runs on."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice

from cluster_tune.space import Calibration, Random
from cluster_tune.tuners.model.state import Observation
from cluster_tune.tuners.protocol import Pair, Problem

SEED_USES = 6  # calibrations that share a seed, so that the luck of a pair can be told apart
# The pool has the runs to this power. One objective needs only the order of the means. Trade-offs
# and constraints need their sizes too, which depend more on which instances are in the pool.
POOL_GROWTH, WIDE_POOL_GROWTH = 0.6, 0.7


class Pairs:
    """Hands out runs that have not been made, and remembers them.

    An instance says nothing until several calibrations have met it. So the search draws on a pool
    that grows more slowly than the runs, and keeps returning to each of its instances.
    """

    def __init__(
        self, problem: Problem, observations: Iterable[Observation], runs: int, rng: Random
    ) -> None:
        """`runs` counts those of the next batch too."""
        self._problem, self._rng = problem, rng
        self._uses: Counter[str] = Counter()
        self._sharers: Counter[Pair] = Counter()
        self._latest: dict[str, Pair] = {}
        self._met: defaultdict[Calibration, set[Pair]] = defaultdict(set)
        for observation in observations:
            self._record(observation.calibration, observation.pairs)
        self._pool = list(self._uses)
        growth = WIDE_POOL_GROWTH if problem.objectives or problem.constraints else POOL_GROWTH
        if (missing := math.ceil(runs**growth) - len(self._pool)) > 0:
            unused = (i for i in rng.shuffled(problem.instances) if i not in self._uses)
            self._pool += islice(unused, missing)
        self._turns: list[str] = []

    def _record(self, calibration: Calibration, pairs: Sequence[Pair]) -> None:
        self._met[calibration].update(pairs)
        for pair in pairs:
            self._uses[pair[0]] += 1
            self._sharers[pair] += 1
            self._latest[pair[0]] = pair

    def observation(
        self, calibration: Calibration, runs: int, evenly: bool = False
    ) -> Observation | None:
        """At most `runs` new runs; None if a deterministic target has none left.

        With `evenly`, they are on the instances of the pool that the calibration has met least.
        """
        pairs: list[Pair] = []
        while len(pairs) < runs and (pair := self._next_pair(calibration, evenly)):
            pairs.append(pair)
            self._record(calibration, [pair])
        return Observation(calibration, tuple(pairs)) if pairs else None

    def _next_instance(self) -> str:
        """By turns the least used instance, and the next of a shuffled pass."""
        if self._rng.uniform() < 0.5:
            return min(self._pool, key=self._uses.__getitem__)
        self._turns = self._turns or list(self._rng.shuffled(self._pool))
        return self._turns.pop()

    def _least_met(self, met: set[Pair]) -> str:
        own = Counter(instance for instance, _ in met)
        return min(self._pool, key=lambda instance: (own[instance], self._uses[instance]))

    def _next_pair(self, calibration: Calibration, evenly: bool) -> Pair | None:
        met = self._met[calibration]
        instance = self._least_met(met) if evenly else self._next_instance()
        if self._problem.deterministic:
            choices = chain([instance], self._pool, self._problem.instances)
            return next(((i, 1) for i in choices if (i, 1) not in met), None)
        pair = self._latest.get(instance)
        if pair is None or pair in met or self._sharers[pair] >= SEED_USES:
            return instance, self._rng.seed()
        return pair

    def levelled(self, entrants: Sequence[Calibration], runs: int, size: int) -> list[Observation]:
        """As `common`, but the entrant with the fewest runs goes next, so latecomers catch up."""
        observations = []
        while runs:
            entrant = min(entrants, key=lambda c: len(self._met[c]))
            if not (observation := self.observation(entrant, min(size, runs), evenly=True)):
                break
            observations.append(observation)
            runs -= len(observation.pairs)
        return observations

    def common(self, entrants: Sequence[Calibration], runs: int, size: int) -> list[Observation]:
        """At most `runs` runs of the entrants on common pairs, in observations of `size` runs.

        They first catch up with the default's pairs. Then come the instances that they have met
        least, from the whole training set.
        """
        entrants = sorted(entrants, key=lambda c: len(self._met[c]))  # in case the runs give out
        met = Counter(instance for c in entrants for instance, _ in self._met[c])
        order = sorted(self._rng.shuffled(self._problem.instances), key=met.__getitem__)
        if self._problem.deterministic:
            pairs = [(instance, 1) for instance in order[:runs]]
        else:
            pairs = [(order[k % len(order)], self._rng.seed()) for k in range(runs)]
        if (default := self._problem.space.default) in entrants:
            made = sorted(self._met[default], key=lambda pair: (met[pair[0]], pair))
            pairs = list(dict.fromkeys(made + pairs))
        size = max(1, min(size, runs // len(entrants)))
        observations = []
        for first in range(0, len(pairs), size):
            for entrant in entrants:
                block = [p for p in pairs[first : first + size] if p not in self._met[entrant]]
                if block := block[:runs]:
                    observations.append(Observation(entrant, tuple(block)))
                    self._record(entrant, block)
                    runs -= len(block)
        return observations
