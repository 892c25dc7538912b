"""Functions for the search, each of which blends all the goals into one loss."""

from collections.abc import Callable, Sequence

import numpy as np

from cluster_tune.space import Calibration
from cluster_tune.tuners.model.encoding import Array
from cluster_tune.tuners.model.goals import front
from cluster_tune.tuners.model.goals.models import Models, ScoresByName
from cluster_tune.tuners.model.search import STARTS

GAIN_DIRECTIONS = 32  # by which the search measures a hypervolume


class Blend:
    """A `Searchable` whose every function has a direction along the front, and a caution."""

    def __init__(self, models: Models, cautions: Array, runs: int) -> None:
        """There is a function for each caution. `Models.charges` explains them and `runs`."""
        self._models, self._cautions, self._runs = models, cautions, runs
        self.encoding, self.rng = models.encoding, models.rng
        self._towards = front.directions(len(cautions), len(models.objectives), self.rng)
        self.relevance = np.mean([means.model.relevance for means in models.means.values()], 0)

    def _charges(self, scores: ScoresByName, dangers: Array) -> Array:
        return self._models.charges(scores, dangers, self._cautions, self._runs)

    def _losses(self, scores: ScoresByName, dangers: Array) -> Array:
        result: Array = self._charges(scores, dangers) - self._models.reaches(scores, self._towards)
        return result

    def known_losses(self, scores: ScoresByName) -> Array:
        """Of the known calibrations, from one column of scores for each measurement."""
        wide = {name: column.repeat(len(self._cautions), 1) for name, column in scores.items()}
        return self._losses(wide, self._models.dangers)

    def ranked(self) -> list[Calibration]:
        """The known calibrations, by their best rank under any of the functions."""
        ranks = self.known_losses(self._models.scores).argsort(0).argsort(0).min(1)
        return [self._models.known[i] for i in ranks.argsort()]

    def functions(self, boldness: Array) -> Callable[[Array], Array]:
        sampled = self._models.sampled(boldness)
        return lambda points: self._losses(sampled(points), self._models.dangers_at(points))

    def losses_of(self, calibrations: Sequence[Calibration], boldness: float) -> Array:
        """Unlike `functions`, this heeds what is peculiar to each calibration that was run."""
        models, points = self._models, self.encoding.points(calibrations)
        scores = models.sampled(np.append(0, np.full(len(self._cautions), boldness)))(points)
        for name, means in models.means.items():
            smooth, samples = np.hsplit(scores[name], [1])
            own = np.array([[means.scores.get(c, np.nan)] for c in calibrations])
            scores[name] = samples + np.nan_to_num(own - smooth)
        return self._losses(scores, models.dangers_at(points))


class Ends(Blend):
    """Each function minimises one objective, nearly whatever that costs in the others.

    A hypervolume cannot widen the front, as it gives no credit beyond its reference point.
    """

    def __init__(self, models: Models, cautions: Array, runs: int) -> None:
        super().__init__(models, cautions, runs)
        axes = np.eye(len(models.objectives))
        self._weights = np.resize(self.rng.permutation(axes), self._towards.shape) + front.BLEND

    def _losses(self, scores: ScoresByName, dangers: Array) -> Array:
        weighted = self._models.framed(scores) * self._weights
        result: Array = self._charges(scores, dangers) + weighted.sum(-1)
        return result


class Gain(Blend):
    """Its losses are minus the hypervolume that a point would add to the known calibrations'.

    Each function samples the known calibrations too. So runs go to where the front may still
    advance, and not to the stretches that are settled.
    """

    def functions(self, boldness: Array) -> Callable[[Array], Array]:
        models, objectives = self._models, len(self._models.objectives)
        sampled = models.sampled(boldness)
        towards = front.directions(GAIN_DIRECTIONS, objectives, self.rng)[:, None, None]

        def volumes(points: Array) -> Array:
            """By direction, point and function. They are negative beyond the reference."""
            scores = sampled(points)
            charges = self._charges(scores, models.dangers_at(points))
            reaches = models.reaches(scores, towards) - charges
            result: Array = reaches * np.abs(reaches) ** (objectives - 1)
            return result

        covered = volumes(self.encoding.points(self.ranked()[:STARTS])).max(1, keepdims=True)

        def losses(points: Array) -> Array:
            gains = volumes(points) - covered
            # Of the points that add nothing, the one that comes nearest to it is best.
            result: Array = -gains.clip(min=0).mean(0) - gains.max(0).clip(max=0)
            return result

        return losses
