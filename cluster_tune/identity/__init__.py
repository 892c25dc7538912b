"""Tells whether a target, or an instance, is still the one that gave the stored results."""
