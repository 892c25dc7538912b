"""Whole tunings and tests in a results folder: all that the commands do."""
