"""Keeps what the machine or the set-up did wrong from counting against a calibration.

The one tool is the *control*: a repeat of a run, which `repeats` sets against its original. A
result passes `health` (who is to blame for a failure), then `speeds` (unequal nodes), and only then
may be used. Controls are never charged, and no tuner sees them.
"""
