"""Control runs: repeats of runs that worked, which show what the machine or the set-up did wrong.

A result passes through `failures` (outages and sick nodes), `speeds` (unequal nodes) and then
`sameness` and `disturbance` (a changed target, and runs that disturb each other), and only then
may be used. One that has to wait is stored meanwhile (`waiting_room`). Controls are never charged,
and no tuner sees them.
"""

from cluster_tune.engine.controls.controls import Changed, Controls

__all__ = ["Changed", "Controls"]
