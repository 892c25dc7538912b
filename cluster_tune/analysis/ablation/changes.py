"""The calibrations between the default and the answer, each named by the changes that it has."""

from collections.abc import Sequence
from functools import cache

from cluster_tune.space import Calibration, Parameter, Space, Value

# Positions of the parameters that have the answer's value in place of the default's.
Subset = frozenset[int]


class Changes:
    """The differences between the default and an answer, which can be applied one by one.

    A parameter that a change makes active starts at its own default, so that setting it is a
    further change. If it has no default, it takes the answer's value at once.
    """

    def __init__(self, space: Space, answer: Calibration) -> None:
        self._space, self._answer = space, answer
        values = zip(space.parameters, space.default, answer, strict=True)
        self.all = frozenset(
            i
            for i, (parameter, default, tuned) in enumerate(values)
            if tuned is not None
            and tuned != (self._fill(parameter) if default is None else default)
        )
        self.calibration = cache(self._calibration)

    def _fill(self, parameter: Parameter) -> Value:
        tuned = self._answer[self._space.index[parameter.name]]
        return tuned if parameter.default is None and tuned is not None else parameter.usual()

    def _calibration(self, subset: Subset) -> Calibration | None:
        """The default with some changes. None if that is forbidden."""
        values = [self._answer[i] if i in subset else v for i, v in enumerate(self._space.default)]
        return self._space.complete(values, self._fill)

    def effective(self, subset: Subset) -> Subset | None:
        """Without the changes that an inactive parameter hides. None if it is forbidden."""
        found = self._calibration(subset)
        if found is None:
            return None
        return frozenset(i for i in subset if found[i] == self._answer[i])

    def _gives(self, subset: Subset, wanted: Subset) -> bool:
        found = self.effective(subset)
        return found is not None and wanted <= found

    def with_needs(self, base: Subset, added: int, ranking: Sequence[int]) -> Subset:
        """`base` and `added`, with the further changes that make them active and allowed.

        Where there is a choice, the changes that come first in `ranking` are taken.
        """
        wanted = base | {added}
        if self._gives(wanted, wanted):
            return wanted
        found = self.all
        for _ in range(2):  # one that had to stay may be free once a later one has gone
            for i in reversed(ranking):
                if i in found - wanted and self._gives(found - {i}, wanted):
                    found -= {i}
        return found

    def allowed_part(self, added: Sequence[int]) -> Subset:
        """Those of some changes that do not make the calibration forbidden."""
        if (whole := self.effective(frozenset(added))) is not None:
            return whole
        kept: Subset = frozenset()
        for i in added:
            if self._calibration(kept | {i}) is not None:
                kept |= {i}
        return self.effective(kept) or frozenset()
