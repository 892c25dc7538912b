"""Speed-up on a simulated clock, and the client's CPU time that it takes."""

import time

from benchmarks.speed.problems import job, sleeper
from cluster_tune.engine import simulate

SLOTS = (1, 4, 24, 64, 256, 1024)
LATENCY = 0.01
CASES = {
    "clois": job(["clois"]),
    "clois, budget 10,000": job(["clois"], 10_000),
    "evoca": job(["evoca"]),
    "focused-ils": job(["focused-ils"]),
    "model": job(["model"]),
    "campaign": job(["clois", "evoca", "focused-ils"], repetitions=5),
}


def curves(options):
    """simulated speed-up (and the engine's CPU time as a share of the tuning's) by slots"""
    yield f"| Slots | {' | '.join(map(str, SLOTS))} |"
    for name, case in CASES.items():
        cells = []
        for slots in SLOTS:
            began = time.process_time()
            done = simulate(case, sleeper(slots), slots, LATENCY)
            load = (time.process_time() - began) / done.seconds
            cells.append(f"{done.speed_up:.1f}× ({load:.0%})")
        yield f"| {name} | {' | '.join(cells)} |"
