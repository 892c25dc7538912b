"""The built-in target algorithms: GA-NK, Ant Knapsack and ACOTSP.

Each sub-package exposes `run(calibration, instance, seed, **options)`, which returns the cost,
`prepare(instance, **options)`, which does whatever must not count as a run's time, and `REVISION`,
which is raised whenever results change.
"""
