"""Performs runs: over Dask, in child processes, or on a simulated clock."""
