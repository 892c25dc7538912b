"""Ablation: which of the answer's changes to the default give its gain.

`search` and what it imports are pure: they ask for runs and are given costs. `record` is what a
results folder keeps of the outcome.
"""
