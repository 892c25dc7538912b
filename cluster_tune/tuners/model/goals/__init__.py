"""The model tuner for jobs with several objectives, or with constraints."""

from cluster_tune.tuners.model.goals.tuner import GoalModel

__all__ = ["GoalModel"]
